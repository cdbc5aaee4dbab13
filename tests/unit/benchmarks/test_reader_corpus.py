"""Real, public logs against their model-labelled figures."""

import csv
import re
from functools import cache

import pytest

from kptiprof.analysis.benchmarks import read_file
from tests.support import shared

CORPUS = shared("corpus/benchmarks")
LUSTRE = shared("lustre/outputs")
with (CORPUS / "expected.tsv").open() as table:
    ROWS = list(csv.DictReader(table, delimiter="\t"))

KIB, MIB, GIB = 2**10, 2**20, 2**30
SCALES = {
    **dict.fromkeys(["KiB/s", "KB/s", "kB/sec", "kBytes/sec"], KIB),
    **dict.fromkeys(["MiB/s", "mb/sec"], MIB),
    **dict.fromkeys(["kops/s", "kIOPS", "kiops"], 1e3),
    **dict.fromkeys(["MB/s", "Mbytes/sec"], 1e6),
    **dict.fromkeys(["GB/s", "Gflop/s", "GUP/s"], 1e9),
    "GiB/s": GIB,
    "Tflop/s": 1e12,
    "usec": 1e-6,
}
MISLABELLED_UNITS = {("obdfilter-survey", "MB/s"): MIB, ("io500", "GB/s"): GIB}
# Not figures of kptiprof's: a deviation is neither better nor worse, and the rate at the stonewall
# is that of all ranks in some releases and of one rank in others.
LEFT_OUT = re.compile(r"(write|read)\.bw_(sd|stonewall)")

# From the corpus's labels to kptiprof's names, in order. Dots and underscores then become spaces.
RENAMES = {
    "ior": [(r"\.bw(_mean)?$", ""), ("bw_|_mean", "")],
    "mdtest": [(r"\.rate_mean|_mean", ""), ("stonewall", "(stonewall)")],
    "obdfilter-survey": [(r"\.bw", "")],
    "lnet-selftest": [(r"\.bw_avg", ""), ("rate_avg", "rpcs")],
    "iozone": [
        (
            r"file(\d+)k\.rec(\d+)k\.(.*)",
            lambda m: f"{m[3]} ({size(m[1])} file, {size(m[2])} records)",
        ),
        (r"\.children|initial_|_workload", ""),
        (r"(pwrite|pread)_.*", r"\1"),
        ("re_readers", "reread"),
        ("reverse", "backward"),
        ("writers", "write"),
        ("readers", "read"),
    ],
    "io500": [("_", "-"), (r"score\.total", "score"), (r"score\.", ""), ("iops", "metadata")],
    "testdfsio": [(r"\.throughput", ""), ("avg_io_", "average "), ("exec_", "")],
    "hpcc": [("_(Tflops|Gflops|GBs|GUPs|usec|GBytes)$", "")],
    "imb": [
        ("bw_max", "bandwidth"),
        ("t_avg", "time"),
        ("bytes0", "0 B"),
        ("bytes4194304", "4 MiB"),
        ("non_", "non-"),
    ],
    "namd": [(r"benchmark\.s_per_step", "step time"), (r"benchmark\.", "")],
    "enzo": [(r"total_time_mean", "time")],
}


def size(kib):
    kib = int(kib)
    return f"{kib >> 20} GiB" if kib >= MIB else f"{kib >> 10} MiB" if kib >= KIB else f"{kib} KiB"


@cache
def results_of(file):
    return read_file(CORPUS / file)


def spaced(name):
    return re.sub("[._]", " ", name)


def fio_name(result, label):
    kind, index, way, figure = re.fullmatch(r"(group|job)(\d+)\.(\w+)\.(\w+)", label).groups()
    name = way + (" iops" if figure == "iops" else "")
    if kind == "job" and result.metric(f"job {index} {name}"):
        return f"job {index} {name}"
    phase = result.phases[int(index) - (kind == "job")] if len(result.phases) > 1 else None
    return f"{phase.name} {name}" if phase else name


@pytest.mark.parametrize("file", sorted({row["file"] for row in ROWS}))
def test_expected_figures(file):
    for row in (row for row in ROWS if row["file"] == file):
        tool, label, results = row["tool"], row["metric"], results_of(file)
        assert {result.tool for result in results} == {tool}
        if label == "none":
            assert [(bool(result.failure), result.metrics) for result in results] == [(True, ())]
            continue
        if LEFT_OUT.fullmatch(label):
            continue
        if run := re.match(r"run(\d+)\.", label):
            results, label = [results[int(run[1]) - 1]], label[run.end() :]
        for old, new in RENAMES.get(tool, []):
            label = re.sub(old, new, label)
        name = spaced(fio_name(results[0], label) if tool == "fio" else label)
        found = [m.value for result in results for m in result.metrics if spaced(m.name) == name]
        scale = MISLABELLED_UNITS.get((tool, row["unit"]), SCALES.get(row["unit"], 1))
        if "phase not run" in row["note"]:
            assert found == [], row
        else:
            # fio's JSON has the rate in bytes too, of which its KiB/s is cut short.
            slack = KIB if tool == "fio" and scale == KIB else 0
            assert found == [pytest.approx(float(row["value"]) * scale, rel=1e-9, abs=slack)], row


def test_every_public_log_is_labelled():
    files = {str(path.relative_to(CORPUS)) for path in CORPUS.glob("*/*")}
    assert files == {row["file"] for row in ROWS}


@pytest.mark.parametrize(
    ("file", "operations"),
    [
        ("ior/3.3.0-dev-stonewall-mpi-warnings.txt", 68813 * 120),
        ("ior/4.1.0-dev-stonewall-no-summary.txt", 179522 * 170),
        ("mdtest/4.1.0-dev-rate-time.txt", 38913 * 640 + 1),
        ("fio/3.7-normal.txt", 608471),
    ],
)
def test_work_of_time_limited_runs(file, operations):
    assert results_of(file)[0].work == (operations, "op")


@pytest.mark.parametrize(
    ("file", "figures", "operations"),
    [
        ("ior.txt", {"write": 104.90 * MIB, "read": 1977.60 * MIB}, 64 * 6),
        ("ior.json", {"write": 101.6217 * MIB, "read": 1969.6905 * MIB}, 64 * 6),
        ("mdtest.txt", {"directory rename": 300.505, "file creation": 235.711}, 400 * 24 + 6),
        ("obdfilter-survey.txt", {"write": 688.59 * MIB, "read": 1965.81 * MIB}, None),
        ("obdfilter-survey-16k.txt", {"write (16 KiB, 2 objects, 2 threads)": 95.55 * MIB}, None),
        ("lst-stat.txt", {"clients read": (174.36 + 234.09 + 224.06) / 3 * MIB}, None),
    ],
)
def test_runs_on_lustre(file, figures, operations):
    (result,) = read_file(LUSTRE / file)
    assert {name: result.metric(name).value for name in figures} == pytest.approx(figures)
    assert (result.work, result.warnings) == (operations and (operations, "op"), ())
