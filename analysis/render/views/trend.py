"""Both kinds of trend in the terminal."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.padding import Padding

from kptiprof.analysis.render.charts.ascii_dates import LEGEND, draw
from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.results.trend.dates import DateTrend, Event, Series
from kptiprof.analysis.results.trend.detect import LEAST_POINTS, Detection, Shift
from kptiprof.analysis.results.trend.load import LeftOut, Loaded
from kptiprof.analysis.results.trend.scale import Ladder, Rung, ScaleTrend
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.text import counted, listed, percent, quantity

_MOST_LISTED = 5
_MOST_QUIET_CHARTS = 2
_BAR_WIDTH = 16


def input_notes(loaded: Loaded) -> list[str]:
    by_reason: dict[str, list[LeftOut]] = defaultdict(list)
    for item in loaded.left_out:
        by_reason[item.reason].append(item)
    notes = []
    for reason, items in by_reason.items():
        paths = _some(list(dict.fromkeys(item.path for item in items)))
        detail = items[0].detail
        if detail and len(items) > 1:
            detail = f"The first: {detail}"
        notes.append(f"Left out {counted(len(items), reason)}: {paths}. {detail}".strip())
    warnings = list(dict.fromkeys(loaded.warnings))
    if len(warnings) > _MOST_LISTED:
        warnings[_MOST_LISTED:] = [f"--json has all {len(warnings)} warnings about the logs."]
    return notes + warnings


def print_dates(console: Console, trend: DateTrend, notes: list[str]) -> None:
    judged = [series for series in trend.series if series.detection]
    kinds = [shift.kind for series in judged for shift in series.shifts]
    found = [counted(kinds.count(kind), kind) for kind in ("step", "drift") if kind in kinds]
    verdict = f"{listed(found) or 'No step or drift'} in {len(judged)} series."
    console.print(plain(verdict if judged else "Too few runs to tell.", "bold"))
    charted = False
    for _, same in itertools.groupby(trend.series, lambda series: id(series.group)):
        members = list(same)
        heading(console, members[0].group.title)
        for series in members:
            chart = bool(series.shifts) or len(judged) <= _MOST_QUIET_CHARTS
            _print_series(console, series, chart)
            charted |= chart and series.detection is not None
    if charted:
        console.print(plain(LEGEND, "dim"))
    print_notes(console, notes)


def _print_series(console: Console, series: Series, chart: bool) -> None:
    def say(text: str, style: str = "", indent: int = 2) -> None:
        console.print(Padding(plain(text, style), (0, 0, 0, indent), expand=False))

    detection, points = series.detection, series.points
    noun = "run"
    if any(point.runs > 1 for point in points):
        noun = "recording" if all(point.run.recorded for point in points) else "point"
    span = " to ".join(dict.fromkeys(f"{points[edge].when:%Y-%m-%d}" for edge in (0, -1)))
    start = f"{series.metric.name}: {counted(len(points), noun)}, {span}"
    if detection is None:
        values = ", ".join(quantity(point.value, series.metric.unit) for point in points)
        say(f"{start}: {values}. A trend takes {LEAST_POINTS}.", indent=0)
    else:
        say(f"{start}, noise {percent(detection.noise_pct, signed=False)}", indent=0)
        for line in draw(series, detection, console.width) if chart else []:
            console.print(plain(line), no_wrap=True)
        for shift in series.shifts:
            say(_shift_sentence(series, shift), "red" if series.is_worse(shift) else "green")
            for line in _shift_details(series, shift):
                say(line, indent=4)
        for line in _control_sentences(series, detection):
            say(line)
    apart = [event for event in series.events if not any(map(event.meets, series.shifts))]
    for event in apart[-_MOST_LISTED:]:
        say(_event_sentence(series, event))
    if len(apart) > _MOST_LISTED:
        say(f"--json has all {len(apart)} state changes.")
    if chart and detection:
        console.print()


def _shift_sentence(series: Series, shift: Shift) -> str:
    before, after = (quantity(value, series.metric.unit) for value in (shift.before, shift.after))
    size = f"{percent(shift.change_pct)} ({_interval(shift.ci_pct)})"
    place = f"at {_place(series, shift.end)}"
    if shift.kind == "drift":
        place = f"from {_date(series, shift.start)} to {_date(series, shift.end)}"
    verdict = "worse" if series.is_worse(shift) else "better"
    return f"{shift.kind.title()} of {size} {place}: {before} -> {after}, {verdict}."


def _shift_details(series: Series, shift: Shift) -> Iterator[str]:
    if shift.kind == "step" and shift.earliest < shift.latest:
        yield (
            f"Its first run lies between {_date(series, shift.earliest)} and "
            f"{_date(series, shift.latest)}."
        )
    if not shift.shape_clear:
        other = "A drift" if shift.kind == "step" else "One or more steps"
        yield f"{other} would fit almost as well."
    events = [event for event in series.events if event.meets(shift)]
    for event in events[:_MOST_LISTED]:
        yield _what_changed(series, event)
    if not events and series.points[shift.start].run.state and series.points[shift.end].run.state:
        yield "No kernel, microcode or mitigation change was recorded there."


def _control_sentences(series: Series, detection: Detection) -> Iterator[str]:
    control, points = detection.control, series.points
    low, high = (quantity(value, series.metric.unit) for value in (control.low, control.high))
    region = f"Control region {low} to {high}"
    if not series.shifts:
        reach = percent(detection.detectable_pct, signed=False)
        yield f"No step or drift; a step under {reach} could be missed. {region}."
    elif later := points[control.points :]:
        outside = sum(not control.low <= point.value <= control.high for point in later)
        yield f"{region}, from the first {control.points}; {outside} of {len(later)} since outside."
    if detection.outliers:
        places = _some([_place(series, position) for position in detection.outliers])
        yield f"{counted(len(detection.outliers), 'outlier')}, not in the fit: {places}."
    if len(points) - 1 in detection.outliers:
        away = percent(100 * (points[-1].value / detection.fitted[-1] - 1))
        yield f"The latest run is {away} off the level. Three such runs in a row would be a step."


def _event_sentence(series: Series, event: Event) -> str:
    change = series.across(event)
    effect = "Too few runs around it to tell its effect"
    if change and change.ci_pct and change.change_pct is not None:
        size = f"{percent(change.change_pct)} ({_interval(change.ci_pct)})"
        effect = f"{'A possible' if change.significant else 'No measurable'} effect: {size}"
    return f"{_what_changed(series, event)} {effect}."


def _what_changed(series: Series, event: Event) -> str:
    return f"Changed by {_date(series, event.position)}: {describe_changes(event.changes)}."


def print_scale(console: Console, trend: ScaleTrend, notes: list[str]) -> None:
    sides = trend.sides
    console.print(plain(f"{sides.base_name} -> {sides.new_name} (by {sides.paired_by})", "bold"))
    if trend.changes:
        console.print(plain(f"Changed: {describe_changes(trend.changes)}."))
    for ladder in trend.ladders:
        heading(console, f"{ladder.group.title}: {ladder.metric.name}")
        table = make_table(">nodes", ">runs", ">base", ">new", ">loss", ">95% interval", "")
        largest = max(abs(rung.loss_pct) for rung in ladder.rungs)
        for rung in ladder.rungs:
            change = rung.change
            add_row(
                table,
                f"{rung.nodes:,}",
                f"{change.base_runs}+{change.new_runs}",
                quantity(change.base, ladder.metric.unit),
                quantity(change.new, ladder.metric.unit),
                percent(rung.loss_pct),
                _interval(rung.loss_ci_pct),
                _bar(rung, largest),
            )
        console.print(table)
        for sentence in _growth_sentences(ladder):
            console.print(plain(sentence))
    print_notes(console, notes)


def _bar(rung: Rung, largest: float) -> str:
    if not rung.change.significant:
        return "cannot tell" if rung.change.significant is None else "within noise"
    if rung.loss_pct < 0:
        return "a gain"
    return "#" * max(1, round(_BAR_WIDTH * rung.loss_pct / largest))


def _growth_sentences(ladder: Ladder) -> Iterator[str]:
    growth, line = ladder.growth, ladder.per_doubling
    if growth is None:
        yield "One node count cannot show how the loss scales."
        return
    verdict = f"The loss {'grows' if growth.loss_points > 0 else 'shrinks'} with scale"
    if growth.significant is None:
        verdict = "Too few runs to tell whether the loss changes with scale"
    elif not growth.significant:
        verdict = "No measurable change of the loss with scale"
    span = f"from {ladder.rungs[0].nodes:,} to {ladder.rungs[-1].nodes:,} nodes"
    yield f"{verdict}: {_points(growth.loss_points, growth.ci_points)} {span}."
    if line and line.r_squared is not None:
        yield (
            f"A line through all counts: {_points(line.slope, line.slope_ci)} for each doubling, "
            f"R squared {line.r_squared:.2f}."
        )


def _points(value: float, interval: Interval | None) -> str:
    bounds = f" ({interval[0]:+.1f} to {interval[1]:+.1f})" if interval else ""
    return f"{value:+.1f} points{bounds}"


def _interval(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval or ()))


def describe_changes(changes: Sequence[StateChange]) -> str:
    return "; ".join(f"{change.title} {change.base} -> {change.new}" for change in changes)


def _date(series: Series, position: int) -> str:
    """With the time too, where the series has other runs on that day."""
    when = series.points[position].when
    crowded = sum(point.when.date() == when.date() for point in series.points) > 1
    return f"{when:%Y-%m-%d %H:%M:%S}" if crowded else f"{when:%Y-%m-%d}"


def _place(series: Series, position: int) -> str:
    path = series.points[position].run.path
    in_file = [index for index, point in enumerate(series.points) if point.run.path == path]
    run = f", run {in_file.index(position) + 1}" if len(in_file) > 1 else ""
    return f"{_date(series, position)} ({path.name}{run})"


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return listed([*items[:_MOST_LISTED], f"{more} more"] if more > 0 else items)
