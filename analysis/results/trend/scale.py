"""The loss between two states at each node count, and how it grows with scale."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.benchmarks.model import Parameters
from kptiprof.analysis.results.trend.groups import Group, facts, figures, group_runs
from kptiprof.analysis.results.trend.load import UNKNOWN_TOOL, Observation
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
    runs = [*sides.base, *sides.new]
    splitting = _splitting_facts(runs)

    def describe(run: Observation) -> Parameters:
        return {
            key: value
            for key, value in _per_node_facts(run).items()
            if not _may_scale(run, key, value) or (run.tool, key) in splitting
        }

    groups = group_runs(runs, describe)
    is_base = {id(run) for run in sides.base}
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


def _per_node_facts(run: Observation) -> Parameters:
    known = facts(run)
    known.pop("nodes", None)
    for key in ("ranks", "items"):
        if isinstance(total := known.get(key), int) and run.nodes:
            del known[key]
            share = total / run.nodes
            known[f"{key}_per_node"] = int(share) if share.is_integer() else round(share, 2)
    return known


def _may_scale(run: Observation, key: str, value: int | float | str) -> bool:
    """Amounts may follow the node count, as in strong scaling. The kind of work may not."""
    if key == "command":
        return run.tool != UNKNOWN_TOOL
    return not isinstance(value, str) and key != "transfer_bytes"


def _splitting_facts(runs: Sequence[Observation]) -> set[tuple[str, str]]:
    """The (tool, fact) pairs that differ between runs which are otherwise of one node count."""
    cells = defaultdict(list)
    for run in runs:
        known = _per_node_facts(run)
        fixed = frozenset(item for item in known.items() if not _may_scale(run, *item))
        cells[run.tool, run.nodes, fixed].append(known)
    return {(cell[0], key) for cell, members in cells.items() for key in _differing(members)}


def _differing(settings: list[Parameters]) -> list[str]:
    """A log has no command, which is no difference."""
    return sorted(
        key
        for key in set().union(*settings)
        if len({one.get(key) for one in settings if key in one or key not in ("command", "cpu")})
        > 1
    )


def scaled_with_nodes(group: Group) -> list[str]:
    """The settings that differ between a group's node counts."""
    return _differing([_per_node_facts(run) for run in group.runs])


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
