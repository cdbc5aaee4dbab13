"""Compares each state of a sweep with its baseline."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.ledger.paths import PathChange
from kptiprof.analysis.render.prose.caveats import EMULATED
from kptiprof.analysis.results.comparison import Comparison, compare, describe_side
from kptiprof.analysis.results.sweep.additivity import Additivity, additivity
from kptiprof.analysis.results.sweep.checks import state_side, uninvited, why_ineffective
from kptiprof.analysis.runs.differences import confounders
from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import shared_unit
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.text import listed
from kptiprof.analysis.verdict.cause import changed_mechanisms, names_of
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
    def mechanisms(self) -> list[str]:
        """Those in which it differs from the baseline."""
        return changed_mechanisms(self.comparison.state_changes) if self.comparison else []

    @property
    def ledger(self) -> PhaseLedger | None:
        """The whole run's. One in another unit could not stand beside the other states'."""
        phases = self.comparison.phases if self.comparison else []
        return phases[0] if phases and phases[0].unit == self.unit else None

    @property
    def figures(self) -> list[Throughput]:
        return (
            [row for row in self.comparison.throughput if row.headline] if self.comparison else []
        )

    @property
    def slower(self) -> bool | None:
        """By the benchmark's own figures, as in the verdict of `diff`. None: too few runs."""
        tested = [row for row in self.figures if row.significant is not None]
        return any(row.significant and row.loss_pct > 0 for row in tested) if tested else None

    @property
    def top_paths(self) -> list[PathChange]:
        if self.ledger is None:
            return []
        sign = -1 if self.ledger.extra_ns < 0 and self.ledger.significant else 1
        moved = [path for path in self.ledger.paths if path.extra_ns * sign > 0]
        moved.sort(key=lambda path: (not path.significant, -path.extra_ns * sign))
        return moved[:_TOP_PATHS]

    def document(self) -> dict[str, Any]:
        ledger, comparison = self.ledger, self.comparison
        return {
            **describe_side(self.side),
            "name": self.state.name,
            "folder": self.side.name,
            "asked": self.state,
            "rounds": len(self.side.recordings),
            "took_effect": self.problem is None if self.side.usable else None,
            "problem": self.problem,
            "active": sorted(self.side.state.active) if self.side.state else None,
            "mechanisms": self.mechanisms,
            "state_changes": comparison.state_changes if comparison else [],
            "verdict": comparison and comparison.verdict,
            "slower": self.slower,
            "throughput": self.figures,
            **{key: ledger and getattr(ledger, key) for key in _LEDGER_KEYS},
            "top_paths": self.top_paths,
        }


_LEDGER_KEYS = (
    *("unit", "base_ns", "extra_ns", "ci_ns", "significant"),
    *("unexplained_ns", "unexplained_ci_ns", "buckets"),
)


@dataclass(frozen=True)
class SweepResult:
    sweep: Sweep
    folder: Path
    baseline: StateResult
    states: list[StateResult]  # without the baseline
    additivity: Additivity | None

    @property
    def emulated(self) -> bool:
        hosts = (each.side.state for each in (self.baseline, *self.states))
        return any(host and host.emulated for host in hosts)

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
    def notes(self) -> list[str]:
        notes = [EMULATED] * self.emulated
        if not self.finished:
            notes.append("The sweep is unfinished. Run its command line again to carry on.")
        for each in (self.baseline, *self.states):
            notes += _state_notes(each, self.sweep)
        shared = [set(each.comparison.notes) for each in self.states if each.comparison]
        for each in self.states:
            for note in each.comparison.notes if each.comparison else ():
                general = all(note in own for own in shared) or note.startswith(str(self.folder))
                notes.append(note if general else f"{each.state.name}: {note}")
        return list(dict.fromkeys(notes))

    def document(self) -> dict[str, Any]:
        return {
            "folder": self.folder,
            "mode": self.sweep.mode,
            "command": self.sweep.command,
            "rounds": self.sweep.rounds,
            "finished": self.finished,
            "emulated": self.emulated,
            "baseline": self.baseline.document(),
            "states": [each.document() for each in self.states],
            "additivity": self.additivity,
            "notes": self.notes,
        }


def _state_notes(result: StateResult, sweep: Sweep) -> list[str]:
    name, notes = result.state.name, []
    if extra := uninvited(result.state, result.side):
        notes.append(f"{name} also runs {names_of(extra)}.")
    if result.comparison and result.comparison.phases and not result.ledger:
        notes.append(
            f"{name} has no cost per {result.unit}, as a run did not say how much work it did. "
            "`kptiprof diff` gives its cost per run."
        )
    if name in sweep.added_later:
        notes.append(f"{name} was added later, so drift since the first rounds counts as its cost.")
    if result.comparison and (others := confounders(result.comparison.state_changes)):
        differs = listed([f"the {change.name}" for change in others])
        notes.append(
            f"{name} also differs from the baseline in {differs}, which is part of its cost."
            if result.mechanisms
            else f"{name} changes no mitigation, only {differs}. Check its parameters' spelling."
        )
    return notes


def load_sweep(folder: Path, redactor: Redactor | None = None) -> SweepResult:
    sweep = read_sweep(folder)
    sides = [state_side(folder, state) for state in sweep.states]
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
