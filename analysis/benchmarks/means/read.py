"""Reads a table of means, deviations and counts. See docs/statistics.md for its columns."""

import re
from dataclasses import dataclass
from pathlib import Path

from kptiprof.analysis.benchmarks.direction import infer_higher_is_better, stated_direction
from kptiprof.analysis.benchmarks.lookalikes import instead_of_a_table
from kptiprof.analysis.benchmarks.means.headings import (
    FIGURE_COLUMNS,
    MEAN_COLUMNS,
    NAME_COLUMNS,
    OTHER_COLUMNS,
    header_score,
    read_headings,
)
from kptiprof.analysis.benchmarks.means.numbers import (
    decimal_marks,
    is_missing,
    readings,
    split_mean,
)
from kptiprof.analysis.benchmarks.means.sheet import SPACES, Row, Sheet, read_sheet, read_text
from kptiprof.analysis.benchmarks.patterns import base_unit
from kptiprof.analysis.stats.change import Summary
from kptiprof.analysis.text import listed
from kptiprof.tracer.errors import KptiprofError

_BETTER = {
    "better": {
        **dict.fromkeys(("higher", "high", "more", "up", "hib", "\u2191"), True),
        **dict.fromkeys(("lower", "low", "less", "down", "lib", "\u2193"), False),
    },
    "higher_is_better": {
        "yes": True,
        "true": True,
        "1": True,
        "no": False,
        "false": False,
        "0": False,
    },
}
_MOST_SKIPS_NAMED = 10
_MOST_NAMING_COLUMNS = 30
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum", re.IGNORECASE)
_LARGEST = 1e290  # so that it stays finite in any unit
_MOST_RUNS = 10**9


@dataclass(frozen=True)
class SummaryRow:
    line: int
    labels: dict[str, str]  # by column; together they name the row
    unit: str
    higher_is_better: bool | None
    base: Summary
    new: Summary
    has_counts: bool = True  # without them, each mean counts as one run

    @property
    def base_runs(self) -> int | None:
        return self.base.count if self.has_counts else None

    @property
    def new_runs(self) -> int | None:
        return self.new.count if self.has_counts else None


@dataclass(frozen=True)
class SummaryFile:
    rows: list[SummaryRow]
    notes: list[str]


def read_summary(path: Path) -> SummaryFile:
    return parse_summary(path, read_text(path))


def parse_summary(path: Path, text: str) -> SummaryFile:
    sheet = read_sheet(path, text, header_score)
    columns = [each.column for each in read_headings(sheet.header.cells)] if sheet else []
    # What one side has, the other needs too: its heading may be misspelt.
    figures = {"mean", *(each.partition("_")[2] for each in columns if each in FIGURE_COLUMNS)}
    wanted = [column for column in FIGURE_COLUMNS if column.partition("_")[2] in figures]
    missing = [column for column in wanted if column not in columns]
    if sheet and not missing:
        return _Reader(path, sheet).read()
    if set(missing) & set(MEAN_COLUMNS) and (seems := instead_of_a_table(text)):
        raise KptiprofError(f"{path} seems to be {seems.what}.", seems.cure)
    raise KptiprofError(
        f"{path} has no column for {listed(missing)}.",
        "A summary has a row for each figure, under a header such as: name,unit,before,after\n"
        f"To test each change, use: name,unit,{','.join(FIGURE_COLUMNS)}",
    )


class _Reader:
    def __init__(self, path: Path, sheet: Sheet) -> None:
        self.path, self.sheet = path, sheet
        headings = read_headings(sheet.header.cells)
        self.columns = [each.column for each in headings]
        self.headings = {each.column: each for each in headings}
        self.positions = {column: position for position, column in enumerate(self.columns)}
        self.width = 1 + max(position for position, name in enumerate(self.columns) if name)
        self.stated = stated_direction(" ".join([sheet.title, *sheet.header.cells]))
        self.skipped: list[str] = []
        self.marks: set[str] = set()
        self.grouped: list[str] = []
        self.took_plus_minus = False

    def read(self) -> SummaryFile:
        for column in FIGURE_COLUMNS + NAME_COLUMNS + OTHER_COLUMNS:
            if self.columns.count(column) > 1:
                raise self._error(self.sheet.header, f"two columns mean {column}", "Remove one.")
        rows = [row for row in self.sheet.rows if self._holds_figures(row)]
        if not rows:
            raise KptiprofError(
                f"{self.path} has no figures below its header.", "Add a row for each figure."
            )
        cells = (split_mean(self._cell(row, column)) for row in rows for column in FIGURE_COLUMNS)
        self.marks = decimal_marks({text for cell in cells for text in (cell.number, cell.spread)})
        naming = self._naming_columns(rows)
        return SummaryFile([self._summary_row(row, naming) for row in rows], self._notes())

    def _notes(self) -> list[str]:
        notes = self.skipped[:_MOST_SKIPS_NAMED]
        if more := len(self.skipped) - len(notes):
            notes.append(f"So were {more:,} more.")
        if self.grouped:
            notes.append(f"The file's decimal mark is '{min(self.marks)}', so {self.grouped[0]}.")
        if self.took_plus_minus:
            notes.append("The figure after \u00b1 was taken for a standard deviation.")
        return notes

    def _error(self, row: Row, problem: str, cure: str) -> KptiprofError:
        return KptiprofError(f"{self.path}, line {row.line}: {problem}.", cure)

    def _cell(self, row: Row, column: str) -> str:
        position = self.positions.get(column, len(row.cells))
        return " ".join(row.cells[position].split()) if position < len(row.cells) else ""

    def _holds_figures(self, row: Row) -> bool:
        are_numbers = [bool(readings(split_mean(cell).number)) for cell in row.cells]
        numbers = sum(are_numbers)
        if not numbers and header_score(row.cells) > 1:
            columns = [each.column for each in read_headings(row.cells) if each.text]
            if columns == list(filter(None, self.columns)) and self._has_same_units(row):
                return False  # the header again, as in files joined with cat
            raise self._error(row, "a second header has other columns", "Keep one table a file.")
        first = next(cell for cell in row.cells if cell)
        pairs = zip(row.cells, are_numbers, strict=True)
        labels = [cell for cell, is_number in pairs if not (is_number or is_missing(cell))]
        no_figures = all(is_missing(self._cell(row, column)) for column in FIGURE_COLUMNS)
        if (
            row.cells[0].startswith("# ")
            or (no_figures and numbers < 3)
            or (not numbers and len(labels) == 1)
            or (labels == [first] and _TOTAL.fullmatch(first))
        ):
            self.skipped.append(f"Line {row.line} is not a figure and was skipped: {first[:60]}")
            return False
        if self.sheet.delimiter == SPACES and len(row.cells) != self.width:
            raise self._error(
                row,
                f"the row has {len(row.cells)} cells and the header {self.width}",
                "Put two spaces or more between cells, and - in an empty one.",
            )
        if any(row.cells[self.width :]):
            raise self._error(
                row,
                "the row has more cells than the header",
                f"Put quotation marks round any cell that holds {self.sheet.delimiter!r}.",
            )
        return True

    def _has_same_units(self, header: Row) -> bool:
        figures = (each for each in read_headings(header.cells) if each.column in FIGURE_COLUMNS)
        return all(each.unit == self.headings[each.column].unit for each in figures)

    def _naming_columns(self, rows: list[Row]) -> list[str]:
        """The usual ones, and any other that stands before the figures and tells rows apart."""

        def names(columns: list[str]) -> int:
            return len({tuple(self._cell(row, column) for column in columns) for row in rows})

        naming = [column for column in NAME_COLUMNS if column in self.columns]
        first = min(self.positions[each] for each in FIGURE_COLUMNS if each in self.positions)
        for column in self.columns[: min(first, _MOST_NAMING_COLUMNS)]:
            other = column not in NAME_COLUMNS + OTHER_COLUMNS
            if other and (not naming or names([*naming, column]) > names(naming)):
                naming.append(column)
        return naming

    def _summary_row(self, row: Row, naming: list[str]) -> SummaryRow:
        labels = {column: text for column in naming if (text := self._cell(row, column))}
        unit = self._cell(row, "unit")
        unit = (
            (not is_missing(unit) and unit)
            or self._unit_of(row, "before_mean")
            or self._unit_of(row, "after_mean")
        )
        counts = [self._count_column(side) for side in ("before", "after")]
        has_counts = not all(is_missing(self._cell(row, column)) for column in counts)
        return SummaryRow(
            line=row.line,
            labels=labels,
            unit=unit,
            higher_is_better=self._direction(row, unit, labels),
            base=self._side(row, "before", unit, has_counts),
            new=self._side(row, "after", unit, has_counts),
            has_counts=has_counts,
        )

    def _direction(self, row: Row, unit: str, labels: dict[str, str]) -> bool | None:
        """By the row's own word, its unit, what the table says of all rows, and last its name."""
        for column, words in _BETTER.items():
            if not is_missing(said := self._cell(row, column)):
                direction = words.get(said.lower(), stated_direction(said))
                if direction is None:
                    raise self._error(
                        row,
                        f"{column} is {said[:40]!r}",
                        "Head it `better`, and write higher or lower.",
                    )
                return direction
        name = labels.get("metric") or " ".join(labels.values())
        in_table = None if "higher_is_better" in self.positions else self.stated
        choices = (
            stated_direction(name),
            infer_higher_is_better(unit, ""),
            in_table,
            infer_higher_is_better(unit, f"{self.headings['before_mean'].text} {name}"),
        )
        return next((choice for choice in choices if choice is not None), None)

    def _count_column(self, side: str) -> str:
        return f"{side}_n" if f"{side}_n" in self.positions else "n"

    def _unit_of(self, row: Row, column: str) -> str:
        heading = self.headings.get(column)
        own = split_mean(self._cell(row, column).removeprefix("\u00b1").strip()).unit
        return own or (heading.unit if heading else "")

    def _side(self, row: Row, side: str, unit: str, has_counts: bool) -> Summary:
        column, counted = f"{side}_mean", self._count_column(side)
        cell, own_unit = split_mean(self._cell(row, column)), self._unit_of(row, column)
        mean = self._number(row, column, cell.number) * self._scale(row, column, own_unit, unit)
        count = self._number(row, counted, self._cell(row, counted)) if has_counts else 1.0
        if not (1 <= count <= _MOST_RUNS and count.is_integer()):
            raise self._error(
                row, f"{counted} is {count:g}", "Give the number of runs, a whole number from 1."
            )
        text, spread_unit = cell.spread, cell.spread_unit
        if not is_missing(given := self._cell(row, f"{side}_sd")):
            column = f"{side}_sd"
            text = split_mean(given.removeprefix("\u00b1").strip()).number
            spread_unit = self._unit_of(row, column)
        if count == 1 or not text:
            return Summary(mean, None, int(count))
        self.took_plus_minus |= is_missing(given)
        deviation = self._number(row, column, text)
        if deviation < 0:
            raise self._error(
                row, f"{side}_sd is {deviation:g}", "A standard deviation cannot be negative."
            )
        if spread_unit == "%" != unit:
            return Summary(mean, min(_LARGEST, deviation * abs(mean) / 100), int(count))
        scale = self._scale(row, column, spread_unit or own_unit, unit)
        return Summary(mean, deviation * scale, int(count))

    def _scale(self, row: Row, column: str, own: str, unit: str) -> float:
        """From a cell's own unit to the row's. A unit column that says otherwise may be wrong."""
        if not own or own == unit:
            return 1.0
        (own_base, own_size), (base, size) = base_unit(own), base_unit(unit)
        if own_base != base or (own_size != size and not is_missing(self._cell(row, "unit"))):
            raise self._error(
                row,
                f"{column} is in {own}, so it is not a number of {unit}",
                "Use one unit for the whole row.",
            )
        return own_size / size

    def _number(self, row: Row, column: str, cell: str) -> float:
        if is_missing(cell):
            raise self._error(row, f"{column} has no value", "Fill it in, or remove the row.")
        found = readings(cell)
        if not found or max(map(abs, found.values())) > _LARGEST:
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
