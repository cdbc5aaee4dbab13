"""What every view is made of, and what the terminal, Markdown and HTML each draw.

Every string is plain text, never markup, except a picture's `svg`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Style = Literal["", "bold", "dim", "red", "green", "yellow", "cyan"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Style = ""
    indent: int = 0


@dataclass(frozen=True)
class Command:
    """Shell commands, each as its words, to be run in turn. Once copied, they must still work."""

    steps: Sequence[Sequence[str]]
    indent: int = 2


@dataclass(frozen=True)
class Items:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class CallPath:
    """A cell that may lose its outer frames to fit a terminal."""

    frames: Sequence[str]
    waits_for: str | None = None

    def text(self, width: float = math.inf) -> str:
        """Keeps the syscall and as many of the innermost frames as fit."""
        named, suffix = self.frames, f" (for {self.waits_for})" * bool(self.waits_for)
        text = " > ".join(filter(None, named)) + suffix
        for skipped in range(len(named) - 2):
            if len(text) <= width:
                break
            text = " > ".join([named[1], *["..."] * bool(skipped), *named[2 + skipped :]]) + suffix
        return text


@dataclass(frozen=True)
class Gauge:
    """A cell that a terminal draws as a bar. A page has a chart instead."""

    share: float


Content = str | CallPath | Gauge


def cell_text(cell: Content) -> str:
    return cell if isinstance(cell, str) else cell.text() if isinstance(cell, CallPath) else ""


class Table:
    """A title that starts with `>` aligns its column to the right.

    A narrow terminal does without the `spare` columns, in turn.
    """

    def __init__(self, *titles: str, spare: Sequence[str] = ()) -> None:
        self.titles = [title.removeprefix(">") for title in titles]
        self.to_the_right = [title.startswith(">") for title in titles]
        self.spare = spare
        self.rows: list[tuple[Sequence[Content], Style]] = []

    def add(self, *cells: Content, style: Style = "") -> None:
        self.rows.append((cells, style))


@dataclass(frozen=True)
class Sketch:
    """A chart in characters, for a given width. A page has a picture instead."""

    draw: Callable[[int], list[str]]


@dataclass(frozen=True)
class Picture:
    kind: str
    svg: str
    caption: str


@dataclass(frozen=True)
class OnPage:
    """What only a page has room for. It is not even worked out for the other formats."""

    make: Callable[[], Iterable["Block | None"]]


@dataclass(frozen=True)
class Folded:
    """On a page, a line that opens at a click."""

    summary: str
    blocks: Sequence["Block | None"]


Block = Heading | Paragraph | Command | Items | Table | Sketch | Picture | OnPage | Folded
Blocks = Iterator[Block]


@dataclass(frozen=True)
class View:
    """The answer, then the evidence. Only a page shows the titles of the view and its chapters."""

    title: str
    lead: Sequence[Block]
    chapters: Mapping[str, Sequence[Block]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def in_line(self) -> Iterator[Block]:
        """For the formats that run from top to bottom, without pictures."""
        body = (block for blocks in self.chapters.values() for block in blocks)
        blocks = (*self.lead, *body, Items("Notes", self.notes))
        return (
            each for each in blocks if not (isinstance(each, OnPage | Folded) or is_empty(each))
        )


def is_empty(block: Block) -> bool:
    match block:
        case Paragraph(text="") | Items(items=[]) | Table(rows=[]):
            return True
    return False


def picture(make: Callable[[], Picture | None]) -> OnPage:
    return OnPage(lambda: [make()])
