"""Compares two sides that each hold several configurations: a row for each figure, and one fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.render.documents.tables import diff_tables
from kptiprof.analysis.render.formats.export import ExportTable
from kptiprof.analysis.results.comparison import Comparison, compare, describe_side, require_usable
from kptiprof.analysis.results.crossings import CrossingFit, fit_crossings
from kptiprof.analysis.runs.configurations import Configuration, find_configurations, side_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import WALL_TIME, Throughput
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.stats.welch import discoveries
from kptiprof.analysis.text import counted, listed, percent
from kptiprof.analysis.verdict.reach import Verdict
from kptiprof.tracer.errors import KptiprofError

_POOL = "--pool treats all the recordings in a folder as repeats of one thing."
_MOST_NAMED = 3


@dataclass(frozen=True)
class StudyRow:
    configuration: str
    figure: Throughput
    loss: PhaseLoss | None

    @property
    def name(self) -> str:
        return f"{self.configuration} {self.figure.name}"


@dataclass(frozen=True)
class Study:
    base: Side
    new: Side
    configurations: list[Configuration]
    comparisons: dict[str, Comparison]
    unanswered: list[str]  # configurations that ran well on the base side, yet have no comparison
    rows: list[StudyRow]
    fit: CrossingFit | None
    verdict: Verdict
    notes: list[str]

    @property
    def state_changes(self) -> list[StateChange]:
        changes = (c for each in self.comparisons.values() for c in each.state_changes)
        return list({(c.title, c.base, c.new): c for c in changes if c.name != "command"}.values())

    def document(self) -> dict[str, Any]:
        """As for one comparison; each figure and phase also names its `configuration`."""
        parts = {name: each.document() for name, each in self.comparisons.items()}
        return {
            "verdict": self.verdict,
            "base": describe_side(self.base),
            "new": describe_side(self.new),
            "configurations": [
                {"name": each.name, "tool": each.tool or None, "parameters": each.settings}
                | {k: v for k, v in parts[each.name].items() if k not in ("throughput", "phases")}
                for each in self.configurations
            ],
            "throughput": [
                {"configuration": name, **vars(row)}
                for name, each in self.comparisons.items()
                for row in each.throughput
            ],
            "state_changes": self.state_changes,
            "phases": [
                {"configuration": name, **phase}
                for name, part in parts.items()
                for phase in part["phases"]
            ],
            "crossing_fit": self.fit,
            "notes": self.notes,
        }

    def tables(self) -> list[ExportTable]:
        """The study's own table, then those of `diff` with a column for the configuration."""
        joined: dict[str, ExportTable] = {}
        for name, comparison in self.comparisons.items():
            for table in diff_tables(comparison):
                earlier = joined[table.title].rows if table.title in joined else []
                rows = [*earlier, *([name, *row] for row in table.rows)]
                joined[table.title] = ExportTable(
                    table.title, ["configuration", *table.columns], rows
                )
        return [_study_table(self.rows), _fit_table(self.fit), *joined.values()]


def compare_configurations(base: Side, new: Side) -> Study | None:
    """None if there is only one."""
    require_usable(base)
    require_usable(new)
    found = find_configurations(base, new)
    if not found:
        return None
    comparisons, notes = {}, []
    for each in found:
        try:
            if each.is_paired:
                comparisons[each.name] = compare(side_of(base, each.base), side_of(new, each.new))
        except KptiprofError as error:
            notes.append(f"{each.name} is left out. {error.problem}")
    for side, other in ((base, "new"), (new, "base")):
        if alone := [each.name for each in found if not getattr(each, other)]:
            notes.append(f"Only {side.name} has {listed(alone)}.")
    if not comparisons:
        raise KptiprofError(
            f"{base.name} and {new.name} have no configuration in common. {' '.join(notes)}",
            f"Run the same commands on both sides, or compare two files. {_POOL}",
        )
    rows = [row for name, each in comparisons.items() for row in _rows(name, each)]
    # Two figures of one phase, such as its reads and its writes, are one point.
    fit = fit_crossings({id(row.loss): row.loss for row in rows if row.loss}.values())
    return Study(
        base=base,
        new=new,
        configurations=[each for each in found if each.name in comparisons],
        comparisons=comparisons,
        unanswered=[
            each.name
            for each in found
            if each.name not in comparisons and side_of(base, each.base).usable
        ],
        rows=rows,
        fit=fit,
        verdict=_verdict(rows, comparisons),
        notes=notes + _merged_notes(comparisons),
    )


def _rows(name: str, comparison: Comparison) -> list[StudyRow]:
    figures = [row for row in comparison.throughput if row.headline]
    rates = {f"{row.name} iops" for row in figures}
    figures = [row for row in figures if row.name not in rates]
    phases = (WHOLE_RUN if row.name == WALL_TIME else row.phase or "" for row in figures)
    return [
        StudyRow(name, row, comparison.losses.get(phase))
        for row, phase in zip(figures, phases, strict=True)
    ]


def _verdict(rows: list[StudyRow], comparisons: dict[str, Comparison]) -> Verdict:
    """Among many figures some move by chance, so they are held to a false-discovery rate."""
    scope = f"{counted(len(rows), 'figure')} in {counted(len(comparisons), 'configuration')}"
    tested = [row for row in rows if row.figure.significant is not None]
    if not tested:
        worst = max(rows, key=lambda row: row.figure.loss_pct)
        text = f"Too few runs to tell. Of {scope}, {worst.name} fared worst"
        return Verdict(
            text=f"{text} ({percent(worst.figure.change_pct or 0.0)}).", provisional=True
        )
    p = np.array([1.0 if row.figure.p_welch is None else row.figure.p_welch for row in tested])
    found = [row for row, real in zip(tested, discoveries(p), strict=True) if real]
    untested = len(rows) - len(tested)
    rest = f" {untested} had too few runs to tell." if untested else ""
    if not found:
        chance = ", once chance is allowed for" * any(row.figure.significant for row in tested)
        return Verdict(
            text=f"No measurable difference in {scope}{chance}.{rest}", provisional=False
        )
    worse = [row for row in found if row.figure.loss_pct > 0]
    lead = max(worse or found, key=lambda row: abs(row.figure.loss_pct))
    own = comparisons[lead.configuration].verdict
    tally = f"Of {scope}, {len(worse)} got worse and {len(found) - len(worse)} better.{rest}"
    largest = f"The largest {'loss' if worse else 'gain'} is in {lead.configuration}."
    return replace(own, text=f"{tally} {largest} {own.text}")


def _merged_notes(comparisons: dict[str, Comparison]) -> list[str]:
    owners: dict[str, list[str]] = {}
    for name, comparison in comparisons.items():
        for note in comparison.notes:
            owners.setdefault(note, []).append(name)
    return [
        note if len(names) == len(comparisons) else f"{_some(names)}: {note}"
        for note, names in owners.items()
    ]


def _some(names: list[str]) -> str:
    return listed(names) if len(names) <= _MOST_NAMED else counted(len(names), "configuration")


def _study_table(rows: list[StudyRow]) -> ExportTable:
    own = ["name", "unit", "base", "new", "change_pct", "significant"]
    added = ["measured_pct", "predicted_pct", "crossings_per_second", "largest_bucket"]
    return ExportTable(
        "study",
        ["configuration", *own, "ci_pct_low", "ci_pct_high", *added],
        [
            [
                row.configuration,
                *(getattr(row.figure, column) for column in own),
                *(row.figure.ci_pct or (None, None)),
                *(getattr(row.loss, column, None) for column in added),
            ]
            for row in rows
        ],
    )


def _fit_table(fit: CrossingFit | None) -> ExportTable:
    columns = ["points", "ns_per_crossing", "ci_ns_low", "ci_ns_high", "intercept_pct", "r_squared"]
    if fit is None:
        return ExportTable("crossing_fit", columns, [])
    row = [fit.points, fit.ns_per_crossing, *fit.ci_ns, fit.intercept_pct, fit.r_squared]
    return ExportTable("crossing_fit", columns, [row])
