"""Finds phases from their syscalls alone, for output that does not say when they ran."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from kptiprof.analysis.benchmarks.model import Phase
from kptiprof.analysis.runs.phases.markers import Marker
from kptiprof.analysis.runs.phases.timeline import Place, Timeline
from kptiprof.analysis.stats.welch import Floats

# Of a phase's busiest slice. Below this are stray calls, such as the mkdir of a test's folder.
_STRAY_SHARE = 0.02
# How far the calls seen may be from the benchmark's count before they are somebody else's.
_FEWEST, _MOST = 0.75, 1.25

Flags = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class Step:
    """One iteration of a phase. Its `operations` are those expected on the traced nodes."""

    phase: Phase
    marker: Marker | None
    operations: float | None


def busy_slices(marker: Marker, timeline: Timeline, window: range) -> Flags:
    series = np.zeros(len(timeline))
    series[window] = marker.series(timeline)[window]
    return series > max(_STRAY_SHARE * series.max(), 0.5)


def foreign_slices(steps: Sequence[Step], timeline: Timeline, window: range) -> list[Flags]:
    """For each step, the slices that hold operations of another kind."""
    markers = {step.marker for step in steps if step.marker}
    busy = {marker: busy_slices(marker, timeline, window) for marker in markers}
    foreign = {marker: np.zeros(len(timeline), dtype=bool) for marker in (*markers, None)}
    for marker in markers:
        for other in markers:
            if other.calls != marker.calls:
                foreign[marker] |= busy[other]
    return [foreign[step.marker] for step in steps]


def whole_operations(place: Place, marker: Marker, timeline: Timeline) -> range:
    """Its inner slices, less those of a last operation that outlasts a slice and ends beyond them.

    An operation is counted where it ends, so that one's time would be charged to the others.
    """
    inside, series = place.inside, marker.series(timeline)
    ends = [at for at in inside if series[at] > 0.5]
    if len(ends) < 2:
        return inside
    is_one_more = inside[-1] - ends[-1] <= np.diff(ends).max() > 1
    return range(inside.start, ends[-1] + 1) if is_one_more else inside


def place_by_counts(steps: Sequence[Step], timeline: Timeline, window: range) -> list[Place | None]:
    """The steps that use one syscall take its calls in turn, each its own share of them."""
    touched: list[range | None] = [None] * len(steps)
    foreign = foreign_slices(steps, timeline, window)
    for marker in {step.marker for step in steps if step.marker}:
        users = [at for at, step in enumerate(steps) if step.marker == marker]
        planned = np.array([steps[at].operations or np.nan for at in users])
        series = marker.series(timeline)
        running = np.cumsum(series[window])
        if not _FEWEST <= running[-1] / planned.sum() <= _MOST:
            continue
        shares = planned * running[-1] / planned.sum()
        for at, share, upto in zip(users, shares, np.cumsum(shares), strict=True):
            marks = [upto - share + 0.25, upto - share / 2, upto - 0.25]
            first, middle, last = (window[int(np.searchsorted(running, mark))] for mark in marks)
            # Next to a step of another kind, the slices tell where this one ends; the shares don't.
            if at - 1 not in users:
                first = _reach(series, foreign[at], middle, window.start, -1)
            if at + 1 not in users:
                last = _reach(series, foreign[at], middle, window[-1], 1)
            touched[at] = _trimmed(series, first, middle, last)
    return [
        _place(own, step.phase, timeline, _next_start(touched[at + 1 :], window)) if own else None
        for at, (own, step) in enumerate(zip(touched, steps, strict=True))
    ]


def _reach(series: Floats, foreign: Flags, position: int, limit: int, way: int) -> int:
    """Outwards to the first slice that is shared with a step of another kind."""
    if foreign[position] and position != limit and series[position + way]:
        position += way  # a phase of a slice or two has no slice of its own to start from
    while position != limit and not foreign[position]:
        position += way
    return position


def _trimmed(series: Floats, first: int, middle: int, last: int) -> range:
    """Without the slices at either end that hold only stray calls, but for the nearest one."""
    peak = series[first : last + 1].max()
    busy = first + np.flatnonzero(series[first : last + 1] > _STRAY_SHARE * peak)
    start, end = int(min([*busy, middle])), int(max([*busy, middle]))
    start -= start > first and series[start - 1] >= 1
    end += end < last and series[end + 1] >= 1
    return range(start, end + 1)


def _next_start(later: list[range | None], window: range) -> int:
    return next((each.start for each in later if each), window[-1])


def _place(touched: range, phase: Phase, timeline: Timeline, next_start: int) -> Place:
    """A phase outlasts its last operation when it ends in a sync, or waits for another node."""
    earliest_end_ns = timeline.starts[touched.start] + (phase.seconds or 0.0) * 1e9
    last = max(touched[-1], min(timeline.position(earliest_end_ns), next_start))
    return Place(touched, range(touched.start + 1, last))
