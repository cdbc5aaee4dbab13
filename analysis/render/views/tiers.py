"""The tables of tiers, RPCs, layers, helper threads and functions, on a terminal."""

from collections.abc import Sequence

from rich.console import Console

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.compare import Change, NamedChange, RpcChange, TierLedger
from kptiprof.analysis.cluster.crosscheck import CounterCheck
from kptiprof.analysis.cluster.functions import FunctionRow
from kptiprof.analysis.cluster.summary import JobRow, TierBreakdown
from kptiprof.analysis.render.formats.terminal import add_row, heading, make_table, plain
from kptiprof.analysis.render.views.parts import (
    TimeScale,
    count_text,
    noise_mark,
    noise_style,
    short_path,
)
from kptiprof.analysis.text import duration, first_few, listed

_UNMEASURED = "n/a"
_MOST_RPCS = 5
_MOST_ROWS = 6
_MOST_PATHS = 3
_MOST_JOBS = 3
_NEGLIGIBLE = 0.002  # of the time per unit
_ASLEEP = "What servers and helpers waited for, over all threads"
_RPC_COLUMNS = ("round_trip", "client", "network", "queue", "handling")
_RPC_TITLES = [f">{name.replace('_', ' ')}" for name in _RPC_COLUMNS]
_CHANGE_TITLES = (">base", ">new", ">extra", ">95% interval", "")


def _time(ns: float | None, signed: bool = False) -> str:
    return _UNMEASURED if ns is None else duration(ns, signed)


def _tier(tier: str | None, protocols: tuple[str, ...] = ()) -> str:
    return "" if tier in (None, names.UNKNOWN_TIER) else names.tier_title(tier or "", protocols)


def _remarks(console: Console, lines: list[str]) -> None:
    for line in filter(None, lines):
        console.print(plain(line, "dim"))


def _other_jobs(jobs: list[JobRow]) -> str:
    others = [job for job in jobs if not (job.is_workload or job.is_housekeeping)]
    shown = [
        f"{job.job or 'no job id'} ({_rate(job.count)} to the {_tier(job.tier) or 'server'})"
        for job in others
    ]
    shown = first_few(shown, _MOST_JOBS, "{} more jobs")
    own = sum(job.count for job in jobs if job.is_housekeeping)
    return listed(shown + [f"Lustre's own threads ({_rate(own)})"] * bool(own)) or "none"


def _change_cells(change: Change, scale: TimeScale) -> list[str]:
    times = ((change.base_ns, False), (change.new_ns, False), (change.extra_ns, True))
    return [
        *(_UNMEASURED if ns is None else scale(ns, signed) for ns, signed in times),
        scale.interval(change.ci_ns),
        noise_mark(change.significant),
    ]


def _size_ns(change: Change) -> float:
    return max(change.base_ns or 0.0, change.new_ns or 0.0)


def _scale_for(changes: Sequence[NamedChange]) -> TimeScale:
    return TimeScale(max(map(_size_ns, changes)))


def print_tier_changes(console: Console, ledger: TierLedger, unit: str) -> None:
    if ledger.tiers:
        _print_tiers(console, ledger, unit)
    if rpcs := _recurring(ledger.rpcs)[:_MOST_RPCS]:
        _print_rpc_changes(console, ledger, rpcs, unit)
    _remarks(console, ledger.notes)
    for title, rows in (("layer", ledger.layers), ("helper threads", ledger.helpers)):
        if rows:
            _print_cpu_changes(console, title, rows, ledger.protocols, unit)
    if ledger.helper_waits:
        _print_wait_changes(console, ledger, unit)


def _print_tiers(console: Console, ledger: TierLedger, unit: str) -> None:
    scale = _scale_for(ledger.tiers)
    heading(console, f"The same time by tier: {scale.unit} per {unit}; servers lie within wait")
    table = make_table("tier", *_CHANGE_TITLES)
    least_ns = _NEGLIGIBLE * sum(map(_size_ns, ledger.tiers))
    for tier in ledger.tiers:
        parts = [p for p in ledger.parts if p.tier == tier.name and _size_ns(p) > least_ns]
        title = names.tier_title(tier.name, ledger.protocols)
        if len(parts) == 1 and parts[0].name == names.UNSPLIT:
            title += f": {names.PART_TITLES[names.UNSPLIT]}"
        add_row(table, title, *_change_cells(tier, scale), style=noise_style(tier.significant))
        for part in parts if len(parts) > 1 else ():
            cells = _change_cells(part, scale)
            add_row(
                table,
                f"  {names.PART_TITLES[part.name]}",
                *cells,
                style=noise_style(part.significant),
            )
    console.print(table)


def _recurring(rpcs: list[RpcChange]) -> list[RpcChange]:
    """A stray RPC in one run of many has no interval, and would pass for a finding."""
    tested = [
        rpc for rpc in rpcs if rpc.wait.significant or any(c.ci_ns for c in rpc.per_rpc.values())
    ]
    return tested or [rpc for rpc in rpcs if rpc.wait.ci_ns is None]


def _print_rpc_changes(
    console: Console, ledger: TierLedger, rpcs: list[RpcChange], unit: str
) -> None:
    heading(console, "Extra time per RPC")
    table = make_table("RPC", "tier", f">per {unit}", *_RPC_TITLES)
    for rpc in rpcs:
        counts = dict.fromkeys(map(_rate, (rpc.base_per_unit, rpc.new_per_unit)))
        cells = [
            noise_mark(change.significant) + _time(change.extra_ns, signed=True)
            for change in map(rpc.per_rpc.__getitem__, _RPC_COLUMNS)
        ]
        add_row(table, rpc.name, _tier(rpc.tier), " -> ".join(counts), *cells)
    console.print(table)
    _print_path_changes(console, rpcs)
    if any(job.is_workload for job in ledger.base_jobs + ledger.new_jobs):
        base, new = map(_other_jobs, (ledger.base_jobs, ledger.new_jobs))
        _remarks(console, [f"Others' RPCs per run, left out above. Base: {base}. New: {new}."])


def _rate(count: float) -> str:
    return f"{count:.3g}" if count < 1000 else f"{count:,.0f}"


def _print_path_changes(console: Console, rpcs: list[RpcChange]) -> None:
    moved = [
        (rpc, path)
        for rpc in rpcs
        for path in rpc.paths
        if path.extra_ns and path.significant is not False
    ]
    if not moved:
        return
    moved.sort(key=lambda each: -abs(each[1].extra_ns or 0.0) * each[0].new_per_unit)
    table = make_table(">extra per RPC", ">95% interval", "RPC", "server call path, self time")
    for rpc, path in moved[:_MOST_PATHS]:
        ci = " to ".join(duration(end, signed=True) for end in path.ci_ns or ())
        text = short_path(("", *path.frames), max(console.width - 58, 20)).removeprefix(" > ")
        add_row(table, _time(path.extra_ns, signed=True), ci, rpc.name, text)
    console.print()
    console.print(table)


def _print_cpu_changes(
    console: Console, title: str, rows: list[NamedChange], protocols: tuple[str, ...], unit: str
) -> None:
    scale = _scale_for(rows)
    heading(console, f"CPU time by {title}, over all threads and nodes: {scale.unit} per {unit}")
    table = make_table(title, "tier", *_CHANGE_TITLES)
    largest = sorted(rows, key=lambda row: -abs(row.extra_ns or 0.0))[:_MOST_ROWS]
    for row in (row for row in rows if row in largest):
        cells = _change_cells(row, scale)
        add_row(
            table, row.name, _tier(row.tier, protocols), *cells, style=noise_style(row.significant)
        )
    console.print(table)


def _print_wait_changes(console: Console, ledger: TierLedger, unit: str) -> None:
    scale = _scale_for(ledger.helper_waits)
    heading(console, f"{_ASLEEP}: {scale.unit} per {unit}")
    table = make_table("threads", "waiting for", *_CHANGE_TITLES)
    for row in sorted(ledger.helper_waits, key=lambda row: -abs(row.extra_ns or 0.0))[:_MOST_ROWS]:
        cells = _change_cells(row, scale)
        add_row(table, row.threads, row.name, *cells, style=noise_style(row.significant))
    console.print(table)


def print_tier_breakdown(console: Console, tiers: TierBreakdown, unit: str, rows: int) -> None:
    if tiers.parts:
        scale = TimeScale(sum(part["ns"] for part in tiers.parts))
        heading(console, f"The same time by tier: {scale.unit} per {unit}; servers lie within wait")
        table = make_table(f">{scale.unit}", "tier", "part")
        for part in tiers.parts:
            title = names.tier_title(part["tier"], tiers.protocols)
            add_row(table, scale(part["ns"]), title, names.PART_TITLES[part["name"]])
        console.print(table)
    if tiers.rpcs:
        _print_rpcs(console, tiers, rows)
    _remarks(console, tiers.notes)
    if tiers.helpers:
        _print_helpers(console, tiers, unit, rows)
    if tiers.helper_waits:
        heading(console, f"{_ASLEEP}, per {unit}")
        table = make_table("threads", "waiting for", ">time")
        for wait in tiers.helper_waits[:rows]:
            add_row(table, wait["threads"], wait["name"], duration(wait["ns"]))
        console.print(table)


def _print_rpcs(console: Console, tiers: TierBreakdown, rows: int) -> None:
    heading(console, "RPCs: count per traced run, and mean time of each")
    table = make_table("RPC", "tier", ">count", *_RPC_TITLES)
    for rpc in tiers.rpcs[:rows]:
        times = (_time(rpc[f"{name}_ns"]) for name in _RPC_COLUMNS)
        add_row(table, rpc["name"], _tier(rpc["tier"]), count_text(rpc["count"]), *times)
    console.print(table)
    if any(job.is_workload for job in tiers.jobs):
        _remarks(console, [f"Others' RPCs, left out above: {_other_jobs(tiers.jobs)}."])
    elif tiers.jobs:
        table = make_table("job", "tier", ">RPCs", ">handling")
        for job in tiers.jobs[:rows]:
            cells = (_tier(job.tier), count_text(job.count), duration(job.handling_ns))
            add_row(table, job.job or "(no job id)", *cells)
        console.print()
        console.print(table)


def _print_helpers(console: Console, tiers: TierBreakdown, unit: str, rows: int) -> None:
    heading(console, f"Outside the workload's threads, per {unit}")
    table = make_table("role", "tier", ">threads", ">CPU", ">runnable", ">wake-ups")
    for helper in tiers.helpers[:rows]:
        add_row(
            table,
            helper["name"],
            _tier(helper["tier"], tiers.protocols),
            count_text(helper["threads"]),
            duration(helper["cpu_ns"]),
            _time(helper["runnable_ns"]),
            _UNMEASURED if helper["wakeups"] is None else _rate(helper["wakeups"]),
        )
    console.print(table)
    by_layer: dict[str, float] = {}
    for layer in tiers.layers:
        by_layer[layer["name"]] = by_layer.get(layer["name"], 0.0) + layer["cpu_ns"]
    largest = sorted(by_layer.items(), key=lambda item: -item[1])[:rows]
    layers = ", ".join(f"{name} {duration(ns)}" for name, ns in largest)
    after_exit = (
        f"After its syscalls' exit, as in close, the workload spent {_time(tiers.after_exit_ns)}."
    )
    _remarks(
        console, [f"CPU of all threads by layer: {layers}.", after_exit * bool(tiers.after_exit_ns)]
    )


def print_functions(
    console: Console, functions: list[FunctionRow], checks: list[CounterCheck], rows: int
) -> None:
    called = [function for function in functions if function.count]
    if not functions:
        return
    silent = sum(function.count is None for function in functions)
    title = f"Functions: {len(called)} of {len(functions)} probed were called"
    heading(console, title + f"; {silent} more are withheld" * bool(silent))
    table = make_table(
        "function", "layer", ">calls", ">time", ">self", ">median", ">99%", "mostly in"
    )
    for each in called[:rows]:
        roles: dict[str, float] = {}
        for call in each.calls:
            roles[call.role] = roles.get(call.role, 0.0) + call.count
        add_row(
            table,
            each.name,
            each.layer or each.module,
            count_text(each.count or 0),
            *map(_time, (each.total_ns, each.self_ns, each.p50_ns, each.p99_ns)),
            max(roles, key=roles.__getitem__, default=""),
        )
    if called:
        console.print(table)
    if checks:
        agreeing = sum(check.agrees for check in checks)
        _remarks(console, [f"{agreeing} of {len(checks)} counts agree with the file system's own."])
