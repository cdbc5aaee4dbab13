"""The page of `kptiprof report`."""

from kptiprof.analysis.render.blocks import Figure, chapter
from kptiprof.analysis.render.charts.flames import single_flame
from kptiprof.analysis.render.charts.latency import latency_charts
from kptiprof.analysis.render.charts.ledger import Bar, time_bars
from kptiprof.analysis.render.charts.runs import box_plots, panel
from kptiprof.analysis.render.charts.timeline import timeline
from kptiprof.analysis.render.flame.sources import has_helpers, single_profile
from kptiprof.analysis.render.formats.html import write_document
from kptiprof.analysis.render.formats.transcript import Transcript, cut, put_after
from kptiprof.analysis.render.views.report import print_report
from kptiprof.analysis.results.overview import Breakdown, Overview, shown_runs
from kptiprof.analysis.runs.phases.split import split_sides
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import WALL_TIME, figures_of
from kptiprof.analysis.text import duration


def report_page(overview: Overview, rows: int, phase: str = WHOLE_RUN) -> str:
    """Every phase gets its tables, and `phase` the flame graph."""
    side, traced = overview.side, shown_runs(overview.side)
    shown = Transcript(lambda out: print_report(out, overview, rows, "all"))
    runs, times = cut(shown.body, "Time, ")
    for breakdown in overview.phases if overview.processes else ():
        times = put_after(times, f"Time, {breakdown.name}: ", _buckets(breakdown))
    times, calls = cut(times, "Syscalls: ")
    kinds = ["all"] * bool(overview.accounts)
    kinds += ["helpers"] * bool(overview.processes and has_helpers(overview.accounts))
    drawn = WHOLE_RUN if phase == "all" else phase
    body = [
        *chapter("Runs", *put_after(runs, "run", _runs(side))),
        *chapter("Where the time is", *times),
        *chapter("Calls and processes", *calls),
        *chapter("Flame graph", *(single_flame(single_profile(side, k, drawn)) for k in kinds)),
        *chapter("Latency", *latency_charts([traced])),
        *chapter("Timeline", timeline({"": traced}, split_sides([side]) if side.traced else [])),
    ]
    title = f"kptiprof report: {side.label or side.name}"
    return write_document(title, shown.lead, shown.notes, body)


def _runs(side: Side) -> Figure | None:
    figures = {name: each for run in side.usable for name, each in figures_of(run).items()}
    names = [name for name, each in figures.items() if each.headline]
    groups = {"plain": side.plain, "traced": side.traced}
    panels = [
        panel(name, name, figures[name].unit, groups)
        for name in names or [WALL_TIME] * (WALL_TIME in figures)
    ]
    remark = "Traced runs include the probes' cost."
    return box_plots(panels, remark) if len(side.usable) > 1 else None


def _buckets(breakdown: Breakdown) -> Figure | None:
    buckets = sorted(breakdown.buckets, key=lambda bucket: -bucket["ns"])
    rows = [Bar(each["name"], each["ns"], duration(each["ns"])) for each in buckets if each["ns"]]
    caption = f"The mean working thread's time by bucket, {breakdown.name}."
    return time_bars("buckets", caption, rows, breakdown.unit)
