"""Both kinds of trend as text and charts."""

from collections.abc import Iterator
from functools import partial

from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import (
    Block,
    Blocks,
    Gauge,
    Heading,
    Paragraph,
    Sketch,
    Table,
    View,
    picture,
)
from kptiprof.analysis.render.prose.trend import describe_changes, some
from kptiprof.analysis.render.views.sketch import LEGEND, draw
from kptiprof.analysis.results.trend.dates import DateTrend, Event, Series
from kptiprof.analysis.results.trend.detect import LEAST_POINTS, Detection, Shift
from kptiprof.analysis.results.trend.scale import Ladder, Rung, ScaleTrend
from kptiprof.analysis.stats.delta import Interval
from kptiprof.analysis.text import counted, listed, percent, percent_interval, quantity

_MOST_LISTED = 5
_MOST_QUIET_CHARTS = 2
_MOST_QUIET_PICTURES = 20


def dates_view(trend: DateTrend, notes: list[str]) -> View:
    judged = [series for series in trend.series if series.detection]
    kinds = [shift.kind for series in judged for shift in series.shifts]
    found = [counted(kinds.count(kind), kind) for kind in ("step", "drift") if kind in kinds]
    answer = f"{listed(found) or 'No step or drift'} in {len(judged)} series."
    body: list[Block] = []
    for at, series in enumerate(trend.series):
        if not at or series.group is not trend.series[at - 1].group:
            body.append(Heading(series.group.title))
        # Of many series, only those with a step or a drift are drawn.
        body += _series(
            series,
            bool(series.shifts) or len(judged) <= _MOST_QUIET_CHARTS,
            bool(series.shifts) or at < _MOST_QUIET_PICTURES,
        )
    if any(isinstance(block, Sketch) for block in body):
        body.append(Sketch(lambda _: [LEGEND]))
    lead = Paragraph(answer if judged else "There are too few runs to show a trend.", "bold")
    return View("kptiprof trend by date", [lead], {"Figures by date": body}, notes)


def _series(series: Series, has_sketch: bool, has_picture: bool) -> Blocks:
    detection, points = series.detection, series.points
    noun = "run"
    if any(point.runs > 1 for point in points):
        noun = "recording" if all(point.run.recorded for point in points) else "point"
    span = " to ".join(dict.fromkeys(f"{points[edge].when:%Y-%m-%d}" for edge in (0, -1)))
    start = f"{series.metric.name}: {counted(len(points), noun)}, {span}"
    if detection is None:
        values = ", ".join(quantity(point.value, series.metric.unit) for point in points)
        yield Paragraph(f"{start}: {values}. A trend takes {LEAST_POINTS}.")
    else:
        yield Paragraph(f"{start}, noise {percent(detection.noise_pct, signed=False)}")
    if has_picture:
        yield picture(lambda: charts.dates.by_date(series))
    if detection and has_sketch:
        yield Sketch(partial(draw, series, detection))
    for shift in series.shifts:
        yield Paragraph(
            _shift_sentence(series, shift), "red" if series.is_worse(shift) else "green", 2
        )
        yield from (Paragraph(line, indent=4) for line in _shift_details(series, shift))
    apart = [event for event in series.events if not any(map(event.meets, series.shifts))]
    lines = list(_control_sentences(series, detection)) if detection else []
    lines += [_event_sentence(series, event) for event in apart[-_MOST_LISTED:]]
    lines += [f"--json has all {len(apart)} state changes."] * (len(apart) > _MOST_LISTED)
    yield from (Paragraph(line, indent=2) for line in lines)


def _shift_sentence(series: Series, shift: Shift) -> str:
    before, after = (quantity(value, series.metric.unit) for value in (shift.before, shift.after))
    size = f"{percent(shift.change_pct)} ({percent_interval(shift.ci_pct)})"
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
        places = some([_place(series, position) for position in detection.outliers])
        yield f"{counted(len(detection.outliers), 'outlier')}, not in the fit: {places}."
    if len(points) - 1 in detection.outliers:
        away = percent(100 * (points[-1].value / detection.fitted[-1] - 1))
        yield f"The latest run is {away} off the level. Three such runs in a row would be a step."


def _event_sentence(series: Series, event: Event) -> str:
    change = series.across(event)
    effect = "Too few runs around it to tell its effect"
    if change and change.ci_pct and change.change_pct is not None:
        size = f"{percent(change.change_pct)} ({percent_interval(change.ci_pct)})"
        effect = f"{'A possible' if change.significant else 'No measurable'} effect: {size}"
    return f"{_what_changed(series, event)} {effect}."


def _what_changed(series: Series, event: Event) -> str:
    return f"Changed by {_date(series, event.position)}: {describe_changes(event.changes)}."


def scale_view(trend: ScaleTrend, notes: list[str]) -> View:
    sides = trend.sides
    lead = [Paragraph(f"{sides.base_name} -> {sides.new_name} (by {sides.paired_by})", "bold")]
    lead += [Paragraph(f"Changed: {describe_changes(trend.changes)}.")] * bool(trend.changes)
    body = [block for ladder in trend.ladders for block in _ladder(ladder)]
    return View("kptiprof trend by nodes", lead, {"Figures by nodes": body}, notes)


def _ladder(ladder: Ladder) -> Blocks:
    yield Heading(f"{ladder.group.title}: {ladder.metric.name}")
    yield picture(lambda: charts.losses.ladder_by_nodes(ladder))
    table = Table(">nodes", ">runs", ">base", ">new", ">loss", ">95% interval", "")
    largest = max(abs(rung.loss_pct) for rung in ladder.rungs)
    for rung in ladder.rungs:
        change = rung.change
        table.add(
            f"{rung.nodes:,}",
            f"{change.base_runs}+{change.new_runs}",
            quantity(change.base, ladder.metric.unit),
            quantity(change.new, ladder.metric.unit),
            percent(rung.loss_pct),
            percent_interval(rung.loss_ci_pct),
            _bar(rung, largest),
        )
    yield table
    yield from map(Paragraph, _growth_sentences(ladder))


def _bar(rung: Rung, largest: float) -> str | Gauge:
    if not rung.change.significant:
        return "too few runs" if rung.change.significant is None else "within noise"
    return "a gain" if rung.loss_pct < 0 else Gauge(rung.loss_pct / largest)


def _growth_sentences(ladder: Ladder) -> Iterator[str]:
    growth, line = ladder.growth, ladder.per_doubling
    if growth is None:
        yield "One node count cannot show how the loss scales."
        return
    verdict = f"The loss {'grows' if growth.extra > 0 else 'shrinks'} with scale"
    if growth.significant is None:
        verdict = "There are too few runs to show whether the loss changes with scale"
    elif not growth.significant:
        verdict = "No measurable change of the loss with scale"
    span = f"from {ladder.rungs[0].nodes:,} to {ladder.rungs[-1].nodes:,} nodes"
    yield f"{verdict}: {_points(growth.extra, growth.ci)} {span}."
    if line and line.r_squared is not None:
        yield (
            f"A line through all counts: {_points(line.slope, line.slope_ci)} for each doubling, "
            f"R squared {line.r_squared:.2f}."
        )


def _points(value: float, interval: Interval | None) -> str:
    bounds = f" ({interval[0]:+.1f} to {interval[1]:+.1f})" if interval else ""
    return f"{value:+.1f} percentage points{bounds}"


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
