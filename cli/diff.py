"""`kptiprof diff`: what was lost between two recordings, and where."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from kptiprof.analysis.benchmarks.means.read import read_summary
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.profiles import is_profile
from kptiprof.analysis.render import documents
from kptiprof.analysis.render.blocks import View
from kptiprof.analysis.render.prose.phases import find_phase
from kptiprof.analysis.render.views.breakdowns import BREAKDOWNS, BY_FUNCTION, BY_PATH
from kptiprof.analysis.render.views.diff import diff_view, verdict_ledgers
from kptiprof.analysis.render.views.mail import brief_chapters, for_mail
from kptiprof.analysis.render.views.means import means_view
from kptiprof.analysis.render.views.profiles import profile_diff_view
from kptiprof.analysis.render.views.study import study_view
from kptiprof.analysis.results.application import application_costs
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.results.means import compare_summary
from kptiprof.analysis.results.profiles import compare_profiles
from kptiprof.analysis.results.study import compare_configurations
from kptiprof.analysis.runs.sides import recordings_in
from kptiprof.analysis.runs.throughput import only_watched
from kptiprof.analysis.stats.gate import Figure, Gate, apply_gate
from kptiprof.cli.application import application_of, application_options
from kptiprof.cli.debuginfo import debuginfo_option, give_debuginfo
from kptiprof.cli.exports import Exports, export_options
from kptiprof.cli.gate import fail_above_option, report_gate, strict_option
from kptiprof.cli.given import OUTPUT_OPTIONS, allow_only, given_options, refuse_for_profiles
from kptiprof.cli.redaction import load_sides, redact_option
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import read_manifest

_MAIL = "mail"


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
    "--by",
    type=click.Choice(list(BREAKDOWNS)),
    default=BY_PATH,
    show_default=True,
    help="What the table under the ledger lists.",
)
@click.option(
    "--rows",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many of them to show. [default: 5 paths; otherwise 10]",
)
@click.option(
    "--pool", is_flag=True, help="Take a folder's recordings as repeats, whatever each one ran."
)
@click.option(
    "--format",
    "layout",
    type=click.Choice(["text", _MAIL]),
    default="text",
    show_default=True,
    help="`mail` is ASCII in 72 columns, with the set-up and the commands that repeat it.",
)
@debuginfo_option
@application_options
@fail_above_option
@strict_option
@redact_option
@export_options
def command(
    sides: tuple[Path, ...],
    summary: Path | None,
    relative_to: str,
    phase: str | None,
    by: str,
    rows: int | None,
    pool: bool,
    layout: str,
    debuginfo: tuple[Path, ...],
    io_share: float | None,
    node_hours: float | None,
    fail_above: float | None,
    strict: bool,
    redact: bool,
    exports: Exports,
) -> int:
    """Say what was lost from BASE to NEW, where the time went, and which mitigation took it.

    Each is a recording or a folder of them. With neither, the two newest recordings here.
    Folders that hold several configurations are paired up, and get a row for each.

    \b
    Example:
      kptiprof diff before.kprof after.kprof
    """
    application, of_average = application_of(io_share, node_hours), relative_to == "average"
    if strict and fail_above is None:
        raise click.UsageError("--strict needs --fail-above: the limit to hold the figures to.")
    if layout == _MAIL and exports.uses_stdout:
        raise click.UsageError("--format mail needs stdout. Write the other formats to files.")
    if summary:
        if application or redact:
            raise click.UsageError("--io-share and --redact need recordings, not --summary.")
        if sides:
            raise click.UsageError("Give --summary or two recordings, not both.")
        allow_only(
            "--summary", "--relative-to", "--fail-above", "--strict", "--format", *OUTPUT_OPTIONS
        )
        return _diff_means(summary, of_average, fail_above, strict, exports, layout == _MAIL)
    if len(sides) not in (0, 2):
        raise click.UsageError("Give two recordings, BASE and NEW. `report` shows a single one.")
    paths = sides or _two_newest()
    exports.check(inputs=paths)
    base, new = load_sides(paths, redact)
    give_debuginfo([base, new], debuginfo, redact)

    def mailed(view: View) -> View | None:
        shaping = {"--by": by, "--phase": phase, "--rows": rows, "--relative-to": relative_to}
        given = given_options()
        words = [str(each) for pair in shaping.items() if pair[0] in given for each in pair]
        return for_mail(view, base, new, words + ["--pool"] * pool) if layout == _MAIL else None

    if is_profile(base) or is_profile(new):
        refuse_for_profiles()
        if by not in (BY_PATH, BY_FUNCTION):
            raise click.UsageError(f"--by {by} needs recordings, not imported profiles.")
        result = compare_profiles(base, new)
        view = profile_diff_view(result, rows, by)
        exports.deliver(
            view,
            lambda: documents.diff.profile_diff_document(result),
            lambda document: documents.tables.profile_tables(document),
            mailed(view),
        )
        return 0
    if (application or fail_above is not None) and only_watched(base, new):
        raise KptiprofError(
            "--fail-above and --io-share need a throughput, and no command was recorded.",
            "Leave them out, or record the benchmark itself: `kptiprof record -- COMMAND`.",
        )
    if study := None if pool else compare_configurations(base, new):
        if phase or by != BY_PATH:
            option = "--phase" if phase else "--by"
            raise click.UsageError(f"{option} needs one configuration: give its two recordings.")
        costs = application_costs(application, ((row.name, row.figure) for row in study.rows))
        figures = [replace(row.figure.figure, name=row.name) for row in study.rows]
        gate = _gate(figures, fail_above, of_average, study.lost_figures)
        view = study_view(study, of_average, costs)
        exports.deliver(
            view,
            lambda: documents.diff.study_document(study, costs, gate),
            lambda document: documents.tables.study_tables(study, document),
            mailed(view),
        )
        return report_gate(gate, strict)
    comparison = compare(base, new)
    chosen = [row for row in comparison.figures if row.phase == phase] or comparison.figures
    costs = application_costs(application, ((row.name, row) for row in chosen))
    figures = [row.figure for row in comparison.figures]
    gate = _gate(figures, fail_above, of_average, comparison.lost_figures)
    ledgers = _chosen_ledgers(comparison, phase)
    view = diff_view(comparison, ledgers, rows, of_average, costs, by)
    brief = brief_chapters(comparison, ledgers, rows, by, of_average) if layout == _MAIL else {}
    exports.deliver(
        view,
        lambda: documents.diff.diff_document(comparison, costs, gate, comparison.phase(phase)),
        lambda document: documents.tables.diff_tables(document),
        mailed(replace(view, chapters=brief)),
    )
    return report_gate(gate, strict)


def _diff_means(
    path: Path,
    of_average: bool,
    fail_above: float | None,
    strict: bool,
    exports: Exports,
    is_mail: bool,
) -> int:
    exports.check(inputs=[path])
    means = compare_summary(read_summary(path), of_average)
    gate = _gate([row.figure for row in means.rows], fail_above, of_average)
    view = means_view(str(path), means)
    exports.deliver(
        view,
        lambda: documents.diff.means_document(means, gate),
        lambda _: documents.tables.means_tables(means),
        view if is_mail else None,
    )
    return report_gate(gate, strict)


def _gate(
    figures: list[Figure], limit_pct: float | None, of_average: bool, missing: Sequence[str] = ()
) -> Gate | None:
    return None if limit_pct is None else apply_gate(figures, limit_pct, of_average, missing)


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
    chosen = comparison.phase(name)
    if not chosen:
        known = ", ".join(phase.name for phase in phases) or "none"
        raise KptiprofError(f"There is no phase called {name}.", f"The phases are: {known}.")
    if chosen.split and chosen.split.obstacle:
        find_phase(comparison.splits, name)  # raises, with the reason
    return [chosen]
