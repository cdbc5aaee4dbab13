"""The building blocks of every terminal view. Strings are always text here, never markup."""

import errno
import os

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kptiprof.analysis.text import printable

_PIPED_WIDTH = 100


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which `diff` keeps for a regression."""
        self.quiet = True
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def make_console(stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    # Into a pager, the width is still the terminal's.
    if not (os.environ.get("COLUMNS", "").isdigit() or any(map(os.isatty, range(3)))):
        console.width = _PIPED_WIDTH
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def heading(console: Console, text: str) -> None:
    console.print()
    console.print(plain(text, "bold"))


def make_table(*columns: str) -> Table:
    """A borderless table. A heading that starts with `>` aligns its column to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    table.collapse_padding = True
    for column in columns:
        if column.startswith(">"):
            table.add_column(plain(column[1:]), justify="right", no_wrap=True)
        else:
            table.add_column(plain(column), overflow="fold")
    return table


def add_row(table: Table, *cells: str, style: str = "") -> None:
    table.add_row(*(plain(cell) for cell in cells), style=style or None)


def print_notes(console: Console, notes: list[str], title: str = "Notes") -> None:
    if not notes:
        return
    heading(console, title)
    for note in notes:
        for position, line in enumerate(plain(note).wrap(console, console.width - 2)):
            console.print(Text("  " if position else "- ") + line.plain.rstrip())
