"""One side's weights by bucket and call path, in the profile's own unit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kptiprof.analysis.ledger.builds import Builds
from kptiprof.analysis.ledger.ledger import BucketDelta, Ledger
from kptiprof.analysis.ledger.partition import partition
from kptiprof.analysis.ledger.path_tree import PathTree
from kptiprof.analysis.ledger.paths import PathDelta
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.profile_rows import IDLE, TRACING, ProfileRows, merge_light_callees
from kptiprof.analysis.stacks.pruning import has_too_many
from kptiprof.analysis.stats.delta import Delta, delta
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import Sampling

BUCKETS = (*frames.ON_CPU, TRACING, IDLE)
UNIT = "profile"
_CHANGE_SHARE = 0.1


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
        has_addresses = all(self.samples) and self.sampling.has_addresses
        return self.sees_kernel and (has_addresses or self.sampling.event.startswith("cycles"))

    @property
    def buckets(self) -> list[str]:
        """One with no sample at all may be one that this profile cannot see."""
        return [name for name in BUCKETS if any(bucket == name for bucket, _ in self.entries)]

    @cached_property
    def means(self) -> dict[Entry, float]:
        return dict(zip(self.entries, self.matrix(self.entries).mean(axis=0).tolist(), strict=True))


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
    if has_too_many(map(len, profiles.values())) and not any(r.every_stack for r in records):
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


def weight_of_a_sample(*sides: Weights) -> float:
    """0 where the profiles do not say how many they took."""
    samples = sum(count or 0 for side in sides for count in side.samples)
    weight = sum(sum(run.values()) for side in sides for run in side.runs)
    return weight / samples if samples else 0.0


def profile_ledger(base: Weights, new: Weights) -> Ledger:
    """In weight per profile. The total leaves out idle time."""
    each_sample = weight_of_a_sample(base, new)
    if matching := Builds(base.side.runs, new.side.runs).match(base.means, new.means, each_sample):
        base, new = (
            replace(each, runs=list(map(matching.merge, each.runs))) for each in (base, new)
        )
    entries = sorted({*base.entries, *new.entries})
    before, after = base.matrix(entries), new.matrix(entries)

    def change(columns: list[int]) -> Delta:
        was, now = (side[:, columns].sum(axis=1) for side in (before, after))
        # A count of samples varies at least as a Poisson count does.
        return delta(was, now, each_sample * float(np.mean([*was, *now])))

    columns = {name: [at for at, e in enumerate(entries) if e[0] == name] for name in BUCKETS}
    total = change([at for at, entry in enumerate(entries) if entry[0] != IDLE])
    buckets = [BucketDelta(**vars(change(own)), name=name) for name, own in columns.items() if own]
    least = max(_CHANGE_SHARE * max(abs(bucket.extra) for bucket in buckets), 1e-9)
    growth, sign = after.mean(axis=0) - before.mean(axis=0), -1 if total.extra < 0 else 1
    paths = [
        PathDelta(**vars(change(part.columns)), bucket=part.entry[0], frames=part.entry[1])
        for part in partition(PathTree(entries), growth, dict.fromkeys(BUCKETS, least))
    ]
    return Ledger(
        **vars(total),
        name=UNIT,
        unit=UNIT,
        provisional=total.ci is None,
        buckets=sorted(buckets, key=lambda bucket: -bucket.toward(sign)),
        paths=sorted(paths, key=lambda path: -path.toward(sign)),
    )
