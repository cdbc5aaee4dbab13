"""What a reader must know about a recording's nodes."""

from collections.abc import Sequence

from kptiprof.analysis.cluster.nodes import missing_nodes
from kptiprof.analysis.cluster.spread import Spread
from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.state.fleet_changes import OddNodes, odd_nodes
from kptiprof.analysis.state.names import brief
from kptiprof.analysis.text import counted, duration, first_few, listed, percent
from kptiprof.tracer.recording.nodes import CLIENT, node_set

# A phase's edges are known to about one slice, which lasts 100 ms.
_LARGE_CLOCK_ERROR_NS = 50e6
_MOST_ODD = 4


def missing_notes(records: Sequence[RunRecord]) -> list[str]:
    notes = []
    for each in missing_nodes(records):
        what, effect = (
            ("LOST during", "What it had sent by then is kept.")
            if each.during_run
            else ("ABSENT from", "Counts, tiers and states leave it out.")
        )
        where = f"{what} {counted(each.runs, 'run')}: {brief(each.nodes)}"
        notes.append(f"{where} ({each.reason.strip().rstrip('.')}). {effect}")
    return notes


def odd_note(odd: OddNodes) -> str:
    parts = [f"{each.name} ({each.new}, not {each.base})" for each in odd.differences]
    verb = "differs from its" if len(odd.names) == 1 else "differ from their"
    return f"{brief(odd.nodes)} {verb} peers in {listed(first_few(parts, 3, '{} more ways'))}."


def straggler_sentence(spread: Spread) -> str:
    if not (late := spread.stragglers):
        return ""
    low, high = (percent(end(node.lag_pct for node in late), signed=False) for end in (min, max))
    verb, whose = (
        ("is a straggler", "its") if len(late) == 1 else (f"are {len(late)} stragglers", "their")
    )
    return (
        f"{brief(node_set(node.name for node in late))} {verb}"
        f"{' in these few runs' * spread.provisional}, with "
        f"{low if low == high else f'{low} to {high}'} more {spread.measure} per {spread.per} "
        f"than {whose} peers."
    )


def node_notes(side: Side) -> list[str]:
    odd = odd_nodes(side.fleet)
    notes = missing_notes(side.runs) + list(map(odd_note, odd[:_MOST_ODD]))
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
