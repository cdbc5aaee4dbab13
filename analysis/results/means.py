"""Tests each row of a summary."""

import re
from dataclasses import dataclass

from kptiprof.analysis.benchmarks.means.read import SummaryFile, SummaryRow
from kptiprof.analysis.stats.change import Change, compare_summaries
from kptiprof.analysis.stats.delta import Interval
from kptiprof.analysis.stats.gate import Figure
from kptiprof.analysis.text import counted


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
        return self.leaning or "different"

    @property
    def leaning(self) -> str | None:
        """Which way the means moved, whether or not that is more than noise."""
        if self.row.higher_is_better is None or self.change.new == self.change.base:
            return None
        rose = self.change.new > self.change.base
        return "better" if rose == self.row.higher_is_better else "worse"

    @property
    def figure(self) -> Figure:
        return Figure(self.name, self.change, self.row.higher_is_better)


@dataclass(frozen=True)
class MeansComparison:
    of_average: bool
    rows: list[ComparedRow]
    warnings: list[str]  # about the file


def compare_summary(summary: SummaryFile, of_average: bool = False) -> MeansComparison:
    rows = []
    for row in summary.rows:
        change = compare_summaries(row.base, row.new)
        if of_average:
            percent, interval = change.change_pct_of_average, change.ci_pct_of_average
        else:
            percent, interval = change.change_pct, change.ci_pct
        rows.append(ComparedRow(row, change, percent, interval))
    return MeansComparison(of_average, rows, summary.notes)


def row_name(labels: dict[str, str]) -> str:
    return ", ".join(_label(column, text) for column, text in labels.items())


def _label(column: str, text: str) -> str:
    if column == "nodes" and (count := re.fullmatch(r"(\d{1,9})(?:[.,]00?)?", text)):
        return counted(int(count[1]), "node")
    return text
