"""Each figure over time, with its steps and drifts set beside what changed on the hosts."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.results.trend.detect import LEAST_POINTS, Detection, Shift, detect
from kptiprof.analysis.results.trend.groups import Group, figures, group_notes, group_runs
from kptiprof.analysis.results.trend.load import FILE_NAME, FILE_TIME, Observation, natural_order
from kptiprof.analysis.state import HostState, StateChange, state_changes
from kptiprof.analysis.state.fleet import Roles
from kptiprof.analysis.stats.change import Change, compare_samples
from kptiprof.analysis.text import counted

_COPIED_WITHIN_S = 2.0
_MANY_RETURNS = 3


@dataclass(frozen=True)
class Point:
    run: Observation  # the first, where `value` is the mean of a recording's runs
    value: float
    runs: int = 1

    @property
    def when(self) -> datetime:
        return self.run.when


@dataclass(frozen=True)
class Event:
    """What changed between the point at `since` and the one at `position`."""

    since: int
    position: int
    changes: list[StateChange]

    def meets(self, shift: Shift) -> bool:
        if shift.kind == "drift":
            return self.position > shift.start and self.since < shift.end
        return self.position >= shift.earliest and self.since < shift.latest


@dataclass(frozen=True)
class Series:
    group: Group
    metric: Metric
    points: list[Point]
    detection: Detection | None  # None where the points are too few
    events: list[Event]

    @property
    def shifts(self) -> list[Shift]:
        return self.detection.shifts if self.detection else []

    def is_worse(self, shift: Shift) -> bool:
        return (shift.change_pct > 0) != self.metric.higher_is_better

    def across(self, event: Event) -> Change | None:
        """Tests the points on both sides of an event, as far as the next event or shift.

        The place is given, not searched for, so this can show a step too small for `detect`.
        """
        edges = [0, len(self.points), *(other.position for other in self.events)]
        edges += [edge for shift in self.shifts for edge in (shift.start + 1, shift.end)]
        first = max(edge for edge in edges if edge <= event.since)
        last = min(edge for edge in edges if edge > event.position)
        skipped = self.detection.outliers if self.detection else []
        before, after = (
            [self.points[position].value for position in side if position not in skipped]
            for side in (range(first, event.since + 1), range(event.position, last))
        )
        return compare_samples(before, after) if before and after else None


@dataclass(frozen=True)
class DateTrend:
    series: list[Series]
    notes: list[str]


def trend_by_date(runs: Sequence[Observation], wanted: Sequence[str] = ()) -> DateTrend:
    groups = group_runs(runs)
    notes = [*_date_notes(runs), *group_notes(groups)]
    found = []
    for group in groups:
        for metric, values in figures(group, wanted):
            points = _in_order([Point(run, value) for run, value in values if value > 0], notes)
            if zeros := len(values) - len(points):
                notes.append(f"{metric.name}: left out {counted(zeros, 'figure')} of zero or less.")
            if points := _by_recording(points, notes):
                detection = detect([point.value for point in points])
                found.append(Series(group, metric, points, detection, list(_events(points))))
                notes += _series_notes(found[-1])
    return DateTrend(found, list(dict.fromkeys(notes)))


def _in_order(points: list[Point], notes: list[str]) -> list[Point]:
    by_name = sorted(points, key=lambda point: natural_order(point.run.path))
    times = [point.when.timestamp() for point in points]
    if (
        len({point.run.path for point in points}) > 1
        and all(point.run.dated_by == FILE_TIME for point in points)
        and max(times) - min(times) < _COPIED_WITHIN_S
    ):
        notes.append("The files' times are alike, as after a copy, so they are in order of name.")
        return by_name
    return sorted(by_name, key=lambda point: point.when.timestamp())


def _by_recording(points: list[Point], notes: list[str]) -> list[Point]:
    """Runs made back to back share that hour's luck, so together they count as one point."""

    def batch(point: Point) -> object:
        run = point.run
        boot = run.state and run.state.boot_id
        return (run.path, boot, run.when.date()) if run.recorded else id(point)

    batches = [list(same) for _, same in itertools.groupby(points, batch)]
    if len(batches) >= LEAST_POINTS:
        return [
            Point(same[0].run, statistics.fmean(point.value for point in same), len(same))
            for same in batches
        ]
    if len(points) >= LEAST_POINTS:
        notes.append(
            f"With fewer than {LEAST_POINTS} recordings, each run is a point. A step between two "
            "recordings may then be no more than the usual change from one day or boot to the next."
        )
    return points


def _events(points: list[Point]) -> Iterator[Event]:
    """Compares each point with the last one that recorded the same thing."""
    states: dict[Roles, tuple[int, HostState]] = {}
    version: tuple[int, str] | None = None
    for position, point in enumerate(points):
        changes, since = [], position - 1
        for roles, nodes, state in _hosts(point.run):
            seen, was = states.get(roles, (position, state))
            # A batch job lands on another host each night; what matters is how that host is set.
            for change in state_changes(was, state) if was is not state else []:
                if change.name != "host":
                    changes.append(replace(change, nodes=nodes, roles=roles))
                    since = min(since, seen)
            states[roles] = position, state
        if point.run.version:
            if version and version[1] != point.run.version:
                name = f"{point.run.tool} version"
                changes.append(StateChange(name, version[1], point.run.version, "unrelated"))
                since = min(since, version[0])
            version = position, point.run.version
        if changes:
            yield Event(since, position, changes)


def _hosts(run: Observation) -> Iterator[tuple[Roles, str, HostState]]:
    """The client goes unnamed, since a scheduler picks another one each time."""
    if run.state:
        yield (), "", run.state
    yield from ((each.roles, each.nodes, each.state) for each in run.servers)


def _date_notes(runs: Sequence[Observation]) -> Iterator[str]:
    sources = Counter(run.dated_by for run in runs)
    if sources[FILE_NAME]:
        yield f"The date of {counted(sources[FILE_NAME], 'run')} comes from a file's name."
    if sources[FILE_TIME]:
        yield (
            f"The date of {counted(sources[FILE_TIME], 'run')} is only a file time, which copying "
            "changes. A date in the file's name, as in ior-2026-01-31.log, would be used instead."
        )


def _series_notes(series: Series) -> Iterator[str]:
    name = f"{series.group.title}, {series.metric.name}"
    if series.detection and series.detection.correlated:
        yield (
            f"{name}: neighbouring runs resemble each other, as under a load that comes and goes. "
            "That can pass for a step, so look for a cause before trusting one."
        )
    moves = Counter(
        (change.title, change.new) for event in series.events for change in event.changes
    )
    if moves and max(moves.values()) >= _MANY_RETURNS:
        yield (
            f"{series.group.title}: {moves.most_common(1)[0][0][0]} goes back and forth, so these "
            "runs mix several states. Follow each by itself, or compare them with `kptiprof diff`."
        )
    if series.shifts and not any(point.run.state for point in series.points):
        yield "Logs hold no kernel, microcode or mitigation state. `kptiprof record` keeps it."
