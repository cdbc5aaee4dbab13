"""`kptiprof diff` for folders that hold several configurations."""

from dataclasses import replace

from kptiprof.analysis.render.formats.terminal import make_console
from kptiprof.analysis.render.views.study import print_study
from kptiprof.analysis.results.application import Application, application_costs, cost_tables
from kptiprof.analysis.results.study import Study
from kptiprof.analysis.runs.throughput import lost_headlines
from kptiprof.analysis.stats.gate import apply_gate
from kptiprof.cli.gate import report_gate
from kptiprof.cli.output import print_json, tell
from kptiprof.cli.tables import Exports, write_page, write_tables


def diff_study(
    study: Study,
    application: Application | None,
    fail_above: float | None,
    of_average: bool,
    as_json: bool,
    exports: Exports,
) -> int:
    costs = application_costs(application, ((row.name, row.figure) for row in study.rows))
    gate = None
    if fail_above is not None:
        figures = (replace(row.figure.figure, name=row.name) for row in study.rows)
        missing = study.unanswered + [
            f"{figure} of {name}"
            for name, each in study.comparisons.items()
            for figure in lost_headlines(each.base, each.new)
        ]
        gate = apply_gate(figures, fail_above, of_average, missing)
    write_tables(study.tables() + cost_tables(costs), exports)
    if exports.html_file:
        from kptiprof.analysis.render.pages.diff import study_page

        write_page(exports, study_page(study, of_average, costs))
    if as_json:
        print_json({**study.document(), "application": costs, "gate": gate})
    elif exports.takes_stdout:
        for note in study.notes:
            tell(note)
    else:
        print_study(make_console(), study, of_average, costs)
    return report_gate(gate)
