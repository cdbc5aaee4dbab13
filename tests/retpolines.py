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
    assert thunks.base == 0 < thunks.new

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
    assert charged >= 0.8 * thunks.new, by_path
    return by_path
