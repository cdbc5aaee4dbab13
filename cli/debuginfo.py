"""The --debuginfo option."""

from collections.abc import Sequence
from pathlib import Path

import click

from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks.source_lines import DebugInfo

debuginfo_option = click.option(
    "--debuginfo",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    metavar="PATH",
    help="A vmlinux, a module or a folder of them, for the lines of indirect calls. Repeatable.",
)


def give_debuginfo(sides: Sequence[Side], paths: Sequence[Path], redact: bool) -> None:
    debuginfo = DebugInfo(paths, without_folders=redact)
    for side in sides:
        side.debuginfo = debuginfo
