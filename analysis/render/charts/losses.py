"""Loss of throughput against kernel crossings, and against the number of nodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import EngFormatter, NullLocator

from kptiprof.analysis.cluster.capacity import Capacity
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import BLUE, GREEN, GREY, INK, ORANGE, VERMILION, chart
from kptiprof.analysis.render.prose.throughput import fit_sentence
from kptiprof.analysis.results.crossings import CrossingFit
from kptiprof.analysis.results.study import Study
from kptiprof.analysis.results.trend.scale import Ladder
from kptiprof.analysis.stats.delta import Interval

_MOST_LINES = 12
_COLOURS = (VERMILION, BLUE, GREEN, ORANGE)
_MARKERS = "os^Dv"
_MOST_LABELS = len(_COLOURS) * len(_MARKERS)  # beyond which two points would look alike


@dataclass(frozen=True)
class NodeLoss:
    nodes: int
    loss_pct: float
    ci_pct: Interval | None


def against_crossings(losses: dict[str, PhaseLoss], fit: CrossingFit | None) -> Picture | None:
    rates = {name: rate for name, loss in losses.items() if (rate := loss.crossings_per_second)}
    if len(rates) < 2:
        return None
    names = sorted(rates, key=rates.__getitem__)

    def draw(figure: Canvas) -> None:
        axes = figure.add_subplot()
        keys = []
        for at, name in enumerate(names):
            loss, look = losses[name], _look(at)
            keys += axes.plot(rates[name], loss.measured_pct, linestyle="none", **look)
            if loss.measured_ci_pct:
                axes.vlines(rates[name], *loss.measured_ci_pct, look["color"], linewidth=1)
        if fit:
            ends = np.array([0.0, rates[names[-1]]])
            line = fit.intercept_pct + 100 * ends * fit.slope.extra / 1e9
            axes.plot(
                ends,
                line,
                color=INK,
                linestyle="-" if fit.is_tested and fit.slope.significant else ":",
                zorder=1,
            )
        if len(names) <= _MOST_LABELS:
            texts = [canvas.label(name, 36) for name in names]
            figure.legend(keys, texts, loc="outside right upper", fontsize=8.5)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlabel("kernel crossings a second in each working thread, at the new side's pace")
        _loss_axis(axes)

    caption = "A point for each phase, with its 95% interval where one is known. "
    caption += fit_sentence(fit) if fit else "A fitted line takes three phases."
    return chart("crossings", caption, max(3.4, 0.19 * min(len(names), _MOST_LABELS)), draw)


def study_by_nodes(study: Study) -> Picture | None:
    """A line joins the configurations that differ in nothing but their size."""
    lines: dict[tuple[object, ...], list[NodeLoss]] = defaultdict(list)
    names: dict[tuple[object, ...], str] = {}
    configurations = {each.name: each for each in study.configurations}
    for row in study.rows:
        configuration, figure = configurations[row.configuration], row.figure
        settings = configuration.settings
        if not isinstance(nodes := settings.pop("nodes", None), int) or nodes < 1:
            continue
        ranks = settings.pop("ranks", None)
        each_node = ranks / nodes if isinstance(ranks, int) else None
        key = (configuration.tool, figure.name, each_node, *sorted(settings.items()))
        lines[key].append(NodeLoss(nodes, figure.loss_pct, figure.loss_ci_pct))
        names.setdefault(key, f"{figure.name}, as in {row.configuration}")
    # Two points at one size differ in something that the benchmark does not print.
    single = {k: own for k, own in lines.items() if len({p.nodes for p in own}) == len(own)}
    return against_nodes({names[key]: own for key, own in single.items()})


def ladder_by_nodes(ladder: Ladder) -> Picture | None:
    return against_nodes({"": [NodeLoss(r.nodes, r.loss_pct, r.loss_ci_pct) for r in ladder.rungs]})


def against_nodes(lines: dict[str, Sequence[NodeLoss]]) -> Picture | None:
    lines = {name: own for name, own in lines.items() if len({each.nodes for each in own}) > 1}
    shown = dict(list(lines.items())[:_MOST_LINES])
    if not shown:
        return None

    def draw(figure: Canvas) -> None:
        axes = figure.add_subplot()
        keys = []
        for at, own in enumerate(shown.values()):
            # A little apart, or the lines' intervals would hide each other.
            shift, look = 1.025 ** (at - (len(shown) - 1) / 2), _look(at)
            points = sorted(own, key=lambda each: each.nodes)
            places = [each.nodes * shift for each in points]
            keys += axes.plot(places, [each.loss_pct for each in points], **look)
            for place, each in zip(places, points, strict=True):
                if each.ci_pct:
                    axes.vlines(place, *each.ci_pct, look["color"], linewidth=1)
        counts = sorted({each.nodes for own in shown.values() for each in own})
        axes.set_xscale("log")
        axes.set_xticks(counts, [f"{count:,}" for count in counts])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlabel("nodes")
        _loss_axis(axes)
        if len(shown) > 1:
            texts = [canvas.label(name, 36, 2) for name in shown]
            figure.legend(keys, texts, loc="outside right upper", fontsize=8.5)

    caption = "Loss at each node count, with its 95% interval where one is known."
    if len(lines) > len(shown):
        caption += f" The first {len(shown)} of {len(lines)} figures are drawn."
    return chart("nodes", caption, 3.2, draw)


def _look(position: int) -> dict[str, Any]:
    colour, marker = _COLOURS[position % len(_COLOURS)], _MARKERS[position % len(_MARKERS)]
    return {"color": colour, "marker": marker}


def _loss_axis(axes: Axes) -> None:
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.grid(axis="y")
    axes.yaxis.set_major_formatter(canvas.ticks_as(lambda loss: f"{loss:g}%"))
    axes.set_ylabel("loss; a gain is below zero")


def against_clients(capacity: Capacity, loss: PhaseLoss) -> Picture:
    def draw(figure: Canvas) -> None:
        axes, counts = figure.add_subplot(), [each.clients for each in capacity.curve]
        losses = [each.loss_pct for each in capacity.curve]
        axes.plot(counts, losses, "--o", color=BLUE, markerfacecolor="white", label="extrapolated")
        axes.plot(
            capacity.clients, capacity.predicted_pct or 0.0, "o", color=BLUE, label="predicted"
        )
        beside = capacity.clients * 1.04
        axes.plot(beside, loss.measured_pct, "s", color=VERMILION, label="measured")
        for at, ci, colour in (
            (capacity.clients, capacity.predicted_ci_pct, BLUE),
            (beside, loss.measured_ci_pct, VERMILION),
        ):
            if ci:
                axes.vlines(at, *ci, colour, linewidth=1)
        axes.set_xscale("log")
        axes.set_xticks(counts, [f"{count:,.0f}" for count in counts])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlabel("working threads on the clients")
        _loss_axis(axes)
        figure.legend(loc="outside right upper", fontsize=8.5)

    return chart("clients", "Loss against the number of clients, with 95% intervals.", 3.2, draw)
