"""What must hold between a recording of cached reads without retpolines, and one with them."""

from collections import Counter

from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.stacks import frames


def check_thunks(off, retpoline):
    comparison = compare(load_side(off), load_side(retpoline))
    assert {change.name for change in comparison.state_changes} == {"retpolines", "RSB filling"}
    ledger = comparison.phases[0]
    thunks = ledger.bucket(frames.THUNKS)
    # RHEL 8 still calls its thunks without retpolines, but each is then a plain jump.
    keeps_thunks = comparison.base.state.kernel.startswith("4.")
    assert thunks.base < thunks.new
    assert keeps_thunks or thunks.base == 0

    matrix = comparison.phase(ledger.name).matrix
    by_path = Counter(
        {
            path: ns
            for (bucket, path), ns in zip(matrix.entries, matrix.new_mean, strict=True)
            if bucket == frames.THUNKS
        }
    )
    assert not any(frames.is_thunk(name) for path in by_path for name in path)
    # The process and the syscall come first; a caller is whatever follows them.
    charged = sum(ns for path, ns in by_path.items() if len(path) > 2)
    assert charged / thunks.new + _dispatch_share(comparison.new.recordings[0]) >= 0.8, by_path
    return by_path


def _dispatch_share(recording):
    """RHEL's kernels reach each syscall through a thunk, whose whole path is that syscall."""
    stacks = recording.table("stacks").to_pandas().set_index("stack")["frames"]
    counts = recording.table("samples").to_pandas().groupby("stack")["count"].sum()
    callers = Counter()
    for stack, count in counts.drop(0, errors="ignore").items():
        if frames.classify_kernel(frames.plain_frames(list(stacks[stack])))[0] == frames.THUNKS:
            callers[tuple(stacks[stack][-2:-1])] += count
    return callers["do_syscall_64",] / callers.total()
