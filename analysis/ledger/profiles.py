"""One side's weights by bucket and call path, in the profile's own unit."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kptiprof.analysis.ledger.accounts import Entry
from kptiprof.analysis.render.flame import Profile
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.profile_rows import IDLE, TRACING, ProfileRows, merge_light_callees
from kptiprof.analysis.stacks.pruning import has_too_many, merging_notes
from kptiprof.analysis.stats.welch import Floats
from kptiprof.analysis.text import counted
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import Sampling

BUCKETS = (*frames.ON_CPU, TRACING, IDLE)
UNIT = "profile"
_ONLY_STACKS = (
    "An imported profile holds stacks alone. Not measured: wall time, throughput, waiting, "
    "syscall counts, faults, switches and function times."
)


def is_profile(side: Side) -> bool:
    return any(recording.manifest.sampling for recording in side.recordings)


@dataclass
class Weights:
    side: Side
    sampling: Sampling
    runs: list[dict[Entry, float]]
    samples: list[int | None]
    merged_stacks: int  # on all the sides

    def matrix(self, entries: list[Entry]) -> Floats:
        return np.array([[run.get(entry, 0.0) for entry in entries] for run in self.runs])

    @cached_property
    def entries(self) -> list[Entry]:
        return sorted({entry for run in self.runs for entry in run})

    @property
    def sees_kernel(self) -> bool:
        return any(bucket != frames.USER for bucket, _ in self.entries)

    @property
    def sees_exit(self) -> bool:
        """Cycles interrupt the exit code itself. A timer's samples are known by their address."""
        return self.sees_kernel and (all(self.samples) or self.sampling.event.startswith("cycles"))

    @property
    def buckets(self) -> list[str]:
        """One with no sample at all may be one that this profile cannot see."""
        return [name for name in BUCKETS if any(bucket == name for bucket, _ in self.entries)]

    @property
    def notes(self) -> list[str]:
        return self._limits + merging_notes(self.merged_stacks)

    @property
    def _limits(self) -> list[str]:
        if not self.sees_kernel:
            return [
                _ONLY_STACKS,
                "No frame is known to be the kernel's, so its part is unmeasured.",
            ]
        return [_ONLY_STACKS] + [
            "Folded stacks have no addresses. If a timer took them, the cost of leaving the kernel "
            "shows in the user function that made the syscall. Import perf's own text instead."
        ] * (not self.sees_exit)

    def flame(self) -> Profile:
        stacks: dict[frames.Frames, float] = defaultdict(float)
        for run in self.runs:
            for (bucket, path), weight in run.items():
                marked = (*path, f"[{bucket}]") if bucket in (frames.THUNKS, TRACING) else path
                stacks[marked] += weight / len(self.runs)
        return Profile(
            title=self.side.label or self.side.name,
            subtitle=f"{self.sampling}, mean of {counted(len(self.runs), 'imported profile')}",
            unit=UNIT,
            stacks=dict(stacks),
            notes=self.notes,
            measure=self.sampling.unit,
        )


def weights_of(*sides: Side) -> list[Weights]:
    """Refuses profiles whose weights do not mean the same."""
    found = [(each.path, each.manifest.sampling) for side in sides for each in side.recordings]
    first, sampling = next((path, sampling) for path, sampling in found if sampling)
    for path, other in found:
        if other is None:
            raise KptiprofError(
                f"{first} is an imported profile, with no timings, and {path} is not.",
                "Compare two imported profiles, or two recordings.",
            )
        if other != sampling:
            raise KptiprofError(
                f"{first} holds {sampling}, but {path} holds {other}. Different events and units "
                "put the same cost in different places, so their stacks are not compared.",
                "Profile both on one event, and import both in one form; see `import --event`.",
            )
    records = [record for side in sides for record in side.runs]
    profiles = {each: ProfileRows(each) for side in sides for each in side.recordings}
    if has_too_many(map(len, profiles.values()), records):
        merge_light_callees(list(profiles.values()))
    owns = [[profiles[each] for each in side.recordings] for side in sides]
    parts = [[run for each in own for run in each.runs()] for own in owns]
    merged = sum(each.merged for each in profiles.values())
    for side, runs in zip(sides, parts, strict=True):
        if not runs or not all(sum(weights.values()) > 0 for weights, _ in runs):
            raise KptiprofError(f"{side.name} has a profile with no samples.", "Import it again.")
    return [
        Weights(
            side, sampling, [weights for weights, _ in runs], [n or None for _, n in runs], merged
        )
        for side, runs in zip(sides, parts, strict=True)
    ]
