"""What a page is made of. Every string is plain text, except a figure's `svg`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 3


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""  # as on the terminal: bold, dim, red, ...
    indent: int = 0


@dataclass(frozen=True)
class Items:
    title: str
    items: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Grid:
    titles: list[str]
    to_the_right: list[bool]
    rows: list[list[str]]
    styles: list[str]


@dataclass(frozen=True)
class Figure:
    kind: str
    svg: str
    caption: str


Block = Heading | Paragraph | Items | Grid | Figure


def chapter(title: str, *blocks: Block | None) -> list[Block]:
    """Nothing, if there is nothing to put in it."""
    present = [block for block in blocks if block]
    return [Heading(title, 2), *present] if present else []
