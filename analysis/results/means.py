"""Tests each row of a summary."""

import re
from dataclasses import dataclass

from kptiprof.analysis.benchmarks.means.read import SummaryFile, SummaryRow
from kptiprof.analysis.stats.change import Change, Interval, compare_summaries
from kptiprof.analysis.stats.gate import Figure
from kptiprof.analysis.stats.welch import discoveries
from kptiprof.analysis.text import counted

_MANY_ROWS = 10


@dataclass(frozen=True)
class ComparedRow:
    row: SummaryRow
    change: Change
    change_pct: float | None  # this and `ci_pct` follow the chosen convention
    ci_pct: Interval | None

    @property
    def name(self) -> str:
        return row_name(self.row.labels) or f"line {self.row.line}"

    @property
    def verdict(self) -> str:
        if not self.change.significant:
            return "cannot tell" if self.change.significant is None else "within noise"
        if self.row.higher_is_better is None:
            return "different"
        rose = self.change.new > self.change.base
        return "better" if rose == self.row.higher_is_better else "worse"

    @property
    def figure(self) -> Figure:
        return Figure(self.name, self.change, self.row.higher_is_better)


@dataclass(frozen=True)
class Comparison:
    of_average: bool
    rows: list[ComparedRow]
    notes: list[str]


def compare_summary(summary: SummaryFile, of_average: bool = False) -> Comparison:
    rows = []
    for row in summary.rows:
        change = compare_summaries(row.base, row.new)
        if of_average:
            percent, interval = change.change_pct_of_average, change.ci_pct_of_average
        else:
            percent, interval = change.change_pct, change.ci_pct
        rows.append(ComparedRow(row, change, percent, interval))
    return Comparison(of_average, rows, [*summary.notes, *_notes(rows)])


def row_name(labels: dict[str, str]) -> str:
    return ", ".join(_label(column, text) for column, text in labels.items())


def _label(column: str, text: str) -> str:
    if column == "nodes" and (count := re.fullmatch(r"(\d{1,9})(?:[.,]00?)?", text)):
        return counted(int(count[1]), "node")
    return text


def _notes(rows: list[ComparedRow]) -> list[str]:
    notes = []
    tested = [row.change.p_welch for row in rows if row.change.p_welch is not None]
    if len(tested) < len(rows):
        notes.append(
            f"{counted(len(rows) - len(tested), 'row')} cannot be tested: that takes a deviation "
            "and at least two runs on each side."
        )
    differ, stand = sum(bool(row.change.significant) for row in rows), discoveries(tested).sum()
    if len(tested) >= _MANY_ROWS and stand < differ:
        notes.append(
            f"Each row is tested by itself, so some may differ by chance: of the {differ} that "
            f"differ, {stand} would at a false-discovery rate of 5%."
        )
    if unknown := sum(row.row.higher_is_better is None for row in rows):
        notes.append(
            f"For {counted(unknown, 'row')}, neither unit nor name says which direction is better. "
            "Add a column `better` that holds higher or lower."
        )
    return notes
