"""Tables as CSV and Markdown. A string stays text in both: never a formula, a link or a tag."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kptiprof.analysis.text import printable

# Pass numbers as numbers: the string "-5.2" is text, and is guarded as text.
Cell = str | int | float | bool | None

# Where a comma is the decimal mark, a spreadsheet starts a new cell at each semicolon.
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')
# An underscore between two letters or digits cannot start emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


@dataclass(frozen=True)
class ExportTable:
    """Columns have different names, and each row has a cell for each. None and NaN stay empty."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def to_csv(tables: Sequence[ExportTable]) -> str:
    """One rectangle, so that any CSV reader takes it: `table`, then every table's columns."""
    columns = list(dict.fromkeys(column for table in tables for column in table.columns))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, ["table", *columns]))
    for table in tables:
        for row in table.rows:
            cells = dict(zip(table.columns, row, strict=True))
            writer.writerow(map(_csv_cell, [table.title, *map(cells.get, columns)]))
    return text.getvalue()


def to_markdown(tables: Sequence[ExportTable]) -> str:
    return "\n".join(map(_markdown_table, tables))


def _csv_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _FORMULA_START.sub(r"\1'", printable(cell))
    if cell is None or not math.isfinite(cell):
        return ""
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell).lower()


def _markdown_table(table: ExportTable) -> str:
    title = f"### {_markdown_cell(table.title)}\n\n"
    if not table.rows:
        return f"{title}None.\n"
    lines = [[_markdown_cell(cell) for cell in row] for row in [table.columns, *table.rows]]
    widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [
        not any(isinstance(cell, str | bool) for cell in column)
        for column in zip(*table.rows, strict=True)
    ]
    layout = list(zip(widths, numeric, strict=True))
    lines.insert(1, [(":" if right else "-").rjust(width, "-") for width, right in layout])

    def padded(line: list[str]) -> str:
        return " | ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (width, right) in zip(line, layout, strict=True)
        )

    return title + "".join(f"| {padded(line)} |\n" for line in lines)


def _markdown_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _MARKUP.sub(r"\\\g<0>", printable(cell)).translate(_ENTITIES)
    if cell is None or not math.isfinite(cell):
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 999.95 <= abs(cell) < 1e15 else f"{cell:.4g}"
    return f"{cell:,}"
