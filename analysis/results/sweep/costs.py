"""Compares each state of a sweep with its baseline."""

from dataclasses import dataclass
from pathlib import Path

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.cluster.servers import ServerLedger
from kptiprof.analysis.ledger.paths import PathDelta
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.results.sweep.additivity import Additivity, additivity
from kptiprof.analysis.results.sweep.checks import state_side, why_ineffective
from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN, shared_unit
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.state.changes import StateChange, changed_mechanisms
from kptiprof.analysis.text import listed
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.sweep_folder import State, Sweep, read_sweep

_TOP_PATHS = 3


@dataclass(frozen=True)
class StateResult:
    """A state with a `problem` has no comparison, so that it never seems to cost nothing."""

    state: State
    side: Side
    problem: str | None = None
    comparison: Comparison | None = None
    unit: str | None = None  # the baseline's unit of work

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def state_changes(self) -> list[StateChange]:
        return self.comparison.state_changes if self.comparison else []

    @property
    def mechanisms(self) -> list[str]:
        """Those in which it differs from the baseline."""
        return changed_mechanisms(self.state_changes)

    @property
    def ledger(self) -> PhaseLedger | None:
        """The whole run's. One in another unit could not stand beside the other states'."""
        whole = self.comparison and self.comparison.phase(WHOLE_RUN)
        return whole if whole and whole.unit == self.unit else None

    @property
    def figures(self) -> list[Throughput]:
        return self.comparison.figures if self.comparison else []

    @property
    def place(self) -> str | None:
        """The verdict's: a bucket, or a server's role and its bucket."""
        if servers := self.verdict and self.verdict.in_servers:
            return f"{servers.ledger.title}: {servers.location.established[0]}"
        return self.verdict.place if self.verdict else None

    @property
    def slower(self) -> bool | None:
        return self.verdict.slower if self.verdict else None

    @property
    def roles(self) -> list[ServerLedger]:
        """Each server role's CPU time per RPC."""
        return [each for each in self.ledger.servers if not each.rpc] if self.ledger else []

    @property
    def top_paths(self) -> list[PathDelta]:
        return self.ledger.moved_paths[:_TOP_PATHS] if self.ledger else []


@dataclass(frozen=True)
class SweepResult:
    sweep: Sweep
    folder: Path
    baseline: StateResult
    states: list[StateResult]  # without the baseline
    additivity: Additivity | None

    @property
    def emulated(self) -> bool:
        return any(each.side.emulated for each in (self.baseline, *self.states))

    @property
    def counts_instructions(self) -> bool:
        return self.baseline.side.counts_instructions

    @property
    def ineffective(self) -> list[StateResult]:
        return [each for each in self.states if each.problem and each.side.usable]

    @property
    def finished(self) -> bool:
        return all(
            len(each.side.recordings) >= self.sweep.rounds or each in self.ineffective
            for each in (self.baseline, *self.states)
        )

    @property
    def dearest(self) -> StateResult | None:
        """Of the slower states; a single one, where one is slower by itself."""
        return max(
            (each for each in self.states if each.slower),
            key=lambda each: (self._is_single(each), each.ledger.extra if each.ledger else 0.0),
            default=None,
        )

    def costs_most(self, state: StateResult) -> bool:
        """Whether its interval lies above that of every other single state."""
        rivals = [each for each in self.states if each is not state and self._is_single(each)]
        own, others = state.ledger, [each.ledger.ci for each in rivals if each.ledger]
        if not (own and own.ci and others and self._is_single(state)):
            return False
        return all(ci and own.ci[0] > ci[1] for ci in others)

    def _is_single(self, state: StateResult) -> bool:
        return not any(set() < set(each.mechanisms) < set(state.mechanisms) for each in self.states)


def load_sweep(folder: Path, redactor: Redactor | None = None, workload: str = "") -> SweepResult:
    sweep = read_sweep(folder)
    if workload not in sweep.workload_names:
        raise KptiprofError(
            f"The sweep in {folder} has several workloads: {listed(sweep.workloads)}.",
            "Give a sweep of one command.",
        )
    sides = [state_side(folder, state, workload) for state in sweep.states]
    if workload and sides[0].recordings:
        sweep.command = sides[0].recordings[0].manifest.command
    if redactor:
        sides, sweep = redactor.sides(sides), redactor.sweep(sweep)
        folder = Path(redactor.file_name(folder.resolve()))
    (first, base), *others = zip(sweep.states, sides, strict=True)
    if not base.usable:
        raise KptiprofError(
            f"The sweep in {folder} has no run yet of its baseline, {first.name}.",
            "Run its command line again to carry on.",
        )
    if problem := why_ineffective(first, base, None):
        raise KptiprofError(
            f"The baseline, {first.name}, did not take effect: {problem}.",
            "Start a sweep whose first state this machine can reach.",
        )
    results = [_against(base, state, side) for state, side in others]
    measured = [each for each in results if each.ledger]
    sums = additivity(
        base,
        {each.state.name: each.side for each in measured},
        {each.state.name: frozenset(each.mechanisms) for each in measured},
    )
    return SweepResult(sweep, folder, StateResult(first, base), results, sums)


def _against(base: Side, state: State, side: Side) -> StateResult:
    if not side.usable:
        return StateResult(state, side, "it has no run yet")
    if problem := why_ineffective(state, side, base):
        return StateResult(state, side, problem)
    return StateResult(state, side, comparison=compare(base, side), unit=shared_unit(base.usable))
