"""Compares two sides: the figures, the states, the ledgers and the verdict."""

from dataclasses import dataclass, replace
from typing import Any

from kptiprof.analysis.cluster.nodes import describe_nodes
from kptiprof.analysis.cluster.silence import silence_warning, silent_probes
from kptiprof.analysis.ledger.compare import PhaseLedger, compare_phase, prepare_accounts
from kptiprof.analysis.ledger.events import EventChanges
from kptiprof.analysis.ledger.loss import PhaseLoss, phase_loss
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.render.documents.phases import describe_phase
from kptiprof.analysis.render.prose.caveats import (
    comparison_notes,
    ledger_obstacle,
    unmeasured_thunks,
)
from kptiprof.analysis.render.prose.losses import lost_counts
from kptiprof.analysis.render.prose.phases import phase_notes
from kptiprof.analysis.results.crossings import CrossingFit, fit_crossings
from kptiprof.analysis.runs.differences import differences, is_one_state
from kptiprof.analysis.runs.gaps import backends_of, gaps_of
from kptiprof.analysis.runs.phases.split import SplitPhase, split_sides
from kptiprof.analysis.runs.sides import Side, by_boot
from kptiprof.analysis.runs.spans import WHOLE_RUN, Span, shared_unit, whole_runs
from kptiprof.analysis.runs.throughput import (
    Throughput,
    compare_throughput,
    only_watched,
    timing_runs,
)
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.verdict.reach import Verdict, reach_verdict
from kptiprof.tracer.errors import KptiprofError

_EVEN_SLOWDOWN = 1.03


@dataclass(frozen=True)
class Comparison:
    base: Side
    new: Side
    verdict: Verdict
    throughput: list[Throughput]  # none if no command was recorded
    state_changes: list[StateChange]
    phases: list[PhaseLedger]  # the whole run first; none for logs without timings
    matrices: dict[str, Matrix]  # what each phase's ledger was made from
    notes: list[str]
    splits: dict[str, SplitPhase]  # the benchmark's own phases
    losses: dict[str, PhaseLoss]
    events: EventChanges

    @property
    def crossing_fit(self) -> CrossingFit | None:
        return fit_crossings(self.losses[name] for name in self.splits)

    def document(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "base": describe_side(self.base),
            "new": describe_side(self.new),
            "tested_across": "boots" if by_boot(*timing_runs(self.base, self.new)) else "runs",
            "throughput": self.throughput,
            "state_changes": self.state_changes,
            "phases": [
                describe_phase(phase, self.losses[phase.name], self.splits.get(phase.name))
                for phase in self.phases
            ],
            "event_counts": self.events.rows or None,
            "crossing_fit": self.crossing_fit,
            "unmeasured_thunks": unmeasured_thunks(self.base, self.new),
            "notes": self.notes,
        }


def describe_side(side: Side) -> dict[str, Any]:
    return {
        "name": side.name,
        "label": side.label,
        "commands": side.commands,
        "plain_runs": len(side.plain),
        "traced_runs": len(side.traced),
        "excluded_runs": len(side.runs) - len(side.usable),
        "boots": len({record.boot for record in side.usable} - {None}),
        "emulated": side.emulated,
        **describe_nodes(side).document(),
        "backends": backends_of(record.run for record in side.traced),
        "unmeasured": sorted(gaps_of(record.run for record in side.traced)),
        "silent_probes": silent_probes(side.traced),
        "lost": lost_counts(record.run for record in side.runs),
    }


def require_usable(side: Side) -> None:
    if not side.usable:
        reason = side.runs[0].failure if side.runs else "It has none."
        raise KptiprofError(
            f"No run in {side.name} succeeded. {reason}",
            "Record again. `kptiprof report` shows what was recorded.",
        )


def compare(base: Side, new: Side) -> Comparison:
    require_usable(base)
    require_usable(new)
    throughput, unmatched = compare_throughput(base, new)
    if not throughput:
        raise KptiprofError(
            f"{base.name} and {new.name} have no figure in common.",
            "Compare two recordings of the same benchmark.",
        )
    if only_watched(base, new):
        throughput = []
    changes = differences(base, new)
    one_state = is_one_state(changes)
    traceable = ledger_obstacle(base, new) is None
    phases, matrices = [], {}
    splits = {phase.name: phase for phase in split_sides([base, new])}
    for name, unit, before, after in _phase_spans(base, new, splits):
        sliced = traceable and (name not in splits or splits[name].has_slices)
        accounts = prepare_accounts(before, after, one_state) if sliced else ([], [])
        if all(accounts):
            matrices[name] = Matrix(*accounts)
        phases.append(compare_phase(name, unit, before, after, matrices.get(name)))
    events = EventChanges(base.traced, new.traced, shared_unit(base.usable + new.usable))
    verdict = reach_verdict(base, new, throughput, changes, phases)
    silence = silence_warning(base, new)
    verdict = replace(verdict, text=f"{silence} {verdict.text}".strip())
    return Comparison(
        base=base,
        new=new,
        verdict=_with_counters(verdict, phases, events),
        events=events,
        throughput=throughput,
        state_changes=changes,
        phases=phases,
        matrices=matrices,
        notes=[silence] * bool(silence)
        + comparison_notes(base, new, throughput, unmatched, matrices.get(WHOLE_RUN))
        + phase_notes(list(splits.values())),
        splits=splits,
        losses={
            phase.name: phase_loss(phase, matrices.get(phase.name), bool(base.plain and new.plain))
            for phase in phases
        },
    )


def _with_counters(verdict: Verdict, phases: list[PhaseLedger], events: EventChanges) -> Verdict:
    """Counters cover the whole run, so they speak only where that slowed evenly."""
    diffuse = phases[0].diffuse if phases and verdict.place else None
    if not diffuse or diffuse.significant is False or diffuse.factor < _EVEN_SLOWDOWN:
        return verdict
    return replace(verdict, text=f"{verdict.text} {events.explain_slowdown()}".strip())


def _phase_spans(
    base: Side, new: Side, splits: dict[str, SplitPhase]
) -> list[tuple[str, str, list[Span], list[Span]]]:
    unit = shared_unit(base.usable + new.usable)
    before, after = whole_runs(base.usable, unit), whole_runs(new.usable, unit)
    parts = [(name, phase.unit, phase.spans[0], phase.spans[1]) for name, phase in splits.items()]
    return [(WHOLE_RUN, unit, before, after), *parts] if before and after else []
