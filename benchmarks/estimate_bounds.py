"""Sets `estimate`'s bounds and predictions against the losses that sweeps measure.

    python -m benchmarks.estimate_bounds guests DIR   KPTI, in emulated guests on Linux 6.1
    python -m benchmarks.estimate_bounds tasks DIR    SSBD and IBPB, on this machine

The sweeps are kept in DIR, and finished ones are not run again.
"""

import os
import subprocess
import sys
from pathlib import Path

from kptiprof.analysis.results.estimate.bounds import Estimate, estimate_cost
from kptiprof.analysis.results.estimate.prediction import predict
from kptiprof.analysis.results.sweep.costs import SweepResult, load_sweep
from kptiprof.analysis.text import duration
from kptiprof.tracer.errors import KptiprofError

SUITES = {
    "guests": ("--vm 6.1 --states off,pti --rounds 1 --repeat 5", ("null", "stat", "read")),
    "tasks": ("--states off,ssbd,ibpb --rounds 8", ("pingpong", "io", "stat")),
}


def span(low: float, high: float) -> str:
    return f"{duration(low)} to {duration(high)}"


def prediction(bounds: Estimate, sweep: SweepResult) -> str:
    try:
        guess = predict(bounds, sweep)
    except KptiprofError:
        return "refused"
    assert guess.interval_ns
    return f"{duration(guess.extra_ns)} ({span(*guess.interval_ns)})"


def main(suite: str, root: Path) -> None:
    options, kinds = SUITES[suite]
    root.mkdir(parents=True, exist_ok=True)
    os.environ["KPTIPROF_ACCEL"] = "tcg"
    for kind in kinds:
        sweep = [sys.executable, "-m", "kptiprof.cli.main", "sweep", "-q", "-o", kind]
        workload = ["kptiprof-workload", kind, "--pin", "--path", "/dev/shm", "--seconds"]
        workload.append("1" if suite == "guests" else "0.4")
        command = [*sweep, *options.split(), "--", *workload]
        if subprocess.call(command, cwd=root, stdout=subprocess.DEVNULL):
            sys.exit(f"The sweep of {kind} failed, so the suite `{suite}` cannot be finished.")

    sweeps = {kind: load_sweep(root / kind) for kind in kinds}
    print("| Workload | State | Measured | Bounds | Inside | Upper / lower | Predicted from |")
    print("| --- " * 7 + "|")
    for kind, own in sweeps.items():
        for state in own.states:
            assert state.ledger
            assert state.ledger.ci
            bounds = estimate_cost(state.side)
            # The baseline of a per-task sweep has mitigations too, so take the state's own rows.
            rows = [row for row in bounds.mechanisms if row.key in state.mechanisms]
            low, high = max(row.lower_ns for row in rows), max(row.upper_ns for row in rows)
            loss, (least, most) = state.ledger.extra, state.ledger.ci
            inside = (
                "yes"
                if low <= loss <= high
                else "within noise"
                if most >= low and least <= high
                else "no"
            )
            others = [name for name in kinds if name != kind]
            predicted = "; ".join(f"{name}: {prediction(bounds, sweeps[name])}" for name in others)
            cells = [kind, state.state.name, f"{duration(loss)} ({span(least, most)})"]
            cells += [span(low, high), inside, f"{high / low:.1f}" if low else "", predicted]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in SUITES:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
