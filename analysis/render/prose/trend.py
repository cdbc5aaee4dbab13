"""What a reader must know about the runs of a trend."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kptiprof.analysis.results.trend.dates import DateTrend, Series
from kptiprof.analysis.results.trend.detect import LEAST_POINTS
from kptiprof.analysis.results.trend.groups import Group
from kptiprof.analysis.results.trend.load import FILE_NAME, FILE_TIME, LeftOut, Loaded
from kptiprof.analysis.results.trend.scale import Rung, ScaleTrend
from kptiprof.analysis.results.trend.series import scaled_with_nodes
from kptiprof.analysis.results.trend.sides import Sides
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.text import abridged, abridged_pair, counted, first_few, listed

_MOST_LISTED = 5
_MANY_RETURNS = 3


def some(items: Iterable[str]) -> str:
    return listed(first_few(list(items), _MOST_LISTED))


def describe_changes(changes: Sequence[StateChange]) -> str:
    return "; ".join(f"{c.title} {' -> '.join(abridged_pair(c.base, c.new))}" for c in changes)


def input_notes(loaded: Loaded) -> list[str]:
    by_reason: dict[str, list[LeftOut]] = defaultdict(list)
    for item in loaded.left_out:
        by_reason[item.reason].append(item)
    notes = []
    for reason, items in by_reason.items():
        paths, detail = some(dict.fromkeys(item.path for item in items)), items[0].detail
        detail = "The first: " * bool(detail and len(items) > 1) + detail
        notes.append(f"Left out {counted(len(items), reason)}: {paths}. {detail}".strip())
    warnings = list(dict.fromkeys(loaded.warnings))
    if len(warnings) > _MOST_LISTED:
        warnings[_MOST_LISTED:] = [f"--json has all {len(warnings)} warnings about the logs."]
    return notes + warnings


def trend_notes(trend: DateTrend | ScaleTrend, loaded: Loaded) -> list[str]:
    own = _date_notes(trend) if isinstance(trend, DateTrend) else _scale_notes(trend)
    return list(dict.fromkeys([*input_notes(loaded), *own]))


def _group_notes(groups: Sequence[Group]) -> Iterator[str]:
    if len(groups) > 1:
        yield f"The runs have {len(groups)} configurations, and each is followed by itself."
    runs = [run for group in groups for run in group.runs]
    if any(run.traced for run in runs):
        yield (
            "Figures marked `traced` include the cost of tracing, because their recordings have "
            "no plain runs. `record --repeat` adds them."
        )
    if vague := {run.tool for run in runs if not run.parameters and not run.command}:
        yield f"Logs of {listed(sorted(vague))} give no settings, so their runs are taken as alike."
    if named := sum(run.nodes_from_path for run in runs):
        yield f"The node count of {counted(named, 'run')} comes from a file's or folder's name."
    if any(run.state and run.state.emulated for run in runs):
        yield "Some runs were made under emulation, whose timings are not those of hardware."
    if any(run.state and run.state.counts_instructions for run in runs):
        yield "Some runs were made on the instruction clock, so their times are instruction counts."
    for group in groups:
        commands = {(run.nodes, run.full_command) for run in group.runs if run.recorded}
        if len(commands) > len({nodes for nodes, _ in commands}):
            examples = listed(
                [f"`{abridged(command)}`" for _, command in sorted(commands, key=str)[:2]]
            )
            yield f"Commands such as {examples} are taken for the same job."
            break


def _date_notes(trend: DateTrend) -> Iterator[str]:
    sources = Counter(run.dated_by for group in trend.groups for run in group.runs)
    if sources[FILE_NAME]:
        yield f"The date of {counted(sources[FILE_NAME], 'run')} comes from a file's name."
    if sources[FILE_TIME]:
        yield (
            f"The date of {counted(sources[FILE_TIME], 'run')} is only a file time, which copying "
            "changes. A date in the file's name, as in ior-2026-01-31.log, would be used instead."
        )
    yield from _group_notes(trend.groups)
    for name, count in (+trend.zeros).items():
        yield f"{name}: left out {counted(count, 'figure')} of zero or less."
    for series in trend.series:
        yield from _series_notes(series)


def _scale_notes(trend: ScaleTrend) -> Iterator[str]:
    yield from _group_notes(trend.groups)
    yield from _state_notes(trend.sides)
    for group in trend.groups:
        if settings := listed([key.replace("_", " ") for key in scaled_with_nodes(group)]):
            yield f"{group.title}: the node counts also differ in {settings}."
    for gap in trend.gaps:
        why = f"{gap.metric.name} is left out, as its base is zero"
        why = f"left out, with no {gap.lacks} run" if gap.lacks else why
        yield f"{gap.group.title}, {counted(gap.nodes, 'node')}: {why}."
    yield from _evidence_notes([rung for ladder in trend.ladders for rung in ladder.rungs])


def _series_notes(series: Series) -> Iterator[str]:
    if series.is_in_order_of_name:
        yield "The files' times are alike, as after a copy, so they are in order of name."
    if series.is_of_few_recordings:
        yield (
            f"With fewer than {LEAST_POINTS} recordings, each run is a point. A step between two "
            "recordings may then be no more than the usual change from one day or boot to the next."
        )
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
