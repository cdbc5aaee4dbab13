"""Benchmarks' logs. Each tool's case is one run that grows, since that is what a reader holds."""

import functools
import gzip

from benchmarks.readers.case import Case, padded, text_of
from kptiprof.analysis.benchmarks import read_file
from kptiprof.analysis.benchmarks.importing import import_logs
from kptiprof.analysis.benchmarks.runs import MAX_LOG_BYTES
from tests import benchmark_logs as logs

WARNING = "[1515403800.1] [n1:42:0] sock.c:344  UCX  WARN  recv(fd=55) failed: try again\n"
IOR_HEAD, _, IOR_TAIL = logs.IOR.partition("\nSummary of all tests:")
USUAL = 100_000


def read(path):
    results = read_file(path)
    assert results
    assert all(result.metrics for result in results), results[0].failure


def imported(path):
    with import_logs([path], "", [], None) as done:
        assert done.described[-1].result.metric("write").value == 150 * logs.MIB


def repeating(name, log, first, after, part=None):
    """The text from `first` up to `after` comes again and again, or else part(text, number)."""
    start = log.index(first)
    end = log.index(after, start + 1) if after else len(log)
    piece = log[start:end]
    write = text_of(
        functools.partial(part, piece) if part else lambda _: piece, log[:start], log[end:]
    )
    return Case(name, write, read, USUAL, MAX_LOG_BYTES, padded(write))


def numbered(old, new):
    return lambda piece, number: piece.replace(old, new.format(number + 1))


def whole_import(name, write, write_too_large=None):
    return Case(name, write, imported, 10 * USUAL, MAX_LOG_BYTES, write_too_large or padded(write))


def packed_too_large(path, size):
    """gzip's members follow one another, so one of them can be written many times."""
    text = (WARNING * 100_000).encode()
    path.write_bytes(gzip.compress(text, 1) * (size // len(text) + 1))


CASES = [
    whole_import("noise", text_of(lambda _: WARNING, IOR_HEAD, IOR_TAIL)),
    whole_import(
        "gzip", text_of(lambda _: WARNING, IOR_HEAD, IOR_TAIL, gzip.open), packed_too_large
    ),
    whole_import("one-line", text_of(lambda _: "." * 1000, IOR_HEAD, IOR_TAIL)),
    whole_import("many-runs", text_of(lambda _: logs.IOR)),
    repeating(
        "prefixes",
        logs.LNET,
        "[",
        "",
        lambda log, n: "".join(f"INFO| job{n}| {line}" for line in log.splitlines(True)),
    ),
    repeating(
        "broken-rows", logs.LNET, "[R] Avg: 300", "", numbered("300.00", "300.00" + WARNING * 9)
    ),
    repeating("ior-rows", logs.IOR, "write  ", "\nSummary"),
    repeating(
        "ior-tests",
        logs.IOR,
        "TestID",
        "Finished",
        lambda piece, n: piece.replace(": 0\n", f": {n}\n").replace("0     0  ", f"0     {n}  "),
    ),
    repeating("ior-json", logs.IOR_JSON, "      {\n", "]\n"),
    repeating("ior-csv", logs.IOR_CSV, "write", ""),
    repeating("mdtest", logs.MDTEST, "4 tasks", "-- fin", numbered("4 tasks", "{} tasks")),
    repeating("fio", logs.FIO, "seq: (groupid", "seq", numbered("pid=101", "pid={}")),
    repeating(
        "fio-groups", logs.FIO_JSON, "    {\n", "  ]", numbered('"groupid" : 0', '"groupid" : {}')
    ),
    repeating("fio-terse", logs.fio_terse(share=0), "3", ""),
    repeating("obdfilter", logs.OBDFILTER, "ost", "ost", numbered("thr    2", "thr {}")),
    repeating("lnet", logs.LNET, "[", "", numbered("servers", "group{}")),
    repeating(
        "iozone", logs.IOZONE, "           16384", "\n\n", lambda row, n: f"{n + 1:16}{row[16:]}\n"
    ),
    repeating("io500", logs.IO500, "[RESULT]", "[  ", numbered("write", "write{}")),
    repeating("io500-file", logs.IO500_FILE, "[ior", "[mdtest", numbered("write", "write{}")),
    repeating("elbencho", logs.ELBENCHO, "WRITE", "STAT"),
    repeating(
        "elbencho-csv", logs.ELBENCHO_CSV, "2018", "2018-01-08T09:30:10", numbered(",8,", ",{},")
    ),
    repeating("testdfsio", logs.TESTDFSIO, "2018", ""),
    repeating("hpcc", logs.HPCC, "HPL_", "PTRANS", numbered("HPL", "HPL{}")),
    repeating("imb", logs.IMB, "# Benchmarking", "# All", numbered("PingPong", "Test{}")),
    repeating("namd", logs.NAMD, "Info: Benchmark", "WallClock"),
    repeating("nwchem", logs.NWCHEM, " Task", " Total"),
    repeating("gamess", logs.GAMESS, " TOTAL", " EXECUTION"),
    repeating("enzo", logs.ENZO, "TopGrid", "Time "),
    repeating("workload", logs.WORKLOAD, "kptiprof", ""),
]
