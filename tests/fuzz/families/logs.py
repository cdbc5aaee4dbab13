"""Benchmarks' logs: each tool's reader on its own, and then what is done to a log before them."""

import bz2
import gzip
import lzma
import math
import re
from functools import partial

from kptiprof.analysis.benchmarks import read_results
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.lookalikes import instead_of_a_log, instead_of_a_table
from kptiprof.analysis.benchmarks.patterns import parse_patterns
from kptiprof.analysis.benchmarks.registry import READERS
from tests.benchmark_logs import IOR_CSV, LOGS, WORKLOAD
from tests.fuzz.target import Target

SAME_PARSER = {"ior-2": "ior", "fio-2": "fio", "iozone-throughput": "iozone"}
# Lines that lead where the samples do not.
WORDS = {
    "ior": [
        "Max Write: 9.00 MiB/sec\n",
        "TestID : 1\n",
        "stonewallingTime : 2\n",
        "aggregate filesize : 1 GiB\n",
        "WARNING: Using actual aggregate bytes moved = 9\n",
    ],
    "mdtest": [
        "SUMMARY time: (of 2 iterations)\n",
        "per Rank:",
        "NA",
        " -W 1",
        " -z 9 -b 9",
        "V-1: File stat : 1.0 sec, 9.0 ops/sec\n",
        "Continue stonewall hit min: 1 max: 9 avg\n",
    ],
    "fio": [
        "All clients",
        "hostname=a, be=0, fio=fio-3.1\n",
        "mixed",
        '"ramp_time":"1",',
        "[",
        "}",
    ],
    "iozone": ["Command line used: iozone -i 0 -i 2\n", "Output is in operations per second\n"],
    "io500": ["[SCOREX]\n", "X", " [INVALID]", "-invalid"],
    "imb": ["# MODE: AGGREGATE\n", "t_avg[usec]", "t_min[usec]", "t_max[usec]", "defects"],
    "elbencho": ["1h2m3s", "MB/s", "IOPS read", "rwmix read ", "MKDIRS"],
}
MESSAGE = "[n1:7] oops\n"
BROKEN = [
    f"  kB  reclen write rewrite\n  64       4  1000{MESSAGE}    2000\n",
    f"# Benchmarking A\n #bytes t[usec]\n   8{MESSAGE}  1.25\n",
    f"[LNet Rates of a]\n[R] Avg: 2{MESSAGE}00 RPC/s\n",
    f"ost 1 sz 8K rsz 4K obj 1 thr 1 write {MESSAGE} 4.00 SHORT\n",
    f"SUMMARY: (of 1 iterations)\nTree removal 1.000{MESSAGE} 1.000 1.000 0.000\n",
]
PREFIXED = [
    f"{prefix}[LNet Rates of a]\n{prefix}[R] Avg: 2 RPC/s\n{prefix}x\n"
    for prefix in ("10:01:00 INFO| n1: ", "[1,0]<stdout>:", "\x1b[1m 0: ", "oss: ")
]
PACKED = [packer.compress(WORKLOAD.encode()) for packer in (gzip, bz2, lzma)]
PATTERNS = parse_patterns([r"t:ms,sum=t (\S+)", r"n:work=n ([\d,]+)"])


def check(result):
    if result:
        assert bool(result.failure) != bool(result.metrics)
        assert all(math.isfinite(metric.value) for metric in result.metrics)


def read_alone(kind, opening, data):
    reader = None
    for end, raw in enumerate(data.splitlines(keepends=True)):
        line = Line(raw, "", end)
        line.set_text(raw.decode(errors="replace").rstrip())
        if opening.match(line.text) and not (reader and reader.continues(line)):
            earlier, reader = reader, kind()
            if earlier:
                reader.replaces(earlier)
                check(earlier.result())
        if reader:
            reader.feed(line)
    check(reader and reader.result())


def reader_target(name):
    log, tool, *_ = LOGS[name]
    seeds = [log, *(LOGS[other][0] for other, same in SAME_PARSER.items() if same == name)]
    lines = [line.strip() for line in log.splitlines()]
    kind = next(
        each
        for each in READERS
        if each.tool == tool and any(re.match(each.opening, line) for line in lines)
    )
    parse = partial(read_alone, kind, re.compile(kind.opening))
    return Target(name, parse, seeds, WORDS.get(tool, ()), most_bytes=len(log) + 300)


def read(log, patterns=()):
    for result in read_results(log, patterns):
        check(result)


def read_text(data, patterns=()):
    read(data.decode(errors="replace"), patterns)


def guess(data):
    text = data.decode(errors="replace")
    return instead_of_a_table(text) if len(data) % 2 else instead_of_a_log(text)


TARGETS = [
    *(reader_target(name) for name in LOGS if name not in SAME_PARSER),
    Target("prefixes", read_text, [*PREFIXED, f'"{WORKLOAD.strip()}",\n'], ['{"log":', "\\"], 200),
    Target("broken-rows", read_text, BROKEN, [MESSAGE, "2018-01-08 ", "3 more processes"], 200),
    Target("metrics", partial(read_text, patterns=PATTERNS), ["t 1.5\nn 1,200,000\n"], [","], 80),
    Target("bytes", read, [*PACKED, IOR_CSV[:60].encode("utf-16")], most_bytes=200, is_text=False),
    Target("lookalikes", guess, ["Max Write: 1\n", "a,before,after\n", "%PDF"], most_bytes=100),
]
