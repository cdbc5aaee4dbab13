"""Draws a view as Markdown. Text stays text: never a link, a tag or emphasis."""

import re
import textwrap

from kptiprof.analysis.render.blocks import (
    Block,
    CallPath,
    Command,
    Content,
    Heading,
    Items,
    Paragraph,
    Sketch,
    Table,
    View,
    cell_text,
)
from kptiprof.analysis.render.shell import command_lines
from kptiprof.analysis.text import printable

# An underscore between two letters or digits cannot start emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARK = re.compile(r"^( *\d*)([-+=]|[.)](?!\d))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_WIDTH, _SKETCH_WIDTH = 100, 80
_WIDEST_COLUMN = 50


def to_markdown(view: View) -> str:
    return "\n\n".join(map(_block, view.in_line())) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _line(text: str) -> str:
    """At the start of a line, a dash or a number would begin a list."""
    return _LIST_MARK.sub(r"\1\\\2", _text(text).strip())


def _wrapped(text: str) -> str:
    """A renderer joins the lines again. The margin leaves room for the escapes."""
    lines = textwrap.wrap(
        printable(text), _WIDTH - 10, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(_line, lines))


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_text(text)}"
        case Paragraph(text, style):
            return f"**{_wrapped(text)}**" if style == "bold" else _wrapped(text)
        case Command(steps):
            return "\n".join(f"    {line}" for line in command_lines(steps, _WIDTH - 4))
        case Items(title, items):
            listed = ("- " + _wrapped(item).replace("\n", "\n  ") for item in items)
            return f"### {_text(title)}\n\n" + "\n".join(listed)
        case Sketch(draw):
            return "\n".join(f"    {printable(line)}" for line in draw(_SKETCH_WIDTH))
        case Table():
            return _table(block)
    return ""


def _cell(cell: Content) -> str:
    return cell.text(_WIDEST_COLUMN) if isinstance(cell, CallPath) else cell_text(cell)


def _table(table: Table) -> str:
    rows = [table.titles, *(cells for cells, _ in table.rows)]
    lines = [[_text(_cell(cell)) for cell in row] for row in rows]
    # One long cell must not widen all the rows.
    widths = [min(max(4, *map(len, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    layout = list(zip(widths, table.to_the_right, strict=True))
    lines.insert(1, [(":" if right else "-").rjust(width, "-") for width, right in layout])

    def padded(line: list[str]) -> str:
        return " | ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (width, right) in zip(line, layout, strict=True)
        )

    return "\n".join(f"| {padded(line)} |" for line in lines)
