"""`kptiprof diff --summary`: the part of `diff` that needs no recordings."""

from pathlib import Path

from kptiprof.analysis.benchmarks.means.read import read_summary
from kptiprof.analysis.render.formats.terminal import make_console
from kptiprof.analysis.render.views.means import print_summary, summary_document, summary_table
from kptiprof.analysis.results.means import compare_summary
from kptiprof.analysis.stats.gate import apply_gate
from kptiprof.cli.gate import report_gate
from kptiprof.cli.output import print_json, tell
from kptiprof.cli.tables import Exports, write_page, write_tables


def diff_summary(
    path: Path,
    *,
    relative_to: str = "before",
    fail_above: float | None = None,
    as_json: bool = False,
    exports: Exports | None = None,
) -> int:
    """Prints the comparison and returns the exit status. `relative_to` is before or average."""
    exports = exports or Exports()
    exports.check(as_json, inputs=[path])
    comparison = compare_summary(read_summary(path), of_average=relative_to == "average")
    gate = None
    if fail_above is not None:
        figures = (row.figure for row in comparison.rows)
        gate = apply_gate(figures, fail_above, comparison.of_average)

    write_tables([summary_table(comparison)], exports)
    if exports.html_file:
        from kptiprof.analysis.render.pages.diff import summary_page

        write_page(exports, summary_page(str(path), comparison))
    if as_json:
        print_json({**summary_document(comparison), "gate": gate})
    elif exports.takes_stdout:
        for note in comparison.notes:
            tell(note)
    else:
        print_summary(make_console(), comparison)
    return report_gate(gate)
