"""The tables of tiers, RPCs, layers, helper threads and functions."""

from collections import defaultdict
from collections.abc import Sequence

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.compare import RpcDelta, TierDelta, TierLedger
from kptiprof.analysis.cluster.crosscheck import CounterCheck
from kptiprof.analysis.cluster.functions import BY_COUNTER, FunctionRow
from kptiprof.analysis.cluster.summary import HelperTime, JobRow, ServerTime, TierBreakdown
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.render.blocks import Blocks, CallPath, Heading, Table
from kptiprof.analysis.render.prose.probes import split_notes
from kptiprof.analysis.render.prose.servers import nodes_title, service_row
from kptiprof.analysis.render.scales import UNMEASURED, Scale, TimeScale, noise_mark
from kptiprof.analysis.render.views.parts import (
    DELTA_TITLES,
    add_totals,
    aside,
    count_text,
    noise_style,
)
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.text import duration, first_few, listed

_MOST_RPCS = 5
_MOST_ROWS = 6
_MOST_PATHS = 3
_MOST_JOBS = 3
_MOST_CALLERS = 3
_NEGLIGIBLE = 0.002  # of the time per unit
_ASLEEP = "What servers and helpers waited for, over all threads"
_BY_TIER = "The same time by tier: {} per {}; servers lie within wait"
_RPC_COLUMNS = ("round_trip", "client", "network", "queue", "handling")
_RPC_TITLES = [f">{name.replace('_', ' ')}" for name in _RPC_COLUMNS]
_time = Scale()


def _tier(tier: str | None, protocols: tuple[str, ...] = ()) -> str:
    return names.tier_title(tier, protocols) if tier and tier != names.UNKNOWN_TIER else ""


def _where(row: TierDelta | HelperTime, protocols: tuple[str, ...]) -> str:
    return nodes_title(row.on) if row.on else _tier(row.tier, protocols)


def _rate(count: float) -> str:
    return f"{count:.3g}" if count < 1000 else f"{count:,.0f}"


def _other_jobs(jobs: list[JobRow]) -> str:
    shown = [
        f"{job.job or 'no job id'} ({_rate(job.count)} to the {_tier(job.tier) or 'server'})"
        for job in jobs
        if not (job.is_workload or job.is_housekeeping)
    ]
    shown = first_few(shown, _MOST_JOBS, "{} more jobs")
    own = sum(job.count for job in jobs if job.is_housekeeping)
    return listed(shown + [f"Lustre's own threads ({_rate(own)})"] * bool(own)) or "none"


def tier_delta_blocks(tiers: TierLedger, ledger: Ledger) -> Blocks:
    if tiers.tiers:
        yield from _tier_deltas(tiers, ledger)
    # A stray RPC in one run of many has no interval, and would pass for a finding.
    tested = [r for r in tiers.rpcs if r.wait.significant or any(c.ci for c in r.per_rpc.values())]
    if rpcs := (tested or [rpc for rpc in tiers.rpcs if rpc.wait.ci is None])[:_MOST_RPCS]:
        yield from _rpc_deltas(tiers, rpcs, ledger.unit)
    yield from map(aside, split_notes(tiers.doubts))
    for title, rows in (("layer", tiers.layers), ("helper threads", tiers.helpers)):
        labelled = [((row.name, _where(row, tiers.protocols)), row) for row in rows]
        heading = f"CPU time by {title}, over all threads"
        column = "on" if any(row.on for row in rows) else "tier"
        yield from _largest(heading, ledger.unit, (title, column), labelled)
    waits = [((row.threads, row.name), row) for row in tiers.helper_waits]
    yield from _largest(_ASLEEP, ledger.unit, ("threads", "waiting for"), waits)


def _largest(
    heading: str, unit: str, titles: tuple[str, str], rows: Sequence[tuple[tuple[str, str], Delta]]
) -> Blocks:
    if rows:
        scale, table = TimeScale.of(*(row for _, row in rows)), Table(*titles, *DELTA_TITLES)
        largest = sorted(rows, key=lambda each: -abs(each[1].toward()))[:_MOST_ROWS]
        for labels, row in sorted(largest, key=lambda each: -each[1].toward()):
            table.add(*labels, *scale.cells(row), style=noise_style(row))
        yield from (Heading(f"{heading}: {scale.unit} per {unit}"), table)


def _tier_deltas(tiers: TierLedger, ledger: Ledger) -> Blocks:
    scale, table = TimeScale.of(ledger), Table("tier", *DELTA_TITLES)
    least_ns = _NEGLIGIBLE * sum(tier.size for tier in tiers.tiers)
    for tier in tiers.tiers:
        parts = [part for part in tiers.parts if part.tier == tier.name and part.size > least_ns]
        title = names.tier_title(tier.name, tiers.protocols)
        if [part.name for part in parts] == [names.UNSPLIT]:
            title += f": {names.PART_TITLES[names.UNSPLIT]}"
        table.add(title, *scale.cells(tier), style=noise_style(tier))
        for part in parts if len(parts) > 1 else ():
            table.add(
                f"  {names.PART_TITLES[part.name]}", *scale.cells(part), style=noise_style(part)
            )
    add_totals(table, ledger, scale)
    yield from (Heading(_BY_TIER.format(scale.unit, ledger.unit)), table)


def _rpc_deltas(tiers: TierLedger, rpcs: list[RpcDelta], unit: str) -> Blocks:
    yield Heading("Extra time per RPC")
    table = Table("RPC", "tier", f">per {unit}", *_RPC_TITLES)
    for rpc in rpcs:
        counts = dict.fromkeys(map(_rate, (rpc.per_unit.base, rpc.per_unit.new)))
        changes = map(rpc.per_rpc.__getitem__, _RPC_COLUMNS)
        cells = [noise_mark(change) + _time(change.extra, signed=True) for change in changes]
        table.add(rpc.name, _tier(rpc.tier), " -> ".join(counts), *cells)
    yield table
    moved = [(rpc, path) for rpc in rpcs for path in rpc.paths if path.beyond_noise()]
    moved.sort(key=lambda each: -abs(each[1].extra) * each[0].per_unit.new)
    table = Table(">extra per RPC", ">95% interval", "RPC", "server call path, self time")
    for rpc, path in moved[:_MOST_PATHS]:
        table.add(*_time.extra(path)[:2], rpc.name, CallPath(("", *path.frames)))
    yield table
    if any(job.is_workload for job in tiers.base_jobs + tiers.new_jobs):
        base, new = map(_other_jobs, (tiers.base_jobs, tiers.new_jobs))
        yield aside(f"Others' RPCs per run, left out above. Base: {base}. New: {new}.")


def tier_time_blocks(tiers: TierBreakdown, unit: str, rows: int) -> Blocks:
    if tiers.parts:
        scale = TimeScale(sum(part.ns for part in tiers.parts))
        table = Table(f">{scale.unit}", "tier", "part")
        for part in tiers.parts:
            title = names.tier_title(part.tier or "", tiers.protocols)
            table.add(scale(part.ns), title, names.PART_TITLES[part.name])
        yield from (Heading(_BY_TIER.format(scale.unit, unit)), table)
    if tiers.rpcs:
        yield from _rpc_times(tiers, rows)
    yield from map(aside, split_notes(tiers.doubts))
    if tiers.servers:
        yield from _server_times(tiers.servers)
    if tiers.helpers:
        yield from _helpers(tiers, unit, rows)
    if tiers.helper_waits:
        table = Table("threads", "waiting for", ">time")
        for wait in tiers.helper_waits[:rows]:
            table.add(wait.threads, wait.name, duration(wait.ns))
        yield from (Heading(f"{_ASLEEP}, per {unit}"), table)


def _server_times(servers: list[ServerTime]) -> Blocks:
    times = [{bucket.name: bucket.ns for bucket in each.buckets} for each in servers]
    shown = [name for name in frames.BUCKETS if any(name in own for own in times)]
    scale = TimeScale(max(each.total_ns for each in servers))
    table = Table("server", ">all", *(f">{name}" for name in shown))
    for each, own in zip(servers, times, strict=True):
        cells = (scale(own.get(name, 0.0)) for name in shown)
        table.add(service_row(each.role, each.rpc), scale(each.total_ns), *cells)
    yield from (Heading(f"The servers' time: {scale.unit} per RPC"), table)


def _rpc_times(tiers: TierBreakdown, rows: int) -> Blocks:
    yield Heading("RPCs: count per traced run, and mean time of each")
    table = Table("RPC", "tier", ">count", *_RPC_TITLES)
    for rpc in tiers.rpcs[:rows]:
        times = (_time(rpc.per_rpc[name]) for name in _RPC_COLUMNS)
        table.add(rpc.name, _tier(rpc.tier), count_text(rpc.count), *times)
    yield table
    if any(job.is_workload for job in tiers.jobs):
        yield aside(f"Others' RPCs, left out above: {_other_jobs(tiers.jobs)}.")
        return
    table = Table("job", "tier", ">RPCs", ">handling")
    for job in tiers.jobs[:rows]:
        cells = (_tier(job.tier), count_text(job.count), duration(job.handling_ns))
        table.add(job.job or "(no job id)", *cells)
    yield table


def _helpers(tiers: TierBreakdown, unit: str, rows: int) -> Blocks:
    yield Heading(f"Outside the workload's threads, per {unit}")
    column = "on" if any(helper.on for helper in tiers.helpers) else "tier"
    table = Table("role", column, ">threads", ">CPU", ">runnable", ">wake-ups")
    for helper in tiers.helpers[:rows]:
        table.add(
            helper.name,
            _where(helper, tiers.protocols),
            count_text(helper.threads),
            duration(helper.cpu_ns),
            _time(helper.runnable_ns),
            UNMEASURED if helper.wakeups is None else _rate(helper.wakeups),
        )
    yield table
    by_layer: dict[str, float] = defaultdict(float)
    for layer in tiers.layers:
        by_layer[layer.name + f" on the {nodes_title(layer.on or '')}" * bool(layer.on)] += layer.ns
    largest = sorted(by_layer.items(), key=lambda item: -item[1])[:rows]
    layers = ", ".join(f"{name} {duration(ns)}" for name, ns in largest)
    yield aside(f"CPU of all threads by layer: {layers}.")
    if tiers.after_exit_ns:
        spent = duration(tiers.after_exit_ns)
        yield aside(f"After its syscalls' exit, as in close, the workload spent {spent}.")


def _callers(functions: list[FunctionRow]) -> Blocks:
    table = Table("function", ">samples", "called from")
    for each in functions:
        shares = [f"{caller.name} {caller.share:.0%}" for caller in each.callers]
        named = ", ".join(first_few(shares, _MOST_CALLERS)) or "unknown: raise --frequency"
        table.add(each.name, count_text(sum(caller.samples for caller in each.callers)), named)
    if table.rows:
        yield from (Heading("Their callers, by share of the CPU time sampled in them"), table)


def function_blocks(functions: list[FunctionRow], checks: list[CounterCheck], rows: int) -> Blocks:
    if not functions:
        return
    called = sorted((each for each in functions if each.count), key=lambda each: each.in_a_pack)
    silent = sum(function.count is None for function in functions)
    counted = sum(function.mechanism == BY_COUNTER for function in functions)
    title = f"Functions: {len(called) - counted} of {len(functions) - counted} probed were called"
    title += f", and the file system counted {counted} more" * bool(counted)
    yield Heading(title + f"; {silent} more are withheld" * bool(silent))
    table = Table("function", "layer", ">calls", ">time", ">self", ">median", ">99%", "mostly by")
    for each in called[:rows]:
        roles: dict[str, float] = defaultdict(float)
        for call in each.calls:
            roles[call.role] += call.count
        table.add(
            each.name,
            each.layer or each.module,
            count_text(each.count or 0),
            *map(_time, (each.total_ns, each.self_ns, each.p50_ns, each.p99_ns)),
            max(roles, key=roles.__getitem__, default=""),
        )
    yield table
    yield from _callers(
        [each for each in called[:rows] if not each.in_a_pack] or called[:_MOST_CALLERS]
    )
    if checks:
        agreeing = sum(check.agrees for check in checks)
        yield aside(f"{agreeing} of {len(checks)} counts agree with the file system's own.")
