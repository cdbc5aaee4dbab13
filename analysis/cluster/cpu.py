"""The CPU time of every followed thread on every node, by role and by layer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, proxy

import numpy as np

from kptiprof.analysis.cluster import names
from kptiprof.analysis.ledger.account import Account, ThreadGroup, cpu_times
from kptiprof.analysis.ledger.probe_cost import function_probe_ns, sampler_share, switch_probe_ns
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import ByNode, Slices, Sums, grouped, run_table
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stacks.index import StackIndex
from kptiprof.analysis.stacks.places import WORKLOAD, places_of
from kptiprof.analysis.stacks.samples import Samples
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.manifest import Capture

OTHER_KERNEL = "[other kernel]"
_SWITCHES = "voluntary_switches involuntary_switches"
# A layer, its tier, and the roles of the nodes where it ran.
Layer = tuple[str, str, str]
_KINDS: WeakKeyDictionary[RunRecord, dict[int, str]] = WeakKeyDictionary()


@dataclass(kw_only=True)
class RoleAccount(Account):
    """Sums over a role's threads and nodes. `entries` hold their CPU time alone."""

    threads: float = 0.0  # those that ran
    runnable_ns: float = 0.0
    wakeups: float = 0.0
    switches: float = 0.0
    # The part of it in the handlers of each kind of RPC, as sampled and with the probes' time.
    by_rpc: dict[str, Account] = field(default_factory=lambda: defaultdict(Account))


def node_kinds(record: RunRecord) -> dict[int, str]:
    """By traced node: its roles in the recording, as `ThreadGroup.on` has them. Shared."""
    if record not in _KINDS:
        _KINDS[record] = _node_kinds(record)
    return _KINDS[record]


def _node_kinds(record: RunRecord) -> dict[int, str]:
    nodes, pool = record.recording.manifest.nodes, record.pool
    traced = [capture.node for capture in record.run.captures]
    if len(nodes) < 2 or len(traced) < 2:
        return dict.fromkeys(traced, "")
    kinds = {}
    for node in traced:
        serves = [role for role in names.SERVER_ROLES if role in nodes[node].roles]
        # An NFS server is named with --oss.
        serves = serves[-1:] if "server" in serves and "mds" not in serves else serves
        kinds[node] = "+".join([names.CLIENT] * (node in pool.busy) + serves) or (
            names.LNET if names.LNET in nodes[node].roles else names.CLIENT
        )
    return kinds


def remove_probes(
    account: Account, record: RunRecord, capture: Capture, switches: float, function_ns: float
) -> None:
    """Those that samples miss, from the CPU time of threads that make no syscalls."""
    sampler_ns = sampler_share(record, capture) * account.bucket_ns(*frames.ON_CPU)
    account.move_to_probe(frames.SAMPLER, sampler_ns, frames.is_on_cpu)
    if capture.calibration:
        switch_ns = switches * switch_probe_ns(capture.calibration)
        account.charge_probe(frames.SWITCH_PROBES, switch_ns, frames.hides_scheduler)
    account.charge_probe(frames.FUNCTION_PROBES, function_ns, frames.is_on_cpu)


class RunCpu:
    def __init__(self, record: RunRecord, slices: Slices, stacks: StackIndex) -> None:
        self._places, self._stacks = places_of(record.recording), stacks
        self._record = proxy(record)
        threads = record.pool.threads
        kind_of, kinds = grouped(threads, ["node", "kind", "name"])
        # Each node's samples split that node's time, as their rates may differ.
        roles = [(node, *self._places.role(kind, name)) for node, kind, name in kinds]
        numbers = {role: at for at, role in enumerate(dict.fromkeys(roles))}
        on, captures = node_kinds(record), {each.node: each for each in record.pool.with_rows}
        self._groups = [
            ThreadGroup(role, tier or "", role == WORKLOAD, on.get(node, ""))
            for node, role, tier in numbers
        ]
        self._captures = [captures.get(node) for node, _, _ in numbers]
        groups = np.append(np.array([numbers[role] for role in roles], int)[kind_of], -1)
        known = ByNode(threads, "thread")
        times, hits = (run_table(record, name) for name in ("thread_time", "function_hits"))
        at = known.positions(times)
        sizes = np.append(threads["threads"].to_numpy(), 0)[at]
        times = times.assign(group=(own := groups[at]), threads=sizes)
        times = times[(own >= 0) & (times["cpu_ns"].to_numpy() > 0)]
        amounts = f"cpu_ns runnable_ns wakeups {_SWITCHES}"
        self._times = Sums(times, "group", amounts, slices, distinct="thread")
        # Those of unknown threads fall in the group -1, which is never asked for.
        hits = hits.assign(
            group=groups[known.positions(hits)], probe_ns=function_probe_ns(hits, record.run)
        )
        self._hits = Sums(hits, "group", "probe_ns", slices)
        self._samples = every = record.pool.samples
        self._by_layer = every.with_stacks(self._places.alike[stacks.table.rows(every.stacks)])
        self._cell_groups = groups[known.positions(every.cells)]
        self._cell_slices = slices.positions(every.cells)
        self._known: dict[bytes, dict[ThreadGroup, RoleAccount]] = {}

    def within(self, shares: Floats, every_path: bool = False) -> dict[ThreadGroup, RoleAccount]:
        """Unless `every_path` is wanted, one stands for all those of its bucket and layers.

        Shared: do not change it.
        """
        if every_path:
            return self._within(shares, self._samples)
        if (key := shares.tobytes()) not in self._known:
            self._known[key] = self._within(shares, self._by_layer)
        return self._known[key]

    def _within(self, shares: Floats, samples: Samples) -> dict[ThreadGroup, RoleAccount]:
        times = {each.group: each for each in self._times.within(shares)}
        sums = samples.sums_by_site(self._cell_groups, shares[self._cell_slices])
        cpu_ns = [times[at].cpu_ns if at in times else 0.0 for at in range(len(self._groups))]
        roles: dict[ThreadGroup, RoleAccount] = defaultdict(RoleAccount)
        by_node: dict[int, Account] = defaultdict(Account)
        for at, entry, ns in cpu_times(self._groups, cpu_ns, sums, self._stacks):
            bucket, path = entry
            if len(path) > 1 and (rpc := names.served_rpc(path[1])):
                entry = bucket, (path[0], *path[2:])
                roles[self._groups[at]].by_rpc[rpc].enter(entry, ns)
            by_node[at].enter(entry, ns)
        hits = {each.group: each.probe_ns for each in self._hits.within(shares)}
        for at, own in times.items():
            role, switches = (
                roles[self._groups[at]],
                own.voluntary_switches + own.involuntary_switches,
            )
            if capture := self._captures[at]:
                remove_probes(by_node[at], self._record, capture, switches, hits.get(at, 0.0))
            role.threads += own.thread
            role.runnable_ns += own.runnable_ns
            role.wakeups += own.wakeups
            role.switches += switches
            role.add(by_node[at].entries)
        return dict(roles)

    def layers(self, roles: Mapping[ThreadGroup, Account]) -> dict[Layer, float]:
        layers: dict[Layer, float] = defaultdict(float)
        for group, account in roles.items():
            for (bucket, path), ns in account.entries.items():
                layer = self._layer(bucket, path[1:])
                layers[layer, self._places.catalog.tier_of(layer) or group.tier, group.on] += ns
        return layers

    def _layer(self, bucket: str, path: Frames) -> str:
        """Time belongs to the innermost of its frames that has a layer."""
        if path in ((frames.UNKNOWN,), (frames.MPI_FRAME,)):
            return path[0]
        # A switch or an interrupt is no work of the layer that it happened in.
        if bucket in (frames.USER, frames.ENTRY_EXIT, frames.CONTEXT_SWITCH):
            return f"[{bucket}]"
        if bucket == frames.FAULTS:
            return self._places.innermost_layer(frames.since_interrupt(path)) or f"[{bucket}]"
        return self._places.innermost_layer(path) or OTHER_KERNEL


def helper_account(workload: WorkloadAccount, roles: Sequence[str] = ()) -> Account:
    """CPU time outside the workload, per unit of work; with `roles`, less that of other roles.

    Threads that may serve any role count where their nodes have no other.
    """
    span, slices = workload.span, Slices(workload.record)
    groups = RunCpu(span.record, slices, workload.stacks).within(slices.shares(span), True)
    tiers = {names.NETWORK if role == names.LNET else role for role in roles}
    serves = {names.CLIENT, *names.SERVER_ROLES} & {group.tier for group in groups}
    # An NFS server is named with --oss.
    tiers |= {"server"} if "oss" in roles and "oss" not in serves else set()
    helpers = Account()
    for group, account in groups.items():
        if not group.is_workload and (not roles or group.tier in tiers or serves <= tiers):
            for entry, ns in account.entries.items():
                helpers.enter(entry, ns / span.work)
    return helpers
