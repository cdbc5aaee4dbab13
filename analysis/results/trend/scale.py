"""The loss between two states at each node count, and how it grows with scale."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.benchmarks.model import Parameters
from kptiprof.analysis.results.trend.groups import Group, facts, figures, group_notes, group_runs
from kptiprof.analysis.results.trend.load import UNKNOWN_TOOL, Observation
from kptiprof.analysis.results.trend.sides import Sides
from kptiprof.analysis.state import StateChange, state_changes
from kptiprof.analysis.stats.change import Change, Interval, compare_samples
from kptiprof.analysis.stats.fit import Line, fit_line
from kptiprof.analysis.text import counted, listed
from kptiprof.tracer.errors import KptiprofError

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
class Growth:
    """The loss at the most nodes less that at the fewest, in percentage points."""

    loss_points: float
    ci_points: Interval | None
    significant: bool | None


@dataclass(frozen=True)
class Ladder:
    group: Group
    metric: Metric
    rungs: list[Rung]
    growth: Growth | None
    per_doubling: Line | None  # loss against log2 of the node count


@dataclass(frozen=True)
class ScaleTrend:
    sides: Sides
    changes: list[StateChange]
    ladders: list[Ladder]
    notes: list[str]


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
    notes = [*group_notes(groups), *_state_notes(sides)]
    is_base = {id(run) for run in sides.base}
    ladders = []
    for group in groups:
        notes += _scaling_notes(group)
        for metric, values in figures(group, wanted):
            cells: dict[int, tuple[_Values, _Values]] = defaultdict(lambda: ([], []))
            for run, value in values:
                cells[run.nodes or 0][id(run) not in is_base].append((run, value))
            rungs = []
            for nodes, (base, new) in sorted(cells.items()):
                where = f"{group.title}, {counted(nodes, 'node')}"
                if not (base and new):
                    notes.append(f"{where}: left out, with no {'new' if base else 'base'} run.")
                elif rung := _rung(nodes, metric, base, new):
                    rungs.append(rung)
                else:
                    notes.append(f"{where}: {metric.name} is left out, as its base is zero.")
            if rungs:
                ladders.append(Ladder(group, metric, rungs, _growth(rungs), _fit(rungs)))
    if not ladders:
        raise KptiprofError(
            "No configuration has both base and new runs at one node count.",
            "\n".join([*dict.fromkeys(notes)][:10]),
        )
    notes += _evidence_notes([rung for ladder in ladders for rung in ladder.rungs])
    return ScaleTrend(sides, _changes(sides), ladders, list(dict.fromkeys(notes)))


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


def _scaling_notes(group: Group) -> Iterator[str]:
    if differing := _differing([_per_node_facts(run) for run in group.runs]):
        names = listed([key.replace("_", " ") for key in differing])
        yield f"{group.title}: the node counts also differ in {names}."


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


def _growth(rungs: list[Rung]) -> Growth | None:
    if len(rungs) < 2:
        return None
    few, many = rungs[0], rungs[-1]
    points = many.loss_pct - few.loss_pct
    if not (few.loss_ci_pct and many.loss_ci_pct):
        return Growth(points, None, None)
    # Zou and Donner's way to combine two lopsided intervals.
    down = math.hypot(many.loss_pct - many.loss_ci_pct[0], few.loss_ci_pct[1] - few.loss_pct)
    up = math.hypot(many.loss_ci_pct[1] - many.loss_pct, few.loss_pct - few.loss_ci_pct[0])
    return Growth(points, (points - down, points + up), not points - down <= 0 <= points + up)


def _fit(rungs: list[Rung]) -> Line | None:
    return fit_line([math.log2(rung.nodes) for rung in rungs], [rung.loss_pct for rung in rungs])


def _changes(sides: Sides) -> list[StateChange]:
    was, now = (next((r.state for r in side if r.state), None) for side in (sides.base, sides.new))
    return state_changes(was, now) if was and now else []


def _state_notes(sides: Sides) -> Iterator[str]:
    for name, side in (("base", sides.base), ("new", sides.new)):
        states = [run.state for run in side if run.state]
        for what, kinds in (
            ("mitigation states", {state.active for state in states}),
            ("kernels", {state.kernel for state in states}),
            ("microcode revisions", {state.microcode for state in states}),
        ):
            if len(kinds) > 1:
                yield f"The {name} runs mix {len(kinds)} {what}."


def _evidence_notes(rungs: list[Rung]) -> Iterator[str]:
    if any(rung.change.significant is None for rung in rungs):
        yield "An interval takes at least two runs on each side."
    if any(rung.across_boots for rung in rungs):
        yield "Where both sides have several boots, each boot's mean counts as one run."
    if any(rung.loss_ci_pct and not rung.across_boots for rung in rungs):
        yield "Intervals taken across runs leave boot-to-boot variation unmeasured."
    for rung in rungs:
        if rung.change.base_outliers or rung.change.new_outliers:
            yield f"At {counted(rung.nodes, 'node')}, a mean includes an outlier."
