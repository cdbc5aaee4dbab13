"""The tiers, RPCs, layers and helper threads of one side, as means over its traced runs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import Part, TierAccount, has_tiers, open_tier_account
from kptiprof.analysis.cluster.cpu import RoleAccount
from kptiprof.analysis.cluster.rpcs import Kind
from kptiprof.analysis.cluster.served import open_server_accounts, worth_a_ledger
from kptiprof.analysis.ledger.account import ThreadGroup
from kptiprof.analysis.ledger.breakdown import BucketTime, PathTime
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.trials import Key
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.change import known_mean
from kptiprof.tracer.recording.gaps import RUN_QUEUE

RPC_FIGURES = ("round_trip", "client", "network", "queue", "handling", "storage")
_WORTH_A_NOTE = 0.05  # of the wait for RPCs
_WORTH_SPLITTING = 0.01  # that wait, of all the time


@dataclass(frozen=True)
class JobRow:
    """What one tier's recorded servers did for one job, per run."""

    job: str
    tier: str
    is_workload: bool
    is_housekeeping: bool
    count: float
    handling_ns: float  # per RPC


@dataclass(frozen=True)
class TierTime:
    name: str
    tier: str | None
    ns: float
    threads: str = ""  # for a wait, those that waited
    on: str | None = None  # for CPU time, the roles of the nodes


@dataclass(frozen=True, kw_only=True)
class RpcTime:
    name: str
    tier: str
    count: float  # per run
    matched_by: list[str]
    wait_ns: float | None  # of the client, per unit of work
    per_rpc: dict[str, float | None]
    paths: list[PathTime]  # the server's self time


@dataclass(frozen=True, kw_only=True)
class HelperTime:
    name: str
    tier: str | None
    on: str | None
    threads: float
    cpu_ns: float
    runnable_ns: float | None
    wakeups: float | None


@dataclass(frozen=True, kw_only=True)
class ServerTime:
    """Per RPC. Without an `rpc` it is all of the role's CPU time."""

    role: str
    rpc: str | None
    count: float  # per run
    total_ns: float
    buckets: list[BucketTime]


@dataclass(frozen=True, kw_only=True)
class SplitDoubts:
    """Which figures of the split by tier are missing or estimated."""

    unsplit_tiers: list[str] = field(default_factory=list)
    has_no_queue: bool = False
    shared_out: float = 0.0  # the share of the wait for RPCs that was not measured one by one
    one_sided: bool = False  # only one side recorded a server
    other_probes: bool = False  # the sides probed different functions


@dataclass(frozen=True, kw_only=True)
class TierBreakdown:
    """Per unit of work, but for the RPCs' own times. See `TierLedger` for what adds up."""

    protocols: tuple[str, ...]
    parts: list[TierTime]
    after_exit_ns: float
    rpcs: list[RpcTime]
    layers: list[TierTime]
    helpers: list[HelperTime]
    helper_waits: list[TierTime]
    servers: list[ServerTime]
    jobs: list[JobRow]
    doubts: SplitDoubts


def ordered_parts(accounts: Sequence[TierAccount]) -> list[Part]:
    order = (names.RUNNING, *names.WAIT_PARTS)
    parts = {part for account in accounts for part in account.parts}
    return sorted(parts, key=lambda part: (names.TIERS.index(part[0]), order.index(part[1])))


def wait_part_ns(account: TierAccount, name: str, measured: list[Part]) -> float | None:
    if name != names.UNSPLIT and all(part[1] != name for part in measured):
        return None
    return sum(ns for part, ns in account.parts.items() if part[1] == name)


def rpc_figure(account: TierAccount, kind: Kind, name: str) -> float | None:
    figure: float | None = getattr(account.rpcs.get(kind), f"{name}_ns", None)
    return figure


def matched_by(accounts: Sequence[TierAccount], kind: Kind) -> list[str]:
    return sorted({a.rpcs[kind].matched_by or "" for a in accounts if kind in a.rpcs} - {""})


def job_rows(accounts: Sequence[TierAccount]) -> list[JobRow]:
    totals: dict[tuple[str, str, bool, bool], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for account in accounts:
        for each in account.traffic:
            sums = totals[each.job, each.tier, each.is_workload, each.is_housekeeping]
            sums[0] += each.count
            sums[1] += each.handling_ns
    rows = [JobRow(*key, n / len(accounts), ns / n) for key, (n, ns) in totals.items() if n]
    return sorted(rows, key=lambda row: -row.count * row.handling_ns)


def split_doubts(accounts: Sequence[TierAccount]) -> SplitDoubts:
    waited_ns = sum(sum(account.waits.values()) for account in accounts)
    if waited_ns < _WORTH_SPLITTING * sum(sum(account.parts.values()) for account in accounts):
        return SplitDoubts()
    unsplit: dict[str, float] = defaultdict(float)
    if not any(account.is_withheld for account in accounts):
        for (tier, name), ns in (part for account in accounts for part in account.parts.items()):
            unsplit[tier] += ns * (name == names.UNSPLIT)
    matched = [cost for account in accounts for cost in account.rpcs.values() if cost.matched_by]
    shared_ns, least_ns = sum(each.shared_out_ns for each in accounts), _WORTH_A_NOTE * waited_ns
    return SplitDoubts(
        unsplit_tiers=[tier for tier, ns in unsplit.items() if ns > least_ns],
        has_no_queue=bool(matched) and all(cost.queue_ns is None for cost in matched),
        shared_out=shared_ns / waited_ns if shared_ns > least_ns else 0.0,
    )


def _rpc_time(accounts: list[TierAccount], kind: Kind) -> RpcTime:
    costs = [account.rpcs[kind] for account in accounts if kind in account.rpcs]
    traced = [cost.paths for cost in costs if cost.paths]
    paths = [
        PathTime("", path, fmean(each.get(path, 0.0) for each in traced))
        for path in {path for each in traced for path in each}
    ]
    return RpcTime(
        name=kind[1],
        tier=kind[0],
        count=sum(cost.count for cost in costs) / len(accounts),
        matched_by=matched_by(accounts, kind),
        wait_ns=known_mean(each.waits.get(kind, 0.0) if each.parts else None for each in accounts),
        per_rpc={n: known_mean(rpc_figure(a, kind, n) for a in accounts) for n in RPC_FIGURES},
        paths=sorted(paths, key=lambda path: (-path.ns, path.frames)),
    )


def _helper_time(accounts: list[TierAccount], group: ThreadGroup) -> HelperTime:
    own = [(each.helpers.get(group, RoleAccount()), each.work) for each in accounts]
    captures = (capture for each in accounts for capture in each.record.run.captures)
    has_queue = not any(RUN_QUEUE in capture.unmeasured for capture in captures)
    return HelperTime(
        name=group.name,
        tier=group.tier or None,
        on=group.on or None,
        threads=fmean(role.threads for role, _ in own),
        cpu_ns=fmean(role.total_ns / work for role, work in own),
        runnable_ns=fmean(role.runnable_ns / work for role, work in own) if has_queue else None,
        wakeups=fmean(role.wakeups / work for role, work in own) if has_queue else None,
    )


def _per_unit(
    accounts: list[TierAccount], totals: Callable[[TierAccount], Mapping[Key, float]]
) -> list[tuple[Key, float]]:
    """The largest first."""
    keys = dict.fromkeys(key for each in accounts for key in totals(each))
    means = {
        key: fmean(totals(each).get(key, 0.0) / each.work for each in accounts) for key in keys
    }
    return sorted(means.items(), key=lambda item: -item[1])


def _server_times(accounts: list[TierAccount]) -> list[ServerTime]:
    runs, times = list(map(open_server_accounts, accounts)), []
    for role, rpc in worth_a_ledger(runs):
        own = [run[role, rpc] for run in runs]
        buckets = (BucketTime(b, fmean(each.bucket_ns(b) for each in own)) for b in frames.BUCKETS)
        times.append(
            ServerTime(
                role=role,
                rpc=rpc,
                count=fmean(each.span.work for each in own),
                total_ns=fmean(each.total_ns for each in own),
                buckets=[each for each in buckets if each.ns],
            )
        )
    return times


def break_down_tiers(workloads: Sequence[WorkloadAccount]) -> TierBreakdown | None:
    accounts = [open_tier_account(account) for account in workloads if has_tiers(account)]
    if not accounts:
        return None
    split = [account for account in accounts if account.parts]
    rpcs = [_rpc_time(accounts, kind) for kind in sorted({k for a in accounts for k in a.rpcs})]
    groups = dict.fromkeys(group for each in accounts for group in each.helpers)
    return TierBreakdown(
        protocols=tuple(sorted({name for each in accounts for name in each.protocols})),
        parts=[
            TierTime(name, tier, fmean(each.parts.get((tier, name), 0.0) for each in split))
            for tier, name in ordered_parts(split)
        ],
        after_exit_ns=fmean(account.after_exit_ns for account in accounts),
        rpcs=sorted(rpcs, key=lambda row: (-(row.wait_ns or 0.0), -row.count)),
        layers=[
            TierTime(name, tier or None, ns, on=on or None)
            for (name, tier, on), ns in _per_unit(accounts, lambda each: each.layers)
        ],
        helpers=sorted((_helper_time(accounts, g) for g in groups), key=lambda row: -row.cpu_ns),
        helper_waits=[
            TierTime(name, tier or None, ns, threads)
            for (name, threads, tier), ns in _per_unit(accounts, lambda each: each.helper_waits)
        ],
        servers=_server_times(accounts),
        jobs=job_rows(accounts),
        doubts=split_doubts(accounts),
    )
