"""Old layouts, runs that look cut short, logs that cannot be right, and files of other kinds."""

import gzip
import re
import shlex

import pytest

from kptiprof.analysis.benchmarks import read_file, read_results, runs
from kptiprof.analysis.benchmarks.lookalikes import instead_of_a_log
from kptiprof.tracer.errors import KptiprofError
from tests import benchmark_logs as logs
from tests.benchmark_logs import GIB, MIB
from tests.support import DATA


def read_one(log):
    (result,) = read_results(log)
    return result


@pytest.mark.parametrize(
    ("file", "figures", "warning"),
    [
        ("mdtest-per-rank.log", {"file stat": 41_000}, ""),
        ("io500-random-read.log", {"read": 100 * MIB}, ""),
        ("fio-two-hosts.log", {"read": 900 * MIB, "read iops": 900}, ""),
        ("harness-prefix.log", {"file stat": 41_000}, ""),
        ("io500-result.txt", {"bandwidth": 4 * GIB, "metadata": 25_000, "score": 10}, ""),
        ("elbencho.log", {"write": 800 * MIB, "write iops": 800}, ""),
        ("ior-summary-disagrees.log", {"write": 500 * MIB}, "the summary says 10,240"),
        ("iozone-diagnostic.log", {"write": 200 * MIB}, "IOzone calls these figures invalid"),
    ],
)
def test_logs_as_bug_reports_have_them(file, figures, warning):
    (result,) = read_file(DATA / "logs" / file)
    assert {metric.name: metric.value for metric in result.headlines} == figures
    assert [warning in each for each in result.warnings] == [True] * bool(warning)


def test_mdtest_with_the_deviation_after_either_group():
    log = (DATA / "logs/mdtest-per-rank.log").read_text()
    later = log.replace("Std Dev", "").replace("Min           Mean\n", "Min  Mean  Std Dev\n")
    later = later.replace("12000.000", "").replace("41000.000", "41000.000  900.000")
    assert read_one(later).metric("file stat").value == 41_000
    assert read_one(re.sub(".*Operation.*\n", "", log)).failure


def test_imb_mt_has_no_closing_line_and_a_title_may_have_a_shape():
    unclosed = logs.IMB[: logs.IMB.index("# All")]
    assert read_one(unclosed).failure
    assert read_one(unclosed.replace("MPI-1", "MT")).metrics == read_one(logs.IMB).metrics
    stencil = logs.IMB[logs.IMB.index("# Benchmarking") :].replace("PingPong", "Stencil2D (2 x 2)")
    result = read_one(unclosed + stencil.replace("10000.00", "20000.00"))
    rates = [result.metric(f"{name} bandwidth").value for name in ("PingPong", "Stencil2D")]
    assert rates == [1e10, 2e10]


def test_ior_2_without_a_total_time():
    result = read_one(
        "IOR-2.8.6: MPI Coordinated Test of Parallel I/O\n\taggregate filesize = 1 GiB\n"
        "access    bw(MiB/s)  block(KiB) xfer(KiB)  open(s)    wr/rd(s)   close(s)   iter\n"
        "write     256.00     1048576    1024.00    0.500000   3.90       0.400000   0\n"
        "Max Write: 256.00 MiB/sec (268.44 MB/sec)\nRun finished: Mon Jan  8 10:03:20 2018\n"
    )
    assert [metric.value for metric in result.metrics] == [256 * MIB, 4]
    assert (result.work, result.warnings) == ((1024, "op"), ())


def test_ior_has_ended_only_with_every_row_and_a_line_after_them():
    rows, best = logs.IOR[: logs.IOR.index("Summary")], "Max Write: 200.00 MiB/sec\n"
    assert read_one(rows + best).metric("read").value == 600 * MIB
    assert "ends before IOR's last line" in read_one(rows + best).warnings[0]
    assert read_one(rows).failure
    assert read_one(re.sub("read      400.*\n", "", rows) + best).failure


@pytest.mark.parametrize(
    ("name", "right", "wrong", "warning"),
    [
        ("ior", "100.00     150.00", "100.00    9150.00", "summary says 9,150"),
        ("ior-json", '"bwMeanMIB": 125', '"bwMeanMIB": 900', "summary says 900"),
        ("mdtest", "4000.000          0", "9000.000          0", "not between"),
        ("mdtest", "SUMMARY", "WARNING: unable to stat file /f\nSUMMARY", "unable to stat"),
        ("fio", "bw=80.0MiB", "bw=160MiB", "do not add up"),
        ("io500", "TOTAL 10", "TOTAL 20", "two parts give 10"),
        ("io500", "310.000 seconds", "10.000 seconds [INVALID]", "invalid"),
        ("io500-file", "[SCORE]", "; ERROR INVALID stonewall-time 5s\n[SCORE]", "invalid"),
        ("io500-file", "10.000000", "10.000000 [INVALID]", "invalid"),
        ("iozone-throughput", "1000.00", "4000.00", "not that of its 2 processes"),
        ("imb", "# All", "!!!! 1 BENCHMARK FAILED !!!!\n# All", "wrong data"),
        ("elbencho", " 80000", "  8000", "which is not 800 MiB/s"),
    ],
)
def test_a_log_that_cannot_be_right_gets_a_warning(name, right, wrong, warning):
    log = logs.LOGS[name][0]
    result = read_one(log.replace(right, wrong))
    assert [warning in each for each in result.warnings] == [True]
    if name in ("ior", "ior-json"):
        assert result.metric("write").value == read_one(log).metric("write").value


def test_io500s_two_files_agree_and_count_as_one_run_given_twice(cli, tmp_path):
    assert read_one(logs.IO500_FILE).headlines == read_one(logs.IO500).headlines
    assert read_one(logs.IO500_FILE[: logs.IO500_FILE.index("[SCORE]")]).failure
    (tmp_path / "both").write_text(logs.IO500 + logs.IO500_FILE)
    assert "given twice" in cli("import", tmp_path / "both", "-o", tmp_path / "r.kprof").err


def test_elbencho_of_old_and_its_settings():
    old = re.sub(r"time( +): +59\S+ +\S+", r"ms  \1: 59000 100000", logs.ELBENCHO)
    old = old.replace("Files total", "Total files")
    assert read_one(old).warnings == ()
    assert read_one(old).metrics == read_one(logs.ELBENCHO).metrics
    assert read_one(old).parameters == {"threads": 8, "transfer_bytes": MIB}
    assert read_one(old.replace("STAT ", "ERROR: File open failed\nSTAT ")).exit_code == 1


def test_elbenchos_csv_averages_only_rows_with_the_same_settings():
    row = logs.ELBENCHO_CSV.splitlines(keepends=True)[1].replace(",800,8000", ",400,4000")
    result = read_one(logs.ELBENCHO_CSV + row + row.replace(",2,8,", ",2,4,"))
    assert result.metric("write (threads 8)").repeats == (800 * MIB, 400 * MIB)
    assert result.metric("write (threads 4)").value == 400 * MIB


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Max Write: 12.00 MiB/sec (12.58 MB/sec)\n", "only a part of IOR's output"),
        ("   File stat   :  4.0  4.0  4.0  0.0\n", "rates or times"),
        ("[global]\ndatadir = /fs\n[ior-easy-write]\nrun = TRUE\n", "result.txt"),
        ("[job]\nrw=read\n", "settings, not its output"),
        ("name,before_mean,after_mean\na,1,2\n", "diff --summary"),
        ("#!/bin/sh\nsrun ior\n", "a script"),
        ("<!DOCTYPE html>\n<p>Sign in\n", "a web page"),
        ("%PDF-1.4\n", "a PDF"),
        ("hello\n", "no output of a known benchmark"),
    ],
)
def test_an_unusable_file_is_named_for_what_it_seems(cli, tmp_path, text, said):
    (tmp_path / "in").write_text(text)
    outcome = cli("import", tmp_path / "in", "-o", tmp_path / "out.kprof")
    assert (outcome.status, said in " ".join(outcome.err.split())) == (125, True)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1048576 bytes (1.0 MB, 1.0 MiB) copied, 0.25 s, 4.2 MB/s", 0.25),
        ("Triad:          12000.5     0.02     0.02     0.03", 12000.5e6),
        (
            "T/V     N    NB     P     Q  Time  Gflops\nWR11C2R4  900  64  2  2  1.50  3.2e+02",
            320e9,
        ),
        ("# OSU MPI Bandwidth Test v7\n1    2.50\n4194304   9000.25", 9000.25e6),
        ("# OSU MPI Latency Test v7\n1    2.50\n4194304   900.25", 2.5e-6),
        ("sysbench 1.0.20\n    total number of events:              9100", 9100),
        ("62.0: IO Summary: 6000 ops 100.500 ops/s 10/20 rd/wr   2.4mb/s 0.2ms/op", 100.5),
        ("Throughput 90.5 MB/sec  4 clients  4 procs", 90.5e6),
        ("BYTE UNIX Benchmarks\nSystem Benchmarks Index Score      1200.5", 1200.5),
        ("       1.2500 +- 0.0100 seconds time elapsed", 1.25),
    ],
)
def test_each_suggested_pattern_reads_its_tool(text, value):
    (result,) = read_results(f"{text}\n", shlex.split(instead_of_a_log(text).cure)[-1:])
    assert (result.metrics[0].value, result.warnings) == (pytest.approx(value), ())


def test_a_log_past_the_limit_is_refused_packed_or_not(tmp_path, monkeypatch):
    packed = tmp_path / "log.gz"
    packed.write_bytes(gzip.compress(logs.IOR.encode()))
    assert read_file(packed)[0].metrics
    monkeypatch.setattr(runs, "MAX_LOG_BYTES", 1000)
    for read in (lambda: read_file(packed), lambda: read_results(logs.IOR)):
        with pytest.raises(KptiprofError, match="which is the limit"):
            read()


@pytest.mark.parametrize("cell", ["2.000", "2,000", "2 000", "2000,0"])
def test_elbenchos_csv_from_a_spreadsheet(cell):
    saved = logs.ELBENCHO_CSV.replace(",", ";").replace(";2000;", f";{cell};")
    assert read_one(saved).metrics == read_one(logs.ELBENCHO_CSV).metrics
    assert "garbled" in read_one(saved.replace(";800;", ";#REF!;")).warnings[0]
