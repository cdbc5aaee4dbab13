"""Tables of plain figures as CSV. A string stays text: never a formula."""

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


def _csv_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _FORMULA_START.sub(r"\1'", printable(cell))
    if cell is None or not math.isfinite(cell):
        return ""
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell).lower()
