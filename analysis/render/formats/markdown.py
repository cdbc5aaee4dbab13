"""Draws a view as Markdown. Text stays text: never a link, a tag or emphasis."""

import re

from kptiprof.analysis.render.blocks import (
    Block,
    Heading,
    Items,
    Paragraph,
    Sketch,
    Table,
    View,
    cell_text,
)
from kptiprof.analysis.text import printable

# An underscore between two letters or digits cannot start emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARK = re.compile(r"^( *\d*)([-+.)=])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_SKETCH_WIDTH = 80


def to_markdown(view: View) -> str:
    return "\n\n".join(map(_block, view.in_line())) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _line(text: str) -> str:
    """At the start of a line, a dash or a number would begin a list."""
    return _LIST_MARK.sub(r"\1\\\2", _text(text).strip())


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_text(text)}"
        case Paragraph(text, style):
            return f"**{_text(text)}**" if style == "bold" else _line(text)
        case Items(title, items):
            return f"### {_text(title)}\n\n" + "\n".join(f"- {_line(item)}" for item in items)
        case Sketch(draw):
            return "\n".join(f"    {printable(line)}" for line in draw(_SKETCH_WIDTH))
        case Table():
            return _table(block)
    return ""


def _table(table: Table) -> str:
    rows = [table.titles, *(cells for cells, _ in table.rows)]
    lines = [[_text(cell_text(cell)) for cell in row] for row in rows]
    widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
    layout = list(zip(widths, table.to_the_right, strict=True))
    lines.insert(1, [(":" if right else "-").rjust(width, "-") for width, right in layout])

    def padded(line: list[str]) -> str:
        return " | ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (width, right) in zip(line, layout, strict=True)
        )

    return "\n".join(f"| {padded(line)} |" for line in lines)
