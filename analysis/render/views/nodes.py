"""The tables of a cluster's nodes: their states, and how evenly they kept pace."""

from collections.abc import Mapping, Sequence

from kptiprof.analysis.cluster.nodes import NodeRow, Nodes
from kptiprof.analysis.cluster.spread import Range, Spread
from kptiprof.analysis.render.blocks import Blocks, Heading, Paragraph, Table
from kptiprof.analysis.render.prose.nodes import straggler_sentence
from kptiprof.analysis.render.views.parts import aside
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.names import brief, names_of, roles_title
from kptiprof.analysis.text import duration
from kptiprof.tracer.recording.nodes import node_set

_MOST_GROUPS = 12


def node_blocks(nodes: Nodes) -> Blocks:
    """Nodes that are alike share a row."""
    if len(nodes.rows) < 2:
        return
    groups: dict[tuple[str, ...], list[str]] = {}
    for row in nodes.rows:
        groups.setdefault(_node_cells(row), []).append(row.name)
    table = Table("nodes", "role", "kernel", "microcode", "mitigations running", "")
    for cells, own in list(groups.items())[:_MOST_GROUPS]:
        table.add(brief(node_set(own)), *cells, style="yellow" if cells[-1] else "")
    yield table
    if len(groups) > _MOST_GROUPS:
        yield aside(f"{len(groups) - _MOST_GROUPS} more groups; --json has all.")


def _node_cells(row: NodeRow) -> tuple[str, ...]:
    running = "unknown"
    if row.active is not None:
        running = names_of(key for key in MECHANISMS if key in row.active) or "none"
    mark = "MISSING" if row.missed_runs else "ODD" if row.odd else ""
    if not row.roles:
        return "controller", "", "", "", mark
    return roles_title(row.roles), row.kernel or "", row.microcode or "", running, mark


def spread_blocks(sides: Mapping[str, Sequence[Spread]], phase: str) -> Blocks:
    """`sides` are by title, which is empty for a single one."""
    spreads = [(title, spread) for title, own in sides.items() for spread in own if _rows(spread)]
    if not spreads:
        return
    table = Table("", "over", ">fastest", ">median", ">slowest", "on", "measure")
    roles = [spread.role for _, spread in spreads]
    for title, spread in sorted(spreads, key=lambda each: roles.index(each[1].role)):
        for noun, over in _rows(spread):
            times = map(duration, (over.min_ns, over.median_ns, over.max_ns))
            measure = f"{spread.measure} per {spread.per}"
            table.add(title, f"{over.count:,} {noun}", *times, over.slowest, measure)
    yield from (Heading(f"Spread, {phase}"), table)
    for title, spread in spreads:
        if sentence := straggler_sentence(spread):
            yield Paragraph(f"{title}: {sentence}" if title else sentence, "yellow")


def _rows(spread: Spread) -> list[tuple[str, Range]]:
    """One node has no spread, and one rank a node has none beyond the nodes'."""
    nodes, ranks = spread.over_nodes, spread.over_ranks
    rows = [(spread.title, nodes)] if nodes.count > 1 else []
    return [*rows, ("ranks", ranks)] if ranks and ranks.count > nodes.count else rows
