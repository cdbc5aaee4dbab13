"""A sweep of several workloads: what each state costs each of them, and why."""

from dataclasses import dataclass
from pathlib import Path

from kptiprof.analysis.results.sweep.checks import state_side
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult, load_sweep
from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.tracer.recording.sweep_folder import read_sweep


@dataclass(frozen=True)
class WorkloadCost:
    workload: str
    result: StateResult

    @property
    def figure(self) -> Throughput | None:
        """The one that the verdict is about."""
        return next(iter(self.result.verdict.figures), None) if self.result.verdict else None


@dataclass(frozen=True)
class WorkloadsResult:
    sweeps: dict[str, SweepResult]  # by workload, in the order in which they were given
    not_run: list[str]  # in the baseline

    @property
    def first(self) -> SweepResult:
        return next(iter(self.sweeps.values()))

    @property
    def costs(self) -> list[WorkloadCost]:
        return [WorkloadCost(n, each) for n, sweep in self.sweeps.items() for each in sweep.states]

    @property
    def losses(self) -> list[WorkloadCost]:
        """The largest first."""
        slower = [each for each in self.costs if each.result.slower]
        return sorted(slower, key=lambda each: -each.figure.loss_pct if each.figure else 0.0)

    @property
    def finished(self) -> bool:
        return not self.not_run and all(each.finished for each in self.sweeps.values())


def load_workloads(folder: Path, redactor: Redactor | None = None) -> WorkloadsResult:
    sweep = read_sweep(folder)
    first, *others = sweep.workloads
    not_run = [name for name in others if not state_side(folder, sweep.states[0], name).usable]
    names = [name for name in (first, *others) if name not in not_run]
    return WorkloadsResult({name: load_sweep(folder, redactor, name) for name in names}, not_run)
