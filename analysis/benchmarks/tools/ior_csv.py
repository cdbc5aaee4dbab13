"""IOR's CSV, as IOR writes it or as a spreadsheet saves it again."""

import csv
import re

from kptiprof.analysis.benchmarks.lines import Line

HEADING = re.compile(r'(?:[^,;\t]{0,30}+[,;\t]){0,12}? *"?(?i:bw ?\(MiB/s\)) *"? *(?:[,;\t]|$)')
_COLUMNS = ("access", "bw(MiB/s)", "IOPS", "block(KiB)", "xfer(KiB)", "total(s)", "numTasks")
_BY_FOLDED_NAME = {name.lower(): name for name in _COLUMNS}
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+\.\d+")
# IOR prints four decimals, so a comma before exactly three digits could be either mark.
_DECIMAL_COMMA = re.compile(r"\d+,(?!\d{3}$)\d+")
_MAX_ROW = 4096


class Table:
    def __init__(self, heading: str) -> None:
        self.bad_row: Line | None = None
        self._separator = max(",;\t", key=heading.count)
        names = (cell.lower().replace(" ", "") for cell in self._cells(heading))
        self._columns = [_BY_FOLDED_NAME.get(name, name) for name in names]

    def _cells(self, text: str) -> list[str]:
        rows = csv.reader([text[:_MAX_ROW]], delimiter=self._separator, skipinitialspace=True)
        return [cell.strip() for cell in next(rows, [])]

    def row(self, line: Line) -> dict[str, str] | None:
        """None for a line that is no row at all, and no cells for a row that is cut."""
        cells = self._cells(line.text + line.doubtful)
        is_whole = len(cells) == len(self._columns)
        if not (cells[1:] and cells[0] in ("write", "read")) and not (
            is_whole and sum(cell[:1].isdigit() for cell in cells) > len(cells) / 2
        ):
            return None
        if line.doubtful:
            cells[-1] = ""
        return dict(zip(self._columns, map(_plain, cells), strict=True)) if is_whole else {}


def _plain(cell: str) -> str:
    if _GROUPED.fullmatch(cell):
        return cell.replace(",", "")
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
