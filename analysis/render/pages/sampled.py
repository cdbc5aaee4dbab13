"""The page of `report` and `diff` for imported profiles, which have stacks and no timings."""

from collections.abc import Callable

from rich.console import Console

from kptiprof.analysis.ledger.profiles import weights_of
from kptiprof.analysis.render.blocks import Figure, chapter
from kptiprof.analysis.render.flame import render_diff_svg, render_svg
from kptiprof.analysis.render.formats.html import write_document
from kptiprof.analysis.render.formats.transcript import Transcript
from kptiprof.analysis.runs.sides import Side


def profiles_page(sides: list[Side], view: Callable[[Console], None]) -> str:
    shown = Transcript(view)
    first, *second = (weights.flame() for weights in weights_of(*sides))
    svg = render_diff_svg(first, second[0], False) if second else render_svg(first, False)
    graph = Figure("flame", svg, "The samples by call path.")
    body = [*chapter("Tables", *shown.body), *chapter("Flame graph", graph)]
    title = f"kptiprof profile: {' → '.join(side.name for side in sides)}"
    return write_document(title, shown.lead, shown.notes, body)
