"""Says what a recording lost, and what it had to do without."""

from collections import Counter
from collections.abc import Iterable

from kptiprof.tracer.recording.manifest import Run

_LARGER_MAPS = "Record with a larger --map-entries."
_LOSSES = {
    "threads": "threads were not followed, nor were their children: too many started at once. "
    "Counts are too low. Record with a shorter --slice-ms.",
    "samples": f"samples were lost to a full map; the others stand in for them. {_LARGER_MAPS}",
    "thunk_samples": "samples in thunks lost their call site to a full map; the others stand in "
    f"for them. {_LARGER_MAPS}",
    "user_stacks": "user stacks were lost to a full buffer; the others stand in for them. "
    "Record with a lower --frequency.",
    "waits": f"waits were lost to a full map, and show as [unknown]. {_LARGER_MAPS}",
    "stacks": f"stacks could not be kept, and show as [unknown]. {_LARGER_MAPS}",
    "cut_stacks": "stacks were deeper than 127 frames and lack their outermost ones.",
    "unjoined_stacks": "stacks end at a return probe, and lack their outermost frames.",
    "syscall_exits": "syscalls were counted but not seen to return, so their latency is missing.",
    "switches": "context switches went unreported by the kernel; counts are unaffected.",
    "probe_runs": "probe hits were skipped by the kernel, so counts may be too low by as many.",
    "function_calls": f"function calls were lost to a full map, and not counted. {_LARGER_MAPS}",
    "function_returns": "function calls were counted but not seen to return; the others' mean "
    "time stands in for theirs.",
    "function_hits": "function-probe hits were skipped by the kernel, as happens inside another "
    "probe, so counts may be too low by as many.",
    "return_probes": "return probes were not set by the kernel, as when many threads are inside "
    "one function. Counts are exact; the other calls' mean time stands in for theirs.",
    "deep_calls": "function calls lay under more than 32 probed callers, and were not counted. "
    "Probe fewer functions.",
    "rpcs": f"RPCs were lost to a full map. {_LARGER_MAPS}",
    "rpc_messages": "RPCs were not in Lustre's known wire format, and were left out.",
    "rpc_arrivals": "RPCs had no time of arrival. The others stand in for their queueing.",
    "mappings": "reports of mapped files were lost, so some user frames have no name.",
    "cpu_changes": "changes of the online CPUs happened; a CPU that came online was unsampled "
    "for up to one time slice.",
    "rows": "rows of samples or waits came too late to be matched to their thread.",
    "perf_chunks": "chunks of perf's records were lost, so times and the rarer syscalls' counts "
    "are off. Lower --frequency, or set TMPDIR to a faster disk.",
    "syscalls": f"syscalls were lost to a full map, and not counted. {_LARGER_MAPS}",
    "bpftrace_maps": "bpftrace maps filled up, so some times and counts are too low. "
    "Record with a larger --map-entries, or give the script more keys.",
    "perf_lines": "lines from perf could not be read.",
    "lines": "lines from the collector could not be read.",
    "collector": "traced runs lost their collector before the end, and are marked partial.",
}
FALLBACKS = {
    "cycles": "no hardware counters: samples come from the cpu-clock timer",
    "perf-switches": "perf cannot report context switches here, so CPU time comes from samples",
    "event-counts": "some events could not be counted, for lack of a counter or of privilege",
    "task-btf": "task fields are read through a helper call, which costs a little more per syscall",
    "unwinder": "a program's unwinding tables could not be read in time, so user stacks are cut",
    "task-iterator": "this kernel cannot poll its threads, so the scheduler probes stayed attached",
    "budget": "the probes' cost could not be calibrated in advance, so the budget covered only "
    "the collector's own time",
    "mmap": "thread slots are read one at a time",
    "batch": "maps are drained one entry at a time",
    "function-probes": "no function probe could attach; `kptiprof probes` says why",
    "shared-events": "each kprobe needs an event of its own here, so detaching is slow",
    "joined-stacks": "return probes cut stacks on this kernel, so the outer frames are those seen "
    "as the probed function was entered",
    "turns": "return probes cut stacks on this kernel, so they took turns with sampling: counts "
    "are exact, but function times come from a third of the run and stacks from the rest",
    "fexit-stacks": "fexit probes cut sampled stacks on this kernel; record with --without fentry",
    "rpc-kprobes": "RPCs were not timed, which needs kprobes",
    "rpc-types": "NFS's RPCs were not timed, since the sunrpc module has no BTF",
    "rpc-hooks": "a function at which RPCs are timed could not be probed, so some are missing",
    "clock-set": "the time of day was set, so the RPCs around that moment have no queueing time",
    "kernel-threads": "kernel threads were not followed, since this user may trace only their "
    "own jobs: the time of asynchronous RPCs is missing",
    "calibration": "the probes' cost could not be calibrated, so only its sampled part is removed",
}


def lost_counts(runs: Iterable[Run]) -> dict[str, int]:
    """Totals over the runs, with a zero for each kind that was watched and did not occur."""
    totals: Counter[str] = Counter()
    for run in runs:
        for capture in run.captures:
            totals.update(capture.lost)
    return dict(totals)


def describe_losses(runs: Iterable[Run]) -> list[str]:
    runs = list(runs)
    return (
        list(dict.fromkeys(warning for run in runs for warning in run.warnings))
        + _coarsening(runs)
        + [
            _counted(count, _LOSSES.get(kind, f"events of the kind {kind!r} were lost."))
            for kind, count in lost_counts(runs).items()
            if count
        ]
    )


def _coarsening(runs: list[Run]) -> list[str]:
    captures = [capture for run in runs for capture in run.captures]
    notes = []
    if summed := max((_summed_nodes(run) for run in runs), default=0):
        notes.append(
            f"Like threads were summed over {summed:,} nodes, by role, to keep the recording "
            "small. Sums are exact and each node keeps its pace, but single ranks are not kept."
        )
    if width_ns := max((each.merged_slice_ns for each in captures), default=0):
        notes.append(
            f"Time slices were merged to {width_ns / 1e9:g} s to keep the recording small. Sums "
            "are exact, but a phase needs a whole slice to have a ledger."
        )
    if (thinning := max((each.rpc_thinning for each in captures), default=1)) > 1:
        notes.append(f"One in {thinning:,} of the sampled RPCs was kept. RPC counts are exact.")
    return notes


def _summed_nodes(run: Run) -> int:
    return sum(each.summed_into is not None for each in run.captures)


def _counted(count: int, text: str) -> str:
    return f"{count:,} {text}" if count > 1 else f"Once, {text}"


def describe_fallbacks(runs: Iterable[Run]) -> list[str]:
    used = (name for run in runs for capture in run.captures for name in capture.fallbacks)
    return [FALLBACKS.get(name, name) for name in dict.fromkeys(used)]
