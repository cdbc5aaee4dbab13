"""Starts the back end that was asked for, or the best one that works."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO
from weakref import WeakKeyDictionary

from kptiprof.tracer.backends.bcc import start_with_headers
from kptiprof.tracer.backends.bpftrace import BpftraceTracer
from kptiprof.tracer.backends.collector import TraceOptions, Tracing, try_tracing
from kptiprof.tracer.backends.event_counts import counting_events
from kptiprof.tracer.backends.interface import Target, Tracer
from kptiprof.tracer.backends.perf import PerfTracer
from kptiprof.tracer.backends.refusals import Conditions
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording import gaps
from kptiprof.tracer.system.bundled import WORKLOAD
from kptiprof.tracer.system.relay import Relay
from kptiprof.tracer.system.workload import Workload, resolve_command

LIBBPF = "libbpf"
KERNEL_BTF = Path("/sys/kernel/btf/vmlinux")
_TRIAL_COMMAND = (WORKLOAD, "stat", "--path", "/", "--seconds", "0.05")


def _start_collector(options: TraceOptions, target: Target, capture: IO[bytes]) -> Tracer:
    return Tracing([*target.arguments(), *options.arguments()], capture)


# Best first.
BACKENDS: dict[str, Callable[[TraceOptions, Target, IO[bytes]], Tracer]] = {
    LIBBPF: _start_collector,
    "bcc": start_with_headers,
    "bpftrace": BpftraceTracer,
    "perf": PerfTracer,
}


@dataclass(frozen=True)
class Trial:
    """What came of tracing a short command of our own."""

    backend: str
    refusal: KptiprofError | None = None
    unmeasured: tuple[str, ...] = ()

    @property
    def suffices(self) -> bool:
        """Without the kernel's stacks no mitigation can be found, so that is never a default."""
        return self.refusal is None and gaps.KERNEL_STACKS not in self.unmeasured


# The back end that took the collector's place, so that all the runs of a plan share one.
_substitutes: WeakKeyDictionary[TraceOptions, str] = WeakKeyDictionary()


@contextmanager
def start_tracing(options: TraceOptions, target: Target, capture: IO[bytes]) -> Iterator[Tracer]:
    name = _substitutes.get(options, options.backend)
    try:
        tracer = BACKENDS[name](options, target, capture)
    except KptiprofError as refusal:
        if options in _substitutes or not options.may_fall_back or options.job_of is not None:
            raise
        name = _fall_back(options, refusal)
        capture.seek(0)
        capture.truncate()
        tracer = BACKENDS[name](options, target, capture)
    with ExitStack() as cleanup:
        try:
            tracer.require(options.probing.own)
            cleanup.enter_context(counting_events(options, target, capture))
            yield tracer
        finally:
            tracer.stop(calibrate=False)


def check_tracing(options: TraceOptions) -> None:
    """Raises unless `start_tracing` would work."""
    if options.backend != LIBBPF:
        if refusal := try_backend(options.backend, options).refusal:
            raise refusal
        return
    try:
        try_tracing(replace(options, probing=replace(options.probing, own=())))
    except KptiprofError as refusal:
        if not options.may_fall_back:
            raise
        if options not in _substitutes:
            _fall_back(options, refusal)
    else:
        if options.probing.own:  # a function that does not exist is no reason to fall back
            try_tracing(options)


def _fall_back(options: TraceOptions, refusal: KptiprofError) -> str:
    if Conditions.here().lockdown == "confidentiality":  # it stops them all
        raise refusal
    for name in list(BACKENDS)[1:]:
        if name == "bcc" and KERNEL_BTF.exists():  # it would fail as the collector did
            continue
        trial = try_backend(name, options)
        if trial.suffices:
            print(f"kptiprof: {refusal.problem} Using the {name} back end.", file=sys.stderr)
            _substitutes[options] = name
            return name
        if trial.refusal is None:
            refusal.cure += f"\n`--backend {name}` works as things are, but sees only user code."
    refusal.cure += "\nNo other back end can stand in; `kptiprof doctor` says what each one lacks."
    raise refusal


def try_backend(name: str, options: TraceOptions) -> Trial:
    relay = Relay(quiet=True)
    try:
        with (
            tempfile.TemporaryFile() as capture,
            closing(Workload(resolve_command(_TRIAL_COMMAND), (), None, relay)) as workload,
        ):
            tracer = BACKENDS[name](options, Target(launcher=workload.pid), capture)
            try:
                tracer.require(options.probing.own)
                workload.release()
                workload.wait()
            finally:
                tracer.stop(calibrate=False)
            capture.seek(0)
            lines = list(map(stream.decode_line, capture))
    except KptiprofError as refusal:
        return Trial(name, refusal)
    finally:
        relay.finish()
    if not any(isinstance(line, stream.Thread) for line in lines):
        cure = "In a container, record on the host or choose another --backend."
        return Trial(name, KptiprofError(f"{name} started, but saw nothing of a command.", cure))
    sources = [line for line in lines if isinstance(line, stream.Source)]
    return Trial(name, unmeasured=tuple(sources[-1].unmeasured) if sources else ())
