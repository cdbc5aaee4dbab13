"""`kptiprof diff` of folders that hold several configurations."""

from collections.abc import Sequence
from functools import partial

from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import (
    Block,
    Blocks,
    Heading,
    OnPage,
    Paragraph,
    Table,
    View,
    picture,
)
from kptiprof.analysis.render.prose.results import study_notes
from kptiprof.analysis.render.prose.throughput import fit_sentence
from kptiprof.analysis.render.prose.verdict import verdict_blocks
from kptiprof.analysis.render.scales import WITHIN_NOISE
from kptiprof.analysis.render.views.diff import answer_blocks, prediction_cells, verdict_ledgers
from kptiprof.analysis.render.views.ledger import ledger_blocks
from kptiprof.analysis.render.views.parts import (
    aside,
    changes_table,
    diff_title,
    figure_cells,
    noise_style,
)
from kptiprof.analysis.render.views.setting import setting_table
from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.study import Study, StudyRow
from kptiprof.analysis.text import number

_MOST_PATHS = 3


def study_view(study: Study, of_average: bool, costs: Sequence[ApplicationCost]) -> View:
    fit = study.crossing_fit
    losses = dict({id(row.loss): (row.name, row.loss) for row in study.rows if row.loss}.values())
    chapters: dict[str, list[Block]] = {
        "Throughput": [
            _figures(study.rows, of_average),
            Paragraph(fit_sentence(fit) if fit else ""),
            aside(f"{WITHIN_NOISE} is within noise. For a row's ledger, diff its two recordings."),
            changes_table(study.state_changes),
            picture(lambda: charts.runs.compared_runs(study.comparisons)),
        ],
        "Crossings": [picture(lambda: charts.losses.against_crossings(losses, fit))],
        "Nodes": [picture(lambda: charts.losses.study_by_nodes(study))],
        "Each configuration": [OnPage(partial(_ledgers, study))],
        "Setting": [setting_table({"base": study.base, "new": study.new})],
    }
    lead = answer_blocks(study.verdict, study.base, study.new, costs)
    return View(diff_title(study.base, study.new), lead, chapters, study_notes(study))


def _ledgers(study: Study) -> Blocks:
    for name, each in study.comparisons.items():
        yield Heading(name)
        yield from verdict_blocks(each.verdict)
        for ledger in verdict_ledgers(each):
            yield from ledger_blocks(ledger, _MOST_PATHS)


def _figures(rows: list[StudyRow], of_average: bool) -> Table:
    has_ledgers = any(row.loss and row.loss.predicted_pct is not None for row in rows)
    added = (">predicted", "largest part", ">crossings/s") * has_ledgers
    titles = ("Configuration", "figure", ">base", ">new", ">change", ">95% interval", "", *added)
    table = Table(*titles, spare=("new", "largest part", "base"))
    for at, row in enumerate(rows):
        is_first = not at or row.configuration != rows[at - 1].configuration
        rate = row.loss and row.loss.crossings_per_second
        predicted = [
            *prediction_cells(row.loss, row.figure, of_average),
            number(rate) if rate else "",
        ]
        table.add(
            row.configuration * is_first,
            row.figure.name,
            *figure_cells(row.figure, of_average),
            *predicted[: len(added)],
            style=noise_style(row.figure),
        )
    return table
