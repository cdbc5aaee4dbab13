"""`kptiprof sweep --workload`: one table of loss and cause."""

from functools import partial

from kptiprof.analysis.render.blocks import Block, Items, OnPage, Paragraph, Table, View
from kptiprof.analysis.render.prose.workloads import cause_of, workloads_notes, workloads_sentences
from kptiprof.analysis.render.scales import WITHIN_NOISE
from kptiprof.analysis.render.views.parts import aside, figure_cells, noise_style
from kptiprof.analysis.render.views.setting import setting_table
from kptiprof.analysis.render.views.sweep import WAYS, state_blocks
from kptiprof.analysis.results.sweep.workloads import WorkloadsResult


def workloads_view(result: WorkloadsResult) -> View:
    first, base = result.first, result.first.baseline
    warning, answer, more = workloads_sentences(result)
    problems = (f"{e.result.state.name}: {e.result.problem}." for e in result.costs if not e.figure)
    lead: list[Block] = [
        Paragraph(warning, "red"),
        Paragraph(answer, "bold"),
        Paragraph(more),
        aside(f"Against {base.state.name}, {WAYS[first.sweep.mode]}"),
        Items("Not measured", list(dict.fromkeys(problems))),
    ]
    chapters: dict[str, list[Block]] = {
        "Costs": [
            _costs(result),
            aside(f"{WITHIN_NOISE} is within noise, or may be chance among so many figures."),
        ]
    }
    for each in result.costs:
        if comparison := each.result.comparison:
            title = f"{each.workload}, {each.result.state.name}"
            chapters[title] = [OnPage(partial(state_blocks, comparison))]
    chapters["Setting"] = [setting_table({base.state.name: base.side})]
    return View(f"kptiprof sweep: {first.folder}", lead, chapters, workloads_notes(result))


def _costs(result: WorkloadsResult) -> Table:
    titles = ("Workload", "state", "figure", ">change", ">95% interval", "", "cause", "lands in")
    table, above = Table(*titles), ""
    for each in result.costs:
        state, figure = each.result, each.figure
        names = each.workload * (each.workload != above), state.state.name
        if figure:
            cause = cause_of(each)
            cells = (figure.name, *figure_cells(figure)[2:], cause, cause and (state.place or ""))
            table.add(*names, *cells, style=noise_style(figure))
        else:
            table.add(*names, "not measured", "", "", "", "", "", style="yellow")
        above = each.workload
    return table
