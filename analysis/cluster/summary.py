"""The tiers, RPCs, layers and helper threads of one side, as means over its traced runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import Part, TierAccount, has_tiers, open_tier_account
from kptiprof.analysis.cluster.cpu import RoleTime
from kptiprof.analysis.cluster.rpcs import Kind
from kptiprof.analysis.ledger.accounts import Account
from kptiprof.analysis.text import listed
from kptiprof.tracer.recording.gaps import RUN_QUEUE

RPC_FIGURES = ("round_trip", "client", "network", "queue", "handling", "storage")
_WORTH_A_NOTE = 0.05  # of the wait for RPCs
_WORTH_SPLITTING = 0.01  # that wait, of all the time

Row = dict[str, Any]


@dataclass(frozen=True)
class JobRow:
    """What one tier's recorded servers did for one job, per run."""

    job: str
    tier: str
    is_workload: bool
    is_housekeeping: bool
    count: float
    handling_ns: float  # per RPC


@dataclass(frozen=True, kw_only=True)
class TierBreakdown:
    """Per unit of work, but for the RPCs' own times. See `TierLedger` for what adds up."""

    protocols: tuple[str, ...]
    parts: list[Row]
    after_exit_ns: float
    rpcs: list[Row]
    layers: list[Row]
    helpers: list[Row]
    helper_waits: list[Row]
    jobs: list[JobRow]
    notes: list[str]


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


def job_rows(accounts: Sequence[TierAccount]) -> list[JobRow]:
    totals: dict[tuple[str, str, bool, bool], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for account in accounts:
        for each in account.traffic:
            sums = totals[each.job, each.tier, each.is_workload, each.is_housekeeping]
            sums[0] += each.count
            sums[1] += each.handling_ns
    rows = [JobRow(*key, n / len(accounts), ns / n) for key, (n, ns) in totals.items() if n]
    return sorted(rows, key=lambda row: -row.count * row.handling_ns)


def split_notes(accounts: Sequence[TierAccount]) -> list[str]:
    """Says which figures are missing or estimated."""
    waited_ns = sum(sum(account.waits.values()) for account in accounts)
    unsplit: dict[str, float] = defaultdict(float)
    for account in accounts:
        for (tier, name), ns in account.parts.items():
            unsplit[tier] += ns * (name == names.UNSPLIT)
    if waited_ns < _WORTH_SPLITTING * sum(sum(account.parts.values()) for account in accounts):
        return []
    notes = []
    tiers = [tier for tier, ns in unsplit.items() if ns > _WORTH_A_NOTE * waited_ns]
    if tiers and not any(account.is_withheld for account in accounts):
        notes.append(
            f"Round trips to the {listed([names.tier_title(tier) for tier in tiers])} tier cannot "
            "all be split into network, queue and handling: their server was not recorded, or its "
            "RPCs could not be told from other clients'."
        )
    costs = [cost for account in accounts for cost in account.rpcs.values()]
    matched = [cost for cost in costs if cost.matched_by]
    if matched and all(cost.queue_ns is None for cost in matched):
        notes.append("The server's queue was not measured; its time is part of the network's.")
    shared_out_ns = sum(account.shared_out_ns for account in accounts)
    if shared_out_ns > _WORTH_A_NOTE * waited_ns:
        notes.append(
            f"{shared_out_ns / waited_ns:.0%} of the wait for RPCs is for ones that helper threads "
            "sent, and is shared out by their time in flight. The figures per RPC are measured."
        )
    return notes


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _rpc_row(accounts: list[TierAccount], kind: Kind) -> Row:
    costs = [account.rpcs[kind] for account in accounts if kind in account.rpcs]
    traced = [cost.paths for cost in costs if cost.paths]
    paths = [
        {"frames": path, "self_ns": fmean(each.get(path, 0.0) for each in traced)}
        for path in {path for each in traced for path in each}
    ]
    return {
        "name": kind[1],
        "tier": kind[0],
        "count": sum(cost.count for cost in costs) / len(accounts),
        "matched_by": sorted({cost.matched_by for cost in costs if cost.matched_by}),
        "wait_ns": _mean(each.waits.get(kind, 0.0) if each.parts else None for each in accounts),
        **{
            f"{name}_ns": _mean(rpc_figure(a, kind, name) for a in accounts) for name in RPC_FIGURES
        },
        "paths": sorted(paths, key=lambda path: (-path["self_ns"], path["frames"])),
    }


def _helper_row(accounts: list[TierAccount], role: str, tier: str) -> Row:
    times = [(each.cpu.roles.get((role, tier), RoleTime()), each.work) for each in accounts]
    return {
        "name": role,
        "tier": tier or None,
        "threads": fmean(time.threads for time, _ in times),
        "cpu_ns": fmean(time.cpu_ns / work for time, work in times),
        "runnable_ns": fmean(time.runnable_ns / work for time, work in times),
        "wakeups": fmean(time.wakeups / work for time, work in times),
    }


def _wait_rows(accounts: list[TierAccount]) -> list[Row]:
    return [
        {
            "name": key[0],
            "threads": key[1],
            "tier": key[2] or None,
            "ns": fmean(each.helper_waits.get(key, 0.0) / each.work for each in accounts),
        }
        for key in sorted({key for each in accounts for key in each.helper_waits})
    ]


def break_down_tiers(ledger_accounts: Sequence[Account]) -> TierBreakdown | None:
    accounts = [open_tier_account(account) for account in ledger_accounts if has_tiers(account)]
    if not accounts:
        return None
    split = [account for account in accounts if account.parts]
    rpcs = [_rpc_row(accounts, kind) for kind in sorted({k for a in accounts for k in a.rpcs})]
    layers: list[Row] = [
        {
            "name": key[0],
            "tier": key[1] or None,
            "cpu_ns": fmean(each.cpu.layers.get(key, 0.0) / each.work for each in accounts),
        }
        for key in sorted({key for each in accounts for key in each.cpu.layers})
    ]
    roles = sorted({key for each in accounts for key in each.cpu.roles})
    helpers = [_helper_row(accounts, *role) for role in roles]
    captures = (each for account in ledger_accounts for each in account.span.record.run.captures)
    if any(RUN_QUEUE in capture.unmeasured for capture in captures):
        helpers = [row | {"runnable_ns": None, "wakeups": None} for row in helpers]
    return TierBreakdown(
        protocols=tuple(sorted({name for each in accounts for name in each.protocols})),
        parts=[
            {"tier": part[0], "name": part[1], "ns": fmean(a.parts.get(part, 0.0) for a in split)}
            for part in ordered_parts(split)
        ],
        after_exit_ns=fmean(account.after_exit_ns for account in accounts),
        rpcs=sorted(rpcs, key=lambda row: (-(row["wait_ns"] or 0.0), -row["count"])),
        layers=sorted(layers, key=lambda row: -row["cpu_ns"]),
        helpers=sorted(helpers, key=lambda row: -row["cpu_ns"]),
        helper_waits=sorted(_wait_rows(accounts), key=lambda row: -row["ns"]),
        jobs=job_rows(accounts),
        notes=split_notes(accounts),
    )
