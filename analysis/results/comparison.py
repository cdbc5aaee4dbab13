"""Compares two sides: the figures, the states, the ledgers and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kptiprof.analysis.cluster.phase import PhaseLedger, nest
from kptiprof.analysis.cluster.silence import LEDGER, withheld
from kptiprof.analysis.cluster.tracing_cost import TracingCost, tracing_costs
from kptiprof.analysis.ledger.events import EventDeltas
from kptiprof.analysis.ledger.ledger import draw_up_ledger, prepare_accounts
from kptiprof.analysis.ledger.loss import phase_loss
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.results.crossings import CrossingFit, fit_crossings
from kptiprof.analysis.runs.differences import differences, is_one_state
from kptiprof.analysis.runs.phases.split import SplitPhase, split_sides
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN, Span, shared_unit, whole_runs
from kptiprof.analysis.runs.throughput import (
    Throughput,
    compare_throughput,
    headlines,
    lost_headlines,
    only_watched,
)
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.analysis.verdict.reaching import reach_verdict
from kptiprof.tracer.errors import KptiprofError


@dataclass(frozen=True)
class Comparison:
    base: Side
    new: Side
    verdict: Verdict
    throughput: list[Throughput]  # none if no command was recorded
    unmatched: list[str]  # the figures that only one side has
    state_changes: list[StateChange]
    phases: list[PhaseLedger]  # the whole run first; none for logs without timings
    events: EventDeltas

    @property
    def figures(self) -> list[Throughput]:
        return [row for row in self.throughput if row.headline]

    def phase(self, name: str | None) -> PhaseLedger | None:
        return next((phase for phase in self.phases if phase.name == name), None)

    @property
    def leading_phase(self) -> PhaseLedger | None:
        """The one that the verdict speaks of, else the whole run, if there is any."""
        return self.phase(self.verdict.phase) or next(iter(self.phases), None)

    @property
    def splits(self) -> list[SplitPhase]:
        """The benchmark's own phases."""
        return [phase.split for phase in self.phases if phase.split]

    @property
    def crossing_fit(self) -> CrossingFit | None:
        return fit_crossings(phase.loss for phase in self.phases if phase.split)

    @cached_property
    def tracing_costs(self) -> list[TracingCost]:
        """Over both sides."""
        return tracing_costs(self.base.traced + self.new.traced)

    @property
    def lost_figures(self) -> list[str]:
        return lost_headlines(self.base, self.new, self.throughput)


def require_usable(side: Side) -> None:
    if not side.usable:
        reason = side.runs[0].failure if side.runs else "It has none."
        raise KptiprofError(
            f"No run in {side.name} succeeded. {reason}",
            "Record again. `kptiprof report` shows what was recorded.",
        )


def has_stacks(side: Side) -> bool:
    return bool(side.traced) and LEDGER not in withheld(side.traced)


def sampled_events(*sides: Side) -> list[str]:
    """Different events put the same cost in different places, so their stacks do not compare."""
    return sorted({run.capture.event for side in sides for run in side.traced if run.capture})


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
    traceable = has_stacks(base) and has_stacks(new) and len(sampled_events(base, new)) == 1

    def ledger_of(
        name: str, unit: str, spans: Sequence[list[Span]], split: SplitPhase | None = None
    ) -> PhaseLedger:
        is_sliced = traceable and (split is None or split.has_slices)
        accounts = (
            prepare_accounts(spans[0], spans[1], is_one_state(changes)) if is_sliced else ([], [])
        )
        matrix = Matrix(*accounts) if all(accounts) else None
        ledger = draw_up_ledger(name, unit, spans[0], spans[1], matrix)
        own = [row for row in headlines(throughput) if row.phase == name]
        rate = own[0] if len(own) == 1 and own[0].unit in ("B/s", "ops/s") else None
        return nest(ledger, phase_loss(ledger, rate, bool(base.plain and new.plain)), split)

    unit = shared_unit(base.usable + new.usable)
    whole, phases = [whole_runs(side.usable, unit) for side in (base, new)], []
    if all(whole):
        phases.append(ledger_of(WHOLE_RUN, unit, whole))
        phases += [ledger_of(p.name, p.unit, p.spans, p) for p in split_sides([base, new])]
    events = EventDeltas(base.traced, new.traced, unit)
    verdict = reach_verdict(base, new, throughput, changes, phases, events)
    return Comparison(base, new, verdict, throughput, unmatched, changes, phases, events)
