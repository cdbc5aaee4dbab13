"""Nests the servers' time beneath one traced run's `wait`. It is never added to the client's."""

from collections import defaultdict
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.cpu import Layer, RoleAccount, RunCpu
from kptiprof.analysis.cluster.rpcs import JobTraffic, Kind, RpcCost, RunRpcs
from kptiprof.analysis.cluster.waits import HelperWait, HelperWaits
from kptiprof.analysis.ledger.account import ThreadGroup
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import Slices, slices_of
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import Places, places_of
from kptiprof.tracer.recording.archive import Recording

# A tier, and a part of the time there.
Part = tuple[str, str]


@dataclass
class TierAccount:
    """`parts`, `waits` and `after_exit_ns` are in the ledger's terms, and `parts` add up to it.

    The rest are totals over the span, in which `work` units were done.
    """

    record: RunRecord
    workload: WorkloadAccount
    work: float
    helpers: dict[ThreadGroup, RoleAccount]
    layers: dict[Layer, float]  # CPU time, the workload's too
    protocols: tuple[str, ...]
    rpcs: dict[Kind, RpcCost]
    traffic: list[JobTraffic]
    after_exit_ns: float
    helper_waits: dict[HelperWait, float]
    is_withheld: bool  # a probe that the split rests on never fired
    parts: dict[Part, float] = field(default_factory=lambda: defaultdict(float))
    waits: dict[Kind, float] = field(default_factory=dict)
    shared_out_ns: float = 0.0  # of the wait: not measured RPC by RPC


_HAS_TIERS: WeakKeyDictionary[Recording, bool] = WeakKeyDictionary()


def has_tiers(account: WorkloadAccount) -> bool:
    """Whether more was recorded than the workload's own threads."""
    recording = account.span.record.recording
    if recording not in _HAS_TIERS:
        kinds = set(recording.column("threads", "kind").unique().to_pylist())
        _HAS_TIERS[recording] = bool(kinds - {"workload"} or len(recording.column("rpcs", "run")))
    return _HAS_TIERS[recording]


# Every phase of a run draws on these.
_PREPARED: WeakKeyDictionary[RunRecord, tuple[Slices, RunCpu, RunRpcs, HelperWaits]] = (
    WeakKeyDictionary()
)


def prepared(account: WorkloadAccount) -> tuple[Slices, RunCpu, RunRpcs, HelperWaits]:
    record = account.record
    if record not in _PREPARED:
        slices = slices_of(record)
        _PREPARED[record] = (
            slices,
            RunCpu(record, slices, account.stacks),
            RunRpcs(record, slices, places_of(record.recording)),
            HelperWaits(record, slices),
        )
    return _PREPARED[record]


def open_tier_account(account: WorkloadAccount, with_paths: bool = True) -> TierAccount:
    record = account.span.record
    places = places_of(record.recording)
    slices, cpu, rpcs, waits = prepared(account)
    shares = slices.shares(account.span)
    working = account.threads[account.threads["working"]]
    roles = cpu.within(shares)
    tiers = TierAccount(
        record=record,
        workload=account,
        work=account.span.work,
        helpers={group: own for group, own in roles.items() if not group.is_workload},
        layers=cpu.layers(roles),
        protocols=rpcs.protocols,
        rpcs=rpcs.costs(shares, working.index, with_paths),
        helper_waits=waits.within(shares),
        is_withheld=rpcs.is_withheld,
        traffic=rpcs.traffic(shares),
        after_exit_ns=sum(
            ns for (_, path), ns in account.entries.items() if frames.AFTER_EXIT in path
        ),
    )
    if tiers.protocols and len(working):
        blocked_ns = float(working["blocked_ns"].sum())
        scale = account.counts["blocked_ns"] / blocked_ns if blocked_ns else 0.0
        _split_wait(tiers, account, places, scale)
    return tiers


def _split_wait(tiers: TierAccount, account: WorkloadAccount, places: Places, scale: float) -> None:
    """`scale` turns a sum over the working threads into the ledger's mean per unit of work."""
    waits = {path: ns for (bucket, path), ns in account.entries.items() if bucket == frames.WAIT}
    wait_ns = sum(waits.values())
    own = {kind: cost.waited_ns * scale for kind, cost in tiers.rpcs.items()}
    own = _at_most(own, wait_ns)
    in_stack_ns = sum(ns for path, ns in waits.items() if places.is_in_network_file_system(path))
    in_stack_ns = max(in_stack_ns - sum(own.values()), 0.0)
    # No thread waits for one of these in particular, so they share what else was waited for in
    # the file system, by their time in flight and up to that.
    helped = {kind: cost.helpers_flight_ns * scale for kind, cost in tiers.rpcs.items()}
    helped = _at_most(helped, in_stack_ns)
    tiers.shared_out_ns = sum(helped.values())

    parts = tiers.parts
    parts[names.CLIENT, names.RUNNING] = account.total_ns - wait_ns
    parts[names.CLIENT, names.CLIENT_STACK] = in_stack_ns - tiers.shared_out_ns
    parts[names.CLIENT, names.OTHER_WAIT] = wait_ns - in_stack_ns - sum(own.values())
    for kind, cost in tiers.rpcs.items():
        tiers.waits[kind] = own[kind] + helped[kind]
        if tiers.waits[kind]:
            for part, share in _shares(kind[0], cost).items():
                parts[part] += tiers.waits[kind] * share


def _at_most(amounts: dict[Kind, float], most: float) -> dict[Kind, float]:
    total = sum(amounts.values())
    return {kind: ns * most / total for kind, ns in amounts.items()} if total > most else amounts


def _shares(tier: str, cost: RpcCost) -> dict[Part, float]:
    """How the time in flight of such an RPC divides."""
    times = {
        (names.NETWORK, names.NETWORK): cost.network_ns,
        (tier, names.QUEUE): cost.queue_ns,
        (tier, names.HANDLING): cost.handling_ns and cost.handling_ns - (cost.storage_ns or 0.0),
        (names.BACKING_STORE, names.HANDLING): cost.storage_ns,
    }
    known = {part: ns for part, ns in times.items() if ns is not None}
    total_ns = sum(known.values())
    served_share = cost.served_share if total_ns else 0.0
    shares = {part: served_share * ns / total_ns for part, ns in known.items() if served_share}
    return shares | ({(tier, names.UNSPLIT): 1 - served_share} if served_share < 1 else {})
