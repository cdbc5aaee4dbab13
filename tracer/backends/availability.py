"""Finds out which function probes can attach here, by attaching them."""

from collections.abc import Sequence
from dataclasses import dataclass

from kptiprof.probes.catalog import KERNEL, Point
from kptiprof.tracer.backends.collector import TraceOptions, try_tracing
from kptiprof.tracer.backends.probing import MOST_REQUESTS, REFUSALS, Probing
from kptiprof.tracer.errors import KptiprofError

# Every kernel has it, and it is not inlined.
_TRIAL = f"{KERNEL}:vfs_read"


@dataclass(frozen=True)
class Availability:
    mechanism: str | None = None
    reason: str | None = None


def try_points(points: Sequence[Point]) -> list[Availability]:
    """Kprobes are tried first, as they attach much faster; fentry only where they fail."""
    requests = [f"{point.module}:{point.function}" for point in points]
    try:
        found = _attach(requests, without=("fentry",))
        no_kprobes = [name for name, each in found.items() if each.reason in _ABOUT_KPROBES]
        found |= _attach(no_kprobes, without=())
    except KptiprofError as error:
        return [Availability(reason=error.problem)] * len(points)
    return [found[request] for request in requests]


_ABOUT_KPROBES = {REFUSALS[word] for word in ("no-kprobes", "no-tracefs", "tracefs-denied")}


def try_mechanism(mechanism: str) -> tuple[Availability, list[str]]:
    """Whether `kprobe` or `fentry` works at all, and the fallbacks that it brought."""
    without = ("fentry",) if mechanism == "kprobe" else ("kprobes",)
    tracing = try_tracing(TraceOptions(without=without, probing=Probing(functions=(_TRIAL,))))
    point = tracing.points[0]
    return _availability(point.mechanism, point.refusal), tracing.fallbacks


def _attach(requests: list[str], without: tuple[str, ...]) -> dict[str, Availability]:
    found = dict.fromkeys(requests, Availability(reason="it is another name of a listed function"))
    unique, most = list(found), MOST_REQUESTS // 2
    for start in range(0, len(unique), most):
        probing = Probing(functions=tuple(unique[start : start + most]))
        for point in try_tracing(TraceOptions(without=without, probing=probing)).points:
            if not found[point.request].mechanism:
                found[point.request] = _availability(point.mechanism, point.refusal)
    return found


def _availability(mechanism: str, refusal: str) -> Availability:
    return Availability(mechanism or None, None if mechanism else REFUSALS.get(refusal, refusal))
