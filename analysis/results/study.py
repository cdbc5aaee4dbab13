"""Compares two sides that each hold several configurations: a row for each figure, and one fit."""

from collections.abc import Iterator
from dataclasses import dataclass

from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.results.comparison import Comparison, compare, require_usable
from kptiprof.analysis.results.crossings import CrossingFit, fit_crossings
from kptiprof.analysis.runs.configurations import Configuration, find_configurations, side_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import WALL_TIME, Throughput, headlines
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.text import listed
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.analysis.verdict.reaching import reach_joint_verdict
from kptiprof.tracer.errors import KptiprofError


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
    configurations: list[Configuration]  # also those that have no comparison
    comparisons: dict[str, Comparison]
    refusals: dict[str, str]  # why a configuration that both sides ran has none
    rows: list[StudyRow]
    crossing_fit: CrossingFit | None
    verdict: Verdict

    @property
    def state_changes(self) -> list[StateChange]:
        changes = (c for each in self.comparisons.values() for c in each.state_changes)
        return list({(c.title, c.base, c.new): c for c in changes if c.name != "command"}.values())

    @property
    def lost_figures(self) -> list[str]:
        """What ran well on the base side, yet has no comparison."""
        return [
            each.name
            for each in self.configurations
            if each.name not in self.comparisons and side_of(self.base, each.base).usable
        ] + [f"{f} of {name}" for name, each in self.comparisons.items() for f in each.lost_figures]


def compare_configurations(base: Side, new: Side) -> Study | None:
    """None if there is only one."""
    require_usable(base)
    require_usable(new)
    found = find_configurations(base, new)
    if not found:
        return None
    comparisons, refusals = {}, {}
    for each in found:
        try:
            if each.is_paired:
                comparisons[each.name] = compare(side_of(base, each.base), side_of(new, each.new))
        except KptiprofError as error:
            refusals[each.name] = error.problem
    if not comparisons:
        held = [
            f"{side.name} has {listed([each.name for each in found if getattr(each, role)])}."
            for side, role in ((base, "base"), (new, "new"))
        ]
        raise KptiprofError(
            " ".join(
                [
                    f"{base.name} and {new.name} have no configuration in common.",
                    *held,
                    *refusals.values(),
                ]
            ),
            "Run the same commands on both sides, or compare two files. --pool treats all the "
            "recordings in a folder as repeats of one thing.",
        )
    rows = [row for name, each in comparisons.items() for row in _rows(name, each)]
    # Two figures of one phase, such as its reads and its writes, are one point.
    fit = fit_crossings({id(row.loss): row.loss for row in rows if row.loss}.values())
    verdict = reach_joint_verdict(
        [(row.configuration, row.figure) for row in rows],
        {name: each.verdict for name, each in comparisons.items()},
    )
    return Study(base, new, found, comparisons, refusals, rows, fit, verdict)


def _rows(name: str, comparison: Comparison) -> Iterator[StudyRow]:
    for row in headlines(comparison.throughput):
        phase = comparison.phase(WHOLE_RUN if row.name == WALL_TIME else row.phase)
        yield StudyRow(name, row, phase.loss if phase else None)
