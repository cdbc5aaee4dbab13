"""The loss between two states at each node count, and how it grows with scale."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.results.trend.groups import Group, figures, group_runs
from kptiprof.analysis.results.trend.load import Observation
from kptiprof.analysis.results.trend.series import sort_into_series
from kptiprof.analysis.results.trend.sides import Sides
from kptiprof.analysis.state import StateChange, state_changes
from kptiprof.analysis.stats.change import Change, compare_samples
from kptiprof.analysis.stats.delta import Delta, Interval
from kptiprof.analysis.stats.fit import Line, fit_line

_Values = list[tuple[Observation, float]]


@dataclass(frozen=True)
class Rung:
    """One node count. A loss is positive when the new side is worse."""

    nodes: int
    change: Change
    loss_pct: float
    loss_ci_pct: Interval | None
    across_boots: bool


@dataclass(frozen=True)
class Gap:
    """A node count that has no rung. It `lacks` a side's runs, or else its base is zero."""

    group: Group
    metric: Metric
    nodes: int
    lacks: str | None


@dataclass(frozen=True)
class Ladder:
    group: Group
    metric: Metric
    rungs: list[Rung]
    growth: Delta | None  # of the loss, in percent, from the fewest nodes to the most
    per_doubling: Line | None  # loss against log2 of the node count


@dataclass(frozen=True)
class ScaleTrend:
    sides: Sides
    changes: list[StateChange]
    ladders: list[Ladder]
    groups: list[Group]
    gaps: list[Gap]


def trend_by_nodes(sides: Sides, wanted: Sequence[str] = ()) -> ScaleTrend:
    """Every run must have a node count."""
    of_base = {id(run) for run in sides.base}
    # A run on one node may start both a series that grows and one that divides a total.
    copies = [
        (replace(run), series, id(run) in of_base)
        for run, series in sort_into_series([*sides.base, *sides.new])
    ]
    settings = {id(run): series for run, series, _ in copies}
    groups = group_runs([run for run, _, _ in copies], lambda run: dict(settings[id(run)]))
    is_base = {id(run) for run, _, on_base_side in copies if on_base_side}
    ladders, gaps = [], []
    for group in groups:
        for metric, values in figures(group, wanted):
            cells: dict[int, tuple[_Values, _Values]] = defaultdict(lambda: ([], []))
            for run, value in values:
                cells[run.nodes or 0][id(run) not in is_base].append((run, value))
            rungs = []
            for nodes, (base, new) in sorted(cells.items()):
                if rung := _rung(nodes, metric, base, new) if base and new else None:
                    rungs.append(rung)
                else:
                    gaps.append(
                        Gap(group, metric, nodes, "base" * (not base) or "new" * (not new) or None)
                    )
            if rungs:
                ladders.append(Ladder(group, metric, rungs, _growth(rungs), _fit(rungs)))
    return ScaleTrend(sides, _changes(sides), ladders, groups, gaps)


def _rung(nodes: int, metric: Metric, base: _Values, new: _Values) -> Rung | None:
    sides = [_boot_means(side) for side in (base, new)]
    across_boots = min(map(len, sides)) > 1
    if not across_boots:
        sides = [[value for _, value in side] for side in (base, new)]
    change = compare_samples(*sides)
    if change.change_pct is None:
        return None
    loss, interval = change.change_pct, change.ci_pct
    if metric.higher_is_better:
        loss, interval = 0 - loss, interval and (0 - interval[1], 0 - interval[0])
    return Rung(nodes, change, loss, interval, across_boots)


def _boot_means(values: _Values) -> list[float]:
    """Empty unless every run's boot is known."""
    boots = defaultdict(list)
    for run, value in values:
        boots[run.state and run.state.boot_id].append(value)
    return [] if None in boots else [statistics.fmean(boot) for boot in boots.values()]


def _growth(rungs: list[Rung]) -> Delta | None:
    if len(rungs) < 2:
        return None
    few, many = rungs[0], rungs[-1]
    points = many.loss_pct - few.loss_pct
    if not (few.loss_ci_pct and many.loss_ci_pct):
        return Delta(extra=points)
    # Zou and Donner's way to combine two lopsided intervals.
    down = math.hypot(many.loss_pct - many.loss_ci_pct[0], few.loss_ci_pct[1] - few.loss_pct)
    up = math.hypot(many.loss_ci_pct[1] - many.loss_pct, few.loss_pct - few.loss_ci_pct[0])
    return Delta(extra=points, ci=(points - down, points + up))


def _fit(rungs: list[Rung]) -> Line | None:
    return fit_line([math.log2(rung.nodes) for rung in rungs], [rung.loss_pct for rung in rungs])


def _changes(sides: Sides) -> list[StateChange]:
    was, now = (next((r.state for r in side if r.state), None) for side in (sides.base, sides.new))
    return state_changes(was, now) if was and now else []
