"""What a reader must know about a recording's nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.state.fleet_changes import odd_nodes
from kptiprof.analysis.state.node_names import brief
from kptiprof.analysis.text import counted, duration
from kptiprof.tracer.recording.nodes import CLIENT, node_set

# A phase's edges are known to about one slice, which lasts 100 ms.
_LARGE_CLOCK_ERROR_NS = 50e6
_MOST_ODD = 4


@dataclass(frozen=True, kw_only=True)
class MissingNodes:
    nodes: str
    reason: str
    during_run: bool  # if not, absent from its start
    runs: int

    @property
    def text(self) -> str:
        what, effect = (
            ("LOST during", "What it had sent by then is kept.")
            if self.during_run
            else ("ABSENT from", "Counts, tiers and states leave it out.")
        )
        where = f"{what} {counted(self.runs, 'run')}: {brief(self.nodes)}"
        return f"{where} ({self.reason.strip().rstrip('.')}). {effect}"


def missing_nodes(records: Sequence[RunRecord]) -> list[MissingNodes]:
    runs: dict[tuple[str, str, bool], int] = {}
    for record in records:
        traced = {capture.node for capture in record.run.captures} if record.run.absent else ()
        for absence in record.run.absent:
            key = record.node_name(absence.node), absence.reason, absence.node in traced
            runs[key] = runs.get(key, 0) + 1
    alike: dict[tuple[str, bool, int], list[str]] = {}
    for (name, reason, lost), count in runs.items():
        alike.setdefault((reason, lost, count), []).append(name)
    return [
        MissingNodes(nodes=node_set(names), reason=reason, during_run=lost, runs=count)
        for (reason, lost, count), names in alike.items()
    ]


def missing_notes(records: Sequence[RunRecord]) -> list[str]:
    return [each.text for each in missing_nodes(records)]


def node_notes(side: Side) -> list[str]:
    odd = odd_nodes(side.fleet)
    notes = missing_notes(side.runs) + [each.text for each in odd[:_MOST_ODD]]
    if more := sum(len(each.names) for each in odd[_MOST_ODD:]):
        notes.append(f"{more} more nodes differ from their peers; --json has all.")
    if idle := [name for record in side.traced for name in _idle_clients(record)]:
        notes.append(f"None of the job's processes was seen on {brief(node_set(idle))}.")
    if shown := [name for record in side.traced for name in _stand_ins(record)]:
        notes.append(
            f"Syscalls are counted for {brief(node_set(shown))} alone; `report --json` has each "
            "node's."
        )
    return notes + _clock_notes(side.traced)


def _idle_clients(record: RunRecord) -> list[str]:
    nodes = record.recording.manifest.nodes
    if len(nodes) < 2:
        return []
    idle = _following(record) - record.pool.busy
    return [node.name for at, node in enumerate(nodes) if CLIENT in node.roles and at in idle]


def _stand_ins(record: RunRecord) -> list[str]:
    """With no workload, the nodes whose syscalls are shown, where those are not all."""
    pool = record.pool
    if len(pool.clients) == len(record.run.captures) or pool.busy or _following(record):
        return []
    return list(map(record.node_name, pool.clients))


def _following(record: RunRecord) -> set[int]:
    """The nodes that followed a command's job or --pid, and not their whole machine."""
    return {capture.node for capture in record.run.captures if capture.scope == "job"}


def _clock_notes(records: Sequence[RunRecord]) -> list[str]:
    unknown, unsure, worst_ns = [], [], 0
    for record in records:
        for capture in record.run.captures:
            if capture.clock_error_ns is None:
                unknown.append(record.node_name(capture.node))
            elif capture.clock_error_ns > _LARGE_CLOCK_ERROR_NS:
                unsure.append(record.node_name(capture.node))
                worst_ns = max(worst_ns, capture.clock_error_ns)
    notes = []
    if unknown:
        notes.append(
            f"Times on {brief(node_set(unknown))} are aligned by wall clock. If the clocks "
            "disagreed, some of their work is in the wrong phase or run."
        )
    if unsure:
        notes.append(
            f"Times on {brief(node_set(unsure))} are aligned only to within {duration(worst_ns)}, "
            "which blurs the edges of phases."
        )
    return notes
