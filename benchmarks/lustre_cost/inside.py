"""Runs in the guest, which is client and servers at once. Prints a line of JSON for each run."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from typing import IO

from benchmarks.one_guest_lustre import FINISH_REMOVALS
from kptiprof.tracer.backends.collector import (
    LIGHT_FREQUENCY_HZ,
    LIGHT_SLICE_MS,
    TraceOptions,
    Tracing,
)
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.backends.probing import NO_PACKS, choose_probes
from kptiprof.tracer.capture import stream
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

PLAIN = "plain"
_IOR = "ior -t 4k -b 64m -o /mnt/lustre/ior"
_WORK = f"""
{_IOR} -k -w -e
lctl set_param -n 'ldlm.namespaces.*osc*.lru_size=clear'
{_IOR} -r
mdtest -F -n 1000 -d /mnt/lustre/mdtest
"""
_RATES = re.compile(r"(?m)^ *(?:File (\w+) +|(write|read) +\S+ +)([\d.]+) ")


def ways() -> dict[str, TraceOptions | None]:
    usual = TraceOptions(probing=choose_probes())
    return {
        PLAIN: None,
        "default": usual,
        # As slices are once a run has lasted 200 s.
        "default, 1 s slices": replace(usual, slice_ms=1000),
        "lustre:calls": replace(usual, probing=choose_probes("lustre:calls")),
        "--light": TraceOptions(
            LIGHT_FREQUENCY_HZ, LIGHT_SLICE_MS, probing=choose_probes(NO_PACKS), light=True
        ),
    }


def rates(output: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for mdtest, ior, rate in _RATES.findall(output):
        found.setdefault(f"mdtest {mdtest}" if mdtest else f"IOR {ior}", float(rate))
    return found


def totals(capture: IO[bytes]) -> Counter[str]:
    sums: Counter[str] = Counter()
    capture.seek(0)
    for line in map(stream.decode_line, capture):
        match line:
            case stream.Time():
                sums["hits"] += sum(line.counters[len(THREAD_COUNTERS) :])
            case stream.Rpcs(side="client"):
                sums["rpcs"] += line.count
            case stream.Collector():
                sums["collector_ns"] += line.cpu_ns
            case stream.Slice():
                sums["traced_ns"] += line.end_ns - line.start_ns
    return sums


def run(options: TraceOptions | None) -> dict[str, object]:
    with tempfile.TemporaryFile(dir="/dev/shm") as capture:
        arguments = options and [*Target().arguments(), *options.arguments()]
        with Tracing(arguments, capture) if arguments else nullcontext():
            output = subprocess.check_output(["sh", "-ec", _WORK], text=True)
        subprocess.run(FINISH_REMOVALS.split(), check=True)
        time.sleep(0.1)
        return {"rates": rates(output), **totals(capture)}


if __name__ == "__main__":
    rounds, wanted = int(sys.argv[1]), f"{PLAIN}|{sys.argv[2]}"
    chosen = {name: options for name, options in ways().items() if re.search(wanted, name)}
    run(None)
    for _ in range(rounds):
        for way, options in chosen.items():
            print(json.dumps({"way": way, **run(options)}), flush=True)
