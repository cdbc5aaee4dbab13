"""Benchmarks' logs: each format of each tool, and what is done to a log before its reader."""

import bz2
import gzip
import lzma
import math

from kptiprof.analysis.benchmarks import read_results
from tests.benchmark_logs import IOR_CSV, LOGS, WORKLOAD
from tests.fuzz.target import Target


def read(log):
    for result in read_results(log):
        assert bool(result.failure) != bool(result.metrics)
        assert all(math.isfinite(metric.value) for metric in result.metrics)


def read_text(data):
    read(data.decode(errors="replace"))


PACKED = [packer.compress(WORKLOAD.encode()) for packer in (gzip, bz2, lzma)]

TARGETS = [
    *(
        Target(name, read_text, [log], most_bytes=2 * len(log) + 500)
        for name, (log, *_) in LOGS.items()
    ),
    Target("bytes", read, [*PACKED, IOR_CSV.encode("utf-16")], most_bytes=600, is_text=False),
]
