"""Draws a view as plain text for a mailing list or a commit message: ASCII, in 72 columns."""

import io
from dataclasses import replace

from rich.box import Box
from rich.console import Console

from kptiprof.analysis.render.blocks import (
    Block,
    CallPath,
    Content,
    Gauge,
    Heading,
    Items,
    Paragraph,
    Table,
    View,
)
from kptiprof.analysis.render.formats.terminal import print_blocks

WIDTH = 72
# Dashes would end a commit message for `git am`.
_RULE = Box("    \n    \n == \n    \n    \n    \n    \n    \n", ascii=True)
_OUR_SIGNS = str.maketrans({"\u2192": "->", "\u00b1": "+-", "\u2026": "..."})


def to_mail(view: View) -> str:
    page = io.StringIO()
    console = Console(file=page, width=WIDTH, color_system=None, markup=False, emoji=False)
    print_blocks(map(_in_ascii, view.in_line()), console, _RULE)
    return "".join(f"{_ascii(line).rstrip()}\n" for line in page.getvalue().splitlines())


def _ascii(text: str) -> str:
    return text.translate(_OUR_SIGNS).encode("ascii", "backslashreplace").decode()


def _in_ascii(block: Block) -> Block:
    """Before the layout, since an escape is wider than the letter that it stands for."""
    match block:
        case Heading() | Paragraph():
            return replace(block, text=_ascii(block.text))
        case Items(title, items):
            return Items(_ascii(title), list(map(_ascii, items)))
        case Table():
            table = Table(spare=block.spare)
            table.titles, table.to_the_right = list(map(_ascii, block.titles)), block.to_the_right
            table.rows = [(list(map(_cell, cells)), style) for cells, style in block.rows]
            return table
    return block


def _cell(cell: Content) -> Content:
    if isinstance(cell, CallPath):
        return CallPath(list(map(_ascii, cell.frames)), cell.waits_for and _ascii(cell.waits_for))
    return "" if isinstance(cell, Gauge) else _ascii(cell)
