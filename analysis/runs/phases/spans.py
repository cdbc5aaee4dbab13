"""The span that a phase's ledger is made from: the slices that hold nothing else."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kptiprof.analysis.runs.phases.runs import RunPhase
from kptiprof.analysis.runs.phases.timeline import Timeline
from kptiprof.analysis.runs.spans import Span, Stretch, ratio, sum_by

# Below this, operations crowd into the first slice, as when writes to a cache precede a long sync.
_STEADY = 0.85


@dataclass(frozen=True, eq=False)
class PhaseSpan(Span):
    def table(self, name: str) -> pd.DataFrame:
        return self._with_open_waits if name == "waits" else super().table(name)

    @cached_property
    def _with_open_waits(self) -> pd.DataFrame:
        """A wait is filed where it ends. That of a closing fsync ends just outside the span."""
        slices, waits = self.slices, self.record.table("waits")
        times = self.record.table("thread_time")
        slice_, blocked, count = (
            waits[name].to_numpy() for name in ("slice", "blocked_ns", "count")
        )
        threads, known = pd.factorize(np.append(waits["thread"], times["thread"]))
        waiter, timed = threads[: len(waits)], threads[len(waits) :]
        inside = np.flatnonzero(self.per_row(waits, slices["share"]) > 0)
        parts = [(inside, slice_[inside], count[inside], blocked[inside])]
        starts, ends = slices["start_ns"].to_numpy(), slices["end_ns"].to_numpy()
        for start_ns, end_ns in self.intervals:
            own = slices.index.to_numpy()[(starts >= start_ns) & (ends <= end_ns)]
            if not len(own):
                continue
            spent = times["blocked_ns"].to_numpy() * np.isin(times["slice"].to_numpy(), own)
            filed = sum_by(waiter, blocked * np.isin(slice_, own), len(known))
            unfiled = (sum_by(timed, spent, len(known)) - filed)[waiter].astype(np.int64)
            later = np.flatnonzero(slice_ > own.max())
            next_slice = np.full(len(known), slice_.max(initial=0))
            np.minimum.at(next_slice, waiter[later], slice_[later])
            fits = (slice_ == next_slice[waiter]) & (unfiled > 0) & (blocked >= unfiled)
            fitting = later[fits[later]]
            fitting = fitting[np.argsort(ratio(blocked[fitting], count[fitting]))[::-1]]
            longest = fitting[np.unique(waiter[fitting], return_index=True)[1]]
            ones = np.ones(len(longest), np.int64)
            parts.append((longest, ones * own.max(), ones, unfiled[longest]))
        rows, slice_, count, blocked = map(np.concatenate, zip(*parts, strict=True))
        moved = waits.take(rows).reset_index(drop=True)
        return moved.assign(slice=slice_, count=count, blocked_ns=blocked)


def timed_span(phase: RunPhase, work: float) -> Span:
    """The benchmark's own figures, and no slices."""
    return Span(phase.record, work, (phase.seconds or 0.0) * 1e9)


def traced_span(phase: RunPhase, timeline: Timeline, work: float) -> Span:
    share = phase.coverage
    if phase.traced_operations and phase.operations_inside:
        counted = phase.operations_inside / phase.traced_operations
        share = counted if counted >= _STEADY * share else share
    return PhaseSpan(phase.record, work * share, phase.inside_ns, _joined(timeline, phase.inside))


def _joined(timeline: Timeline, positions: list[int]) -> tuple[Stretch, ...]:
    intervals: list[Stretch] = []
    for at, position in enumerate(positions):
        start_ns = float(timeline.starts[position])
        if at and positions[at - 1] == position - 1:
            start_ns = intervals.pop()[0]
        intervals.append((start_ns, float(timeline.ends[position])))
    return tuple(intervals)
