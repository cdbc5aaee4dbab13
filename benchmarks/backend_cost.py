"""What each back end adds to a syscall, to a context switch, and around each traced run.

    python -m benchmarks.backend_cost [ROUNDS]

Rounds interleave the back ends with untraced runs, and the medians are printed. `bcc` runs the
collector's probes without `task-btf`, so that stands for it where there are no kernel headers.
"""

import re
import sys
import time
from collections import defaultdict
from statistics import median

from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.session.runs import Plan, run_once
from kptiprof.tracer.system.interrupts import Interrupts

BACKENDS = {
    "untraced": None,
    "libbpf": TraceOptions(),
    "as bcc": TraceOptions(without=("task-btf",)),
    "bpftrace": TraceOptions(backend="bpftrace"),
    "perf": TraceOptions(backend="perf"),
}
WORKLOADS = {"stat": ("--ops", "200000", "--path", "/"), "pingpong": ("--ops", "20000", "--pin")}


def measure(options: TraceOptions | None, workload: str) -> tuple[float, float]:
    """The ns of one operation, and the seconds spent outside the run."""
    command = ("kptiprof-workload", workload, *WORKLOADS[workload])
    plan = Plan(command, quiet=True, trace=options or TraceOptions())
    start = time.monotonic()
    raw = run_once(plan, 0, options is not None, Interrupts())
    assert raw
    around_s = time.monotonic() - start - (raw.facts.run.wall_s or 0.0)
    output = b"".join(text for text, _ in raw.output.pieces())
    found = re.search(rb"ops=(\d+) .*seconds=([\d.]+)", output)
    assert found, output
    return float(found[2]) * 1e9 / int(found[1]), around_s


def main(rounds: int) -> None:
    results = defaultdict(list)
    for _ in range(rounds):
        for workload in WORKLOADS:
            for name, options in BACKENDS.items():
                results[name, workload].append(measure(options, workload))
    for (name, workload), values in results.items():
        ns, around_s = map(median, zip(*values, strict=True))
        plain_ns = median(ns for ns, _ in results["untraced", workload])
        print(
            f"{workload:9}{name:9}{ns:8.0f} ns/op  {ns - plain_ns:+8.0f} ns  "
            f"{ns / plain_ns:5.2f}x  {around_s:4.1f} s around the run"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
