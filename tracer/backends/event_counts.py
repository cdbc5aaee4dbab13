"""Counts a command's hardware events beside whichever back end traces it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from kptiprof.tracer.backends.collector import TraceOptions, Tracing
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError

HARDWARE = ("cycles", "instructions", "branch-misses", "dTLB-load-misses", "iTLB-load-misses")
SOFTWARE = ("page-faults", "context-switches", "cpu-migrations")
_END = b'["end"]\n'


def has_pmu() -> bool:
    return any(Path("/sys/bus/event_source/devices").glob("*/events/cpu[-_]cycles"))


def choose_events(text: str | None) -> tuple[str, ...] | None:
    """None leaves it to the machine that runs the command, which may be a guest."""
    if text is None:
        return None
    names = [name for name in map(str.strip, text.split(",")) if name not in ("", "none")]
    if unknown := [name for name in names if name not in HARDWARE + SOFTWARE]:
        raise KptiprofError(
            f"--count does not know {unknown[0]}.",
            f"Choose from {', '.join(HARDWARE + SOFTWARE)}, or give none.",
        )
    return tuple(dict.fromkeys(names))


@contextmanager
def counting_events(options: TraceOptions, target: Target, capture: IO[bytes]) -> Iterator[None]:
    """The back end must have finished `capture` by the end of the block."""
    events = HARDWARE * has_pmu() if options.events is None else options.events
    if not (events and target.launcher) or options.job_of is not None:
        yield
        return
    lines = io.BytesIO()
    with Tracing([f"--await-exec={target.launcher}", *(f"--count={e}" for e in events)], lines):
        yield
    decoded = map(stream.decode_line, lines.getvalue().splitlines())
    counts = [line for line in decoded if isinstance(line, stream.Count)]
    counted = sum(each.running_ns > 0 for each in counts)
    missed = [stream.Fallback("event-counts")] * (counted < 2 * len(events))
    with suppress(OSError):
        capture.flush()
        if os.pread(capture.fileno(), len(_END), max(capture.tell() - len(_END), 0)) == _END:
            StreamWriter(capture).write(*counts, *missed, stream.End())
