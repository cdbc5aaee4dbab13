"""Latency distributions of the syscalls, RPCs and probed functions that took most time."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator, NullLocator

from kptiprof.analysis.cluster.names import rpc_name
from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import SIDE_COLOURS, SIDES, chart
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import run_table
from kptiprof.analysis.stats.histogram import quantile_ns
from kptiprof.analysis.text import time_unit

Histogram = dict[int, float]  # log2 of ns -> calls per run
_MOST_PANELS = 6
_COLUMNS = 3
_FEWEST_CALLS = 10
_LONGEST_LOG2_NS = 62


def _rpc_title(protocol: str, opcode: int, service: int, side: str) -> str:
    return f"{rpc_name(protocol, opcode, service)}, {'round trip' if side == 'client' else side}"


# By table: the columns that tell its subjects apart, a subject's title, and what was timed.
_KINDS: dict[str, tuple[list[str], Callable[..., str], str]] = {
    "syscall_latency": (
        ["name"],
        str,
        "Syscalls, from sys_enter to sys_exit. That leaves out entering and leaving the kernel, "
        "where KPTI is paid, so the shift can be far smaller than the loss.",
    ),
    "rpc_latency": (
        ["protocol", "opcode", "service", "side"],
        _rpc_title,
        "RPCs of all jobs that the traced nodes saw.",
    ),
    "function_latency": (["function"], str, "Probed functions, with their callees."),
}


def histograms(records: Sequence[RunRecord], table: str) -> dict[str, Histogram]:
    keys, title, _ = _KINDS[table]
    found: dict[str, Histogram] = defaultdict(lambda: defaultdict(float))
    for record in records:
        counts = run_table(record, table).groupby([*keys, "log2_ns"])["count"].sum()
        for (*key, log2_ns), count in counts.items():
            if count > 0 and 0 <= log2_ns <= _LONGEST_LOG2_NS:
                found[title(*key)][log2_ns] += count / len(records)
    return dict(found)


def latency_charts(sides: Sequence[Sequence[RunRecord]]) -> list[Picture | None]:
    """Each of the one or two sides is its traced runs."""
    return [
        _chart([histograms(records, table) for records in sides], about)
        for table, (_, _, about) in _KINDS.items()
    ]


def _chart(sides: list[dict[str, Histogram]], about: str) -> Picture | None:
    time: dict[str, float] = defaultdict(float)
    for side in sides:
        for name, bins in side.items():
            # By the median, or a launcher's few long waits would outrank the benchmark's calls.
            if (calls := sum(bins.values())) >= _FEWEST_CALLS:
                time[name] += calls * (quantile_ns(dict(sorted(bins.items())), 0.5) or 0.0)
    names = sorted(time, key=lambda name: (-time[name], name))[:_MOST_PANELS]
    if not names:
        return None

    def draw(figure: Canvas) -> None:
        panels = canvas.panels(figure, len(names), min(len(names), _COLUMNS))
        for axes, name in zip(panels, names, strict=True):
            _draw_panel(axes, name, [side.get(name, {}) for side in sides])

    caption = (
        f"{about} Those whose typical calls add up to most time are drawn. Bins double "
        "in width, n estimates the calls per traced run, and the probes' own cost is not taken out."
    )
    return chart("latency", caption, 2.1 * math.ceil(len(names) / _COLUMNS), draw)


def _round_time(ns: float) -> str:
    unit, size = time_unit(ns)
    return f"{ns / size:g} {unit}"


def _draw_panel(axes: Axes, name: str, sides: list[Histogram]) -> None:
    used = [log2_ns for bins in sides for log2_ns in bins]
    steps = range(min(used) - 1, max(used) + 2)
    edges = 2.0 ** np.arange(steps.start, steps.stop + 1)
    for at, bins in enumerate(sides):
        calls = sum(bins.values())
        shares = [100 * bins.get(step, 0.0) / (calls or 1) for step in steps]
        text = f"{SIDES[at]}, " * (len(sides) > 1) + f"n = {calls:,.0f}"
        axes.stairs(
            shares,
            edges,
            color=SIDE_COLOURS[at],
            label=text,
            fill=not at,
            alpha=1 if at else 0.45,
            lw=1.6 * at,
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(numticks=4))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(canvas.ticks_as(_round_time))
    axes.yaxis.set_major_formatter(canvas.ticks_as(lambda share: f"{share:g}%"))
    axes.set_title(canvas.label(name, 36))
    axes.legend(fontsize=8, handlelength=1.2)
