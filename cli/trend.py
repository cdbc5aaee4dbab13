"""`kptiprof trend`: many recordings or logs, by date or by node count."""

import glob
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from kptiprof.analysis.benchmarks.patterns import parse_patterns
from kptiprof.analysis.render.documents import trend as documents
from kptiprof.analysis.render.formats.terminal import make_console
from kptiprof.analysis.render.views import trend as view
from kptiprof.analysis.results.trend.dates import trend_by_date
from kptiprof.analysis.results.trend.groups import check_metric_names
from kptiprof.analysis.results.trend.load import LeftOut, Loaded, find_files, load
from kptiprof.analysis.results.trend.scale import trend_by_nodes
from kptiprof.analysis.results.trend.sides import find_sides, given_sides
from kptiprof.cli.output import force_option, json_option, print_json, tell
from kptiprof.cli.tables import Exports, export_options, write_page, write_tables
from kptiprof.tracer.errors import KptiprofError

_SIDE_HELP = "A file, folder or quoted pattern of {} runs, for --by nodes. Can be repeated."


@click.command("trend")
@click.argument("paths", metavar="FILE...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--by", type=click.Choice(["date", "nodes"]), help="What to follow. [default: date]")
@click.option(
    "--metric",
    "metrics",
    metavar="NAME[=REGEX]",
    multiple=True,
    help="Follow only this figure, or read one with REGEX. Can be repeated.",
)
@click.option("--base", metavar="PATH", multiple=True, help=_SIDE_HELP.format("base"))
@click.option("--new", metavar="PATH", multiple=True, help=_SIDE_HELP.format("new"))
@json_option
@export_options
@force_option
def command(
    paths: tuple[Path, ...],
    by: str | None,
    metrics: tuple[str, ...],
    base: tuple[str, ...],
    new: tuple[str, ...],
    as_json: bool,
    csv_file: str | None,
    markdown_file: str | None,
    html_file: str | None,
    force: bool,
) -> None:
    """Follows many runs: when performance stepped, or how a loss grows with scale.

    Each FILE is a recording, a benchmark's log, or a folder of them.

    \b
    Examples:
      kptiprof trend nightly/
      kptiprof trend --metric write ior-*.log
      kptiprof trend --by nodes --base before/ --new after/
    """
    _check_usage(paths, by, base, new)
    base_files, new_files = find_files(_expand(base)), find_files(_expand(new))
    files = find_files(paths) or [*base_files, *new_files]
    exports = Exports(csv_file, markdown_file, force, html_file)
    patterns = [metric for metric in metrics if "=" in metric]
    wanted = [metric for metric in metrics if "=" not in metric]
    wanted += [pattern.name for pattern in parse_patterns(patterns)]
    exports.check(as_json)

    loaded = load(files, patterns)
    # An earlier export in a folder of runs may be replaced; a run may not.
    exports.check(as_json, inputs=[run.path for run in loaded.observations])
    by_nodes = by == "nodes" or bool(base)
    runs = _usable(loaded, by_nodes).observations
    check_metric_names(runs, wanted)
    if by_nodes:
        sides = given_sides(runs, base_files, new_files) if base else find_sides(runs, paths)
        scale = trend_by_nodes(sides, wanted)
        notes = [*view.input_notes(loaded), *scale.notes]
        document, tables = documents.scale_document(scale), documents.scale_tables
        show = partial(view.print_scale, trend=scale, notes=notes)
    else:
        dates = trend_by_date(runs, wanted)
        notes = [*view.input_notes(loaded), *dates.notes]
        document, tables = documents.dates_document(dates), documents.dates_tables
        show = partial(view.print_dates, trend=dates, notes=notes)

    if exports.wanted:
        write_tables(tables(document), exports)
    if exports.html_file:
        from kptiprof.analysis.render.pages.trend import trend_page

        write_page(exports, trend_page(scale if by_nodes else dates, notes))
    if as_json:
        extras = {"left_out": loaded.left_out, "warnings": loaded.warnings, "notes": notes}
        print_json(document | extras)
    elif exports.takes_stdout:
        for note in notes:
            tell(note)
    else:
        show(make_console())


def _check_usage(
    paths: Sequence[Path], by: str | None, base: Sequence[str], new: Sequence[str]
) -> None:
    if not (base or new):
        if not paths:
            raise click.UsageError("Give recordings, benchmark logs or folders of them.")
    elif not (base and new) or by == "date":
        raise click.UsageError("--base and --new go together, and with --by nodes.")
    elif paths:
        raise click.UsageError(
            f"{paths[0]} is on neither side. Give --base and --new a folder each, or quote "
            "their patterns: --base 'before-*.log'."
        )


def _expand(names: Sequence[str]) -> list[Path]:
    """A pattern that matches nothing stays, to be reported as missing."""
    matches = ([name] if os.path.lexists(name) else glob.glob(name) or [name] for name in names)
    return [Path(name) for found in matches for name in found]


def _usable(loaded: Loaded, need_nodes: bool) -> Loaded:
    cure = "Give recordings or benchmark logs. --metric NAME=REGEX reads a log of any other kind."
    if need_nodes and loaded.observations:
        cure = "Where a log does not say its node count, put it in the name: fio-8nodes.log."
        loaded.left_out += [
            LeftOut(str(run.path), "unplaced run", "The node count is unknown.")
            for run in loaded.observations
            if not run.nodes
        ]
        loaded.observations = [run for run in loaded.observations if run.nodes]
    if not loaded.observations:
        raise KptiprofError("There is no usable run.", "\n".join([*view.input_notes(loaded), cure]))
    return loaded
