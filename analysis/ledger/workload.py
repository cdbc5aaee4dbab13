"""One traced run's time per unit of work, by bucket and call path. See docs/method.md."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kptiprof.analysis.ledger.account import Account, ThreadGroup, cpu_times
from kptiprof.analysis.ledger.working import (
    counters_of,
    mark_working,
    only_launchers,
    thread_totals,
)
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import Span, positions_in_sorted, ratio, sum_by
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Positions, groups_of
from kptiprof.analysis.stacks.frames import Entry, Frames
from kptiprof.analysis.stacks.index import StackIndex, index_of
from kptiprof.analysis.stacks.merging import StandIns, Use, merge_light_callees
from kptiprof.analysis.stacks.pruning import has_too_many
from kptiprof.analysis.stacks.samples import Samples
from kptiprof.analysis.stacks.table import stacks_of
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

_Key = TypeVar("_Key")


@dataclass(kw_only=True)
class WorkloadAccount(Account):
    """Times and `counts` are per unit of work, and are means over the working threads.

    `totals` and `syscalls` are per unit of work too, but summed over all the workload's threads.
    """

    span: Span
    threads: pd.DataFrame
    stacks: StackIndex
    counts: dict[str, float] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)
    syscalls: dict[str, float] = field(default_factory=dict)
    bytes: float = 0.0  # that the syscalls moved, per unit of work
    samples: float = 0.0
    concurrency: float = 0.0  # the mean number of working threads alive
    working_cpu_ns: float = 0.0  # their sum per unit of work, with the probes
    only_launchers: bool = False  # the ranks were not traced
    merged_stacks: int = 0  # of its recording, whose light callees were merged
    # Where any were, for `diff`: the on-CPU time again, by process, syscall and last function.
    by_function: dict[Entry, float] = field(default_factory=lambda: defaultdict(float))
    # The samples in the syscall probes, by syscall.
    syscall_probes: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def enter(self, entry: Entry, ns: float) -> None:
        super().enter(entry, ns)
        if entry[0] == frames.SYSCALL_PROBES:
            self.syscall_probes[entry[1][-1]] += ns

    @property
    def peer_wait_ns(self) -> float:
        return sum(ns for entry, ns in self.entries.items() if frames.is_peer_wait(*entry))

    def move_to_probe(self, probe: str, ns: float, chosen: Callable[[str, Frames], bool]) -> float:
        left = super().move_to_probe(probe, ns, chosen)
        for entry in (entry for entry in self.by_function if chosen(*entry)):
            self.by_function[entry] *= left
        return left

    @property
    def all_cpu_ns(self) -> float:
        """The on-CPU buckets summed over the working threads, however many were at work when."""
        mean_ns = self.counts["cpu_ns"]
        return mean_ns and self.bucket_ns(*frames.ON_CPU) * self.working_cpu_ns / mean_ns

    @property
    def record(self) -> RunRecord:
        return self.span.record

    @property
    def ns_per_sample(self) -> float:
        return self.counts["cpu_ns"] / max(self.samples, 1.0)


def open_accounts(spans: Sequence[Span], to_compare: bool = True) -> list[WorkloadAccount]:
    """Give the traced spans of both sides at once, so that the same threads count in all."""
    threads = [thread_totals(span) for span in spans]
    mark_working(threads, spans)
    keepers = []
    for span, totals in zip(spans, threads, strict=True):
        recording = span.record.recording
        own = (each.record.pool.samples for each in spans if each.record.recording is recording)
        keepers.append(_Bookkeeper(span, totals, index_of(stacks_of(recording), tuple(own))))
    sizes = map(len, {keeper.stacks.table for keeper in keepers})
    stand_ins = {}
    if has_too_many(sizes) and not any(span.record.every_stack for span in spans):
        stand_ins = merge_light_callees([keeper.use() for keeper in keepers])
    return [keeper.enter(stand_ins.get(keeper.stacks), to_compare) for keeper in keepers]


class _Bookkeeper:
    def __init__(self, span: Span, threads: pd.DataFrame, stacks: StackIndex) -> None:
        no_ranks = only_launchers(threads) or span.record.pool.missed_the_job
        self.account = WorkloadAccount(
            span=span, threads=threads, stacks=stacks, only_launchers=no_ranks
        )
        self._span = span
        self.stacks = stacks
        self._working = threads[threads["working"].to_numpy()]
        self._processes, ids = np.unique(self._working["process"].tolist(), return_inverse=True)
        self._process_ids = np.append(ids, -1)
        times = span.thread_time()
        processes = self._processes_at(times.threads)
        self._weights = self._slice_weights(
            times.positions, times.counters * (processes >= 0)[:, None]
        )
        weighted = times.counters * self._weights[times.positions][:, None]
        sums = sum_by(processes, weighted, len(self._processes))
        # Counter -> process name -> amount per unit of work.
        self._by_process: dict[str, dict[str, float]] = {
            counter: dict(zip(self._processes.tolist(), column.tolist(), strict=True))
            for counter, column in zip(THREAD_COUNTERS, sums.T, strict=True)
        }
        self._count()
        self._samples = span.record.pool.samples
        cells = self._samples.cells
        at_home = cells["node"].to_numpy() == span.record.pool.home
        self._cell_processes = np.where(at_home, self._processes_of(cells), -1)
        self._cell_weights = span.per_row(cells, self._weights) * (self._cell_processes >= 0)
        taken = cells["count"].to_numpy() * span.shares_of(cells)
        self.account.samples = float(taken[self._cell_processes >= 0].sum())
        self._waits = span.table("waits")
        self._wait_processes = self._processes_of(self._waits)
        self._wait_ns = self._waits["blocked_ns"].to_numpy() * (self._wait_processes >= 0)
        self._wait_ns = self._wait_ns * span.per_row(self._waits, self._weights)

    def use(self) -> Use:
        sampled = self._samples.stacks, self._samples.per_location(self._cell_weights)
        return Use(self.stacks, sampled, (self._waits["stack"].to_numpy(), self._wait_ns))

    def enter(self, stand_ins: StandIns | None, to_compare: bool) -> WorkloadAccount:
        account, samples, waited = self.account, self._samples, self._waits["stack"].to_numpy()
        if stand_ins:
            account.merged_stacks = stand_ins.merged
            rows = self.stacks.table.rows(samples.stacks)
            if to_compare:
                by_function = samples.with_stacks(self.stacks.by_function[rows])
                for entry, ns in self._cpu_times(by_function):
                    if entry[0] in frames.ON_CPU:
                        account.by_function[entry] += ns
            samples = samples.with_stacks(stand_ins.sampled[rows])
            waited = stand_ins.waiting[self.stacks.table.rows(waited)]
        for entry, ns in self._cpu_times(samples):
            account.enter(entry, ns)
        self._enter_blocked_time(waited)
        self._enter_the_rest()
        return account

    def _processes_of(self, rows: pd.DataFrame) -> NDArray[np.intp]:
        """For each row, a position in `_processes`; -1 where its thread is not working."""
        return self._processes_at(rows["thread"].to_numpy())

    def _processes_at(self, threads: Positions) -> NDArray[np.intp]:
        positions = positions_in_sorted(self._working.index.to_numpy(), threads)
        return np.asarray(self._process_ids[positions])

    def _slice_weights(self, positions: Positions, counters: Floats) -> Floats:
        """Turns a slice's thread time into wall time per unit: one over the threads at work."""
        slices = self._span.slices
        start, end, share = (slices[name].to_numpy() for name in ("start_ns", "end_ns", "share"))
        staffed = _staffed_until(self._working)
        staffed_ns = sum(
            np.interp(end.clip(*interval), *staffed) - np.interp(start.clip(*interval), *staffed)
            for interval in self._span.intervals
        )
        life_ns = counters[:, [name.endswith("_ns") for name in THREAD_COUNTERS]].sum(axis=1)
        thread_ns = sum_by(positions, life_ns, len(slices))
        if np.sum(staffed_ns):
            self.account.concurrency = float(thread_ns @ share / np.sum(staffed_ns))
        return ratio(staffed_ns, thread_ns) / self._span.work

    def _weighted_waits(self, stacks: Positions) -> dict[tuple[Any, ...], float]:
        """Per unit of work, by process name, syscall, whether thinned, and stack."""
        kept = np.flatnonzero(self._wait_ns > 0)
        calls, names = pd.factorize(self._waits["syscall"])
        columns = self._wait_processes, calls, self._waits["thinned"].to_numpy(), stacks
        groups, examples = groups_of(*(column[kept] for column in columns))
        process, call, thinned, stack = (column[kept[examples]] for column in columns)
        keys = self._processes[process], names.to_numpy()[call], thinned, stack
        sums = np.bincount(groups, self._wait_ns[kept]).tolist()
        return dict(zip(zip(*(key.tolist() for key in keys), strict=True), sums, strict=True))

    def _count(self) -> None:
        account, span = self.account, self._span
        account.counts = {name: sum(self._by_process[name].values()) for name in THREAD_COUNTERS}
        totals = counters_of(account.threads).sum(axis=0) / span.work
        account.totals = dict(zip(THREAD_COUNTERS, totals.tolist(), strict=True))
        calls = span.table("syscalls")
        shares = span.shares_of(calls)
        counts = calls["count"].to_numpy() * shares / span.work
        account.working_cpu_ns = float(self._working["cpu_ns"].sum()) / span.work
        account.bytes = float(calls["bytes"].to_numpy() @ shares) / span.work
        account.syscalls = _totals(
            calls["name"].to_numpy()[counts > 0], counts[counts > 0].tolist()
        )

    def _cpu_times(self, samples: Samples) -> Iterator[tuple[Entry, float]]:
        cpu_ns = self._by_process["cpu_ns"]
        sums = samples.sums_by_site(self._cell_processes, self._cell_weights)
        times = cpu_times(list(map(ThreadGroup, cpu_ns)), list(cpu_ns.values()), sums, self.stacks)
        return ((entry, ns) for _, entry, ns in times)

    def _enter_blocked_time(self, stacks: Positions) -> None:
        waits = self._weighted_waits(stacks)
        # A wait is filed in the slice where it ends, so the scheduler's total is the authority.
        blocked_ns = self._by_process["blocked_ns"]
        filed_ns = _totals((key[0] for key in waits), waits.values())
        kind_ns = _totals((key[:3] for key in waits), waits.values())
        for (process, syscall, thinned, stack), ns in waits.items():
            # A thread that blocks very often has only some stacks, which stand for its other waits.
            all_ns = kind_ns[process, syscall, thinned]
            known_ns = all_ns - waits.get((process, syscall, thinned, 0), 0.0)
            if thinned and known_ns > 0:
                ns *= all_ns / known_ns if stack else 0.0
            if ns:
                path = _path(process, syscall, *self.stacks.waiting(stack))
                shrink = min(1.0, blocked_ns[process] / filed_ns[process])
                self.account.entries[frames.WAIT, path] += ns * shrink
        for process, ns in blocked_ns.items():
            if (unfiled_ns := ns - filed_ns.get(process, 0.0)) > ns * 1e-9:
                self.account.entries[frames.WAIT, (process, frames.UNKNOWN)] += unfiled_ns

    def _enter_the_rest(self) -> None:
        account = self.account
        for process, ns in self._by_process["runnable_ns"].items():
            account.entries[frames.RUN_QUEUE, (process,)] += ns
        unstaffed_ns = self._span.ns_per_unit - account.total_ns - account.probe_ns
        if unstaffed_ns > 0:
            root = min(self._processes.tolist(), default=frames.UNKNOWN)
            account.entries[frames.WAIT, (root, frames.UNSTAFFED_FRAME)] += unstaffed_ns


def _totals(keys: Iterable[_Key], amounts: Iterable[float]) -> dict[_Key, float]:
    totals: dict[_Key, float] = {}
    for key, amount in zip(keys, amounts, strict=True):
        totals[key] = totals.get(key, 0.0) + amount
    return totals


def _path(*names: str) -> Frames:
    return tuple(filter(None, names))


def _staffed_until(threads: pd.DataFrame) -> tuple[list[float], list[float]]:
    """Points of the curve from a moment to the time before it with a working thread alive."""
    moments, staffed = [0.0], [0.0]
    for start, end in sorted(zip(threads["start_ns"], threads["end_ns"], strict=True)):
        start = max(start, moments[-1])
        if end > start:
            moments += [start, end]
            staffed += [staffed[-1], staffed[-1] + end - start]
    return moments, staffed
