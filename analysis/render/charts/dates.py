"""One figure by date, with its fitted level, control limits and state changes."""

from datetime import UTC

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure as Canvas

from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import BLUE, GREY, INK, PALE, VERMILION, chart
from kptiprof.analysis.results.trend.dates import Series


def by_date(series: Series) -> Picture | None:
    if len(series.points) < 2:
        return None
    # As the clock read, which is how the text gives them.
    days = date2num([point.when.replace(tzinfo=UTC) for point in series.points])
    values = [point.value for point in series.points]
    detection, metric = series.detection, series.metric

    def draw(figure: Canvas) -> None:
        axes = figure.add_subplot()
        odd = detection.outliers if detection else []
        usual = [at for at in range(len(values)) if at not in odd]
        axes.plot(days[usual], [values[at] for at in usual], "o", color=BLUE, ms=4, label="run")
        if odd:
            axes.plot(days[odd], [values[at] for at in odd], "x", color=VERMILION, label="outlier")
        if detection:
            control = detection.control
            axes.plot(days, detection.fitted, color=INK, linewidth=1.2, label="fitted level")
            axes.axhspan(control.low, control.high, color=PALE, zorder=0, label="control region")
        for at, event in enumerate(series.events):
            name = "" if at else "state change"
            axes.axvline(days[event.position], color=GREY, linestyle="--", label=name)
        locator = AutoDateLocator(tz=UTC)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=UTC))
        canvas.quantity_ticks(axes.yaxis, metric.unit, 6)
        figure.legend(loc="outside right upper", fontsize=8.5)

    better = "Higher" if metric.higher_is_better else "Lower"
    return chart("dates", f"{metric.name} by date. {better} is better.", 2.7, draw)
