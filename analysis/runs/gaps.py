"""What a recording's source could not measure. It is named, left out, and never shown as zero."""

from collections.abc import Iterable, Iterator

from kptiprof.analysis.stacks import frames
from kptiprof.tracer.recording import gaps
from kptiprof.tracer.recording.manifest import Capture, Run

Gaps = frozenset[str]
KERNEL_BUCKETS = (frames.ENTRY_EXIT, frames.THUNKS, frames.CONTEXT_SWITCH, frames.FAULTS)
_COUNTERS = {
    gaps.RUN_QUEUE: ("runnable_ns", "wakeups"),
    gaps.THREAD_SYSCALLS: ("syscalls", "io_calls", "minor_faults", "major_faults"),
    gaps.SWITCHES: ("voluntary_switches", "involuntary_switches"),
}
_COUNTS = {gaps.SYSCALLS: "syscalls", gaps.FAULTS: "page faults", gaps.SWITCHES: "context switches"}


def gaps_of(runs: Iterable[Run]) -> Gaps:
    """What any of these runs lacks of its workload. Figures over all of them lack it too."""
    return frozenset(name for each in _of_workload(runs) for name in each.unmeasured)


def _of_workload(runs: Iterable[Run]) -> Iterator[Capture]:
    for run in runs:
        yield from [each for each in run.captures if each.scope == "job"] or run.captures


def backends_of(runs: Iterable[Run]) -> list[str]:
    return sorted({capture.backend for capture in _of_workload(runs)})


def measured_buckets(lacking: Gaps) -> list[str]:
    hidden = [frames.RUN_QUEUE] * (gaps.RUN_QUEUE in lacking)
    hidden += KERNEL_BUCKETS * (gaps.KERNEL_STACKS in lacking)
    return [name for name in frames.BUCKETS if name not in hidden]


def is_counted(name: str, lacking: Gaps) -> bool:
    """For the counts of a ledger. Any name but those of the three totals is a syscall's."""
    gap = next((gap for gap, total in _COUNTS.items() if total == name), gaps.SYSCALLS)
    return gap not in lacking


def tells_peer_waits(lacking: Gaps) -> bool:
    return lacking.isdisjoint((gaps.WAIT_STACKS, gaps.RUN_QUEUE))


def tells_crossings(lacking: Gaps) -> bool:
    return lacking.isdisjoint((gaps.SYSCALLS, gaps.FAULTS, gaps.KERNEL_STACKS))


def measured_counters(counters: dict[str, float], lacking: Gaps) -> dict[str, float | None]:
    hidden = {name for gap in lacking for name in _COUNTERS.get(gap, ())}
    return {name: None if name in hidden else value for name, value in counters.items()}
