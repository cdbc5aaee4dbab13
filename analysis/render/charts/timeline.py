"""One traced run of each side along its time, with the benchmark's phases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import EngFormatter

from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.charts import canvas
from kptiprof.analysis.render.charts.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    SKY,
    VERMILION,
    chart,
)
from kptiprof.analysis.runs.gaps import gaps_of
from kptiprof.analysis.runs.phases.split import SplitPhase
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import run_table
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording import gaps

_MOST_STEPS = 400
_MOST_LABELS = 40
_LABEL_ROOM = 60  # characters, if labels side by side are not to touch
_MOST_SYSCALLS = 12
_LEAST_SHARE = 0.01
_OTHERS = "others"
_COLOURS = (BLUE, ORANGE, GREEN, SKY, VERMILION, INK)


@dataclass(frozen=True)
class Course:
    """Amounts per second between `edges_s`, summed over nodes."""

    edges_s: Floats
    syscalls: dict[str, Floats]
    cpus: Floats


def course_of(record: RunRecord) -> Course | None:
    run_ns = (record.run.wall_s or 0.0) * 1e9
    slices = run_table(record, "slices").groupby(["node", "slice"])[["start_ns", "end_ns"]].first()
    slices = slices.clip(0, run_ns).query("end_ns > start_ns").sort_values("end_ns")
    if slices.empty or gaps_of([record.run]) & {gaps.SLICES, gaps.SYSCALLS}:
        return None
    edges = np.unique([0.0, *slices["end_ns"]])
    if len(edges) > _MOST_STEPS or slices.index.get_level_values("node").nunique() > 1:
        steps = run_ns / (slices["end_ns"] - slices["start_ns"]).median()
        edges = np.linspace(0, run_ns, int(np.clip(steps, 1, _MOST_STEPS)) + 1)

    def per_second(table: pd.DataFrame, column: str) -> Floats:
        amounts = table.groupby(["node", "slice"])[column].sum().reindex(slices.index, fill_value=0)
        so_far = np.zeros(len(edges))
        for _, own in slices.assign(amount=amounts).groupby("node"):
            moments = [own["start_ns"].iloc[0], *own["end_ns"]]
            so_far += np.interp(edges, moments, [0, *own["amount"].cumsum()])
        return np.asarray(np.diff(so_far) / np.diff(edges) * 1e9)

    calls = run_table(record, "syscalls")
    busiest = calls.groupby("name")["count"].sum().nlargest(_MOST_SYSCALLS).index
    named = calls["name"].where(calls["name"].isin(busiest), _OTHERS)
    return Course(
        edges_s=edges / 1e9,
        syscalls={name: per_second(rows, "count") for name, rows in calls.groupby(named)},
        cpus=per_second(run_table(record, "thread_time"), "cpu_ns") / 1e9,
    )


def timeline(sides: dict[str, list[RunRecord]], phases: Sequence[SplitPhase]) -> Picture | None:
    """`sides` are the traced runs by the side's name."""
    typical = {
        name: sorted(runs, key=lambda record: record.run.wall_s or 0.0)[len(runs) // 2]
        for name, runs in sides.items()
        if runs
    }
    courses = {name: found for name, run in typical.items() if (found := course_of(run))}
    if not courses:
        return None
    names = _frequent(list(courses.values()))

    def draw(figure: Canvas) -> None:
        ratios = [2, 1] * len(courses)
        grid = figure.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[:, 0]
        for at, (side, course) in enumerate(courses.items()):
            calls, cpus = grid[2 * at : 2 * at + 2]
            if at:
                calls.sharey(grid[0])
                cpus.sharey(grid[1])
            _draw_course(calls, cpus, course, names)
            if not at:
                texts = [canvas.label(name, 20) for name in (*names, _OTHERS)]
                figure.legend(calls.patches[::-1], texts[::-1], loc="outside right upper")
            _draw_phases(calls, cpus, typical[side], phases)
            calls.set_ylabel(f"{side}\nsyscalls/s".strip())
        for axes in grid[:2]:
            axes.set_ylim(bottom=0)
        grid[-1].set_xlim(0, max(course.edges_s[-1] for course in courses.values()))
        grid[-1].set_xlabel("seconds since the run started")

    caption = (
        f"The traced run of median length{' on each side' * (len(sides) > 1)}, with the probes' "
        "cost in it: its syscalls, stacked, and the CPUs that the traced threads kept busy, "
        f"over all nodes.{' Shading marks what each phase is measured from.' * bool(phases)}"
    )
    return chart("timeline", caption, 0.4 + (2.5 + 0.12 * min(len(phases), 8)) * len(courses), draw)


def _frequent(courses: Sequence[Course]) -> list[str]:
    """By their share of a side's calls, so that a slow side's count as much as a fast one's."""
    shares: dict[str, float] = defaultdict(float)
    for course in courses:
        steps_s = np.diff(course.edges_s)
        counts = {name: float(rates @ steps_s) for name, rates in course.syscalls.items()}
        for name, count in counts.items():
            shares[name] = max(shares[name], count / (sum(counts.values()) or 1))
    ranked = sorted(shares.keys() - {_OTHERS}, key=lambda name: (-shares[name], name))
    return [name for name in ranked if shares[name] >= _LEAST_SHARE][: len(_COLOURS)]


def _draw_course(calls: Axes, cpus: Axes, course: Course, names: list[str]) -> None:
    nothing = below = np.zeros(len(course.cpus))
    layers = [course.syscalls.get(name, nothing) for name in names]
    layers.append(sum((r for name, r in course.syscalls.items() if name not in names), nothing))
    for rates, colour in zip(layers, [*_COLOURS[: len(names)], GREY], strict=True):
        calls.stairs(below + rates, course.edges_s, baseline=below, fill=True, fc=colour, lw=0)
        below = below + rates
    calls.yaxis.set_major_formatter(EngFormatter(sep=""))
    cpus.stairs(course.cpus, course.edges_s, fill=True, color="#9aa3ad")
    cpus.set_ylabel("CPUs")


def _draw_phases(calls: Axes, cpus: Axes, record: RunRecord, phases: Sequence[SplitPhase]) -> None:
    stretches = sorted(
        {
            (start / 1e9, end / 1e9, phase.name)
            for phase in phases
            for side in phase.spans
            for span in side
            if span.record.recording is record.recording and span.record.index == record.index
            for start, end in span.intervals
        }
    )
    for start, end, _ in stretches:
        for axes in (calls, cpus):
            axes.axvspan(start, end, facecolor=PALE, edgecolor="white", zorder=0)
    if 0 < len(stretches) <= _MOST_LABELS:
        texts = [canvas.label(name, 24) for _, _, name in stretches]
        crowded = len(texts) * max(map(len, texts)) > _LABEL_ROOM
        above = calls.secondary_xaxis("top")
        above.set_xticks([(start + end) / 2 for start, end, _ in stretches], texts, fontsize=8.5)
        above.tick_params(length=0, labelrotation=90 * crowded)
        above.spines["top"].set_visible(False)
