"""Counts a command's hardware events beside whichever back end traces it."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from kptiprof.tracer.backends.collector import TraceOptions, Tracing
from kptiprof.tracer.backends.event_names import GENERIC, PMUS, UnknownEvent, counters_for
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.events import MITIGATION_EVENTS

MITIGATIONS = "mitigations"
_USUAL = tuple(each[-1] for each in MITIGATION_EVENTS if each[-1] in GENERIC)
_MOST_COUNTERS = 128  # MAX_COUNTERS in the collector
# The terms of `cpu/event=0x3c,umask=0/` have commas too.
_NAME = re.compile(r"(?:/[^/]*/|[^,])+")
_END = b'["end"]\n'


def has_pmu() -> bool:
    return any(PMUS.glob("*/events/cpu[-_]cycles"))


def choose_events(text: str | None) -> tuple[str, ...] | None:
    """None and `mitigations` are left to the machine that runs the command: it may be a guest."""
    if text is None:
        return None
    names = (name.strip() for name in _NAME.findall(text))
    events = tuple(dict.fromkeys(name for name in names if name not in ("", "none")))
    if re.search(r"[{}*?\[]", text):
        raise KptiprofError(
            "--count takes single events, not groups or patterns.",
            "Name each one. They take turns where the CPU has too few counters.",
        )
    _check_number(sum(len(counters_for(name)) for name in events if name != MITIGATIONS))
    return events


def _check_number(counters: int) -> None:
    if counters > _MOST_COUNTERS:
        raise KptiprofError(
            f"Those events need {counters} counters, and the limit is {_MOST_COUNTERS}.",
            "Give --count fewer.",
        )


def mitigation_events() -> list[str]:
    """Of each kind, the best that this CPU has. Without perf, the kernel's generic ones."""
    best = (next(filter(_is_known, names), None) for names in MITIGATION_EVENTS)
    return list(filter(None, best))


def _is_known(name: str) -> bool:
    try:
        return bool(counters_for(name))
    except UnknownEvent:
        return False


def _spelt_out(events: Sequence[str] | None) -> list[str]:
    if events is None:
        return list(_USUAL * has_pmu())
    sets = (mitigation_events() if name == MITIGATIONS else [name] for name in events)
    return list(dict.fromkeys(name for names in sets for name in names))


@contextmanager
def counting_events(options: TraceOptions, target: Target, capture: IO[bytes]) -> Iterator[None]:
    """The back end must have finished `capture` by the end of the block."""
    events = _spelt_out(options.events) if target.launcher and options.job_of is None else []
    if not events:
        yield
        return
    wanted = [(name, each) for name in events for each in counters_for(name)]
    _check_number(len(wanted))
    requests = [
        f"--count={c.type}:{c.config}:{c.config1}:{c.config2}:{c.mode}:{name}" for name, c in wanted
    ]
    lines = io.BytesIO()
    with Tracing([f"--await-exec={target.launcher}", *requests], lines):
        yield
    decoded = map(stream.decode_line, lines.getvalue().splitlines())
    counts = over_all_cores(line for line in decoded if isinstance(line, stream.Count))
    counted = {(each.event, each.mode) for each in counts if each.running_ns > 0}
    missed = [stream.Fallback("event-counts")] * any((n, c.mode) not in counted for n, c in wanted)
    with suppress(OSError):
        capture.flush()
        if os.pread(capture.fileno(), len(_END), max(capture.tell() - len(_END), 0)) == _END:
            StreamWriter(capture).write(*counts, *missed, stream.End())


def over_all_cores(counts: Iterable[stream.Count]) -> list[stream.Count]:
    """Each kind of core has its own counter, which runs only while the thread is on that kind."""
    parts: dict[tuple[str, str], list[stream.Count]] = defaultdict(list)
    for each in counts:
        parts[each.event, each.mode].append(each)
    return [
        stream.Count(
            *key,
            sum(each.count for each in own),
            max(each.enabled_ns for each in own),
            sum(each.running_ns for each in own),
        )
        for key, own in parts.items()
    ]
