"""Box plots of the benchmark's figures, with every run as a point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import GREY, INK, SIDE_COLOURS, SIDES, chart
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.sweep.costs import SweepResult
from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.runs.throughput import WALL_TIME, figures_of, timing_runs
from kptiprof.analysis.runs.trials import by_boot

_TRACED = "Traced runs include the probes' cost."
_MOST_PANELS = 24
_FEWEST_FOR_A_BOX = 4


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    values: dict[str, list[float]]  # by side or state, the one to compare with first


def panel(title: str, name: str, unit: str, groups: dict[str, list[RunRecord]]) -> Panel:
    figures = {group: [figures_of(record) for record in runs] for group, runs in groups.items()}
    values = {
        group: [run[name].value for run in runs if name in run] for group, runs in figures.items()
    }
    return Panel(title, unit, {group: own for group, own in values.items() if own})


def comparison_panels(comparison: Comparison, prefix: str = "") -> list[Panel]:
    groups = dict(zip(SIDES, timing_runs(comparison.base, comparison.new), strict=True))
    return [panel(prefix + row.name, row.name, row.unit, groups) for row in comparison.figures]


def own_runs(side: Side) -> Picture | None:
    figures = {name: each for run in side.usable for name, each in figures_of(run).items()}
    shown = [name for name, each in figures.items() if each.headline]
    groups = {"plain": side.plain, "traced": side.traced}
    panels = [
        panel(name, name, figures[name].unit, groups)
        for name in shown or [WALL_TIME] * (WALL_TIME in figures)
    ]
    return box_plots(panels, _TRACED) if len(side.usable) > 1 else None


def compared_runs(comparisons: Mapping[str, Comparison]) -> Picture | None:
    """By configuration, whose name may be empty."""
    named = comparisons.items()
    panels = [p for name, each in named for p in comparison_panels(each, f"{name}: " * bool(name))]
    return box_plots(panels, _remark(list(comparisons.values())))


def swept_runs(result: SweepResult) -> Picture | None:
    compared = {each.state.name: each.comparison for each in result.states if each.comparison}
    groups = {}
    for name, each in compared.items():
        groups[result.baseline.state.name], groups[name] = timing_runs(each.base, each.new)
    units = {row.name: row.unit for each in result.states for row in each.figures}
    panels = [panel(name, name, unit, groups) for name, unit in units.items()]
    return box_plots(panels, _remark(list(compared.values())))


def _remark(comparisons: Sequence[Comparison]) -> str:
    sides = [timing_runs(each.base, each.new) for each in comparisons]
    traced = any(record.run.traced for pair in sides for side in pair for record in side)
    remark = _TRACED if traced else "These are the plain runs."
    boots = any(by_boot(*pair) for pair in sides)
    return remark + " The intervals come from each boot's mean, not from single runs." * boots


def box_plots(panels: Sequence[Panel], remark: str) -> Picture | None:
    shown = [each for each in panels if each.values][:_MOST_PANELS]
    if not shown:
        return None
    columns = min(len(shown), 2)
    rows = max(len(each.values) for each in shown)

    def draw(figure: Canvas) -> None:
        for axes, each in zip(canvas.panels(figure, len(shown), columns), shown, strict=True):
            _draw_panel(axes, each)

    caption = (
        "Every run is a point. Boxes, for four runs or more, show the quartiles and the median; "
        f"a diamond is the mean. {remark}"
    )
    if len(panels) > _MOST_PANELS:
        caption += f" The first {_MOST_PANELS} of {len(panels)} figures are drawn."
    return chart("runs", caption, math.ceil(len(shown) / columns) * (0.75 + 0.36 * rows), draw)


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for row, values in enumerate(panel.values.values()):
        if len(values) >= _FEWEST_FOR_A_BOX:
            lines = {"color": GREY}
            axes.boxplot(
                values,
                positions=[row],
                widths=0.62,
                orientation="horizontal",
                showfliers=False,
                showcaps=False,
                boxprops=lines,
                whiskerprops=lines,
                medianprops={"color": INK},
            )
        spread = np.linspace(-0.22, 0.22, len(values) + 2)[1:-1]
        colour = SIDE_COLOURS[row > 0]
        axes.plot(values, row + spread, "o", color=colour, markersize=4.5, alpha=0.75)
        axes.plot(fmean(values), row, "D", color=INK, markerfacecolor="none", markersize=7)
    canvas.rows_from_the_top(axes, [canvas.label(name, 24) for name in panel.values])
    axes.set_title(canvas.label(panel.title, 55))
    canvas.quantity_ticks(axes.xaxis, panel.unit, 5)
