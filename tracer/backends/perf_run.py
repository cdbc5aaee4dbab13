"""Turns one run's perf records and counts into threads, time slices and samples."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kptiprof.tracer.backends.call_sites import CallSites, syscall_in
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.backends.perf_counts import ALL_CALLS, FAULTS, SYSCALL_EVENT, Interval
from kptiprof.tracer.backends.perf_script import Frame, Record
from kptiprof.tracer.backends.symbol_names import UNKNOWN
from kptiprof.tracer.backends.syscall_names import syscall_numbered
from kptiprof.tracer.backends.writer import StreamWriter, as_sent
from kptiprof.tracer.capture import stream
from kptiprof.tracer.system.bundled import LAUNCHER
from kptiprof.tracer.system.privilege import process_status

OTHER_CALLS = "[other]"
_TASK = re.compile(r"\((\d+):(\d+)\)")
_NEW_NAME = re.compile(r"(?:exec)?: (.*):(\d+)/(\d+)$")
_NUMBER = re.compile(r"NR (-?\d+)")
_Sample = tuple[int, int, tuple[Frame, ...], tuple[Frame, ...]]  # slice, thread, user leaf, kernel


@dataclass
class _Thread:
    id: int
    pid: int
    tid: int
    name: str
    start_ns: int
    since_ns: int
    running: bool | None = None  # None until a record shows it
    end_ns: int = 0
    has_user_side: bool = False


class PerfRun:
    """`bounds` are the first slice's start and each slice's end."""

    def __init__(self, target: Target, abi: str, bounds: list[int], period_ns: float) -> None:
        self.event = ""
        self.has_switches = self.has_preemptions = False
        self._target, self._abi, self._bounds, self._period_ns = target, abi, bounds, period_ns
        self._threads: list[_Thread] = []
        self._by_tid: dict[int, _Thread] = {}
        self._times: dict[int, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._samples: Counter[_Sample] = Counter()
        self._calls: dict[int, Counter[str]] = defaultdict(Counter)
        self._launcher_calls = 0

    def read(self, records: Iterable[Record], on_our_clock: bool) -> None:
        shift_ns = 0 if on_our_clock else None
        for record in records:
            if not record.time_ns or record.tid <= 0:  # from before the start, or the idle task
                continue
            if shift_ns is None:
                shift_ns = self._bounds[0] - record.time_ns
            now_ns = max(record.time_ns + shift_ns, self._bounds[0])
            if now_ns <= self._bounds[-1]:
                self._take(record, now_ns)
        for thread in self._threads:
            self._advance(thread, thread.end_ns or self._bounds[-1], thread.running)

    @property
    def has_nameless_kernel(self) -> bool:
        """As when kptr_restrict hides the symbols."""
        return {frame.name for *_, kernel in self._samples for frame in kernel} == {UNKNOWN}

    def _slice_at(self, ns: int) -> int:
        return min(bisect_right(self._bounds, ns), len(self._bounds) - 1) - 1

    def _begin(self, pid: int, tid: int, name: str, ns: int) -> _Thread:
        self._threads.append(_Thread(len(self._threads), pid, tid, name, ns, ns))
        self._by_tid[tid] = self._threads[-1]
        return self._threads[-1]

    def _take(self, record: Record, now_ns: int) -> None:
        kind = record.event.removeprefix("PERF_RECORD_")
        thread = self._by_tid.get(record.tid)
        is_exec = kind == "COMM" and record.detail.startswith("exec")
        # A second thread that calls exec goes on under the tid of the first, which has ended.
        if thread is None or (thread.end_ns and is_exec):
            start_ns = now_ns if thread or self._target.launcher else self._bounds[0]
            thread = self._begin(record.pid, record.tid, record.name, start_ns)
        if is_exec:
            for other in self._threads:
                if other.pid == thread.pid and other is not thread:
                    other.end_ns = other.end_ns or now_ns
        if thread.end_ns:
            return
        if kind.startswith("SWITCH"):
            self._switch(thread, record.detail, now_ns)
            return
        self._advance(thread, now_ns, running=True)
        if kind == "FORK" and (child := _TASK.match(record.detail)):
            self._begin(int(child[1]), int(child[2]), thread.name, now_ns).running = False
        elif kind == "EXIT":
            thread.end_ns = now_ns
        elif kind == "COMM" and (renamed := _NEW_NAME.match(record.detail)):
            self._by_tid.get(int(renamed[3]), thread).name = renamed[1]
        elif kind == SYSCALL_EVENT and (number := _NUMBER.match(record.detail)):
            self._count_call(thread, int(number[1]), now_ns)
        elif record.is_sample:
            self._sample(thread, record, now_ns)

    def _switch(self, thread: _Thread, detail: str, now_ns: int) -> None:
        self.has_switches, leaves = True, detail.startswith("OUT")
        self._advance(thread, now_ns, running=leaves)
        thread.running = not leaves
        if leaves:
            preempted = detail.startswith("OUT preempt")
            self.has_preemptions |= preempted
            counter = "involuntary_switches" if preempted else "voluntary_switches"
            self._times[self._slice_at(now_ns)][thread.id][counter] += 1

    def _advance(self, thread: _Thread, now_ns: int, running: bool | None) -> None:
        """Enters the time since the thread's last record, during which it was `running` or not."""
        counter = "cpu_ns" if running and thread.running is not False else "blocked_ns"
        while thread.since_ns < now_ns:
            at = self._slice_at(thread.since_ns)
            until_ns = min(now_ns, self._bounds[at + 1])
            self._times[at][thread.id][counter] += until_ns - thread.since_ns
            thread.since_ns = until_ns
        thread.running = running

    def _count_call(self, thread: _Thread, number: int, now_ns: int) -> None:
        if thread.tid == self._target.launcher and thread.name == LAUNCHER[:15]:
            self._launcher_calls += 1  # the exec that starts the workload
        else:
            self._calls[self._slice_at(now_ns)][syscall_numbered(self._abi, number).name] += 1

    def _sample(self, thread: _Thread, record: Record, now_ns: int) -> None:
        user, kernel = record.split()
        # Without cycles, a newer perf falls back to this name for the same timer.
        self.event = record.event.replace("task-clock", "cpu-clock")
        thread.has_user_side |= bool(user)
        names = tuple(Frame(0, frame.name, frame.object, True) for frame in kernel)
        self._samples[self._slice_at(now_ns), thread.id, tuple(user[-1:]), names] += 1

    def write(self, writer: StreamWriter, intervals: list[Interval]) -> None:
        sampled: Counter[tuple[int, int]] = Counter()
        for (at, thread, _, _), count in self._samples.items():
            sampled[at, thread] += count
        if not self.has_switches:
            self._time_by_samples(sampled)
        self._write_samples(writer)
        if self.event.endswith(":u"):
            self._write_kernel_share(writer, sampled)
        self._write_counts(writer, intervals)
        for at, threads in self._times.items():
            for thread_id, counters in threads.items():
                writer.time(at, thread_id, counters)
        for each in self._threads:
            identity = (each.id, each.pid, each.tid, as_sent(each.name), self._kind(each))
            writer.write(stream.Thread(*identity, each.start_ns, each.end_ns))

    def _kind(self, thread: _Thread) -> str:
        if self._target.roots:
            return "workload"
        has_memory = thread.has_user_side or "VmSize" in process_status(thread.pid)
        return "other" if has_memory or (thread.end_ns and "/" not in thread.name) else "kernel"

    def _time_by_samples(self, sampled: Counter[tuple[int, int]]) -> None:
        for at, threads in self._times.items():
            for thread, counters in threads.items():
                life_ns = counters["cpu_ns"] + counters["blocked_ns"]
                counters["cpu_ns"] = min(round(sampled[at, thread] * self._period_ns), life_ns)
                counters["blocked_ns"] = life_ns - counters["cpu_ns"]

    def _write_samples(self, writer: StreamWriter) -> None:
        sites = CallSites()
        for (_, _, user, kernel), count in self._samples.items():
            sites.learn(user, kernel, count)
        for (at, thread, user, kernel), count in self._samples.items():
            leaf = user[0] if user else Frame(0, UNKNOWN, "", False)
            at_site = sites.syscall_at(leaf)
            place = "kernel" if kernel else "user" if at_site is None else "return"
            syscall = syscall_in([frame.name for frame in kernel]) or at_site or ""
            stack = writer.stack((frame.name, frame.object) for frame in kernel)
            function = as_sent("" if leaf.name == UNKNOWN else leaf.name.partition("@")[0])
            where = (stack, writer.object(leaf.object), 0)
            writer.write(stream.Sample(at, thread, syscall, place, *where, count, function))

    def _write_kernel_share(self, writer: StreamWriter, sampled: Counter[tuple[int, int]]) -> None:
        """Samples that fall due in the kernel are withheld, so their number is what is missing."""
        owed: dict[int, float] = defaultdict(float)
        for at in sorted(self._times):
            for thread, counters in self._times[at].items():
                owed[thread] += counters["cpu_ns"] / self._period_ns - sampled[at, thread]
                if (count := int(owed[thread])) > 0:
                    writer.write(stream.Sample(at, thread, "", "kernel", 0, 0, 0, count))
                    owed[thread] -= count

    def _write_counts(self, writer: StreamWriter, intervals: list[Interval]) -> None:
        calls = self._calls
        for interval in intervals:
            at = self._slice_at(max(interval.end_ns - 1, self._bounds[0]))
            calls[at] += self._within_run(interval)
        faults = {at: {name: own.pop(name, 0) for name in FAULTS} for at, own in calls.items()}
        all_calls = sum(own.pop(ALL_CALLS, 0) for own in calls.values()) - self._launcher_calls
        unnamed = all_calls - sum(own.total() for own in calls.values())
        # Where processes go on running, the two perfs do not start and stop on the same call.
        if unnamed > 0 and (self._target.launcher or unnamed > all_calls / 100):
            calls[min(calls)][OTHER_CALLS] = unnamed
        for at, own in calls.items():
            writer.write(
                *(stream.Syscall(at, self._abi, *row, 0, 0, 0, 0, []) for row in own.items())
            )
            for name, count in (faults[at] | {ALL_CALLS: own.total()}).items():
                self._share_out(at, name, count)

    def _within_run(self, interval: Interval) -> Counter[str]:
        """A command has no calls outside its run. Running processes are taken as steady."""
        if self._target.launcher:
            return interval.counts
        inside_ns = min(interval.end_ns, self._bounds[-1]) - max(interval.start_ns, self._bounds[0])
        share = max(inside_ns, 0) / max(interval.end_ns - interval.start_ns, 1)
        return Counter({name: round(count * share) for name, count in interval.counts.items()})

    def _share_out(self, at: int, name: str, count: int) -> None:
        """perf counts for all threads at once. The ledger needs rows, so CPU time decides."""
        if at not in self._times:
            at = min(self._times, key=lambda other: abs(other - at), default=at)
        threads = self._times[at].values()
        left_ns = sum(counters["cpu_ns"] + 1 for counters in threads)
        for counters in threads:
            share = count * (counters["cpu_ns"] + 1) // left_ns
            counters[name] += share
            count, left_ns = count - share, left_ns - counters["cpu_ns"] - 1
