"""`kptiprof report` on a terminal."""

from collections.abc import Callable

from rich.console import Console

from kptiprof.analysis.cluster.nodes import describe_nodes
from kptiprof.analysis.cluster.silence import silence_warning
from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.render.prose.losses import describe_fallbacks
from kptiprof.analysis.render.views.events import print_event_counts
from kptiprof.analysis.render.views.nodes import print_nodes, print_spreads
from kptiprof.analysis.render.views.parts import TimeScale, count_text, describe_runs, short_path
from kptiprof.analysis.render.views.phases import print_phase_rows
from kptiprof.analysis.render.views.tiers import print_functions, print_tier_breakdown
from kptiprof.analysis.results.overview import Breakdown, Overview
from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import metrics_of
from kptiprof.analysis.text import duration, first_few, quantity
from kptiprof.analysis.verdict.cause import running_names

_MOST_RUNS = 20
_MOST_FIGURES = 4
_MOST_PROCESSES = 5
_NATIVE_ABIS = ("x86_64", "arm64")


def print_report(console: Console, overview: Overview, rows: int, phase: str = WHOLE_RUN) -> None:
    side = overview.side
    _print_header(console, side)
    if warning := silence_warning(side):
        console.print(plain(warning, "bold red"))
    print_nodes(console, describe_nodes(side))
    _print_runs(console, side.runs)
    print_phase_rows(console, overview.phases)
    for breakdown in overview.phases:
        if phase in (breakdown.name, "all"):
            if overview.processes:
                _print_breakdown(console, breakdown, rows)
            if breakdown.by_tier:
                print_tier_breakdown(console, breakdown.by_tier, breakdown.unit, rows)
            print_spreads(console, {"": breakdown.spread}, breakdown.name)
    _print_syscalls(console, overview, rows)
    print_functions(console, overview.functions, overview.counter_checks, rows)
    _print_processes(console, overview)
    if overview.phases:
        print_event_counts(console, overview.event_counts, overview.phases[0].unit)
    print_notes(console, [note for note in overview.notes if note != warning])
    print_notes(console, describe_fallbacks(record.run for record in side.runs), "Fallbacks")


def _print_header(console: Console, side: Side) -> None:
    label = f" ({side.label})" if side.label else ""
    partial = ", PARTIAL" if any(each.manifest.partial for each in side.recordings) else ""
    console.print(plain(f"{side.name}{label}: {describe_runs(side)}{partial}", "bold"))
    for command in filter(None, side.commands):
        console.print(plain(f"$ {command}"))
    if (state := side.state) and not side.fleet.is_cluster:
        kinds = ", ".join(dict.fromkeys(each.type for each in state.file_systems))
        facts = [state.hostname, state.kernel and f"Linux {state.kernel}", state.cpu_model, kinds]
        console.print(plain("; ".join(filter(None, facts))))
        console.print(plain(f"Mitigations running: {running_names(state)}"))


def _print_runs(console: Console, records: list[RunRecord]) -> None:
    console.print()
    table = make_table(">run", "kind", ">wall", "result")
    for position, record in enumerate(records[:_MOST_RUNS], 1):
        run = record.run
        figures = [
            f"{name} {quantity(metric.value, metric.unit)}"
            for name, metric in metrics_of(record).items()
            if metric.headline
        ]
        figures = first_few(figures, _MOST_FIGURES, "and {} more")
        mark = "PARTIAL" if run.partial else "FAILED"
        add_row(
            table,
            str(position),
            "traced" if run.traced else "plain",
            "" if run.wall_s is None else duration(run.wall_s * 1e9),
            f"{mark}. {record.failure}" if record.failure else ", ".join(figures) or "ok",
            style="red" if record.failure else "",
        )
    console.print(table)
    if len(records) > _MOST_RUNS:
        console.print(plain(f"{len(records) - _MOST_RUNS} more runs; --json has all.", "dim"))


def _print_breakdown(console: Console, breakdown: Breakdown, rows: int) -> None:
    if not breakdown.total_ns:
        return
    scale = TimeScale(breakdown.total_ns)
    heading(
        console,
        f"Time, {breakdown.name}: {scale(breakdown.total_ns)} {scale.unit} per {breakdown.unit} "
        f"({duration(breakdown.probe_ns)} of probes taken out)",
    )
    shares = [
        f"{bucket['name']} {bucket['ns'] / breakdown.total_ns:.0%}"
        for bucket in sorted(breakdown.buckets, key=lambda bucket: -bucket["ns"])
        if bucket["ns"] >= 0.005 * breakdown.total_ns
    ]
    console.print(plain(", ".join(shares)))
    table = make_table(f">{scale.unit}", "bucket", "path")
    for path in breakdown.paths[:rows]:
        text = short_path(path["frames"], console.width - 28, path["waits_for"])
        add_row(table, scale(path["ns"]), path["bucket"], text)
    console.print(table)


def _print_syscalls(console: Console, overview: Overview, rows: int) -> None:
    if not overview.syscalls:
        return
    total = count_text(sum(row.count for row in overview.syscalls))
    estimated = overview.syscalls[0].count_ci is not None
    heading(console, f"Syscalls: {'about ' * estimated}{total} per traced run")
    has_results = overview.syscalls[0].errors is not None
    titles = (">errors", ">bytes", ">time", ">median", ">99%") if has_results else ()
    table = make_table("syscall", ">calls", *[">95% interval"] * estimated, *titles)
    for row in overview.syscalls[:rows]:
        results = (
            count_text(row.errors) if row.errors else "",
            quantity(row.bytes, "B") if row.bytes else "",
            *(duration(ns) if ns else "" for ns in (row.total_ns, row.p50_ns, row.p99_ns)),
        )
        add_row(
            table,
            row.name if row.abi in _NATIVE_ABIS else f"{row.name} ({row.abi})",
            count_text(row.count),
            *([" to ".join(f"{end:,.0f}" for end in row.count_ci)] if row.count_ci else ()),
            *(results if has_results else ()),
        )
    console.print(table)


def _print_processes(console: Console, overview: Overview) -> None:
    if not overview.processes:
        return
    console.print()
    table = make_table(
        "process", ">threads", ">working", ">CPU", ">blocked", ">runnable", ">faults", ">switches"
    )
    for process in overview.processes[:_MOST_PROCESSES]:
        each = process.counters
        add_row(
            table,
            process.name,
            count_text(process.threads),
            count_text(process.working_threads),
            *(_sum(duration, each[name]) for name in ("cpu_ns", "blocked_ns", "runnable_ns")),
            _sum("{:,.0f}".format, each["minor_faults"], each["major_faults"]),
            _sum("{:,.0f}".format, each["voluntary_switches"], each["involuntary_switches"]),
        )
    console.print(table)


def _sum(text: Callable[[float], str], *parts: float | None) -> str:
    return "unmeasured" if None in parts else text(sum(filter(None, parts)))
