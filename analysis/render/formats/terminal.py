"""Draws a view on a terminal."""

import errno
import os
from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kptiprof.analysis.render.blocks import (
    Block,
    CallPath,
    Command,
    Content,
    Gauge,
    Heading,
    Items,
    Paragraph,
    Sketch,
    Table,
    View,
)
from kptiprof.analysis.render.shell import command_lines
from kptiprof.analysis.text import abridged, printable

_PIPED_WIDTH = 100
_BAR_CELLS = 12
_GUTTER = 2
_LONGEST_TEXT = 3000  # ours are shorter; a user's label or command may be of any length


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which `diff` keeps for a regression."""
        self.quiet = True
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def make_console() -> Console:
    console = _Console(markup=False, emoji=False, highlight=False)
    # Into a pager, the width is still the terminal's.
    if not (os.environ.get("COLUMNS", "").isdigit() or any(map(os.isatty, range(3)))):
        console.width = _PIPED_WIDTH
    return console


def print_view(view: View) -> None:
    print_blocks(view.in_line(), make_console())


def print_blocks(
    blocks: Iterable[Block], console: Console, rule: box.Box = box.SIMPLE_HEAD
) -> None:
    previous = None
    for block in blocks:
        starts_anew = isinstance(block, Heading | Items | Table)
        follows_its_title = isinstance(previous, Heading) and not isinstance(block, Heading | Items)
        if starts_anew and previous and not follows_its_title:
            console.print()
        _print(console, block, rule)
        previous = block


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(abridged(text, _LONGEST_TEXT)), style=style)


def _print(console: Console, block: Block, rule: box.Box) -> None:
    match block:
        case Heading(text):
            console.print(_plain(text, "bold"))
        case Paragraph(text, style, indent):
            console.print(
                Padding(_plain(text, style), (0, 0, 0, indent), expand=False)
                if indent
                else _plain(text, style)
            )
        case Command(steps, indent):
            for part in command_lines(steps, console.width, indent):
                console.print(Text(part), soft_wrap=True)
        case Items(title, items):
            console.print(_plain(title, "bold"))
            for item in items:
                for at, line in enumerate(_plain(item).wrap(console, console.width - 2)):
                    console.print(Text("  " if at else "- ") + line.plain.rstrip())
        case Sketch(draw):
            for row in draw(console.width):
                console.print(_plain(row), no_wrap=True)
        case Table():
            console.print(_fitted(block, console, rule))


def _fitted(table: Table, console: Console, rule: box.Box) -> rich.table.Table:
    bar = "#" if console.options.ascii_only else "\u2588"

    def text(cell: Content, room: int = 0) -> str:
        if isinstance(cell, Gauge):
            return bar * round(_BAR_CELLS * max(cell.share, 0.0))
        return cell.text(room) if isinstance(cell, CallPath) else cell

    def width(at: int) -> int:
        cells = (row[at] for row, _ in table.rows if not isinstance(row[at], CallPath))
        return max(map(len, [table.titles[at], *map(text, cells)])) + _GUTTER

    widths = {at: width(at) for at in range(len(table.titles))}
    for title in table.spare:
        if sum(widths.values()) > console.width and title in table.titles:
            del widths[table.titles.index(title)]
    # Call paths stand in the last column.
    room = console.width - sum(list(widths.values())[:-1]) - 1
    drawn = rich.table.Table(
        box=rule,
        show_header=any(table.titles),
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        header_style="dim",
    )
    for at in widths:
        if table.to_the_right[at]:
            drawn.add_column(_plain(table.titles[at]), justify="right", no_wrap=True)
        else:
            drawn.add_column(_plain(table.titles[at]), overflow="fold")
    for row, style in table.rows:
        drawn.add_row(*(_plain(text(row[at], room)) for at in widths), style=style or None)
    return drawn
