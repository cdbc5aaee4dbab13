"""Where the time is: the waterfall from one side to the other, and bars with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from kptiprof.analysis.ledger.breakdown import BucketTime
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import BLUE, GREY, INK, VERMILION, bar_look, chart
from kptiprof.analysis.render.scales import TimeScale
from kptiprof.analysis.results.means import ComparedRow
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.text import duration, percent, time_unit

_MOST_BARS = 80
_ROW_INCHES = 0.26
_MARGIN_INCHES = 0.7
# Steps that span less than this share of the total would be slivers on an axis from zero.
_CLOSE_UP = 0.25


@dataclass(frozen=True)
class Bar:
    name: str
    change: Delta
    text: str
    colour: str = GREY


def change_bar(name: str, change: Delta | None, lacking: str = "") -> Bar:
    if change is None:
        return Bar(name, Delta(extra=0.0), lacking)
    text = duration(round(change.extra, 4), signed=True) + " ~" * (change.significant is False)
    return Bar(name, change, text, VERMILION if change.extra > 0 else BLUE)


def waterfall_steps(ledger: Ledger) -> list[Bar]:
    rest = replace(change_bar("unexplained", ledger.unexplained, "unknown"), colour=GREY)
    return [*(change_bar(each.name, each) for each in ledger.buckets if each.size), rest]


def waterfall(ledger: Ledger, is_checked: bool = True) -> Picture | None:
    if not ledger.buckets or ledger.working_threads == (0, 0):
        return None
    steps = waterfall_steps(ledger)[: None if is_checked else -1]
    starts = [ledger.base]
    for step in steps:
        starts.append(starts[-1] + step.change.extra)
    reached = [*starts, ledger.new]
    for start, step in zip(starts, steps, strict=False):
        reached += [start + end for end in step.change.ci or ()]
    low, high = min(reached), max(reached)
    close_up = 0 < high - low < _CLOSE_UP * high
    scale = TimeScale.of(ledger)
    unit, size = scale.unit, scale.size

    def draw(figure: Canvas) -> None:
        axes = figure.add_subplot()
        for row, total in ((0, ledger.base), (len(steps) + 1, ledger.new)):
            if close_up:  # a bar that does not start at zero would misstate its size
                axes.vlines(total / size, row - 0.35, row + 0.35, INK, linewidth=3)
            else:
                axes.barh(row, total / size, 0.7, color="#4d5560")
        for row, (start, step) in enumerate(zip(starts, steps, strict=False), 1):
            _draw_bar(axes, row, start, step, size)
        for row, start in enumerate(starts):
            axes.vlines(start / size, row, row + 1, GREY, linewidth=0.6, zorder=0.9)
        margin = 0.03 * (high - low if close_up else high)
        axes.set_xlim((low - margin if close_up else min(low, 0)) / size, (high + margin) / size)
        canvas.rows_from_the_top(axes, ["base", *(step.name for step in steps), "new"])
        totals = duration(ledger.base), duration(ledger.new)
        canvas.figures_beside(axes, [totals[0], *(step.text for step in steps), totals[1]])
        axes.set_xlabel(f"{unit} per {canvas.label(ledger.unit)}")

    caption = (
        f"From the base time to the new one, {ledger.name}. "
        f"Whiskers are 95% intervals of each step. {canvas.BAR_KEY}"
        f"{' The axis does not start at zero.' * close_up}"
    )
    return chart("waterfall", caption, _height(len(steps) + 2), draw)


def bars(
    kind: str, caption: str, rows: Sequence[Bar], unit: str, size: float = 1
) -> Picture | None:
    """`size` of the rows' amounts make one `unit`."""

    def draw(figure: Canvas) -> None:
        axes = figure.add_subplot()
        for row, bar in enumerate(rows):
            _draw_bar(axes, row, 0.0, bar, size)
        axes.axvline(0, color=INK, linewidth=0.8)
        canvas.rows_from_the_top(axes, [bar.name for bar in rows])
        canvas.figures_beside(axes, [bar.text for bar in rows])
        axes.set_xlabel(canvas.label(unit, 80))

    return chart(kind, caption, _height(len(rows)), draw) if rows else None


def bucket_bars(buckets: Sequence[BucketTime], phase: str, per: str) -> Picture | None:
    # These are totals, which no noise can hide.
    rows = [
        Bar(b.name, Delta(extra=b.ns, ci=(b.ns, b.ns)), duration(b.ns)) for b in buckets if b.ns
    ]
    unit, size = time_unit(max(bucket.ns for bucket in buckets))
    caption = f"The mean working thread's time by bucket, {phase}."
    return bars("buckets", caption, rows, f"{unit} per {per}", size)


def cost_bars(costs: Mapping[str, Delta | None], unit: str, size: float) -> Picture | None:
    rows = [change_bar(name, cost, "not measured") for name, cost in costs.items()]
    caption = f"Each state's cost, with its 95% interval. {canvas.BAR_KEY}"
    return bars("costs", caption, rows, unit, size)


def means_bars(compared: Sequence[ComparedRow]) -> Picture | None:
    rows = [
        Bar(
            row.name,
            Delta(extra=row.change_pct, ci=row.ci_pct),
            percent(row.change_pct) + " ~" * (row.change.significant is False),
            {"worse": VERMILION, "better": BLUE}.get(row.verdict, GREY),
        )
        for row in compared
        if row.change_pct is not None
    ]
    caption = f"Each figure's change, with its 95% interval. Red is worse. {canvas.BAR_KEY}"
    if len(rows) > _MOST_BARS:
        caption += f" The {_MOST_BARS} largest are drawn."
        rows = sorted(rows, key=lambda bar: -abs(bar.change.extra))[:_MOST_BARS]
    return bars("changes", caption, rows, "change in percent")


def _height(rows: int) -> float:
    return _MARGIN_INCHES + _ROW_INCHES * rows


def _draw_bar(axes: Axes, row: int, start: float, bar: Bar, size: float) -> None:
    change = bar.change
    if change.extra:
        look = bar_look(bar.colour, change.significant)
        axes.barh(row, change.extra / size, 0.7, left=start / size, **look)
    if change.ci and change.ci[0] < change.ci[1]:
        ends = [(start + end) / size for end in change.ci]
        axes.plot(ends, [row, row], color=INK, linewidth=1, marker="|", markersize=6)
