"""`kptiprof report`: one recording."""

from functools import partial
from pathlib import Path

import click

from kptiprof.analysis.ledger.profiles import is_profile
from kptiprof.analysis.render.documents.report import profile_document, report_document
from kptiprof.analysis.render.documents.tables import profile_tables, report_tables
from kptiprof.analysis.render.prose.phases import find_phase
from kptiprof.analysis.render.views.breakdowns import BY_PATH
from kptiprof.analysis.render.views.profiles import profile_view
from kptiprof.analysis.render.views.report import SITE_TABLES, report_view
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.results.profiles import survey_profile
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.cli.debuginfo import debuginfo_option, give_debuginfo
from kptiprof.cli.exports import Exports, export_options
from kptiprof.cli.given import refuse_for_profiles
from kptiprof.cli.redaction import load_sides, redact_option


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
@click.option(
    "--by",
    type=click.Choice([BY_PATH, *SITE_TABLES]),
    default=BY_PATH,
    show_default=True,
    help="What the table of time lists.",
)
@debuginfo_option
@redact_option
@export_options
def command(
    file: Path,
    rows: int,
    phase: str,
    by: str,
    debuginfo: tuple[Path, ...],
    redact: bool,
    exports: Exports,
) -> None:
    """Show the runs, syscalls and call paths in FILE, a recording or a folder of them.

    \b
    Example:
      kptiprof report before.kprof
    """
    exports.check(inputs=[file])
    (side,) = load_sides([file], redact)
    give_debuginfo([side], debuginfo, redact)
    if is_profile(side):
        refuse_for_profiles()
        if by != BY_PATH:
            raise click.UsageError(f"--by {by} needs recordings, not imported profiles.")
        profile = survey_profile(side)
        exports.deliver(
            profile_view(profile, rows), partial(profile_document, profile), profile_tables
        )
        return
    overview = survey(side)
    if phase not in (WHOLE_RUN, "all"):
        find_phase(overview.splits, phase)
    view = report_view(overview, rows, phase, by)
    exports.deliver(view, partial(report_document, overview, phase), report_tables)
