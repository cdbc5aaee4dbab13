"""`--by indirect-call`: the sites that pay for the thunks, and those worth converting."""

import math
from collections.abc import Sequence

from kptiprof.analysis.cluster.names import CLIENT
from kptiprof.analysis.cluster.thunk_sites import CALL, RETURN
from kptiprof.analysis.render.blocks import Blocks, Heading, Items, Paragraph, Table
from kptiprof.analysis.render.prose.indirect_calls import (
    conversion_sentence,
    indirect_call_notes,
    site_title,
    targets_text,
    threads_title,
)
from kptiprof.analysis.render.scales import TimeScale
from kptiprof.analysis.render.views.parts import aside
from kptiprof.analysis.results.indirect_calls import STATIC_CALL, IndirectCall, IndirectCalls
from kptiprof.analysis.text import counted

_MOST_CANDIDATES = 3
_KINDS = {CALL: ("Indirect calls", "site", "to"), RETURN: ("Returns", "returning to", "from")}


def indirect_call_blocks(calls: IndirectCalls, unit: str, most: int) -> Blocks:
    if not calls.rows:
        yield Heading("Indirect calls")
        yield Paragraph(
            "No sample fell in a thunk. Either none runs here, or it takes a longer run or a "
            "higher --frequency to see one."
        )
        return
    for kind in _KINDS:
        if rows := sorted(calls.of_kind(kind), key=lambda row: -row.size):
            yield from _table(rows, kind, unit, most)
        changes = [(row, row.conversion) for row in rows[:most] if row.conversion]
        changes.sort(key=lambda each: -each[1].gain.extra)
        sentences = [conversion_sentence(*each, unit) for each in changes[:_MOST_CANDIDATES]]
        yield Items("Worth converting", sentences)
        if any(change.form != STATIC_CALL for _, change in changes[:_MOST_CANDIDATES]):
            yield aside("INDIRECT_CALL_n adds a compare and a branch, which are not deducted.")
    yield from map(aside, indirect_call_notes(calls))


def _table(rows: Sequence[IndirectCall], kind: str, unit: str, most: int) -> Blocks:
    (title, site, targets), shown = _KINDS[kind], rows[:most]
    scale, is_diff = TimeScale(rows[0].size / 3), not math.isnan(rows[0].base)
    total = scale(sum(row.extra for row in rows), is_diff)
    yield Heading(
        f"{title}: {total} {scale.unit} in thunks per {unit}, at {counted(len(rows), 'site')}"
    )
    columns: list[tuple[str, list[str]]] = [
        (">new", [scale(row.new) * any(each.base for each in shown) * is_diff for row in shown]),
        (">extra" if is_diff else f">{scale.unit}", [scale(row.extra, is_diff) for row in shown]),
        (">95% interval", [" to ".join(scale(e, is_diff) for e in row.ci or ()) for row in shown]),
        ("", [scale.extra(row)[2] * is_diff for row in shown]),
        ("in", [threads_title(row.role) * any(e.role != CLIENT for e in shown) for row in shown]),
        (site, list(map(site_title, shown))),
    ]
    filled = {name: cells for name, cells in columns if any(cells)}
    table = Table(*filled)
    for row, *cells in zip(shown, *filled.values(), strict=True):
        table.add(*cells)
        if row.targets:
            table.add(*[""] * (len(cells) - 1), f"  {targets} {targets_text(row)}", style="dim")
    yield table
