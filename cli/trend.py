"""`kptiprof trend`: many recordings or logs, by date or by node count."""

import glob
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from kptiprof.analysis.benchmarks.patterns import parse_patterns
from kptiprof.analysis.render.documents.tables import trend_tables
from kptiprof.analysis.render.documents.trend import dates_document, scale_document
from kptiprof.analysis.render.prose.trend import input_notes, trend_notes
from kptiprof.analysis.render.views.trend import dates_view, scale_view
from kptiprof.analysis.results.trend.dates import trend_by_date
from kptiprof.analysis.results.trend.groups import check_metric_names
from kptiprof.analysis.results.trend.load import LeftOut, Loaded, find_files, load
from kptiprof.analysis.results.trend.scale import trend_by_nodes
from kptiprof.analysis.results.trend.sides import find_sides, given_sides
from kptiprof.cli.exports import Exports, export_options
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
@export_options
def command(
    paths: tuple[Path, ...],
    by: str | None,
    metrics: tuple[str, ...],
    base: tuple[str, ...],
    new: tuple[str, ...],
    exports: Exports,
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
    patterns = [metric for metric in metrics if "=" in metric]
    wanted = [metric for metric in metrics if "=" not in metric]
    wanted += [pattern.name for pattern in parse_patterns(patterns)]
    exports.check()

    loaded = load(files, patterns)
    # An earlier export in a folder of runs may be replaced; a run may not.
    exports.check(inputs=[run.path for run in loaded.observations])
    by_nodes = by == "nodes" or bool(base)
    runs = _usable(loaded, by_nodes).observations
    check_metric_names(runs, wanted)
    if by_nodes:
        sides = given_sides(runs, base_files, new_files) if base else find_sides(runs, paths)
        scale = trend_by_nodes(sides, wanted)
        notes = trend_notes(scale, loaded)
        if not scale.ladders:
            raise KptiprofError(
                "No configuration has both base and new runs at one node count.",
                "\n".join(notes[:10]),
            )
        exports.deliver(
            scale_view(scale, notes), partial(scale_document, scale, loaded, notes), trend_tables
        )
    else:
        dates = trend_by_date(runs, wanted)
        notes = trend_notes(dates, loaded)
        exports.deliver(
            dates_view(dates, notes), partial(dates_document, dates, loaded, notes), trend_tables
        )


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
        raise KptiprofError("There is no usable run.", "\n".join([*input_notes(loaded), cure]))
    return loaded
