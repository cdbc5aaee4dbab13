"""stdout carries the result and nothing else; everything else goes to stderr."""

import os
import sys
from typing import TextIO

import click

from kptiprof.analysis.render.documents.declared import Document, to_json
from kptiprof.analysis.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
force_option = click.option("--force", is_flag=True, help="Replace the output file if it exists.")


def print_json(document: Document) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(to_json(document))


def tell(message: str) -> None:
    to_stderr(f"kptiprof: {printable(message)}")


def to_stderr(text: str) -> None:
    """A message that cannot be shown must not cost a recording, or change the exit status."""
    try:
        click.echo(text, err=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Python flushes it again at exit, which would fail a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
