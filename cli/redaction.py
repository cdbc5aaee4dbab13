"""The --redact option."""

from collections.abc import Sequence
from pathlib import Path

import click

from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.tracer.system.privilege import user_names

redact_option = click.option(
    "--redact", is_flag=True, help="Leave out host names, user names, paths and arguments."
)


def make_redactor() -> Redactor:
    return Redactor(user_names())


def load_sides(paths: Sequence[Path], redact: bool) -> list[Side]:
    """Redacts what is read, so that no view or export can have what it should not show."""
    sides = [load_side(path) for path in paths]
    return make_redactor().sides(sides) if redact else sides
