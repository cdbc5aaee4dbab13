"""Each figure over time, with its steps and drifts set beside what changed on the hosts."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.results.trend.detect import LEAST_POINTS, Detection, Shift, detect
from kptiprof.analysis.results.trend.groups import Group, figures, group_runs
from kptiprof.analysis.results.trend.load import FILE_TIME, Observation, natural_order
from kptiprof.analysis.state import HostState, StateChange, state_changes
from kptiprof.analysis.state.fleet import Roles
from kptiprof.analysis.stats.change import Change, compare_samples

_COPIED_WITHIN_S = 2.0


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
    is_in_order_of_name: bool = False  # the files' times are alike, as after a copy
    is_of_few_recordings: bool = False  # so that each run is a point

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
    groups: list[Group]
    zeros: Counter[str]  # by metric: the figures that were left out for not being positive


def trend_by_date(runs: Sequence[Observation], wanted: Sequence[str] = ()) -> DateTrend:
    trend = DateTrend([], group_runs(runs), Counter())
    for group in trend.groups:
        for metric, values in figures(group, wanted):
            points = [Point(run, value) for run, value in values if value > 0]
            trend.zeros[metric.name] += len(values) - len(points)
            if points:
                trend.series.append(_series(group, metric, points))
    return trend


def _series(group: Group, metric: Metric, points: list[Point]) -> Series:
    times = [point.when.timestamp() for point in points]
    were_copied = (
        len({point.run.path for point in points}) > 1
        and all(point.run.dated_by == FILE_TIME for point in points)
        and max(times) - min(times) < _COPIED_WITHIN_S
    )
    points = sorted(points, key=lambda point: natural_order(point.run.path))
    if not were_copied:
        points.sort(key=lambda point: point.when.timestamp())
    batches = _by_recording(points)
    are_few = len(batches) < LEAST_POINTS <= len(points)
    points = batches if len(batches) >= LEAST_POINTS else points
    detection = detect([point.value for point in points])
    return Series(group, metric, points, detection, list(_events(points)), were_copied, are_few)


def _by_recording(points: list[Point]) -> list[Point]:
    """Runs made back to back share that hour's luck, so together they count as one point."""

    def batch(point: Point) -> object:
        run = point.run
        boot = run.state and run.state.boot_id
        return (run.path, boot, run.when.date()) if run.recorded else id(point)

    batches = [list(same) for _, same in itertools.groupby(points, batch)]
    return [Point(same[0].run, fmean(p.value for p in same), len(same)) for same in batches]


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
