"""The bpftrace back end: runs the script that `kptiprof probes --emit bpftrace` would write."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from kptiprof.tracer.backends.bpftrace_json import NAME, BpftraceOutput
from kptiprof.tracer.backends.bpftrace_script import ANY_TARGET, MAP_KEYS, Script, key_limit
from kptiprof.tracer.backends.child import KEEPER, Child, runner_for
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.backends.kernel_symbols import kernel_functions, matching
from kptiprof.tracer.backends.probing import REFUSALS
from kptiprof.tracer.backends.programs import find_program, last_words
from kptiprof.tracer.backends.syscall_names import abi_of
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError

_KPROBES = Path("/sys/bus/event_source/devices/kprobe")
_MOST_FUNCTIONS = 240  # bpftrace attaches at most 512 probes


class BpftraceTracer:
    def __init__(self, options: TraceOptions, target: Target, capture: IO[bytes]) -> None:
        self._target, self._writer, self._stopped = target, StreamWriter(capture), False
        self._keys, probing = options.map_entries or MAP_KEYS, options.probing
        runner = runner_for(NAME, key_limit(self._keys))
        self._modules = kernel_functions()
        self._wants_functions = bool(probing.own or probing.functions)
        self._found = {
            request: matching(request, self._modules) if _KPROBES.exists() else []
            for request in (*probing.own, *probing.functions)
        }
        functions = list(dict.fromkeys(name for names in self._found.values() for name in names))
        if len(functions) > _MOST_FUNCTIONS:
            raise KptiprofError(
                f"{len(functions)} functions match, and bpftrace can probe {_MOST_FUNCTIONS}.",
                "Choose fewer with --probes and --probe.",
            )
        script = Script(
            abi=abi_of(os.uname().machine),
            packs=probing.packs,
            functions=functions,
            frequency_hz=options.frequency_hz,
            followed="@followed[tid]" if target.roots else ANY_TARGET,
            while_command_runs=not target.launcher,
            seeds=[tid for pid in target.pids for tid in _threads_of(pid)],
        )
        with tempfile.NamedTemporaryFile("w", prefix="kptiprof-", suffix=".bt") as file:
            file.write(script.text())
            file.flush()
            command = [find_program(NAME), "-f", "json", "-c", KEEPER, file.name]
            command += [str(target.launcher or 0)]
            self._child = Child([*runner, *command], key_limit(self._keys))
            # BEGIN's line is printed only once every probe is attached.
            if not self._child.await_line(lambda line, _: line.startswith(b'{"type": "printf"')):
                status = self._child.end()
                raise _refusal(self._child.said, status)
        self.ready = stream.Ready(
            stream.STREAM_VERSION,
            "cpu-clock",
            options.frequency_hz,
            time.monotonic_ns(),
            time.time_ns(),
        )

    @property
    def running(self) -> bool:
        return self._child.running

    def require(self, requests: Iterable[str]) -> None:
        for request in requests:
            if not self._found[request]:
                reason = (
                    REFUSALS["no-symbol"] if _KPROBES.exists() else "this kernel has no kprobes"
                )
                raise KptiprofError(
                    f"Cannot probe {request}: {reason}.", "Correct --probe, or leave it out."
                )

    def stop(self, calibrate: bool) -> None:
        if self._stopped:
            return
        self._stopped, end_ns = True, time.monotonic_ns()
        self._child.end()
        self._writer.write(self.ready, stream.Source(NAME, []))
        if self._wants_functions and not any(self._found.values()):
            self._writer.write(stream.Fallback("function-probes"))
        try:
            lines = self._child.output.decode(errors="replace").split("\n")
            output = BpftraceOutput(lines, "bpftrace's output", self._keys)
            output.ahead_ns = _clock_lead_ns(output.start_ns - self.ready.monotonic_ns)
            output.write(self._writer, bool(self._target.roots), self._modules, end_ns)
        except KptiprofError as error:
            # Without its end the capture marks the run partial, and the run's timings are kept.
            print(f"kptiprof: {error.problem} {last_words(self._child.said, 1)}", file=sys.stderr)


def _clock_lead_ns(roughly_ns: int) -> int:
    """Where the kernel lets it, bpftrace reads the clock that runs on during a suspend."""
    suspended_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()
    return min((0, suspended_ns), key=lambda ns: abs(ns - roughly_ns))


def _threads_of(pid: int) -> list[int]:
    return [int(task.name) for task in Path(f"/proc/{pid}/task").glob("[0-9]*")]


def _refusal(output: bytes, status: int) -> KptiprofError:
    if b"as the root user" in output:
        return KptiprofError("bpftrace runs only as root.", "Run `sudo -v` and try again.")
    if b"tracepoint not found" in output:
        return KptiprofError(
            "bpftrace cannot find the kernel's tracepoints.",
            "As root: mount -t tracefs tracefs /sys/kernel/tracing",
        )
    errors = re.sub(rb"(?m)^WARNING: .*", b"", output)
    return KptiprofError(
        f"bpftrace ended with status {status} before its probes attached.", last_words(errors)
    )
