"""Takes a terminal view down as blocks, so that a page says all that the terminal says."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kptiprof.analysis.render.blocks import Block, Grid, Heading, Items, Paragraph

# So wide that a view wraps no note, shortens no path and drops no column.
_WIDTH = 1_000_000
_NOTES = "Notes"
_BARS = "\u2588#"


class Transcript(Console):
    """`lead` is what a view prints before its first blank line, `notes` its list of caveats."""

    def __init__(self, view: Callable[[Console], None]) -> None:
        super().__init__(file=io.StringIO(), width=_WIDTH, height=1, legacy_windows=False)
        self.lead: list[Block] = []
        self.body: list[Block] = []
        self._blocks = self.lead
        self._after_gap = False
        view(self)
        notes = [each for each in self.body if isinstance(each, Items) and each.title == _NOTES]
        self.notes = [note for each in notes for note in each.items]
        self.body = [each for each in self.body if each not in notes]

    def print(self, *objects: Any, **options: Any) -> None:
        if not objects:
            self._blocks = self.body
        elif not options.get("no_wrap"):  # only a chart in characters must not wrap
            for each in objects:
                self._take(each)
        self._after_gap = not objects

    def _take(self, shown: object, indent: int = 0) -> None:
        blocks = self._blocks
        if isinstance(shown, Padding):
            self._take(shown.renderable, shown.left)
        elif isinstance(shown, Table):
            blocks.append(_grid(shown))
        elif not isinstance(shown, Text):
            blocks.append(Paragraph(str(shown)))
        elif shown.style == "bold" and self._after_gap and not shown.plain.endswith("."):
            blocks.append(Heading(shown.plain))
        elif shown.plain.startswith("- ") and blocks and isinstance(blocks[-1], Heading):
            blocks[-1] = Items(blocks[-1].text, [shown.plain[2:]])
        elif shown.plain.startswith("- ") and blocks and isinstance(blocks[-1], Items):
            blocks[-1].items.append(shown.plain[2:])
        else:
            blocks.append(Paragraph(shown.plain, str(shown.style), indent))


def _grid(table: Table) -> Grid:
    columns = [[str(cell) for cell in column.cells] for column in table.columns]
    for cells, column in zip(columns, table.columns, strict=True):
        if not str(column.header):  # a chart takes the place of bars made of characters
            cells[:] = [cell.strip(_BARS) for cell in cells]
    return Grid(
        titles=[str(column.header) for column in table.columns],
        to_the_right=[column.justify == "right" for column in table.columns],
        rows=[list(row) for row in zip(*columns, strict=True)],
        styles=[str(row.style or "") for row in table.rows],
    )


def cut(blocks: Sequence[Block], start: str) -> tuple[list[Block], list[Block]]:
    """Those before the first block that starts so, and the rest, which may be empty."""
    at = next((at for at, each in enumerate(blocks) if _opening(each).startswith(start)), None)
    return (list(blocks), []) if at is None else (list(blocks[:at]), list(blocks[at:]))


def put_after(blocks: Sequence[Block], start: str, *added: Block | None) -> list[Block]:
    """After the first block that starts so, or else at the end."""
    before, rest = cut(blocks, start)
    return [*before, *rest[:1], *filter(None, added), *rest[1:]]


def _opening(block: Block) -> str:
    if isinstance(block, Grid):
        return block.titles[0]
    return block.text if isinstance(block, Heading | Paragraph) else ""
