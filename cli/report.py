"""`kptiprof report`: one recording."""

from pathlib import Path

import click

from kptiprof.analysis.ledger.profiles import is_profile
from kptiprof.analysis.render.documents.tables import report_tables
from kptiprof.analysis.render.formats.terminal import make_console
from kptiprof.analysis.render.prose.phases import find_phase
from kptiprof.analysis.render.views.report import print_report
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.phases.split import split_sides
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.cli.output import force_option, json_option, print_json, tell
from kptiprof.cli.redaction import load_sides, redact_option
from kptiprof.cli.sampled import show_profiles
from kptiprof.cli.tables import Exports, export_options, write_page, write_tables


@click.command()
@click.argument("file", type=Path)
@click.option(
    "--rows",
    type=click.IntRange(min=1),
    default=8,
    show_default=True,
    metavar="N",
    help="How many call paths and syscalls to show.",
)
@click.option(
    "--phase", metavar="NAME", default=WHOLE_RUN, help="Show this phase's call paths, or `all`."
)
@redact_option
@json_option
@export_options
@force_option
def command(
    file: Path,
    rows: int,
    phase: str,
    redact: bool,
    as_json: bool,
    csv_file: str | None,
    markdown_file: str | None,
    html_file: str | None,
    force: bool,
) -> None:
    """Show the runs, syscalls and call paths in FILE, a recording or a folder of them.

    \b
    Example:
      kptiprof report before.kprof
    """
    exports = Exports(csv_file, markdown_file, force, html_file)
    exports.check(as_json, inputs=[file])
    (side,) = load_sides([file], redact)
    if is_profile(side):
        show_profiles([side], rows, as_json, exports)
        return
    overview = survey(side)
    if phase not in (WHOLE_RUN, "all"):
        find_phase(split_sides([overview.side]), phase)
    write_tables(report_tables(overview), exports)
    if exports.html_file:
        from kptiprof.analysis.render.pages.report import report_page

        write_page(exports, report_page(overview, rows, phase))
    if as_json:
        print_json(overview.document())
    elif exports.takes_stdout:
        for note in overview.notes:
            tell(note)
    else:
        print_report(make_console(), overview, rows, phase)
