"""Usage: python -m benchmarks.long_server [--minutes 60] [--budget 1]

Leaves the collector on a busy Lustre server with --light and a budget, and prints its memory and
the cost of tracing in each sixth of the time. The guest is paced, so its minutes are real ones and
its CPU runs 31 million instructions a second: a hundredth of a real one, which makes the budget
much harder to keep. It needs a Lustre, as benchmarks.lustre_cost does.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.one_guest_lustre import run_on_lustre, supplied_guest
from benchmarks.tables import print_table
from kptiprof.analysis.cluster.tracing_cost import tracing_costs
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.backends.collector import LIGHT_FREQUENCY_HZ, LIGHT_SLICE_MS, TraceOptions
from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Manifest, Run
from kptiprof.tracer.system.bundled import COLLECTOR, bundled

_PARTS = 6
_SCRIPT = """
seconds=$1; shift
cp "$1" /run/kptiprof-collector; shift
/run/kptiprof-collector --everything "$@" >/dev/shm/capture &
collector=$!
until grep -qs '"ready"' /dev/shm/capture; do sleep 5; kill -0 $collector; done
perl -e 'for (;;) { mkdir "/mnt/lustre/a" or die; stat "/mnt/lustre/a"; rmdir "/mnt/lustre/a" }' &
for _ in $(seq 6); do
    sleep "$seconds"
    grep VmRSS /proc/$collector/status
done
kill $!
kill $collector
wait $collector
cp /dev/shm/capture .
"""


def as_side(lines: list[bytes]) -> Side:
    ready = next(line for line in map(stream.decode_line, lines) if isinstance(line, stream.Ready))
    builder = TableBuilder()
    capture = builder.add_capture(lines, 0, ready.monotonic_ns)
    capture.scope = "machine"
    run = Run(traced=True, wall_s=builder.last_slice_end_ns(0) / 1e9, captures=[capture])
    manifest = Manifest(written_by="benchmark", created="", source="libbpf", runs=[run])
    return Side.of("", [Recording(manifest, [b""], [[]], builder.tables())])


def in_parts(lines: list[bytes]) -> list[list[bytes]]:
    """Each has the whole capture's lines, but only its own slices are complete."""
    decoded = list(map(stream.decode_line, lines))
    ends = {line.slice: line.end_ns for line in decoded if isinstance(line, stream.Slice)}
    first, length = min(ends.values()), max(ends.values()) - min(ends.values()) + 1
    return [
        [
            text
            for text, line in zip(lines, decoded, strict=True)
            if not isinstance(line, stream.Complete)
            or (ends[line.slice] - first) * _PARTS // length == part
        ]
        for part in range(_PARTS)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--budget", type=float, default=1)
    given = parser.parse_args()
    options = TraceOptions(LIGHT_FREQUENCY_HZ, LIGHT_SLICE_MS, light=True, budget_pct=given.budget)
    arguments = [f"{given.minutes * 60 / _PARTS:.0f}", bundled(COLLECTOR), *options.arguments()]
    with tempfile.TemporaryDirectory() as scratch:
        guest = replace(supplied_guest("paced"), writable=(Path(scratch),))
        command = ["sh", "-ec", _SCRIPT, "-", *map(str, arguments)]
        memory = run_on_lustre(guest, command, Path(scratch)).splitlines()
        lines = Path(scratch, "capture").read_bytes().splitlines()
    rows = []
    for part, (own, resident) in enumerate(zip(in_parts(lines), memory, strict=True), 1):
        (cost,) = tracing_costs(as_side(own).runs)
        figures = f"{cost.cost_pct:.2f}%", f"{cost.collector_pct:.2f}%", resident.split()[1]
        rows.append([f"{part * given.minutes / _PARTS:g}", *figures])
    print_table(["Minute", "Cost", "The collector", "Its resident KiB"], rows)
    print(f"Shed: {', '.join(cost.shed) or 'nothing'}. The capture has {len(lines):,} lines.")


if __name__ == "__main__":
    main()
