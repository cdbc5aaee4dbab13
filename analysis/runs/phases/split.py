"""The phases that every side has: their spans and their counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.benchmarks.values import MIB
from kptiprof.analysis.runs.gaps import gaps_of
from kptiprof.analysis.runs.phases.runs import (
    Obstacle,
    RunPhase,
    runs_fio_groups_together,
    split_run,
)
from kptiprof.analysis.runs.phases.spans import timed_span, traced_span
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN, Span
from kptiprof.analysis.stats.change import known_mean
from kptiprof.tracer.recording.gaps import SLICES

_LEAST_COVERAGE = 0.6
# Leaving out more of a side's runs than this would keep only its slow ones.
_MOST_LEFT_OUT = 0.25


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
    obstacle: Obstacle | None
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


def _obstacle(traced: list[RunPhase]) -> Obstacle | None:
    if not traced:
        return None
    if SLICES in gaps_of(phase.record.run for phase in traced):
        return Obstacle.NO_SLICES
    unusable = [phase for phase in traced if phase.obstacle or not phase.inside]
    if len(unusable) > _MOST_LEFT_OUT * len(traced):
        return next((phase.obstacle for phase in unusable if phase.obstacle), Obstacle.TOO_SHORT)
    coverage = fmean(phase.coverage for phase in traced if not phase.obstacle)
    return Obstacle.TOO_SHORT if coverage < _LEAST_COVERAGE else None


def _spans(phases: list[RunPhase], unit: str, sliced: bool) -> list[Span]:
    spans = []
    for phase in phases:
        work = (phase.operations or 0.0) if unit == "op" else (phase.bytes or 0.0) / MIB
        if not (sliced and phase.record.capture):
            spans.append(timed_span(phase, work))
        elif phase.timeline and phase.inside and not phase.obstacle:
            spans.append(traced_span(phase, phase.timeline, work))
    return spans


def _extent(phases: list[RunPhase]) -> Extent:
    counted = [phase for phase in phases if phase.traced_operations is not None] or phases
    return Extent(
        operations=known_mean([phase.operations for phase in counted]),
        traced_operations=known_mean([phase.traced_operations for phase in counted]),
        count_is_apportioned=any(phase.count_is_shared for phase in counted),
        nodes=max(phase.nodes for phase in phases),
        all_nodes_traced=all(phase.all_traced for phase in phases if phase.record.capture),
        seconds=fmean(phase.seconds or 0.0 for phase in phases),
        coverage=known_mean([phase.coverage if phase.record.capture else None for phase in phases]),
    )
