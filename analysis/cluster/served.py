"""One run's accounts of its servers, per RPC: one for each role, and one for each kind of RPC.

A role's account is all the CPU time spent for it, which limits how much it can serve. That of a
kind is its handler's time up to the reply, on and off the CPU, which is what a client waits for.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import TierAccount, prepared
from kptiprof.analysis.cluster.cpu import RoleAccount, node_kinds, remove_probes
from kptiprof.analysis.ledger.account import Account, ThreadGroup
from kptiprof.analysis.ledger.probe_cost import function_probe_ns
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sums import Group, Sums, run_table, total
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import BYSTANDERS
from kptiprof.tracer.recording.manifest import Capture
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

# A role, and a kind of RPC or None for all its work.
Service = tuple[str, str | None]

_NETWORK_INTERRUPTS = frozenset({"net_rx_action", "net_tx_action", "irq_poll_softirq"})
# Of the time of all the servers' roles. Anything less gets no ledger.
_LEAST_SHARE = 0.02
_HANDLER_SUMS = "count total_ns queue_ns cpu_ns runnable_ns switches probe_ns"


@dataclass(kw_only=True)
class ServerAccount(WorkloadAccount):
    """Its unit of work is an RPC, of any job."""

    per_unit: float  # such RPCs for each unit of the workload's work
    on: str  # the roles of the nodes that did most of it
    handled: list[Group]  # by job and size; empty for a role


def open_server_accounts(tiers: TierAccount) -> dict[Service, ServerAccount]:
    return {} if tiers.is_withheld else _Bookkeeper(tiers).accounts()


def worth_a_ledger(runs: Sequence[dict[Service, ServerAccount]]) -> list[Service]:
    """Those that every run has: each role in turn, followed by its kinds of RPC."""
    shared = [key for key in runs[0] if all(key in run for run in runs)]
    spent = {key: max(run[key].total_ns * run[key].per_unit for run in runs) for key in shared}
    least_ns = _LEAST_SHARE * sum(ns for (_, rpc), ns in spent.items() if not rpc)
    order = (*names.SERVER_ROLES, names.LNET)
    kept = (key for key in shared if spent[key] >= least_ns)
    return sorted(kept, key=lambda key: (order.index(key[0]), bool(key[1]), -spent[key]))


class _Bookkeeper:
    def __init__(self, tiers: TierAccount) -> None:
        self._tiers, self._record = tiers, tiers.record
        self._slices, cpu, self._rpcs, _ = prepared(tiers.workload)
        self._shares = self._slices.shares(tiers.workload.span)
        self._groups = cpu.within(self._shares, every_path=True) if tiers.traffic else {}
        self._on = node_kinds(self._record)

    def accounts(self) -> dict[Service, ServerAccount]:
        served: dict[str, float] = defaultdict(float)
        for each in self._tiers.traffic:
            served[each.tier] += each.count
        served[names.LNET] = sum(served.values())
        accounts: dict[Service, ServerAccount] = {
            (role, None): self._per_rpc(own, served[role], own.switches, on, [])
            for role, (own, on) in self._roles().items()
            if served[role] and own.total_ns
        }
        return accounts | dict(self._kinds())

    def _roles(self) -> dict[str, tuple[RoleAccount, str]]:
        roles: dict[str, RoleAccount] = defaultdict(RoleAccount)
        places: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for group, account in self._groups.items():
            shares = self._roles_of(group)
            for entry, ns in account.entries.items() if shares else ():
                is_network = not (group.tier or _NETWORK_INTERRUPTS.isdisjoint(entry[1]))
                for role, share in ({names.LNET: 1.0} if is_network else shares).items():
                    roles[role].enter(entry, ns * share)
                    places[role][group.on] += ns * share
            for role, share in shares.items():
                roles[role].switches += account.switches * share
        return {
            role: (own, max(places[role], key=places[role].__getitem__, default=""))
            for role, own in roles.items()
        }

    def _roles_of(self, group: ThreadGroup) -> dict[str, float]:
        """Threads that serve whatever runs on their node are shared out by its services' time."""
        if group.on == names.CLIENT or group.tier == names.CLIENT or group.name in BYSTANDERS:
            return {}
        if group.tier in names.SERVER_ROLES:
            return {group.tier: 1.0}
        if group.tier == names.NETWORK or group.on == names.LNET:
            return {names.LNET: 1.0}
        has_client = group.on.startswith(names.CLIENT) or (
            not group.on and bool(self._record.pool.busy)
        )
        if has_client and group.tier != names.BACKING_STORE:
            return {}
        own: dict[str, float] = defaultdict(float)
        for other, account in self._groups.items():
            if other.on == group.on and other.tier in names.SERVER_ROLES:
                own[other.tier] += account.total_ns
        return {role: ns / sum(own.values()) for role, ns in own.items() if ns}

    def _kinds(self) -> Iterator[tuple[Service, ServerAccount]]:
        rows = run_table(self._record, "handlers")
        if not (len(rows) and self._groups):
            return
        rows = self._rpcs.named(rows)
        rows["probe_ns"] = function_probe_ns(rows.assign(host=rows["node"]), self._record.run)
        kinds: dict[tuple[str, str], list[Group]] = defaultdict(list)
        sums = Sums(rows, "tier name node job log2_bytes", _HANDLER_SUMS, self._slices)
        for each in sums.within(self._shares):
            kinds[each.tier, each.name].append(each)
        waits = self._rpcs.handler_waits.within(self._shares, self._tiers.workload.stacks.waiting)
        for (role, name), handled in kinds.items():
            if role in names.SERVER_ROLES and total(handled, "cpu_ns"):
                node = max(handled, key=lambda each: each.cpu_ns).node
                account = self._handling(role, name, handled, node, waits[role, name])
                count, switches = total(handled, "count"), total(handled, "switches")
                yield (role, name), self._per_rpc(account, count, switches, self._on[node], handled)

    def _handling(
        self,
        role: str,
        name: str,
        handled: list[Group],
        node: int,
        waits: Mapping[frames.Frames, float],
    ) -> Account:
        """The probes give the handlers' time exactly; samples and stacks only split it."""
        groups = {g: own for g, own in self._groups.items() if g.tier == role}
        root = max(groups, key=lambda g: groups[g].total_ns, default=ThreadGroup(role)).name
        sampled = [own.by_rpc[name] for own in groups.values() if name in own.by_rpc]
        sampled_ns = sum(each.total_ns + each.probe_ns for each in sampled)
        account, cpu_ns = Account(), total(handled, "cpu_ns")
        for each in sampled if sampled_ns else ():
            probes = (((probe, ()), ns) for probe, ns in each.probes.items())
            for entry, ns in (*each.entries.items(), *probes):
                account.enter(entry, ns * cpu_ns / sampled_ns)
        if not sampled_ns:
            account.enter((frames.KERNEL, (root, frames.UNKNOWN)), cpu_ns)
        switches, probe_ns = total(handled, "switches"), total(handled, "probe_ns")
        remove_probes(account, self._record, self._capture(node), switches, probe_ns)
        account.enter((frames.RUN_QUEUE, (root,)), total(handled, "runnable_ns"))
        blocked_ns = max(total(handled, "total_ns") - cpu_ns - total(handled, "runnable_ns"), 0.0)
        for path, ns in (waits or {(frames.UNKNOWN,): 1.0}).items():
            account.enter(
                (frames.WAIT, (root, *path)), blocked_ns * ns / (sum(waits.values()) or 1)
            )
        return account

    def _capture(self, node: int) -> Capture:
        return next(each for each in self._record.run.captures if each.node == node)

    def _per_rpc(
        self, account: Account, count: float, switches: float, on: str, handled: list[Group]
    ) -> ServerAccount:
        workload, cpu_ns = self._tiers.workload, account.bucket_ns(*frames.ON_CPU)
        counts = dict.fromkeys(THREAD_COUNTERS, 0.0)
        counts |= {"cpu_ns": cpu_ns / count, "voluntary_switches": switches / count}
        captures = self._record.run.captures
        there = (each for each in captures if self._on.get(each.node) == on)
        frequency_hz = next(there, captures[-1]).frequency_hz
        return ServerAccount(
            entries=defaultdict(float, {key: ns / count for key, ns in account.entries.items()}),
            probes={probe: ns / count for probe, ns in account.probes.items()},
            span=replace(workload.span, work=count, wall_ns=account.total_ns),
            threads=workload.threads[:0],
            stacks=workload.stacks,
            counts=counts,
            totals=counts,
            samples=cpu_ns * frequency_hz / 1e9,
            concurrency=1.0,
            working_cpu_ns=cpu_ns / count,
            per_unit=count / workload.span.work,
            on=on,
            handled=handled,
        )
