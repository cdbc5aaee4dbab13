"""elbencho's --csvfile, as it is written or as a spreadsheet saves it again."""

import csv
import re
from contextlib import suppress

from kptiprof.analysis.benchmarks.means.numbers import readings

HEADING = re.compile(r'[^\[]{0,2000}+\[(?i:first|last)\] *"? *[,;\t]')
# By each column of figures: its label in the table, and its size in the table's unit.
_FIGURES = {
    "timems": ("elapsed ms", 1e-3),
    "entries/s": ("files/s", 1),
    "iops": ("iops", 1),
    "mib/s": ("throughput mib/s", 1),
    "mib": ("total mib", 1),
    "rwmixreadentries/s": ("files/s read", 1),
    "rwmixreadiops": ("iops read", 1),
    "rwmixreadmib/s": ("mib/s read", 1),
}
_MAX_ROW = 8192


class Table:
    """Columns are known by their headings in lower case, without spaces."""

    def __init__(self, heading: str) -> None:
        self._separator = max(",;\t", key=heading.count)
        self.columns = [re.sub(r"[\s_]", "", cell.lower()) for cell in self._cells(heading)]

    def _cells(self, text: str) -> list[str]:
        with suppress(csv.Error):
            rows = csv.reader([text[:_MAX_ROW]], delimiter=self._separator, skipinitialspace=True)
            return [cell.strip() for cell in next(rows, [])]
        return []

    def row(self, text: str) -> dict[str, str] | None:
        """None for a line that is no row at all, and no cells for a row that is cut."""
        cells = self._cells(text)
        if sum(map(bool, cells)) < 3:
            return None
        return (
            dict(zip(self.columns, cells, strict=False)) if len(cells) >= len(self.columns) else {}
        )


def figures_of(row: dict[str, str]) -> dict[str, float] | None:
    """None if one of them is no number."""
    figures = {}
    for column, (label, size) in _FIGURES.items():
        if text := row.get(f"{column}[last]"):
            if (value := whole_number(text)) is None:
                return None
            figures[label] = value * size
    return figures


def whole_number(text: str) -> int | None:
    """elbencho writes no fractions, so a mark before three digits only groups them."""
    values = [
        int(each) for each in readings(text).values() if each.is_integer() and 0 <= each < 1e20
    ]
    return max(values, default=None)
