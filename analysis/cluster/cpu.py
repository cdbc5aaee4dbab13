"""The CPU time of every followed thread on every node, by role and by layer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kptiprof.analysis.ledger.account import Account, ThreadGroup, cpu_times
from kptiprof.analysis.ledger.probe_cost import function_probe_ns
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import ByNode, Slices, Sums, grouped, run_table
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stacks.index import StackIndex
from kptiprof.analysis.stacks.places import WORKLOAD, places_of
from kptiprof.analysis.stats.welch import Floats

OTHER_KERNEL = "[other kernel]"
_THREAD = ["node", "thread"]


@dataclass(kw_only=True)
class RoleAccount(Account):
    """Sums over a role's threads and nodes. `entries` hold their CPU time alone."""

    threads: float = 0.0  # those that ran
    runnable_ns: float = 0.0
    wakeups: float = 0.0


class RunCpu:
    def __init__(self, record: RunRecord, slices: Slices, stacks: StackIndex) -> None:
        self._places, self._stacks = places_of(record.recording), stacks
        threads = run_table(record, "threads").drop_duplicates(_THREAD)
        kind_of, kinds = grouped(threads, ["node", "kind", "name"])
        # Each node's samples split that node's time, as their rates may differ.
        roles = [(node, *self._places.role(kind, name)) for node, kind, name in kinds]
        numbers = {role: at for at, role in enumerate(dict.fromkeys(roles))}
        self._groups = [
            ThreadGroup(role, tier or "", role == WORKLOAD) for _, role, tier in numbers
        ]
        groups = np.append(np.array([numbers[role] for role in roles], int)[kind_of], -1)
        known = ByNode(threads, "thread")
        times, hits = (run_table(record, name) for name in ("thread_time", "function_hits"))
        times = times.assign(group=(own := groups[known.positions(times)]))
        times = times[(own >= 0) & (times["cpu_ns"].to_numpy() > 0)]
        self._times = Sums(times, "group", "cpu_ns runnable_ns wakeups", slices, distinct="thread")
        # Those of unknown threads fall in the group -1, which is never asked for.
        hits = hits.assign(
            group=groups[known.positions(hits)], probe_ns=function_probe_ns(hits, record.run)
        )
        self._hits = Sums(hits, "group", "probe_ns", slices)
        self._samples = every = record.pool.samples
        self._by_layer = every.with_stacks(self._places.alike[stacks.table.rows(every.stacks)])
        self._cell_groups = groups[known.positions(every.cells)]
        self._cell_slices = slices.positions(every.cells)

    def within(self, shares: Floats, every_path: bool = False) -> dict[ThreadGroup, RoleAccount]:
        """Unless `every_path` is wanted, one stands for all those of its bucket and layers."""
        times = {each.group: each for each in self._times.within(shares)}
        samples = self._samples if every_path else self._by_layer
        sums = samples.sums_by_site(self._cell_groups, shares[self._cell_slices])
        cpu_ns = [times[at].cpu_ns if at in times else 0.0 for at in range(len(self._groups))]
        by_node: dict[int, Account] = defaultdict(Account)
        for at, entry, ns in cpu_times(self._groups, cpu_ns, sums, self._stacks):
            by_node[at].enter(entry, ns)
        for each in self._hits.within(shares):
            by_node[each.group].charge_probe(
                frames.FUNCTION_PROBES, each.probe_ns, frames.is_on_cpu
            )
        roles: dict[ThreadGroup, RoleAccount] = defaultdict(RoleAccount)
        for at, own in times.items():
            role = roles[self._groups[at]]
            role.threads += own.thread
            role.runnable_ns += own.runnable_ns
            role.wakeups += own.wakeups
            for entry, ns in by_node[at].entries.items():
                role.enter(entry, ns)
        return dict(roles)

    def layers(self, roles: Mapping[ThreadGroup, Account]) -> dict[tuple[str, str], float]:
        """By layer and tier."""
        layers: dict[tuple[str, str], float] = defaultdict(float)
        for group, account in roles.items():
            for (bucket, path), ns in account.entries.items():
                layer = self._layer(bucket, path[1:])
                layers[layer, self._places.catalog.tier_of(layer) or group.tier] += ns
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


def helper_account(workload: WorkloadAccount, tiers: Sequence[str] = ()) -> Account:
    """CPU time outside the workload, per unit of work; with `tiers`, in their threads alone."""
    span, slices = workload.span, Slices(workload.record)
    roles = RunCpu(span.record, slices, workload.stacks).within(slices.shares(span), True)
    helpers = Account()
    for group, account in roles.items():
        if not group.is_workload and (not tiers or group.tier in tiers):
            for entry, ns in account.entries.items():
                helpers.enter(entry, ns / span.work)
    return helpers
