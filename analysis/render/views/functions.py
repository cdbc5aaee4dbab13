"""`diff --by function`: a flat table, and the time that only moved between functions."""

from collections.abc import Iterable

from kptiprof.analysis.cluster.names import role_title
from kptiprof.analysis.ledger.functions import CORE_KERNEL, FunctionDelta, FunctionTable, Move
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.render.blocks import Blocks, Heading, Table
from kptiprof.analysis.render.scales import Scale, TimeScale
from kptiprof.analysis.render.views.parts import aside, noise_style
from kptiprof.analysis.text import first_few

# Of the whole. Less is not worth a line.
_LEAST_MOVED = 0.002
_MOST_NAMED = 2


def function_blocks(functions: FunctionTable, ledger: Ledger, most: int) -> Blocks:
    changes = (each for row in functions.rows[:most] for each in (row.own, row.inclusive))
    scale = TimeScale(max((abs(each.extra) for each in changes), default=0.0))
    unit = f"{scale.unit} of CPU time per {ledger.unit}"
    return function_tables(functions, scale, unit, ledger.size, most)


def function_tables(
    functions: FunctionTable, scale: Scale, unit: str, whole: float, most: int
) -> Blocks:
    if not (rows := [row for row in functions.rows if row.net_ns and not row.only_moved][:most]):
        return
    has_moves = any(row.moved_ns for row in rows)
    titles = ">self", ">95% interval", "", *[">moved"] * has_moves, ">inclusive", ">its interval"
    table = Table(*titles, "function", spare=["its interval"])
    for row in rows:
        moved = [scale(row.moved_ns, True) if row.moved_ns else ""] * has_moves
        table.add(
            *scale.extra(row.own),
            *moved,
            *scale.extra(row.inclusive)[:2],
            _title(row),
            style=noise_style(row.own),
        )
    yield from (Heading(f"Functions that changed most: {unit}"), table)
    if has_moves:
        yield aside(
            "`moved` is the part of `self` that came from other functions, or went to them."
        )
    large = [move for move in functions.moves if move.ns >= _LEAST_MOVED * whole]
    yield from _moves(large[:most], scale, unit)
    if renamed := [f"{row.was} is now {row.name}" for row in functions.rows if row.was]:
        yield aside(
            f"Taken as renamed, by their names and places: {'; '.join(first_few(renamed, most))}."
        )


def _on(role: str | None) -> str:
    return f" on {role_title(role)}" if role else ""


def _title(row: FunctionDelta) -> str:
    module = f" [{row.module.strip('[]')}]" if row.module and row.module != CORE_KERNEL else ""
    remark = f" ({row.only_in} only)" if row.only_in else " (renamed)" * bool(row.was)
    return f"{row.name}{module}{_on(row.role)}{remark}"


def _moves(moves: Iterable[Move], scale: Scale, unit: str) -> Blocks:
    table = Table(">moved", "from", "to", "under")
    for move in moves:
        ends = (", ".join(first_few(names, _MOST_NAMED)) for names in (move.sources, move.targets))
        table.add(scale(move.ns), *ends, move.caller + _on(move.role))
    if table.rows:
        yield from (Heading(f"Time that only moved between the two builds: {unit}"), table)
