"""The --redact option."""

import getpass
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.sides import Side, load_side

redact_option = click.option(
    "--redact", is_flag=True, help="Leave out host names, user names, paths and arguments."
)


def make_redactor() -> Redactor:
    users = [os.environ.get("SUDO_USER", "")]
    with suppress(KeyError, OSError):
        users.append(getpass.getuser())
    return Redactor(users)


def load_sides(paths: Sequence[Path], redact: bool) -> list[Side]:
    """Redacts what is read, so that no view or export can have what it should not show."""
    sides = [load_side(path) for path in paths]
    return make_redactor().sides(sides) if redact else sides
