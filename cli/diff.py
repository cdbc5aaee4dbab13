"""`kptiprof diff`: what was lost between two recordings, and where."""

from datetime import datetime
from pathlib import Path

import click

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.ledger.profiles import is_profile
from kptiprof.analysis.render.documents.tables import diff_tables
from kptiprof.analysis.render.formats.terminal import make_console
from kptiprof.analysis.render.prose.phases import find_phase
from kptiprof.analysis.render.views.diff import print_diff, verdict_ledgers
from kptiprof.analysis.results.application import application_costs, cost_tables
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.results.study import compare_configurations
from kptiprof.analysis.runs.sides import recordings_in
from kptiprof.analysis.runs.throughput import lost_headlines, only_watched
from kptiprof.analysis.stats.gate import apply_gate
from kptiprof.cli.application import application_of, application_options
from kptiprof.cli.diff_study import diff_study
from kptiprof.cli.diff_summary import diff_summary
from kptiprof.cli.gate import fail_above_option, report_gate
from kptiprof.cli.given import OUTPUT_OPTIONS, allow_only
from kptiprof.cli.output import force_option, json_option, print_json, tell
from kptiprof.cli.redaction import load_sides, redact_option
from kptiprof.cli.sampled import show_profiles
from kptiprof.cli.tables import Exports, export_options, write_page, write_tables
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import read_manifest


@click.command()
@click.argument("sides", nargs=-1, type=Path, metavar="[BASE NEW]")
@click.option("--summary", type=Path, metavar="CSV", help="Compare a table of means instead.")
@click.option(
    "--relative-to",
    type=click.Choice(["before", "average"]),
    default="before",
    show_default=True,
    help="What a percentage is of.",
)
@click.option(
    "--phase",
    metavar="NAME",
    help="Show this phase's ledger, or `all`. [default: the one that lost most]",
)
@click.option(
    "--rows",
    type=click.IntRange(min=1),
    default=5,
    show_default=True,
    metavar="N",
    help="How many call paths to show.",
)
@click.option(
    "--pool", is_flag=True, help="Take a folder's recordings as repeats, whatever each one ran."
)
@application_options
@fail_above_option
@redact_option
@json_option
@export_options
@force_option
def command(
    sides: tuple[Path, ...],
    summary: Path | None,
    relative_to: str,
    phase: str | None,
    rows: int,
    pool: bool,
    io_share: float | None,
    node_hours: float | None,
    fail_above: float | None,
    redact: bool,
    as_json: bool,
    csv_file: str | None,
    markdown_file: str | None,
    html_file: str | None,
    force: bool,
) -> int:
    """Say what was lost from BASE to NEW, where the time went, and which mitigation took it.

    Each is a recording or a folder of them. With neither, the two newest recordings here.
    Folders that hold several configurations are paired up, and get a row for each.

    \b
    Example:
      kptiprof diff before.kprof after.kprof
    """
    exports = Exports(csv_file, markdown_file, force, html_file)
    application = application_of(io_share, node_hours)
    if summary:
        if application or redact:
            raise click.UsageError("--io-share and --redact need recordings, not --summary.")
        if sides:
            raise click.UsageError("Give --summary or two recordings, not both.")
        allow_only("--summary", "--relative-to", "--fail-above", *OUTPUT_OPTIONS)
        return diff_summary(
            summary,
            relative_to=relative_to,
            fail_above=fail_above,
            as_json=as_json,
            exports=exports,
        )
    if len(sides) not in (0, 2):
        raise click.UsageError("Give two recordings, BASE and NEW. `report` shows a single one.")
    base, new = sides or _two_newest()
    exports.check(as_json, inputs=[base, new])
    loaded = load_sides([base, new], redact)
    if any(map(is_profile, loaded)):
        return show_profiles(list(loaded), rows, as_json, exports)
    if (application or fail_above is not None) and only_watched(*loaded):
        raise KptiprofError(
            "--fail-above and --io-share need a throughput, and no command was recorded.",
            "Leave them out, or record the benchmark itself: `kptiprof record -- COMMAND`.",
        )
    of_average = relative_to == "average"
    if study := None if pool else compare_configurations(*loaded):
        if phase:
            raise click.UsageError("--phase needs one configuration: give its two recordings.")
        return diff_study(study, application, fail_above, of_average, as_json, exports)
    comparison = compare(*loaded)
    ledgers = _chosen_ledgers(comparison, phase)
    headlines = [row for row in comparison.throughput if row.headline]
    chosen = [row for row in headlines if row.phase == phase] or headlines
    costs = application_costs(application, ((row.name, row) for row in chosen))
    gate = None
    if fail_above is not None:
        figures = (row.figure for row in comparison.throughput if row.headline)
        gate = apply_gate(figures, fail_above, of_average, lost_headlines(*loaded))

    write_tables(diff_tables(comparison) + cost_tables(costs), exports)
    if exports.html_file:
        from kptiprof.analysis.render.pages.diff import diff_page

        write_page(exports, diff_page(comparison, ledgers, rows, of_average, costs))
    if as_json:
        print_json({**comparison.document(), "application": costs, "gate": gate})
    elif exports.takes_stdout:
        for note in comparison.notes:
            tell(note)
    else:
        print_diff(make_console(), comparison, ledgers, rows, of_average, costs)
    return report_gate(gate)


def _two_newest() -> list[Path]:
    found = sorted(recordings_in(Path()), key=_age)
    if len(found) < 2:
        raise KptiprofError(
            f"A comparison needs two recordings, and this folder has {len(found)}.",
            "Make them with `kptiprof record`, or name them: `kptiprof diff BASE NEW`.",
        )
    return found[-2:]


def _age(path: Path) -> tuple[float, int]:
    """When it was made. Copying a file changes the file's own time."""
    status = path.stat()
    try:
        return datetime.fromisoformat(read_manifest(path).created).timestamp(), status.st_mtime_ns
    except (KptiprofError, ValueError):
        return status.st_mtime, status.st_mtime_ns


def _chosen_ledgers(comparison: Comparison, name: str | None) -> list[PhaseLedger]:
    phases = comparison.phases
    if not name:
        return verdict_ledgers(comparison)
    if name == "all":
        return phases
    chosen = [phase for phase in phases if phase.name == name]
    if not chosen:
        known = ", ".join(phase.name for phase in phases) or "none"
        raise KptiprofError(f"There is no phase called {name}.", f"The phases are: {known}.")
    if name in comparison.splits and comparison.splits[name].obstacle:
        find_phase(list(comparison.splits.values()), name)  # raises, with the reason
    return chosen
