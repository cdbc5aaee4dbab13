"""The span that a phase's ledger is made from: the slices that hold nothing else."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kptiprof.analysis.runs.crowds import Integers
from kptiprof.analysis.runs.phases.runs import RunPhase
from kptiprof.analysis.runs.phases.timeline import Timeline
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import Span, Stretch, ratio, sum_by
from kptiprof.analysis.stats.welch import Floats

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
        is_sum = np.isin(known, _sums_of_threads(self.record))[waiter]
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
            fitting = later[(fits & ~is_sum)[later]]
            fitting = fitting[np.argsort(ratio(blocked[fitting], count[fitting]))[::-1]]
            longest = fitting[np.unique(waiter[fitting], return_index=True)[1]]
            ones = np.ones(len(longest), np.int64)
            parts.append((longest, ones * own.max(), ones, unfiled[longest]))
            if len(shared := later[is_sum[later]]):
                gap_ns = self.per_row(waits, starts)[shared] - end_ns
                rows, ns = _open_in_sums(
                    waiter[shared], count[shared], blocked[shared], gap_ns, unfiled[shared]
                )
                parts.append((shared[rows], np.full(len(rows), own.max()), count[shared[rows]], ns))
        rows, slice_, count, blocked = map(np.concatenate, zip(*parts, strict=True))
        moved = waits.take(rows).reset_index(drop=True)
        return moved.assign(slice=slice_, count=count, blocked_ns=blocked)


def _sums_of_threads(record: RunRecord) -> Integers:
    threads = record.table("threads")
    return np.asarray(threads["thread"].to_numpy()[threads["threads"].to_numpy() > 1])


def _open_in_sums(
    waiter: Integers, count: Integers, blocked_ns: Integers, gap_ns: Floats, unfiled_ns: Integers
) -> tuple[Integers, Integers]:
    """Which of these later waits were open, and for how long, where many threads were summed.

    The longest come first, each with as much as reaches back over its gap, until none is unfiled.
    """
    reach_ns = (blocked_ns - count * gap_ns.clip(0)).clip(0)
    order = np.lexsort([-reach_ns / count.clip(1), waiter])
    before_ns = np.cumsum(reach_ns[order]) - reach_ns[order]
    before_ns -= before_ns[np.searchsorted(waiter[order], waiter[order])]
    taken_ns = np.minimum(reach_ns[order], unfiled_ns[order] - before_ns).astype(np.int64)
    return order[taken_ns > 0], taken_ns[taken_ns > 0]


def timed_span(phase: RunPhase, work: float) -> Span:
    """The benchmark's own figures, and no slices."""
    return Span(phase.record, work, (phase.seconds or 0.0) * 1e9)


def traced_span(phase: RunPhase, timeline: Timeline, work: float) -> Span:
    share = counted = phase.coverage
    if phase.traced_operations and phase.operations_inside:
        counted = phase.operations_inside / phase.traced_operations
        share = counted if counted >= _STEADY * share else share
    intervals, ended = _joined(timeline, phase.inside), counted / share if share else 1.0
    return PhaseSpan(phase.record, work * share, phase.inside_ns, intervals, ended)


def _joined(timeline: Timeline, positions: list[int]) -> tuple[Stretch, ...]:
    intervals: list[Stretch] = []
    for at, position in enumerate(positions):
        start_ns = float(timeline.starts[position])
        if at and positions[at - 1] == position - 1:
            start_ns = intervals.pop()[0]
        intervals.append((start_ns, float(timeline.ends[position])))
    return tuple(intervals)
