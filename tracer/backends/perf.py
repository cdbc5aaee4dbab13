"""The perf back end: `perf record` for samples and switches, and `perf stat` for counts."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO

from kptiprof.tracer.backends.child import KEEPER, Child, runner_for
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.backends.event_counts import has_pmu
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.backends.perf_counts import (
    ALL_CALLS,
    SYSCALL_EVENT,
    Interval,
    PerfStat,
    common_calls,
)
from kptiprof.tracer.backends.perf_data import lost_chunks, script_lines
from kptiprof.tracer.backends.perf_run import PerfRun
from kptiprof.tracer.backends.perf_script import PerfScript
from kptiprof.tracer.backends.programs import find_program, last_words
from kptiprof.tracer.backends.refusals import Conditions
from kptiprof.tracer.backends.syscall_names import abi_of
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.scratch import scratch_folder
from kptiprof.tracer.recording import gaps

NAME = "perf"
_NEVER_MEASURED = (
    *(gaps.RUN_QUEUE, gaps.WAIT_STACKS, gaps.SYSCALL_RESULTS, gaps.THREAD_SYSCALLS),
    *(gaps.SWITCH_TIME, gaps.FUNCTIONS, gaps.RPCS, gaps.PROBE_COST),
)
_CLOCK, _SWITCHES, _RARE_CALLS = "clockid", "switch-events", "call-graph"
_SAMPLE_FIELDS = "comm,pid,tid,time,event,ip,sym,dso"
# As the collector's slices do.
_SLICES_PER_ELAPSED_TIME = 200
_LONGEST_SLICE_NS = 10**9


class PerfTracer:
    def __init__(self, options: TraceOptions, target: Target, capture: IO[bytes]) -> None:
        self._options, self._target, self._writer = options, target, StreamWriter(capture)
        self._abi, self._runner = abi_of(os.uname().machine), runner_for(NAME)
        self._perf = [*self._runner, find_program(NAME)]
        self._scope = ["-p", ",".join(map(str, target.roots))] if target.roots else ["-a"]
        self._stopped = False
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(scratch_folder("perf"))
            self._data = folder / "perf.data"
            self._stat = PerfStat(self._perf, self._scope, self._abi, options.slice_ms)
            cleanup.callback(self._stat.end)
            self._event = self._choose_event()
            self._record, self._features = self._start_record()
            cleanup.callback(self._record.end)
            self._cleanup = cleanup.pop_all()
        self.ready = stream.Ready(
            stream.STREAM_VERSION,
            self._event,
            options.frequency_hz,
            time.monotonic_ns(),
            time.time_ns(),
        )

    def _choose_event(self) -> str:
        """Where it has no cycles, perf takes the timer by itself."""
        conditions = Conditions.here(through_sudo="-n" in self._runner)
        has_tracepoints = ALL_CALLS in self._stat.names
        if not (conditions.is_root or has_tracepoints or conditions.perf_event_paranoid < "2"):
            return "cpu-clock:u"
        return "cpu-clock" if "cycles" in self._options.without else "cycles"

    def _start_record(self) -> tuple[Child, set[str]]:
        """Drops each feature that perf names as it fails, and at last all of them."""
        features = {
            _CLOCK: ["--clockid=CLOCK_MONOTONIC"],
            _SWITCHES: ["--switch-events"],
            "bpf-event": ["--no-bpf-event"],  # its thread takes a second to end
        }
        if ALL_CALLS in self._stat.names:
            others = " && ".join(f"id != {number}" for number in common_calls(self._abi))
            event = f"{SYSCALL_EVENT}/call-graph=no/"
            features[_RARE_CALLS] = ["-c", "1", "-e", event, "--filter", others]
        start = [*self._perf, "record", "-o", str(self._data), *self._scope, "-N", "-B"]
        start += ["-g"] * (not self._event.endswith(":u"))  # only the kernel's frames are kept
        hertz = self._options.frequency_hz
        while True:
            # -F would thin out the syscalls too.
            options = ["-e", f"{self._event}/freq={hertz}/"]
            if _RARE_CALLS not in features:
                options = ["-e", self._event, "-F", str(hertz)]
            options += [word for words in features.values() for word in words]
            child = Child([*start, *options, "--", KEEPER])
            if child.await_keeper():
                return child, set(features)
            child.end()
            if not features:
                raise _refusal(child.said)
            complaint = child.said.partition(b"sage:")[0].decode(errors="replace")
            named = [name for name in features if name in complaint]
            features = {name: features[name] for name in features if named and name not in named}

    @property
    def running(self) -> bool:
        return self._record.running

    def require(self, requests: Iterable[str]) -> None:
        for request in requests:
            raise KptiprofError(
                f"The perf back end cannot probe {request}: it has no function probes.",
                "Leave out --probe, or choose another --backend.",
            )

    def stop(self, calibrate: bool) -> None:
        if self._stopped:
            return
        self._stopped, end_ns = True, time.monotonic_ns()
        with self._cleanup:
            self._record.end()
            intervals = self._stat.stop()
            try:
                self._convert(intervals, end_ns)
            except KptiprofError as error:
                # Without its end the capture marks the run partial, and the run's timings are kept.
                said = last_words(self._record.said, 2)
                print(f"kptiprof: {error.problem} {said}", file=sys.stderr)

    def _convert(self, intervals: list[Interval], end_ns: int) -> None:
        options, start_ns = self._options, self.ready.monotonic_ns
        ends = [each.end_ns for each in intervals] or range(
            start_ns, end_ns, options.slice_ms * 10**6
        )
        bounds = _slice_bounds(start_ns, ends, end_ns)
        run = PerfRun(self._target, self._abi, bounds, 1e9 / options.frequency_hz)
        self._writer.write(self.ready, stream.Source(NAME, list(_NEVER_MEASURED)))
        said: list[bytes] = []
        fields = ["-F", f"hw:{_SAMPLE_FIELDS}", "-F", f"sw:{_SAMPLE_FIELDS}", "--show-task-events"]
        fields += ["-F", "trace:comm,pid,tid,time,event,trace"]
        fields += ["--show-switch-events"] * (_SWITCHES in self._features)
        script = PerfScript(script_lines(self._data, fields, said, self._runner))
        run.read(script, _CLOCK in self._features)

        timer = self._event if "clock" in self._event else "cycles" if has_pmu() else "cpu-clock"
        # A run that stays in the kernel gives an unprivileged perf no sample to name the event.
        self.ready.event = run.event = run.event or timer
        self._writer.write(self.ready, stream.Source(NAME, self._unmeasured(run)))
        if "cycles" not in self.ready.event:
            self._writer.write(stream.Fallback("cycles"))
        if _SWITCHES not in self._features:
            self._writer.write(stream.Fallback("perf-switches"))
        run.write(self._writer, intervals)
        self._writer.finish(bounds, {"perf_chunks": lost_chunks(said), "perf_lines": script.unread})

    def _unmeasured(self, run: PerfRun) -> list[str]:
        release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        tells_preemptions = _SWITCHES in self._features and (
            run.has_preemptions or release >= (4, 17)
        )
        lacks_kernel = self.ready.event.endswith(":u") or run.has_nameless_kernel
        lacking = {
            gaps.KERNEL_STACKS: lacks_kernel,
            gaps.SYSCALL_EXIT: lacks_kernel,
            gaps.SYSCALLS: ALL_CALLS not in self._stat.names,
            gaps.FAULTS: not self._stat.names,
            gaps.SWITCHES: not tells_preemptions,
            gaps.SLICES: _CLOCK not in self._features,
            gaps.KERNEL_THREADS: bool(self._target.roots),
        }
        return [*(name for name, lacks in lacking.items() if lacks), *_NEVER_MEASURED]


def _slice_bounds(start_ns: int, ends: Iterable[int], end_ns: int) -> list[int]:
    bounds = [start_ns]
    for ns in ends:
        least_ns = min((bounds[-1] - start_ns) // _SLICES_PER_ELAPSED_TIME, _LONGEST_SLICE_NS)
        if bounds[-1] + least_ns < ns < end_ns:
            bounds.append(ns)
    return [*bounds, end_ns]


def _refusal(output: bytes) -> KptiprofError:
    conditions = Conditions.here()
    if b"perf_event_paranoid" in output and not conditions.is_root:
        return KptiprofError(
            f"kernel.perf_event_paranoid={conditions.perf_event_paranoid} does not let this user "
            "run perf on that.",
            "Run `sudo -v` first. Otherwise your own commands need the setting 2 or less, their "
            "kernel side 1, and the whole machine 0.",
        )
    return KptiprofError("perf could not record.", last_words(output.partition(b" Usage:")[0]))
