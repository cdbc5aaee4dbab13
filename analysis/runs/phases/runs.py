"""One run's phases: what the benchmark said of each, and which time slices are its own."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from kptiprof.analysis.benchmarks.model import BenchmarkResult, Phase
from kptiprof.analysis.benchmarks.values import total
from kptiprof.analysis.runs.phases.by_clock import fio_waves, place_by_output, place_in_wave
from kptiprof.analysis.runs.phases.by_counts import (
    Step,
    foreign_slices,
    place_by_counts,
    whole_operations,
)
from kptiprof.analysis.runs.phases.markers import WORKLOAD, fio_marker, marker_of
from kptiprof.analysis.runs.phases.timeline import Place, Timeline
from kptiprof.analysis.runs.sides import RunRecord

_TOOLS = ("ior", "mdtest", "fio", WORKLOAD)
MDTEST_BEGINS = re.compile(rb"\d+ tasks, \d+ (?:files|directories)")
# How much longer phases may have taken than the benchmark says: mdtest gives only mean rates.
_LONGEST = 1.4
_SMALLEST_TREE = 0.01  # of the items; a smaller tree passes for stray calls


class Obstacle(Enum):
    """Why a phase has no ledger."""

    NOT_SEEN = auto()
    NO_JOBS = auto()
    TOO_SHORT = auto()
    NO_SLICES = auto()
    NO_SAMPLES = auto()


@dataclass
class RunPhase:
    """All the iterations of one phase in one run. The second block is for traced runs."""

    name: str
    record: RunRecord
    operations: float | None
    bytes: float | None
    seconds: float | None
    nodes: int
    all_traced: bool

    timeline: Timeline | None = None
    inside: list[int] = field(default_factory=list)
    obstacle: Obstacle | None = None
    traced_operations: float | None = None
    operations_inside: float | None = None
    count_is_shared: bool = False  # a slice held the same syscall from another phase

    @property
    def inside_ns(self) -> float:
        line = self.timeline
        return float((line.ends - line.starts)[self.inside].sum()) if line else 0.0

    @property
    def coverage(self) -> float:
        return min(self.inside_ns / (self.seconds * 1e9), 1.0) if self.seconds else 0.0


def runs_fio_groups_together(record: RunRecord) -> bool:
    """`new_group` makes groups that run at once, which fio's summary does not tell."""
    if not record.capture or [result.tool for result in record.results] != ["fio"]:
        return False
    return len(record.results[0].phases) > 1 and len(fio_waves(Timeline(record))) == 1


def split_run(record: RunRecord, one_fio_phase: bool) -> list[RunPhase]:
    timeline = Timeline(record) if record.capture else None
    results = _named_apart(record.results, one_fio_phase)
    waves = fio_waves(timeline) if timeline and any(r.tool == "fio" for r in results) else []
    if len(waves) != sum(len(result.phases) for result in results if result.tool == "fio"):
        waves = []
    found: list[RunPhase] = []
    offset = 0
    for result in results:
        own = _summed(record, result)
        if timeline and len(timeline) and own:
            window = _window(result, timeline, offset)
            steps, places = _locate(result, timeline, window, waves)
            _fill_in(own, steps, places, timeline, window)
            for phase in own.values():
                phase.obstacle = phase.obstacle and (
                    Obstacle.NO_JOBS if result.tool == "fio" else Obstacle.NOT_SEEN
                )
        found += [phase for phase in own.values() if not _is_tree(result, phase.name)]
        offset = max([offset, *(phase.end_offset for phase in result.phases)])
    return found


def _is_tree(result: BenchmarkResult, name: str) -> bool:
    return result.tool == "mdtest" and name.startswith("tree ")


def _named_apart(results: list[BenchmarkResult], one_fio_phase: bool) -> list[BenchmarkResult]:
    """A command that runs a benchmark twice has `write` and `write (2)`, as its figures do."""
    seen: Counter[str] = Counter()
    named = []
    for result in results:
        phases = result.phases if result.tool in _TOOLS else ()
        if one_fio_phase and len(phases) > 1:
            phases = (_at_once(phases),)
        seen.update({phase.name for phase in phases})
        renamed = (
            replace(phase, name=phase.name + f" ({seen[phase.name]})" * (seen[phase.name] > 1))
            for phase in phases
        )
        named.append(replace(result, phases=tuple(renamed)))
    return named


def _at_once(groups: tuple[Phase, ...]) -> Phase:
    return Phase(
        " + ".join(group.name for group in groups),
        operations=total(group.operations for group in groups),
        bytes=total(group.bytes for group in groups),
        seconds=max(group.seconds or 0.0 for group in groups),
    )


def _traced_share(result: BenchmarkResult, record: RunRecord) -> float:
    """Of the benchmark's nodes."""
    return min(len(record.pool.clients) / int(result.parameters.get("nodes") or 1), 1.0)


def _summed(record: RunRecord, result: BenchmarkResult) -> dict[str, RunPhase]:
    iterations: dict[str, list[Phase]] = {}
    for phase in result.phases:
        iterations.setdefault(phase.name, []).append(phase)
    return {
        name: RunPhase(
            name,
            record,
            operations=total(phase.operations for phase in each),
            bytes=total(phase.bytes for phase in each),
            seconds=total(phase.seconds for phase in each),
            nodes=int(result.parameters.get("nodes") or 1),
            all_traced=_traced_share(result, record) == 1,
        )
        for name, each in iterations.items()
    }


def _window(result: BenchmarkResult, timeline: Timeline, offset: int) -> range:
    """The slices from after start-up to the last figure, as far as the output shows them."""
    last_offset = max(phase.end_offset for phase in result.phases)
    end_ns = timeline.printed_at(last_offset) if last_offset else None
    start_ns = timeline.printed_at(offset) if offset else None
    output = timeline.record.recording.outputs[timeline.record.index]
    if result.tool == "mdtest" and (line := MDTEST_BEGINS.search(output, offset, last_offset)):
        start_ns = timeline.printed_at(line.end())
    length_ns = sum(phase.seconds or 0.0 for phase in result.phases) * 1e9
    if start_ns is None or end_ns is None:
        start_ns = 0.0
    else:
        held_back = end_ns - start_ns < 0.9 * length_ns
        start_ns = min(start_ns, end_ns - length_ns * (_LONGEST if held_back else 1.02))
    last = len(timeline) - 1 if end_ns is None else timeline.position(end_ns)
    return range(min(timeline.position(start_ns), last), last + 1)


def _locate(
    result: BenchmarkResult, timeline: Timeline, window: range, waves: list[tuple[float, float]]
) -> tuple[list[Step], list[Place | None]]:
    """Takes this result's waves off the front of `waves`."""
    if result.tool == "fio":
        places = [
            place_in_wave(phase, waves.pop(0), timeline) if waves else None
            for phase in result.phases
        ]
        return [
            Step(phase, fio_marker(phase, timeline, place), phase.operations)
            for phase, place in zip(result.phases, places, strict=True)
        ], places
    steps = _steps(result, timeline)
    if by_output := place_by_output(steps, timeline):
        return steps, [*by_output]
    return steps, place_by_counts(steps, timeline, window)


def _steps(result: BenchmarkResult, timeline: Timeline) -> list[Step]:
    settings = result.parameters
    trees = float(settings.get("ranks", 1)) if settings.get("directories") == "unique" else 1.0
    most = max(phase.operations or 0.0 for phase in result.phases)
    steps = []
    for phase in result.phases:
        operations = phase.operations
        if _is_tree(result, phase.name):
            operations = (operations or 0.0) * trees
            if operations < max(_SMALLEST_TREE * most, trees + 1):
                continue
        here = operations * _traced_share(result, timeline.record) if operations else None
        steps.append(Step(phase, marker_of(result, phase, timeline), here))
    return steps


def _fill_in(
    phases: dict[str, RunPhase],
    steps: list[Step],
    places: list[Place | None],
    timeline: Timeline,
    window: range,
) -> None:
    by_process = any(result.tool == "fio" for result in timeline.record.results)
    foreign = foreign_slices([] if by_process else steps, timeline, window)
    touched: dict[str, set[int]] = {name: set() for name in phases}
    for at, (step, place) in enumerate(zip(steps, places, strict=True)):
        phase = phases[step.phase.name]
        phase.timeline = timeline
        if place is None:
            phase.obstacle = Obstacle.NOT_SEEN
            continue
        touched[phase.name].update(place.touched)
        inside = whole_operations(place, step.marker, timeline) if step.marker else place.inside
        phase.inside += [each for each in inside if not (foreign and foreign[at][each])]
    claims = Counter(position for phase in phases.values() for position in set(phase.inside))
    for phase in phases.values():
        phase.inside = sorted({position for position in phase.inside if claims[position] == 1})
        if phase.inside_ns > _LONGEST * (phase.seconds or 0.0) * 1e9:
            phase.inside, phase.obstacle = [], Obstacle.NOT_SEEN
    if not timeline.record.pool.windows:  # an estimate is no check on the benchmark's count
        _count(phases, steps, touched, timeline)


def _count(
    phases: dict[str, RunPhase], steps: list[Step], touched: dict[str, set[int]], timeline: Timeline
) -> None:
    """Counts in whole slices. Only where two phases' calls share one is the plan consulted."""
    markers = {
        step.phase.name: step.marker
        for step in steps
        if step.marker and not phases[step.phase.name].obstacle
    }
    planned = dict.fromkeys(markers, 0.0)
    for step in steps:
        if step.phase.name in planned:
            planned[step.phase.name] += step.operations or 0.0
    claims = Counter((markers[name].calls, at) for name in markers for at in touched[name])
    shared = {
        name: sorted(at for at in touched[name] if claims[marker.calls, at] > 1)
        for name, marker in markers.items()
    }
    alone = {
        name: marker.count(timeline, sorted(touched[name].difference(shared[name])))
        for name, marker in markers.items()
    }
    for name, marker in markers.items():
        phase, count = phases[name], alone[name]
        if shared[name]:
            rivals = [each for each in markers if markers[each].calls == marker.calls]
            rivals = [each for each in rivals if shared[each]]
            lacking = {each: max(planned[each] - alone[each], 0.0) for each in rivals}
            positions = sorted({at for each in rivals for at in shared[each]})
            pool = float(np.sum(timeline.calls(marker.calls)[positions]))
            count += round(pool * lacking[name] / (sum(lacking.values()) or 1.0))
        phase.traced_operations, phase.count_is_shared = count, bool(shared[name])
        phase.operations_inside = marker.count(timeline, phase.inside)
