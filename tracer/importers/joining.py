"""Adds other recordings' nodes to a job's recording, run by run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
from msgspec.structs import replace

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.cutting import Stacks, Stretch, covered_ns, cut, with_stack_ids
from kptiprof.tracer.importers.skew import Skew, measure_skew, starts_ns
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Absence, Capture, HostSnapshots, Node, Run
from kptiprof.tracer.recording.tables import SCHEMAS

# With less of a job's run than this, a server's figures per operation would be wrong.
_LEAST_COVER = 0.98
_MOST_OVERHANG = 0.1
_COARSE_SLICES = (
    "A merged node's time slices reach well past the run's ends, so its figures may include what "
    "came just before or after. Make the runs longer."
)
_PART_OF_RUN = "A merged node's capture covers only part of a run, so its totals are too low."
_PLAIN_RUNS = (
    "A merged node's probes were attached during plain runs too, so throughput includes their cost."
)
_UNKNOWN_CLOCK = (
    "A merged node was lined up by its wall clock alone. If that was off, so are its figures; "
    "`merge --skew` corrects it."
)


@dataclass(frozen=True)
class Joined:
    node: Node
    skew: Skew
    covered_runs: int


def choose_job(recordings: Sequence[Recording]) -> Recording:
    """The one whose runs the others are cut to."""
    jobs = [recording for recording in recordings if recording.manifest.command]
    if len(jobs) > 1:
        raise KptiprofError(
            f"{jobs[0].path} and {jobs[1].path} each ran a command, so they are not one job.",
            "To compare many recordings as one side, put them in a folder and give that to `diff`.",
        )
    return jobs[0] if jobs else recordings[0]


def given_for(name: str, given: Sequence[str]) -> str | None:
    """A node may be named with its domain or without."""
    return next((each for each in given if each in (name, name.partition(".")[0])), None)


class Merger:
    def __init__(self, job: Recording) -> None:
        self._job, self._starts_ns = job, starts_ns(job)
        self._stacks = Stacks()
        ids = self._stacks.add(job)
        self._parts: dict[str, list[pa.Table]] = defaultdict(list)
        for name in SCHEMAS.keys() - {"stacks"}:
            self._parts[name].append(with_stack_ids(job.table(name), ids))

    def add(self, source: Recording, skews_s: Mapping[str, float]) -> list[Joined]:
        """Every node that `source` was to trace, even one that it never reached."""
        ours, theirs = self._job.manifest, source.manifest
        traced = {capture.node for run in theirs.runs for capture in run.captures}
        nodes = sorted(traced | {absence.node for run in theirs.runs for absence in run.absent})
        if not traced or not set(nodes) <= set(range(len(theirs.nodes))):
            raise KptiprofError(f"{source.path} holds no trace.", "Leave it out.")
        if any(each.summed_into is not None for run in theirs.runs for each in run.captures):
            raise KptiprofError(
                f"The nodes of {source.path} were summed, so they cannot be joined one by one.",
                "Record them with --raw, and pack that with `kptiprof import --every-node`.",
            )
        ours.packs = list(dict.fromkeys(ours.packs + theirs.packs))
        ours.own_packs = list(dict.fromkeys(ours.own_packs + theirs.own_packs))
        ids = self._stacks.add(source)
        joined = [self._add_node(source, node, ids, skews_s) for node in nodes]
        if not any(each.covered_runs for each in joined):
            raise self._no_overlap(source, joined[0].node.name, joined[0].skew)
        return joined

    def result(self) -> Recording:
        tables = {name: pa.concat_tables(parts) for name, parts in self._parts.items()}
        self._job.tables = {
            name: table.sort_by("run") if "run" in table.column_names else table
            for name, table in tables.items()
        } | {"stacks": self._stacks.table()}
        return self._job

    def _add_node(
        self, source: Recording, theirs: int, ids: dict[int, int], skews_s: Mapping[str, float]
    ) -> Joined:
        node, nodes = source.manifest.nodes[theirs], self._job.manifest.nodes
        if any(each.name == node.name for each in nodes):
            raise KptiprofError(
                f"{source.path} holds the node {node.name}, which is in the recording already.",
                "Give one capture of each node.",
            )
        if name := given_for(node.name, list(skews_s)):
            skew = Skew(round(skews_s[name] * 1e9))
        else:
            skew = measure_skew(self._job, source, theirs)
        ours, covered = len(nodes), 0
        nodes.append(node)
        for index, run in enumerate(self._job.manifest.runs):
            stretch, share = self._best_stretch(source, theirs, index, skew)
            self._job.hosts[index].append(_hosts(source, stretch, ours))
            if not run.traced:
                _warn(run, _PLAIN_RUNS, share > 0)
            elif share > (_LEAST_COVER if self._job.manifest.command else 0):
                run.captures.append(_capture(source, stretch, ours, skew, is_first=not covered))
                rows = dict(cut(source, stretch, index, ours))
                for table in rows:
                    self._parts[table].append(with_stack_ids(rows[table], ids))
                _warn(run, _UNKNOWN_CLOCK, skew.error_ns is None and not name)
                _warn(run, _COARSE_SLICES, _overhangs(rows["slices"], stretch))
                _warn(run, _PART_OF_RUN, share <= _LEAST_COVER)
                covered += 1
            else:
                run.absent.append(Absence(ours, f"its capture covers {share:.0%} of this run"))
        return Joined(node, skew, covered)

    def _best_stretch(
        self, source: Recording, node: int, index: int, skew: Skew
    ) -> tuple[Stretch, float]:
        """Where one of our runs lies in their capture, and how much of it that covers."""
        length_ns = max(round((self._job.manifest.runs[index].wall_s or 0) * 1e9), 1)
        firsts_ns = (self._starts_ns[index] + skew.ahead_ns - ns for ns in starts_ns(source))
        stretches = (Stretch(run, node, ns, ns + length_ns) for run, ns in enumerate(firsts_ns))
        shares = {stretch: covered_ns(source, stretch) / length_ns for stretch in stretches}
        return max(shares.items(), key=lambda each: each[1])

    def _no_overlap(self, source: Recording, name: str, skew: Skew) -> KptiprofError:
        return KptiprofError(
            f"{source.path} covers no traced run of {self._job.path}: it is from "
            f"{_period(source, skew.ahead_ns)}, and that from {_period(self._job, 0)}.",
            f"Start the collector first, and stop it last. If the clock of {name} was wrong, give "
            f"--skew {name}=SECONDS that it was ahead.",
        )


def _warn(run: Run, warning: str, applies: bool) -> None:
    if applies and warning not in run.warnings:
        run.warnings.append(warning)


def _overhangs(slices: pa.Table, stretch: Stretch) -> bool:
    held_ns = int((slices["end_ns"].to_numpy() - slices["start_ns"].to_numpy()).sum())
    return held_ns > (1 + _MOST_OVERHANG) * (stretch.end_ns - stretch.start_ns)


def _period(recording: Recording, ahead_ns: int) -> str:
    starts = [(start_ns - ahead_ns) / 1e9 for start_ns in starts_ns(recording)]
    end = starts[-1] + (recording.manifest.runs[-1].wall_s or 0)
    first, last = (datetime.fromtimestamp(each, UTC) for each in (starts[0], end))
    return f"{first:%Y-%m-%d %H:%M:%S} to {last:%H:%M:%S} UTC"


def _hosts(source: Recording, stretch: Stretch, node: int) -> HostSnapshots:
    found = (each for each in source.hosts[stretch.run] if each.node == stretch.node)
    return replace(next(found, HostSnapshots(before={}, after={})), node=node)


def _capture(source: Recording, stretch: Stretch, node: int, skew: Skew, is_first: bool) -> Capture:
    captures = source.manifest.runs[stretch.run].captures
    capture = next(each for each in captures if each.node == stretch.node)
    # Losses are totals over a capture, which several runs may share.
    is_shared = len(source.manifest.runs) == 1 and not is_first
    lost = {kind: 0 if is_shared or kind == "collector" else n for kind, n in capture.lost.items()}
    error_ns = None if skew.error_ns is None else skew.error_ns + (capture.clock_error_ns or 0)
    return replace(capture, node=node, lost=lost, clock_error_ns=error_ns)
