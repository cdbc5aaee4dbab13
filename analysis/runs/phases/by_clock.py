"""Finds phases from when they ended, by their output or by their processes, and their length."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kptiprof.analysis.benchmarks.model import Phase
from kptiprof.analysis.runs.phases.by_counts import Step
from kptiprof.analysis.runs.phases.markers import FIO_CALLS
from kptiprof.analysis.runs.phases.timeline import Place, Timeline

# A line reaches the recorder a little after the phase that it reports has ended.
_DELAY_NS = 5e6
# More overlap than this between phases shows that their lines were held back.
_OVERLAP_NS = 50e6
_FEWEST = 0.75  # of the expected operations
_STRAY_SHARE, _STRAY_CALLS = 0.02, 10


def place_by_output(steps: Sequence[Step], timeline: Timeline) -> list[Place] | None:
    """None unless each line arrived as its phase ended. A launcher may hold output back."""
    places: list[Place] = []
    previous_ns = 0.0
    for step in steps:
        phase = step.phase
        end_ns = timeline.printed_at(phase.end_offset) if phase.reported_at_once else None
        if end_ns is None or not phase.seconds:
            return None
        length_ns = phase.seconds * 1e9
        if end_ns - length_ns < previous_ns - min(_OVERLAP_NS, length_ns / 2 + _DELAY_NS):
            return None
        alike = [
            own for own, other in zip(places, steps, strict=False) if other.marker == step.marker
        ]
        place = _checked(step, timeline, end_ns, alike[-1].touched[-1] if alike else 0)
        if place is None:
            return None
        places.append(place)
        previous_ns = end_ns
    return places


def _checked(step: Step, timeline: Timeline, end_ns: float, earliest: int) -> Place | None:
    start_ns = end_ns - (step.phase.seconds or 0.0) * 1e9
    place = timeline.between(start_ns, end_ns - _DELAY_NS)
    if not (step.marker and step.operations):
        # With nothing to check it against, the line must have come ahead of the summary.
        output = timeline.record.recording.outputs[timeline.record.index]
        return place if end_ns < (timeline.printed_at(len(output)) or 0.0) else None
    series = step.marker.series(timeline)
    first, stop = place.touched.start, timeline.position(end_ns) + 1
    while (
        first > earliest and series[first - 1] >= 1 and series[first:stop].sum() < step.operations
    ):
        first -= 1
    busy = first + np.flatnonzero(series[first:stop] > 0.5)
    if not len(busy) or series[first:stop].sum() < _FEWEST * step.operations:
        return None
    # However late the line was, the operations bound the phase from within.
    start_ns = min(start_ns, timeline.ends[busy[0]])
    end_ns = min(end_ns - _DELAY_NS, _earliest_end(step.phase, timeline, busy[0], busy[-1]))
    return Place(range(first, stop), timeline.between(start_ns, end_ns).inside)


def _earliest_end(phase: Phase, timeline: Timeline, first_busy: int, last_busy: int) -> float:
    """A closing fsync is part of a phase, but what follows it is not."""
    by_length_ns = timeline.starts[first_busy] + (phase.seconds or 0.0) * 1e9
    return float(max(by_length_ns, timeline.starts[last_busy]))


def fio_waves(timeline: Timeline) -> list[tuple[float, float]]:
    """When each set of concurrent jobs lived. Every job is a process or thread of its own."""
    threads = timeline.whole.table("threads").drop_duplicates("thread")
    threads = threads[(threads["kind"] == "workload") & (threads["process"] == "fio")]
    waves: list[tuple[float, float]] = []
    for start, end in _job_lives(threads.sort_values("start_ns")):
        if waves and start < waves[-1][1]:
            waves[-1] = (waves[-1][0], max(waves[-1][1], end))
        else:
            waves.append((start, end))
    return waves


def _job_lives(threads: pd.DataFrame) -> list[tuple[float, float]]:
    """Jobs start after fio's statistics thread, and end before it. A thread that a job starts,
    as some engines do, may outlive them all."""
    lives: list[tuple[float, float]] = []
    while len(threads):
        main = threads.iloc[0]
        later = threads.iloc[1:]
        is_own = later["start_ns"] < main["end_ns"]
        own, threads = later[is_own], later[~is_own]
        helpers = own[own["pid"] == main["pid"]].sort_values("end_ns", ascending=False)
        for start_ns, end_ns in zip(helpers["start_ns"], helpers["end_ns"], strict=True):
            outlive = (own["pid"] == main["pid"]) & (own["end_ns"] > end_ns)
            if len(jobs := own[(own["start_ns"] > start_ns) & ~outlive]):
                lives += zip(jobs["start_ns"].tolist(), jobs["end_ns"].tolist(), strict=True)
                break
    return lives


def place_in_wave(phase: Phase, wave: tuple[float, float], timeline: Timeline) -> Place | None:
    """Jobs set up and ramp first, so the timed part is the end of their lives."""
    born_ns, end_ns = wave
    length_ns = (phase.seconds or 0.0) * 1e9
    if not 0 < length_ns <= (end_ns - born_ns) * 1.02 + _DELAY_NS:
        return None
    start_ns = max(born_ns, end_ns - length_ns)
    first = timeline.position(max(born_ns, start_ns - _OVERLAP_NS))
    touched = range(first, timeline.position(end_ns) + 1)
    # Tearing down an engine and freeing its buffers are not timed.
    calls = timeline.calls(FIO_CALLS)[touched]
    busy = first + np.flatnonzero(calls > max(_STRAY_SHARE * calls.max(), _STRAY_CALLS))
    if len(busy):
        end_ns = min(end_ns, _earliest_end(phase, timeline, busy[0], busy[-1]))
    return Place(touched, timeline.between(start_ns, min(end_ns, wave[1] - _DELAY_NS)).inside)
