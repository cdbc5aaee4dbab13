"""Turns an event's name into what the kernel wants for it. perf holds each CPU's tables."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kptiprof.tracer.backends.programs import ENVIRONMENT, find_program, last_words
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.text import read_or_empty

_HARDWARE, _SOFTWARE, _CACHE, _RAW = 0, 1, 3, 4  # enum perf_type_id
_CLOCKS = (0, 1)
_READ_MISSES = 1 << 16
# These are part of the kernel's ABI, so they need no perf.
GENERIC = {
    "cycles": (_HARDWARE, 0),
    "instructions": (_HARDWARE, 1),
    "branch-misses": (_HARDWARE, 5),
    "dTLB-load-misses": (_CACHE, 3 | _READ_MISSES),
    "iTLB-load-misses": (_CACHE, 4 | _READ_MISSES),
    "page-faults": (_SOFTWARE, 2),
    "context-switches": (_SOFTWARE, 3),
    "cpu-migrations": (_SOFTWARE, 4),
}
PMUS = Path("/sys/bus/event_source/devices")
_ATTRIBUTES = re.compile(r"(?ms)^perf_event_attr:\n(.*?)^-{8}")
# A union is printed as `{ bp_addr, config1 }`, and newer versions add a name after the number.
_FIELD = re.compile(r"(?m)^ +(?:\{ \w+, )?(\w+)(?: \})? +(0x[0-9a-f]+|\d+)")
_PERF_LIMIT_S = 60


@dataclass(frozen=True)
class Counter:
    """The fields of perf_event_attr. `mode` is "user", "kernel", or "all" if they are not split."""

    mode: str
    type: int
    config: int
    config1: int = 0
    config2: int = 0


class UnknownEvent(KptiprofError):
    pass


@cache
def counters_for(name: str) -> tuple[Counter, ...]:
    """One for each mode, and on a CPU with two kinds of core for each kind."""
    if name in GENERIC:
        return tuple(Counter(mode, *GENERIC[name]) for mode in ("user", "kernel"))
    counters = counters_in(_ask_perf(name))
    if not counters:
        raise UnknownEvent(f"perf does not know the event {name} here.", "`perf list` names them.")
    return counters


def _ask_perf(name: str) -> str:
    try:
        perf = find_program("perf")
    except KptiprofError as error:
        known = f"Without it, --count knows only {', '.join(GENERIC)}."
        raise UnknownEvent(
            f"{name} is for perf to look up, and {error.problem}", f"{error.cure} {known}"
        ) from None
    command = [perf, "stat", "-vv", f"--event={name}", "--", "true"]
    try:
        done = subprocess.run(
            command,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PERF_LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        raise KptiprofError(f"perf did not answer for the event {name}.", "Leave it out.") from None
    if (
        done.returncode
        and b"permission" in done.stderr.lower()
        and b"perf_event_attr" not in done.stderr
    ):
        raise UnknownEvent(
            f"perf may not look up {name}: {last_words(done.stderr)}", "Run as root."
        )
    return done.stderr.decode(errors="replace")


def counters_in(verbose_output: str) -> tuple[Counter, ...]:
    """perf prints an event again each time that it tries with less, so the first try counts."""
    tried: dict[tuple[int, ...], dict[str, int]] = {}
    for text in _ATTRIBUTES.findall(verbose_output):
        fields = {name: int(value, 0) for name, value in _FIELD.findall(text)}
        key = tuple(fields.get(name, 0) for name in ("type", "config", "config1", "config2"))
        tried.setdefault(key, fields)
    return tuple(
        Counter(mode, *key)
        for key, fields in tried.items()
        for mode in _modes(key[0], key[1], fields)
    )


def _modes(kind: int, config: int, fields: dict[str, int]) -> list[str]:
    """A clock or a tracepoint would count everything in both modes, and other PMUs refuse one."""
    cores = {read_or_empty(each.with_name("type")).strip() for each in PMUS.glob("*/cpus")}
    is_split = kind in (_HARDWARE, _CACHE, _RAW) or str(kind) in cores
    if not (is_split or (kind == _SOFTWARE and config not in _CLOCKS)):
        return ["all"]
    return [mode for mode in ("user", "kernel") if not fields.get(f"exclude_{mode}")]
