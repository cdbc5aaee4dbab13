"""Reads a table of means, deviations and counts. See docs/statistics.md for its columns."""

import re
from dataclasses import dataclass
from pathlib import Path

from kptiprof.analysis.benchmarks.direction import infer_higher_is_better
from kptiprof.analysis.benchmarks.means.numbers import decimal_marks, is_missing, readings
from kptiprof.analysis.benchmarks.means.sheet import Row, Sheet, read_sheet
from kptiprof.analysis.stats.change import Summary
from kptiprof.analysis.text import listed
from kptiprof.tracer.errors import KptiprofError

FIGURE_COLUMNS = ("before_mean", "before_sd", "before_n", "after_mean", "after_sd", "after_n")
_NAME_COLUMNS = ("name", "system", "application", "benchmark", "nodes", "metric")
_OTHER_COLUMNS = ("unit", "better")
_SPELLINGS = {
    "before": ("before", "base", "baseline", "old"),
    "after": ("after", "new"),
    "mean": ("mean", "avg", "average"),
    "sd": ("sd", "std", "stdev", "stddev", "deviation", "standarddeviation"),
    "n": ("n", "count", "runs"),
}
_ALIASES = {"units": "unit", "app": "application"} | {
    joined: column
    for column in FIGURE_COLUMNS
    for side in _SPELLINGS[column.split("_")[0]]
    for figure in _SPELLINGS[column.split("_")[1]]
    for joined in (side + figure, figure + side)
}
_BETTER = {"higher": True, "high": True, "more": True, "lower": False, "low": False, "less": False}
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum", re.IGNORECASE)
_MOST_RUNS = 10**9


@dataclass(frozen=True)
class SummaryRow:
    line: int
    labels: dict[str, str]  # by column; together they name the row
    unit: str
    higher_is_better: bool | None
    base: Summary
    new: Summary


@dataclass(frozen=True)
class SummaryFile:
    rows: list[SummaryRow]
    notes: list[str]


def read_summary(path: Path) -> SummaryFile:
    sheet = read_sheet(path, _figure_columns_in)
    columns = [_column(cell) for cell in sheet.header.cells] if sheet else []
    missing = [column for column in FIGURE_COLUMNS if column not in columns]
    if sheet is None or missing:
        raise KptiprofError(
            f"{path} has no column for {listed(missing)}.",
            f"A summary needs a header row such as: name,unit,{','.join(FIGURE_COLUMNS)}",
        )
    return _Reader(path, sheet, columns).read()


def _column(heading: str) -> str:
    key = re.sub(r"[\W_]", "", heading.lower())
    return _ALIASES.get(key, key if key in _NAME_COLUMNS + _OTHER_COLUMNS else heading)


def _figure_columns_in(cells: list[str]) -> int:
    return len(set(FIGURE_COLUMNS).intersection(map(_column, cells)))


class _Reader:
    def __init__(self, path: Path, sheet: Sheet, columns: list[str]) -> None:
        self.path, self.sheet, self.columns = path, sheet, columns
        self.positions = {column: position for position, column in enumerate(columns)}
        self.notes: list[str] = []
        self.marks: set[str] = set()
        self.grouped: list[str] = []

    def read(self) -> SummaryFile:
        for column in FIGURE_COLUMNS + _NAME_COLUMNS + _OTHER_COLUMNS:
            if self.columns.count(column) > 1:
                raise self._error(self.sheet.header, f"two columns mean {column}", "Remove one.")
        rows = [row for row in self.sheet.rows if self._holds_figures(row)]
        if not rows:
            raise KptiprofError(
                f"{self.path} has no figures below its header.", "Add a row for each figure."
            )
        self.marks = decimal_marks(
            self._cell(row, column) for row in rows for column in FIGURE_COLUMNS
        )
        naming = self._naming_columns(rows)
        read = [self._summary_row(row, naming) for row in rows]
        if self.grouped:
            self.notes.append(
                f"The file's decimal mark is '{min(self.marks)}', so {self.grouped[0]}."
            )
        return SummaryFile(read, self.notes)

    def _error(self, row: Row, problem: str, cure: str) -> KptiprofError:
        return KptiprofError(f"{self.path}, line {row.line}: {problem}.", cure)

    def _cell(self, row: Row, column: str) -> str:
        position = self.positions.get(column, len(row.cells))
        return " ".join(row.cells[position].split()) if position < len(row.cells) else ""

    def _holds_figures(self, row: Row) -> bool:
        if _figure_columns_in(row.cells) > 1:
            if [_column(cell) for cell in row.cells if cell] == list(filter(None, self.columns)):
                return False  # the header again, as in files joined with cat
            raise self._error(row, "a second header has other columns", "Keep one table a file.")
        first = next(cell for cell in row.cells if cell)
        labels = [cell for cell in row.cells if not is_missing(cell) and not readings(cell)]
        numbers = sum(bool(readings(cell)) for cell in row.cells)
        no_figures = all(is_missing(self._cell(row, column)) for column in FIGURE_COLUMNS)
        if (
            row.cells[0].startswith("# ")
            or (no_figures and numbers < 3)
            or (not numbers and len(labels) == 1)
            or (labels == [first] and _TOTAL.fullmatch(first))
        ):
            self.notes.append(f"Line {row.line} is not a figure and was skipped: {first[:60]}")
            return False
        named = max(position for position, column in enumerate(self.columns) if column)
        if any(row.cells[named + 1 :]):
            raise self._error(
                row,
                "the row has more cells than the header",
                f"Put quotation marks round any cell that holds {self.sheet.delimiter!r}.",
            )
        return True

    def _naming_columns(self, rows: list[Row]) -> list[str]:
        """The usual ones, and any other that stands before the figures and tells rows apart."""

        def names(columns: list[str]) -> int:
            return len({tuple(self._cell(row, column) for column in columns) for row in rows})

        naming = [column for column in _NAME_COLUMNS if column in self.columns]
        for column in self.columns[: min(map(self.columns.index, FIGURE_COLUMNS))]:
            other = column not in _NAME_COLUMNS + _OTHER_COLUMNS
            if other and (not naming or names([*naming, column]) > names(naming)):
                naming.append(column)
        return naming

    def _summary_row(self, row: Row, naming: list[str]) -> SummaryRow:
        labels = {column: text for column in naming if (text := self._cell(row, column))}
        unit, better = self._cell(row, "unit"), self._cell(row, "better")
        if better and better.lower() not in _BETTER:
            raise self._error(row, f"better is {better!r}", "Write higher or lower.")
        name = labels.get("metric") or " ".join(labels.values())
        return SummaryRow(
            line=row.line,
            labels=labels,
            unit=unit,
            higher_is_better=_BETTER.get(better.lower(), infer_higher_is_better(unit, name)),
            base=self._side(row, "before"),
            new=self._side(row, "after"),
        )

    def _side(self, row: Row, side: str) -> Summary:
        mean, count = self._number(row, f"{side}_mean"), self._number(row, f"{side}_n")
        if not (1 <= count <= _MOST_RUNS and count.is_integer()):
            raise self._error(
                row, f"{side}_n is {count:g}", "Give the number of runs, a whole number from 1."
            )
        if count == 1 or is_missing(self._cell(row, f"{side}_sd")):
            return Summary(mean, None, int(count))
        deviation = self._number(row, f"{side}_sd")
        if deviation < 0:
            raise self._error(
                row, f"{side}_sd is {deviation:g}", "A standard deviation cannot be negative."
            )
        return Summary(mean, deviation, int(count))

    def _number(self, row: Row, column: str) -> float:
        cell = self._cell(row, column)
        if is_missing(cell):
            raise self._error(row, f"{column} has no value", "Fill it in, or remove the row.")
        found = readings(cell.removeprefix("\u00b1") if column.endswith("_sd") else cell)
        if not found:
            raise self._error(
                row,
                f"{column} is {cell[:40]!r}, which is not a number",
                "Write a plain number, and put its unit in the unit column.",
            )
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        # Where commas part the cells and nothing says otherwise, a point is a decimal point.
        marks = self.marks or ({"."} if self.sheet.delimiter == "," and "." in cell else set())
        if len(marks) != 1:
            small, large = sorted(found.values())
            raise self._error(
                row,
                f"{column} is {cell!r}, which could mean {small:.3f} or {large:.0f}",
                f"Write {cell}0 for the first or {large:.0f} for the second, and use one decimal "
                "mark throughout.",
            )
        (mark,) = marks
        if mark not in cell:
            self.grouped.append(f"{cell} (line {row.line}) was read as {found[mark]:.0f}")
        return found[mark]
