"""What the views of `report` and `diff` say about a cluster's nodes."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from kptiprof.analysis.cluster.nodes import NodeRow, Nodes
from kptiprof.analysis.cluster.spread import Range, Spread
from kptiprof.analysis.render.formats.terminal import add_row, heading, make_table, plain
from kptiprof.analysis.render.prose.stragglers import straggler_sentence
from kptiprof.analysis.state import MECHANISMS
from kptiprof.analysis.state.node_names import brief, roles_title
from kptiprof.analysis.text import duration
from kptiprof.analysis.verdict.cause import names_of
from kptiprof.tracer.recording.nodes import node_set

_MOST_GROUPS = 12


def print_nodes(console: Console, nodes: Nodes) -> None:
    """Nodes that are alike share a row."""
    if len(nodes.rows) < 2:
        return
    groups: dict[tuple[str, ...], list[str]] = {}
    for row in nodes.rows:
        groups.setdefault(_node_cells(row), []).append(row.name)
    console.print()
    table = make_table("nodes", "role", "kernel", "microcode", "mitigations running", "")
    for cells, names in list(groups.items())[:_MOST_GROUPS]:
        add_row(table, brief(node_set(names)), *cells, style="yellow" * bool(cells[-1]))
    console.print(table)
    if len(groups) > _MOST_GROUPS:
        console.print(plain(f"{len(groups) - _MOST_GROUPS} more groups; --json has all.", "dim"))


def _node_cells(row: NodeRow) -> tuple[str, ...]:
    running = "unknown"
    if row.active is not None:
        running = names_of([key for key in MECHANISMS if key in row.active]) or "none"
    mark = "MISSING" if row.missed_runs else "ODD" if row.odd else ""
    if not row.roles:
        return "controller", "", "", "", mark
    return roles_title(row.roles), row.kernel or "", row.microcode or "", running, mark


def print_spreads(console: Console, sides: Mapping[str, Sequence[Spread]], phase: str) -> None:
    """`sides` are by title, which is empty for a single one."""
    spreads = [(title, spread) for title, own in sides.items() for spread in own if _rows(spread)]
    if not spreads:
        return
    heading(console, f"Spread, {phase}")
    table = make_table("", "over", ">fastest", ">median", ">slowest", "on", "measure")
    roles = [spread.role for _, spread in spreads]
    for title, spread in sorted(spreads, key=lambda each: roles.index(each[1].role)):
        for noun, over in _rows(spread):
            times = map(duration, (over.min_ns, over.median_ns, over.max_ns))
            measure = f"{spread.measure} per {spread.per}"
            add_row(table, title, f"{over.count:,} {noun}", *times, over.slowest, measure)
    console.print(table)
    for title, spread in spreads:
        if sentence := straggler_sentence(spread):
            console.print(plain(f"{title}: {sentence}" if title else sentence, "yellow"))


def _rows(spread: Spread) -> list[tuple[str, Range]]:
    """One node has no spread, and one rank a node has none beyond the nodes'."""
    nodes, ranks = spread.over_nodes, spread.over_ranks
    rows = [(spread.title, nodes)] if nodes.count > 1 else []
    return [*rows, ("ranks", ranks)] if ranks and ranks.count > nodes.count else rows
