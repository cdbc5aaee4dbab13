"""A sweep of several workloads: what each state costs each of them, and why."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kptiprof.analysis.results.sweep.checks import state_side
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult, load_sweep
from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.stats.welch import discoveries
from kptiprof.tracer.recording.sweep_folder import read_sweep


@dataclass(frozen=True)
class WorkloadCost:
    workload: str
    result: StateResult
    figure: Throughput | None  # the one that surely lost most, or failing that the best known

    @property
    def slower(self) -> bool | None:
        is_real = self.figure.significant if self.figure else None
        return is_real and self.figure is not None and self.figure.loss_pct > 0

    @property
    def sure_pct(self) -> float:
        return _sure_pct(self.figure) if self.figure else 0.0


def _sure_pct(figure: Throughput) -> float:
    """The end of its loss that is nearer to zero."""
    is_loss = figure.significant and figure.loss_pct > 0
    return min(map(abs, figure.ci_pct)) if is_loss and figure.ci_pct else 0.0


def _lead(figures: Iterable[Throughput]) -> Throughput | None:
    def rank(row: Throughput) -> tuple[float, float]:
        return _sure_pct(row), -(row.ci_pct[1] - row.ci_pct[0] if row.ci_pct else math.inf)

    return max(figures, key=rank, default=None)


@dataclass(frozen=True)
class WorkloadsResult:
    sweeps: dict[str, SweepResult]  # by workload, in the order in which they were given
    not_run: list[str]  # in the baseline

    @property
    def first(self) -> SweepResult:
        return next(iter(self.sweeps.values()))

    @cached_property
    def costs(self) -> list[WorkloadCost]:
        """Among so many figures some move by chance, so they are held to a false-discovery rate."""
        cells = [(name, each) for name, sweep in self.sweeps.items() for each in sweep.states]
        tested = [row for _, each in cells for row in each.figures if row.p_welch is not None]
        stands = discoveries([row.p_welch or 0.0 for row in tested])
        by_chance = {id(row) for row, is_real in zip(tested, stands, strict=True) if not is_real}

        def held(row: Throughput) -> Throughput:
            return replace(row, may_be_chance=True) if id(row) in by_chance else row

        return [WorkloadCost(name, each, _lead(map(held, each.figures))) for name, each in cells]

    @property
    def losses(self) -> list[WorkloadCost]:
        """The surest first."""
        return sorted((each for each in self.costs if each.slower), key=lambda e: -e.sure_pct)

    @property
    def finished(self) -> bool:
        return not self.not_run and all(each.finished for each in self.sweeps.values())


def load_workloads(folder: Path, redactor: Redactor | None = None) -> WorkloadsResult:
    sweep = read_sweep(folder)
    first, *others = sweep.workloads
    not_run = [name for name in others if not state_side(folder, sweep.states[0], name).usable]
    names = [name for name in (first, *others) if name not in not_run]
    return WorkloadsResult({name: load_sweep(folder, redactor, name) for name in names}, not_run)
