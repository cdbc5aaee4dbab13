"""The phases that every side has: their spans, their counts, and why some get no ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.gaps import gaps_of
from kptiprof.analysis.ledger.spans import WHOLE_RUN, Span
from kptiprof.analysis.phases.runs import RunPhase, runs_fio_groups_together, split_run
from kptiprof.analysis.phases.spans import timed_span, traced_span
from kptiprof.analysis.readers.values import MIB
from kptiprof.analysis.sides import Side
from kptiprof.analysis.text import duration, listed
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.gaps import SLICES

_LEAST_COVERAGE = 0.6
# Leaving out more of a side's runs than this would keep only its slow ones.
_MOST_LEFT_OUT = 0.25
_SLICES_WANTED = 8
_SLICE_CHOICES_MS = (50, 20, 10, 5)
_COUNT_TOLERANCE = 0.02
_TOO_SHORT = "too short"


@dataclass(frozen=True, kw_only=True)
class Extent:
    """One side's means per run, over its traced runs if it has any."""

    operations: float | None  # the benchmark's own count, on all nodes
    traced_operations: float | None  # on the traced nodes; None if not one syscall each
    count_is_apportioned: bool
    nodes: int
    all_nodes_traced: bool
    seconds: float
    coverage: float | None  # the share of the phase's time that the ledger is made from

    @property
    def count_error(self) -> float | None:
        if not self.operations or self.traced_operations is None or not self.all_nodes_traced:
            return None
        return self.traced_operations / self.operations - 1


@dataclass(frozen=True, kw_only=True)
class SplitPhase:
    """`spans` and `extents` have an entry for each side."""

    name: str
    unit: str
    spans: list[list[Span]]
    extents: list[Extent]
    obstacle: str | None
    slice_ns: float

    @property
    def has_slices(self) -> bool:
        return all(any(span.intervals for span in side) for side in self.spans)


def split_sides(sides: Sequence[Side]) -> list[SplitPhase]:
    """In the benchmark's order. Failed and partial runs print no times to split them by."""
    if not all(any(record.run.wall_s for record in side.usable) for side in sides):
        return []  # imported logs have their figures and no more
    together = any(runs_fio_groups_together(run) for side in sides for run in side.traced[:1])
    by_side: list[dict[str, list[RunPhase]]] = [{} for _ in sides]
    for side, named in zip(sides, by_side, strict=True):
        for record in side.usable:
            for phase in split_run(record, together):
                if phase.seconds and (phase.operations or phase.bytes) and phase.name != WHOLE_RUN:
                    named.setdefault(phase.name, []).append(phase)
    shared = [name for name in by_side[0] if all(name in named for named in by_side)]
    return [split for name in shared if (split := _split([named[name] for named in by_side]))]


def _split(sides: list[list[RunPhase]]) -> SplitPhase | None:
    everyone = [phase for side in sides for phase in side]
    sizes = [p.bytes / p.operations for p in everyone if p.bytes and p.operations]
    # Operations of different sizes are not the same work.
    alike = not sizes or max(sizes) <= 1.1 * min(sizes)
    if all(phase.bytes for phase in everyone) and not (alike and len(sizes) == len(everyone)):
        unit = "MiB"
    elif all(phase.operations for phase in everyone):
        unit = "op"
    else:
        return None
    traced = [[phase for phase in side if phase.record.capture] for side in sides]
    obstacle = next(filter(None, map(_obstacle, traced)), None)
    sliced = all(traced) and not obstacle
    return SplitPhase(
        name=everyone[0].name,
        unit=unit,
        spans=[_spans(side, unit, sliced) for side in sides],
        extents=[_extent(own or side) for own, side in zip(traced, sides, strict=True)],
        obstacle=obstacle,
        slice_ns=max((p.timeline.slice_ns for p in everyone if p.timeline), default=0.0),
    )


def _obstacle(traced: list[RunPhase]) -> str | None:
    if not traced:
        return None
    if SLICES in gaps_of(phase.record.run for phase in traced):
        return "this back end does not measure change over time"
    unusable = [phase for phase in traced if phase.obstacle or not phase.inside]
    if len(unusable) > _MOST_LEFT_OUT * len(traced):
        return next((phase.obstacle for phase in unusable if phase.obstacle), _TOO_SHORT)
    coverage = fmean(phase.coverage for phase in traced if not phase.obstacle)
    return _TOO_SHORT if coverage < _LEAST_COVERAGE else None


def _spans(phases: list[RunPhase], unit: str, sliced: bool) -> list[Span]:
    spans = []
    for phase in phases:
        work = (phase.operations or 0.0) if unit == "op" else (phase.bytes or 0.0) / MIB
        if not (sliced and phase.record.capture):
            spans.append(timed_span(phase, work))
        elif phase.timeline and phase.inside and not phase.obstacle:
            spans.append(traced_span(phase, phase.timeline, work))
    return spans


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _extent(phases: list[RunPhase]) -> Extent:
    counted = [phase for phase in phases if phase.traced_operations is not None] or phases
    return Extent(
        operations=_mean([phase.operations for phase in counted]),
        traced_operations=_mean([phase.traced_operations for phase in counted]),
        count_is_apportioned=any(phase.count_is_shared for phase in counted),
        nodes=max(phase.nodes for phase in phases),
        all_nodes_traced=all(phase.all_traced for phase in phases if phase.record.capture),
        seconds=fmean(phase.seconds or 0.0 for phase in phases),
        coverage=_mean([phase.coverage if phase.record.capture else None for phase in phases]),
    )


def find_phase(phases: list[SplitPhase], name: str) -> SplitPhase:
    """A phase that has a ledger, or an error that says why there is none."""
    phase = next((phase for phase in phases if phase.name == name), None)
    if phase is None:
        known = ", ".join([WHOLE_RUN, *(phase.name for phase in phases)])
        raise KptiprofError(f"There is no phase called {name}.", f"The phases are: {known}.")
    if not phase.has_slices:
        why = phase_notes([phase]) or [f"No ledger for {name}: a side has no traced run."]
        raise KptiprofError(why[0], "Without --phase, the whole run is shown.")
    return phase


def phase_notes(phases: list[SplitPhase]) -> list[str]:
    blocked: dict[str, list[SplitPhase]] = {}
    for phase in phases:
        if phase.obstacle:
            blocked.setdefault(phase.obstacle, []).append(phase)
    notes = [
        f"No ledger for {_names(own)}: {_too_short(own) if why == _TOO_SHORT else why}."
        for why, own in blocked.items()
    ]
    if off := [phase for phase in phases if phase.has_slices and _is_miscounted(phase)]:
        notes.append(
            f"The traced operations of {_names(off)} differ from the benchmark's count by more "
            f"than {_COUNT_TOLERANCE:.0%}: other I/O ran at the same time or just beside it."
        )
    if any(p.has_slices and not each.all_nodes_traced for p in phases for each in p.extents):
        notes.append("The phases' ledgers and traced counts cover only the traced nodes' ranks.")
    return notes


def _is_miscounted(phase: SplitPhase) -> bool:
    return any(abs(extent.count_error or 0.0) > _COUNT_TOLERANCE for extent in phase.extents)


def _names(phases: list[SplitPhase]) -> str:
    names = [phase.name for phase in phases]
    return listed(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more phases"])


def _too_short(phases: list[SplitPhase]) -> str:
    slice_ns = max(phase.slice_ns for phase in phases)
    shortest_ms = min(_iteration_ms(phase) for phase in phases)
    fitting = [ms for ms in _SLICE_CHOICES_MS if ms * _SLICES_WANTED <= shortest_ms]
    finer = [ms for ms in fitting if ms * 1e6 < 0.9 * slice_ns]
    advice = f", or record with --slice-ms {finer[0]}" if finer else ""
    return (
        f"too short to tell from the neighbouring work in time slices of {duration(slice_ns)}. "
        f"Run for longer{advice}"
    )


def _iteration_ms(phase: SplitPhase) -> float:
    record = phase.spans[0][0].record
    iterations = max(float(result.parameters.get("iterations", 1)) for result in record.results)
    return min(extent.seconds for extent in phase.extents) * 1e3 / iterations
