"""Where the time is: the waterfall from one side to the other, and bars with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.render.blocks import Figure
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import BLUE, GREY, INK, VERMILION, bar_look, chart
from kptiprof.analysis.render.views.parts import ledger_scale
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.text import duration, time_unit

_ROW_INCHES = 0.26
_MARGIN_INCHES = 0.7
# Steps that span less than this share of the total would be slivers on an axis from zero.
_CLOSE_UP = 0.25


@dataclass(frozen=True)
class Bar:
    name: str
    size: float
    text: str
    ci: Interval | None = None
    significant: bool | None = True
    colour: str = GREY


def change_bar(name: str, extra_ns: float, ci_ns: Interval | None, significant: bool | None) -> Bar:
    text = duration(round(extra_ns, 4), signed=True) + " ~" * (significant is False)
    return Bar(name, extra_ns, text, ci_ns, significant, VERMILION if extra_ns > 0 else BLUE)


def waterfall_steps(ledger: PhaseLedger) -> list[Bar]:
    steps = [
        change_bar(each.name, each.extra_ns, each.ci_ns, each.significant)
        for each in ledger.buckets
        if each.base_ns or each.new_ns
    ]
    if (gap := ledger.unexplained_ns) is None:
        return [*steps, Bar("unexplained", 0.0, "unknown")]
    ci = ledger.unexplained_ci_ns
    significant = None if ci is None else not ci[0] <= 0 <= ci[1]
    text = change_bar("", gap, ci, significant).text
    return [*steps, Bar("unexplained", gap, text, ci, significant)]


def waterfall(ledger: PhaseLedger) -> Figure | None:
    if not ledger.buckets or ledger.working_threads == (0, 0):
        return None
    steps = waterfall_steps(ledger)
    starts = [ledger.base_ns]
    for step in steps:
        starts.append(starts[-1] + step.size)
    reached = [*starts, ledger.new_ns]
    for start, step in zip(starts, steps, strict=False):
        reached += [start + end for end in step.ci or ()]
    low, high = min(reached), max(reached)
    close_up = 0 < high - low < _CLOSE_UP * high
    scale = ledger_scale(ledger)
    unit, size = scale.unit, scale.size

    def draw(figure: Canvas) -> None:
        axes = figure.add_subplot()
        for row, total in ((0, ledger.base_ns), (len(steps) + 1, ledger.new_ns)):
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
        totals = duration(ledger.base_ns), duration(ledger.new_ns)
        canvas.figures_beside(axes, [totals[0], *(step.text for step in steps), totals[1]])
        axes.set_xlabel(f"{unit} per {canvas.label(ledger.unit)}")

    caption = (
        f"From the base time to the new one, {ledger.name}{', provisional' * ledger.provisional}. "
        f"Whiskers are 95% intervals of each step. {canvas.BAR_KEY}"
        f"{' The axis does not start at zero.' * close_up}"
    )
    return chart("waterfall", caption, _height(len(steps) + 2), draw)


def bars(kind: str, caption: str, rows: Sequence[Bar], unit: str, size: float = 1) -> Figure | None:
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


def time_bars(kind: str, caption: str, rows: Sequence[Bar], per: str) -> Figure | None:
    unit, size = time_unit(max((abs(bar.size) for bar in rows), default=0.0))
    return bars(kind, caption, rows, f"{unit} per {per}", size)


def _height(rows: int) -> float:
    return _MARGIN_INCHES + _ROW_INCHES * rows


def _draw_bar(axes: Axes, row: int, start: float, bar: Bar, size: float) -> None:
    if bar.size:
        look = bar_look(bar.colour, bar.significant)
        axes.barh(row, bar.size / size, 0.7, left=start / size, **look)
    if bar.ci:
        ends = [(start + end) / size for end in bar.ci]
        axes.plot(ends, [row, row], color=INK, linewidth=1, marker="|", markersize=6)
