"""`kptiprof report`: one side's runs, time and calls."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

from kptiprof.analysis.cluster.nodes import describe_nodes
from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import (
    Block,
    Blocks,
    CallPath,
    Heading,
    Items,
    OnPage,
    Paragraph,
    Table,
    View,
    picture,
)
from kptiprof.analysis.render.prose.losses import describe_fallbacks
from kptiprof.analysis.render.prose.results import overview_notes, overview_warning
from kptiprof.analysis.render.scales import UNMEASURED, TimeScale
from kptiprof.analysis.render.views.breakdowns import BY_CALL_SITE, BY_INDIRECT_CALL, BY_PATH
from kptiprof.analysis.render.views.call_sites import call_site_blocks
from kptiprof.analysis.render.views.indirect_calls import indirect_call_blocks
from kptiprof.analysis.render.views.nodes import node_blocks, spread_blocks
from kptiprof.analysis.render.views.parts import (
    aside,
    count_text,
    describe_runs,
    running_names,
    side_name,
    traced_operations,
)
from kptiprof.analysis.render.views.tiers import function_blocks, tier_time_blocks
from kptiprof.analysis.results.overview import (
    Breakdown,
    Overview,
    ProcessRow,
    SyscallRow,
    shown_runs,
)
from kptiprof.analysis.results.sites import SiteOverview
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import metrics_of
from kptiprof.analysis.text import abridged, duration, first_few, number, quantity

_MOST_RUNS = 20
_MOST_FIGURES = 4
_MOST_PROCESSES = 5
_NATIVE_ABIS = ("x86_64", "arm64")


# The choices of `report --by`, besides the call paths.
SITE_TABLES: dict[str, Callable[[SiteOverview, int], Blocks]] = {
    BY_CALL_SITE: lambda own, rows: call_site_blocks(own.call_sites, rows),
    BY_INDIRECT_CALL: lambda own, rows: indirect_call_blocks(own.indirect_calls, own.unit, rows),
}


def report_view(overview: Overview, rows: int, phase: str = WHOLE_RUN, by: str = BY_PATH) -> View:
    """On a page every phase gets its tables, and `phase` the flame graph."""
    side, traced = overview.side, shown_runs(overview.side)
    times: list[Block] = []
    for each in overview.phases:
        sites = (
            partial(SITE_TABLES[by], SiteOverview(overview, each.name)) if by != BY_PATH else None
        )
        blocks = partial(_breakdown, each, bool(overview.processes), rows, sites)
        times += blocks() if phase in (each.name, "all") else [OnPage(blocks)]
    drawn = WHOLE_RUN if phase == "all" else phase
    chapters: dict[str, list[Block]] = {
        "Runs": [*node_blocks(describe_nodes(side)), *_runs(side), _phases(overview.phases)],
        "Where the time is": times,
        "Calls and processes": [
            *_syscalls(overview.syscalls, rows),
            *_unasked_sites(overview, rows, by),
            *function_blocks(overview.functions, overview.counter_checks, rows),
            _processes(overview.processes),
            *_events(overview),
            Items("Fallbacks", describe_fallbacks(record.run for record in side.runs)),
        ],
        "Flame graph": [OnPage(lambda: charts.flames.single_flames(overview, drawn))],
        "Latency": [OnPage(lambda: charts.latency.latency_charts([traced]))],
        "Timeline": [picture(lambda: charts.timeline.timeline({"": traced}, overview.splits))],
    }
    lead = [Paragraph(overview_warning(overview), "red"), *_header(side)]
    return View(
        f"kptiprof report: {side.label or side.name}", lead, chapters, overview_notes(overview)
    )


def _unasked_sites(overview: Overview, rows: int, by: str) -> Blocks:
    """Whoever recorded them wants to see them."""
    if by != BY_CALL_SITE and (sites := SiteOverview(overview).call_sites):
        yield from call_site_blocks(sites, rows)


def _header(side: Side) -> Blocks:
    cut_short = ", PARTIAL" * any(each.manifest.partial for each in side.recordings)
    yield Paragraph(f"{side_name(side)}: {describe_runs(side)}{cut_short}", "bold")
    yield from (Paragraph(f"$ {abridged(command)}") for command in side.commands if command)
    if (state := side.state) and not side.fleet.is_cluster:
        kinds = ", ".join(dict.fromkeys(each.type for each in state.file_systems))
        facts = [state.hostname, state.kernel and f"Linux {state.kernel}", state.cpu_model, kinds]
        yield Paragraph("; ".join(filter(None, facts)))
        yield Paragraph(f"Mitigations running: {running_names(state)}")


def _runs(side: Side) -> Blocks:
    table = Table(">run", "kind", ">wall", "result")
    for position, record in enumerate(side.runs[:_MOST_RUNS], 1):
        run, metrics = record.run, metrics_of(record).items()
        figures = [f"{name} {quantity(m.value, m.unit)}" for name, m in metrics if m.headline]
        result = ", ".join(first_few(figures, _MOST_FIGURES, "and {} more")) or "ok"
        table.add(
            str(position),
            "traced" if run.traced else "plain",
            "" if run.wall_s is None else duration(run.wall_s * 1e9),
            f"{'PARTIAL' if run.partial else 'FAILED'}. {record.failure}"
            if record.failure
            else result,
            style="red" if record.failure else "",
        )
    yield table
    if len(side.runs) > _MOST_RUNS:
        yield aside(f"{len(side.runs) - _MOST_RUNS} more runs; --json has all.")
    yield picture(lambda: charts.runs.own_runs(side))


def _phases(phases: list[Breakdown]) -> Table:
    table = Table("phase", ">time", ">operations", ">traced", ">each", "largest part")
    for phase in phases:
        top = max(phase.buckets, key=attrgetter("ns"), default=None)
        if extent := phase.extent:
            table.add(
                phase.name,
                duration(extent.seconds * 1e9),
                f"{extent.operations:,.0f}" if extent.operations else "",
                traced_operations(extent) or UNMEASURED,
                f"{duration(phase.total_ns)}/{phase.unit}" if top else "",
                f"{top.name} {top.ns / phase.total_ns:.0%}" if top else "no ledger",
            )
    return table


def _breakdown(
    phase: Breakdown, has_workload: bool, rows: int, sites: Callable[[int], Blocks] | None
) -> Blocks:
    """`sites` stand in place of the call paths."""
    if has_workload and phase.total_ns:
        scale, buckets = TimeScale(phase.total_ns), sorted(phase.buckets, key=lambda b: -b.ns)
        yield Heading(
            f"Time, {phase.name}: {scale(phase.total_ns)} {scale.unit} per {phase.unit} "
            f"({duration(phase.probe_ns)} of probes taken out)"
        )
        shares = ((bucket.name, bucket.ns / phase.total_ns) for bucket in buckets)
        yield Paragraph(
            ", ".join(f"{name} {share:.0%}" for name, share in shares if share >= 0.005)
        )
        yield picture(lambda: charts.ledger.bucket_bars(buckets, phase.name, phase.unit))
        table = Table(f">{scale.unit}", "bucket", "path")
        for path in () if sites else phase.paths[:rows]:
            table.add(scale(path.ns), path.bucket, CallPath(path.frames, path.waits_for))
        yield table
    if sites and not phase.obstacle:
        yield from sites(rows)
    if phase.by_tier:
        yield from tier_time_blocks(phase.by_tier, phase.unit, rows)
    yield from spread_blocks({"": phase.spread}, phase.name)


def _syscalls(calls: list[SyscallRow], rows: int) -> Blocks:
    if not calls:
        return
    estimated, total = calls[0].count_ci is not None, count_text(sum(row.count for row in calls))
    yield Heading(f"Syscalls: {'about ' * estimated}{total} per traced run")
    added = (">errors", ">bytes", ">time", ">median", ">99%") * (calls[0].errors is not None)
    table = Table("syscall", ">calls", *[">95% interval"] * estimated, *added)
    for row in calls[:rows]:
        results = (
            count_text(row.errors) if row.errors else "",
            quantity(row.bytes, "B") if row.bytes else "",
            *(duration(ns) if ns else "" for ns in (row.total_ns, row.p50_ns, row.p99_ns)),
        )
        table.add(
            row.name if row.abi in _NATIVE_ABIS else f"{row.name} ({row.abi})",
            count_text(row.count),
            *([" to ".join(f"{end:,.0f}" for end in row.count_ci)] if row.count_ci else ()),
            *results[: len(added)],
        )
    yield table


def _processes(processes: list[ProcessRow]) -> Table:
    def total(text: Callable[[float], str], *parts: float | None) -> str:
        return "unmeasured" if None in parts else text(sum(filter(None, parts)))

    table = Table(
        "process", ">threads", ">working", ">CPU", ">blocked", ">runnable", ">faults", ">switches"
    )
    for process in processes[:_MOST_PROCESSES]:
        each = process.counters
        table.add(
            process.name,
            count_text(process.threads),
            count_text(process.working_threads),
            *(total(duration, each[name]) for name in ("cpu_ns", "blocked_ns", "runnable_ns")),
            total("{:,.0f}".format, each["minor_faults"], each["major_faults"]),
            total("{:,.0f}".format, each["voluntary_switches"], each["involuntary_switches"]),
        )
    return table


def _events(overview: Overview) -> Blocks:
    if counts := overview.event_counts:
        yield Heading(f"Events per {overview.phases[0].unit}, the tracer's own included")
        table = Table("event", "in", ">count", ">counted for")
        for row in counts:
            table.add(row.event, row.mode, number(row.count), f"{row.coverage:.0%}")
        yield table
