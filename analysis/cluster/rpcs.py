"""Matches a run's RPCs between client and server. Only durations are compared, never clocks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from weakref import proxy

import pandas as pd

from kptiprof.analysis.cluster import names, silence
from kptiprof.analysis.cluster.waits import HandlerWaits
from kptiprof.analysis.runs.counters import local_nids
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import Group, Slices, Sums, grouped, run_table, total
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stacks.places import WORKLOAD, Places
from kptiprof.analysis.stats.welch import Floats

# The tier that serves an RPC, and the RPC's name.
Kind = tuple[str, str]

BY_JOB = "job"
BY_COUNT = "count"
BY_XID = "xid"
_FEWEST_MATCHES = 8
# RPCs that are in flight as a run or phase ends are seen by one side only.
_COUNT_SLACK, _COUNT_SHARE = 3, 0.05


@dataclass
class RpcCost:
    """The workload's RPCs of one kind. Times are means per RPC; None is unmeasured."""

    count: float
    round_trip_ns: float | None = None
    client_ns: float | None = None
    network_ns: float | None = None
    queue_ns: float | None = None
    handling_ns: float | None = None
    storage_ns: float | None = None  # a part of the handling
    matched_by: str | None = None
    served_share: float = 0.0  # the share of them whose server was recorded
    paths: dict[Frames, float] = field(default_factory=dict)  # the server's self time
    # Sums over all these RPCs: how long threads blocked for them, and how long those that
    # helper threads sent were in flight.
    waited_ns: float = 0.0
    helpers_flight_ns: float = 0.0


@dataclass(frozen=True)
class JobTraffic:
    """What the recorded servers did for one job."""

    job: str
    tier: str
    is_workload: bool
    is_housekeeping: bool  # by the file system's own threads
    count: float
    handling_ns: float


class RunRpcs:
    """One run's RPCs. With no workload in it, those of every job count as its own."""

    def __init__(self, record: RunRecord, slices: Slices, places: Places) -> None:
        self._places = places
        lacking = silence.withheld([record])
        self.is_withheld = bool(lacking & {silence.RPCS, silence.SERVERS})
        rows = run_table(record, "rpcs")
        if self.is_withheld:
            rows = rows[(rows["side"] == "client") & (silence.RPCS not in lacking)]
        rows = self.named(rows)
        self.protocols = tuple(sorted(set(rows["protocol"])))
        threads = run_table(record, "threads")
        self._has_workload = bool((threads["kind"] == WORKLOAD).any())
        self._home = record.pool.home
        local = threads[threads["node"] == self._home]
        self._thread_names = local.drop_duplicates("thread").set_index("thread")["name"]
        own = rows[rows["kind"] == WORKLOAD] if self._has_workload else rows
        self._jobs = set(own["job"])
        # Statahead fetches what the workload is about to stat, but under a job id of its own.
        helped = rows[(rows["side"] == "client") & (rows["kind"] == "kernel")]
        self._jobs |= set(filter(places.is_client_helpers_job, set(helped["job"])))
        sent, served = self._sent(rows), rows[rows["side"] == "server"]
        amounts = "count total_ns client_ns waited_ns"
        self._sent_sums = Sums(sent, "tier name job node kind thread_class", amounts, slices)
        self._waited = Sums(
            sent[sent["kind"] == WORKLOAD], "syscall tier name", "waited_ns", slices
        )
        self._served = Sums(served, "tier name job", "count total_ns queued queue_ns", slices)
        self._record, self._slices = proxy(record), slices

        points = (point for capture in record.run.captures for point in capture.points)
        self._probed = {point.function for point in points if point.mechanism}
        self._is_handler_probed = not names.HANDLERS.isdisjoint(self._probed)
        calls = run_table(record, "functions")
        calls = calls[(calls["protocol"] != "") & (calls["returns"] > 0)]
        calls = calls[calls["job"].isin(self._jobs)]
        versions = dict(zip(served["protocol"], served["service"], strict=True))
        service = calls["protocol"].map(versions).fillna(0).astype(int)
        calls = self.named(calls.assign(side="server", service=service))
        self._calls = Sums(calls, "tier name function stack", "returns self_ns", slices)

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        key = ["protocol", "opcode", "service", "side", "thread_class"]
        groups, kinds = grouped(rows, key)
        named = [names.rpc_name(*each[:3]) for each in kinds]
        tiers = [
            names.destination(protocol, service)
            if side == "client"
            else self._places.role("kernel", thread_class)[1] or names.UNKNOWN_TIER
            for protocol, _, service, side, thread_class in kinds
        ]
        name, tier = (pd.array(each, dtype="str").take(groups) for each in (named, tiers))
        return rows.assign(name=name, tier=tier).reset_index(drop=True)

    def _sent(self, rows: pd.DataFrame) -> pd.DataFrame:
        """By the workload, or on its behalf."""
        rows = rows[(rows["side"] == "client") & rows["job"].isin(self._jobs)]
        if not self._has_workload:
            return rows
        # Without a job id, a server's own housekeeping on this node would pass for the job's.
        is_housekeeping = (rows["job"] == "") & rows["name"].isin(names.BACKGROUND_RPCS)
        return rows[(rows["kind"] == WORKLOAD) | ((rows["kind"] == "kernel") & ~is_housekeeping)]

    @cached_property
    def handler_waits(self) -> HandlerWaits:
        return HandlerWaits(self._record, self._slices)

    @cached_property
    def _samples(self) -> Sums:
        """Large on many nodes, and needed only where the totals do not match."""
        amounts = "sampled matched flight_ns handling_ns queued queue_ns"
        return Sums(self._match_samples(self._record), "tier name", amounts, self._slices)

    def _match_samples(self, record: RunRecord) -> pd.DataFrame:
        """The sampled RPCs that were sent, with the server's figures where it saw them too."""
        samples = self.named(run_table(record, "rpc_samples"))
        served = samples[samples["side"] == "server"]
        # Each client counts its own xids, so one is unique only together with a NID.
        if nids := local_nids(record):
            served = served[served["peer"].isin(nids) | (served["peer"] == "")]
        key = ["protocol", "opcode", "job", "xid"]
        served = served.drop_duplicates(key, keep=False)[[*key, "total_ns", "queue_ns"]]
        sent = self._sent(samples).drop_duplicates(key, keep=False).drop(columns="queue_ns")
        pairs = sent.merge(served.rename(columns={"total_ns": "handling_ns"}), on=key, how="left")
        matched = pairs["handling_ns"].notna()
        return pairs.assign(
            sampled=1,
            matched=matched,
            queued=pairs["queue_ns"] > 0,
            flight_ns=(pairs["total_ns"] - pairs["client_ns"]) * matched,
        ).fillna({"handling_ns": 0, "queue_ns": 0})

    def costs(
        self, shares: Floats, working_threads: Iterable[int], with_paths: bool = True
    ) -> dict[Kind, RpcCost]:
        waiting_threads = set(self._thread_names[list(working_threads)].unique())
        served = _by_kind(each for each in self._served.within(shares) if each.job in self._jobs)
        samples = cache(lambda: _by_kind(self._samples.within(shares)))
        costs = {}
        for kind, sent in _by_kind(self._sent_sums.within(shares)).items():
            costs[kind] = _as_sent(sent, waiting_threads, self._home)
            matched = samples()[kind] if _counts_differ(costs[kind], served[kind]) else []
            _split(costs[kind], served[kind], matched, all(each.job for each in sent))
        if not self._has_workload:
            for kind in served.keys() - costs.keys():
                costs[kind] = RpcCost(total(served[kind], "count"), served_share=1.0)
                _take_server_totals(costs[kind], served[kind])
        if with_paths:
            for kind, paths in self._server_paths(shares, served).items():
                if kind in costs and paths:
                    self._add_server_paths(costs[kind], paths)
        return costs

    def _server_paths(
        self, shares: Floats, served: dict[Kind, list[Group]]
    ) -> dict[Kind, dict[Frames, float]]:
        """Self time per RPC, of the probed functions and of the waits beneath unprobed ones."""
        paths: dict[Kind, dict[Frames, float]] = defaultdict(lambda: defaultdict(float))
        for kind, calls in _by_kind(self._calls.within(shares)).items():
            handlers = [call for call in calls if call.function in names.HANDLERS]
            handled = (
                total(handlers, "returns")
                if self._is_handler_probed
                else total(served[kind], "count")
            )
            for call in calls if handled else ():
                paths[kind][self._places.stacks[call.stack]] += call.self_ns / handled
        if self._is_handler_probed or "lustre" not in self.protocols:
            return paths
        waits = self.handler_waits.within(shares, self._places.stacks.__getitem__)
        for kind, every_job in _by_kind(self._served.within(shares)).items():
            paths[kind].setdefault((names.LUSTRE_HANDLER,), 0.0)
            for stack, ns in waits[kind].items():
                self._move_wait(paths[kind], stack, ns / total(every_job, "count"))
        return paths

    def _move_wait(self, paths: dict[Frames, float], stack: Frames, ns: float) -> None:
        """From the probed function around it, if any, to the one that a finer set would probe."""
        main = self._places.main_functions
        path = tuple(name for name in stack if name in main or name in self._probed)
        path = path[1:] or path
        if path and path[-1] not in self._probed:
            if probed := tuple(name for name in path if name in self._probed):
                ns = min(ns, paths[probed])
                paths[probed] -= ns
            paths[path] += ns

    def _add_server_paths(self, cost: RpcCost, paths: dict[Frames, float]) -> None:
        if cost.handling_ns is None:
            return
        if not self._is_handler_probed and (names.LUSTRE_HANDLER,) in paths:
            paths[names.LUSTRE_HANDLER,] += max(cost.handling_ns - sum(paths.values()), 0.0)
        bulk_ns = 0.0
        for path, ns in paths.items():
            if names.BULK_TRANSFER in path:
                bulk_ns += ns
            else:
                cost.paths[path] = ns
        if bulk_ns := min(bulk_ns, cost.handling_ns):
            cost.handling_ns -= bulk_ns
            cost.network_ns = (cost.network_ns or 0.0) + bulk_ns
        stored = [
            ns
            for path, ns in cost.paths.items()
            if self._places.passes_through(names.BACKING_STORE, path)
        ]
        cost.storage_ns = min(sum(stored), cost.handling_ns) if stored else None

    def waited_by_syscall(self, shares: Floats) -> dict[str, dict[Kind, float]]:
        """How long the workload's threads blocked for each kind, in each syscall."""
        waited: dict[str, dict[Kind, float]] = defaultdict(dict)
        for each in self._waited.within(shares):
            waited[each.syscall][each.tier, each.name] = each.waited_ns
        return waited

    def traffic(self, shares: Floats) -> list[JobTraffic]:
        workloads = self._jobs if self._has_workload else set()
        return [
            JobTraffic(
                each.job,
                each.tier,
                each.job in workloads,
                each.job not in workloads and self._places.is_helpers_job(each.job),
                each.count,
                each.total_ns,
            )
            for each in self._served.within(shares)
        ]


def _by_kind(groups: Iterable[Group]) -> dict[Kind, list[Group]]:
    kinds = defaultdict(list)
    for group in groups:
        kinds[group.tier, group.name].append(group)
    return kinds


def _as_sent(sent: list[Group], waiting_threads: set[str], home: int) -> RpcCost:
    count, here = total(sent, "count"), [each for each in sent if each.node == home]
    own = [each for each in here if each.kind == WORKLOAD and each.thread_class in waiting_threads]
    helped = [e for e in here if e.kind != WORKLOAD and e.name not in names.BACKGROUND_RPCS]
    return RpcCost(
        count,
        round_trip_ns=_per(sent, "total_ns", "count"),
        client_ns=_per(sent, "client_ns", "count"),
        waited_ns=total(own, "waited_ns"),
        helpers_flight_ns=total(helped, "total_ns") - total(helped, "client_ns"),
    )


def _counts_differ(cost: RpcCost, served: list[Group]) -> bool:
    slack = min(_COUNT_SLACK, cost.count / 2) + _COUNT_SHARE * cost.count
    return bool(served) and abs(total(served, "count") - cost.count) > slack


def _split(cost: RpcCost, served: list[Group], samples: list[Group], has_job_id: bool) -> None:
    """By the totals where both sides counted the same RPCs, else by the matched sample."""
    if not served or cost.round_trip_ns is None or cost.client_ns is None:
        return
    differ = _counts_differ(cost, served)
    flight_ns = cost.round_trip_ns - cost.client_ns
    if differ and total(samples, "matched") >= _FEWEST_MATCHES:
        cost.matched_by, cost.served_share = BY_XID, _per(samples, "matched", "sampled") or 0.0
        cost.handling_ns = _per(samples, "handling_ns", "matched")
        cost.queue_ns = _per(samples, "queue_ns", "queued")
        flight_ns = _per(samples, "flight_ns", "matched") or 0.0
    elif not differ or (total(served, "count") > cost.count and has_job_id):
        cost.matched_by, cost.served_share = BY_JOB if has_job_id else BY_COUNT, 1.0
        _take_server_totals(cost, served)
    else:
        return
    cost.network_ns = max(flight_ns - (cost.queue_ns or 0.0) - (cost.handling_ns or 0.0), 0.0)


def _take_server_totals(cost: RpcCost, served: list[Group]) -> None:
    cost.handling_ns = _per(served, "total_ns", "count")
    cost.queue_ns = _per(served, "queue_ns", "queued")


def _per(groups: list[Group], amount: str, count: str) -> float | None:
    return total(groups, amount) / total(groups, count) if total(groups, count) else None
