"""Each format's figures, work and phases."""

import json
import re
import subprocess
import sys
from datetime import datetime

import pytest

from kptiprof.analysis.benchmarks import read_results
from kptiprof.analysis.benchmarks.registry import READERS
from tests import benchmark_logs as logs
from tests.benchmark_logs import LOGS, MIB


def read_one(log):
    (result,) = read_results(log)
    return result


@pytest.mark.parametrize("name", LOGS)
def test_figures_and_work(name):
    log, tool, figures, work = LOGS[name]
    result = read_one(log)
    assert (result.tool, result.failure, result.warnings) == (tool, None, ())
    assert {key: result.metric(key).value for key in figures} == pytest.approx(figures)
    assert result.work == (work and (work, "op"))
    assert result.headlines
    assert len({metric.name for metric in result.metrics}) == len(result.metrics)
    for metric in result.metrics:
        assert metric.higher_is_better == (metric.unit not in ("s", "days/ns", "count"))
    assert result.started in (None, datetime(2018, 1, 8, 9, 30))


def test_every_reader_has_a_sample():
    assert {tool for _, tool, _, _ in LOGS.values()} == {reader.tool for reader in READERS}


def test_ior_phases_are_in_order_and_point_at_their_lines():
    result = read_one(logs.IOR)
    assert [(p.name, p.iteration, p.operations, p.bytes, p.seconds) for p in result.phases] == [
        ("write", 0, 400, 400 * MIB, 4),
        ("read", 0, 400, 400 * MIB, 0.5),
        ("write", 1, 400, 400 * MIB, 2),
        ("read", 1, 400, 400 * MIB, 1),
    ]
    assert logs.IOR[: result.phases[0].end_offset].endswith("4.00       0\n")
    assert result.metric("write").repeats == (100 * MIB, 200 * MIB)
    assert result.parameters.items() >= {"ranks": 4, "nodes": 2, "transfer_bytes": MIB}.items()


def test_ior_counts_each_stonewalled_iteration_by_what_it_moved():
    log = logs.IOR.replace("xfersize", "stonewallingTime    : 2\nxfersize")
    log = log.replace("write     200.00     200.10", "write     150.00     150.10")
    assert [phase.operations for phase in read_one(log).phases] == [400, 400, 300, 400]


def test_ior_with_a_lost_row_still_knows_its_work():
    result = read_one(logs.IOR.replace("write     200.00     200.10", "write     2[ucx] oops"))
    assert (result.work, result.metric("write").repeats) == ((1600, "op"), ())
    assert "garbled" in result.warnings[0]


@pytest.mark.parametrize("dry", [0, 1])
def test_ior_dry_run(dry):
    assert len(read_one(logs.IOR.replace("xfersize", f"dryRun : {dry}\nxfersize")).warnings) == dry


def test_ior_json_with_sorted_keys():
    lines = [line for line in logs.IOR_JSON.splitlines() if not line.startswith("WARNING")]
    document = json.loads("".join(lines).replace("-nan", "0"))
    for indent in (None, 2):
        result = read_one(json.dumps(document, sort_keys=True, indent=indent))
        assert (result.version, result.work) == ("3.3.0", (64000, "op"))


def test_ior_csv_from_a_spreadsheet():
    german = logs.IOR_CSV.replace(",", ";").replace(".", ",").upper()
    grouped = logs.IOR_CSV.replace("2327.2727", '"2,327.2727"').replace(",I", ", I")
    for log in (german, grouped):
        assert read_one(log).metrics == read_one(logs.IOR_CSV).metrics
    assert (
        "n/a"
        in read_one(logs.IOR_CSV + logs.IOR_CSV.split()[1].replace("2327.2727", "n/a")).failure
    )


def mdtest_with(options="", before_summary=""):
    log = logs.MDTEST.replace("'-F'", f"'-F' {options}")
    return log.replace("\nSUMMARY", f"{before_summary}\nSUMMARY")


def test_mdtest_phases_follow_execution_not_the_table():
    assert [(p.name, p.operations, p.bytes, p.seconds) for p in read_one(logs.MDTEST).phases] == [
        ("tree creation", 1, 0, 0.01),
        ("file creation", 1000, 512000, 2),
        ("file stat", 1000, 0, 0.25),
        ("file removal", 1000, 0, 1),
        ("tree removal", 1, 0, 0.02),
    ]


def test_mdtest_work_under_a_time_limit():
    hit = "Continue stonewall hit min: 90 max: 100 avg: 95.0 \n"
    assert read_one(mdtest_with("'-W' '1'", hit)).work == (3 * 400 + 2, "op")
    only_one_of_two = mdtest_with("'-W' '1'", hit).replace("of 1 iter", "of 2 iter")
    assert read_one(only_one_of_two).work is None


def test_mdtest_work_is_unknown_when_a_status_file_sets_it():
    result = read_one(mdtest_with("'-x' 'status'").replace("500.000", "  0.000"))
    assert (result.work, result.metric("file stat").value) == (None, 4000)


@pytest.mark.parametrize("rates", [(100, 150), (400, 600)], ids=["per rank", "summed"])
def test_mdtest_verbose_iterations(rates):
    lines = "".join(f"V-1: Rank 0 File creation : 2.000 sec, {r}.000 ops/sec\n" for r in rates)
    result = read_one(mdtest_with("", lines).replace("of 1 iter", "of 2 iter"))
    assert result.metric("file creation").repeats == (400, 600)


def test_fio_work_is_unknown_after_a_ramp():
    assert read_one(logs.FIO_JSON.replace('"rw" :', '"ramp_time" : "5", "rw" :')).work is None


def test_fio_asked_for_its_version_is_no_run():
    assert read_one("fio-3.35\n" + logs.FIO).metrics


def test_fio_json_on_one_line():
    compact = json.dumps(json.loads(logs.FIO_JSON), separators=(",", ":"))
    assert read_one(compact).metrics == read_one(logs.FIO_JSON).metrics


def test_fio_interim_reports_are_not_runs():
    interim = logs.FIO_JSON.replace('"eta" : 0', '"eta" : 5').replace("4096000,", "1,")
    interim = interim.replace("1515403810", "1515403805").replace(": 11,", ": 6,")
    assert read_one(interim + logs.FIO_JSON).metric("read").value == 4096000
    assert len(read_results(interim.replace("1515403805", "1515403705") + logs.FIO_JSON)) == 2
    assert read_one(logs.FIO + logs.FIO[logs.FIO.index("seq: (groupid") :]).work == (204800, "op")


def test_fio_terse_tells_jobs_from_appended_runs():
    assert len(read_results(logs.fio_terse(share=100) * 3)) == 3
    runs = read_results(logs.fio_terse(share=50) * 4)
    assert [run.metric("read iops").value for run in runs] == [2000, 2000]
    assert "added up" in read_one(logs.fio_terse(share=0) * 2).warnings[0]


def test_fio_total_over_clients_is_not_added_to_them():
    hosts = "hostname=a, be=0, 64-bit, os=Linux, arch=x86-64, fio=fio-3.35, flags=1\n" * 2
    overall = (
        "All clients: (groupid=0, jobs=4): err= 0: pid=0: Mon Jan  8 09:30:10 2018\n"
        "  read: IOPS=41.0k, BW=160Mi (168M)(1600MiB/10000msec)\n"
        "     issued rwts: total=409600,0,0,0 short=0,0,0,0 dropped=0,0,0,0\n"
    )
    clients = hosts + logs.FIO[logs.FIO.index("seq: (groupid") :] * 2
    result = read_one(clients + overall)
    assert (result.metric("read").value, result.work) == (160 * MIB, (409600, "op"))
    assert read_one(clients).metrics[0] == result.metrics[0]
    assert read_one(clients[: clients.rindex("Run status")]).failure
    assert read_one(clients[: clients.index("seq", clients.index("Run status"))]).failure


def test_old_imb_counts_binary_megabytes():
    old = logs.IMB.replace("10000.00", " 9536.74").replace("8000.00", "7629.39")
    assert read_one(old).metric("PingPong bandwidth").value == pytest.approx(1e10, rel=1e-5)


def test_iozone_units_and_blank_columns():
    assert read_one(logs.IOZONE).metric("read") is None
    timed = logs.IOZONE.replace("kBytes/sec", "microseconds per operation.")
    write = read_one(timed).metric("write")
    assert (write.value, write.unit, write.higher_is_better) == (pytest.approx(1e-3), "s", False)
    squeezed = logs.IOZONE.replace("2000                      3000", "2000 3000")
    assert read_one(squeezed).failure
    told = squeezed.replace("\tOutput", "\tCommand line used: iozone -i 0 -i2\n\tOutput")
    assert read_one(told).metric("random read").value == 3000 * 1024


def test_io500_of_2018_repeats_its_results():
    row = "[RESULT] BW   phase 1      ior_easy_write      4.000 GB/s : time 310.00 seconds\n"
    result = read_one(row * 2 + "[SCORE] Bandwidth 4 GB/s : IOPS 25 kiops : TOTAL 10\n")
    assert result.metric("ior-easy-write").value == 4 * 2**30


@pytest.mark.parametrize(
    ("name", "before", "message", "exit_code"),
    [
        ("ior", "Summary of", "srun: error: n1: task 3: Exited with exit code 7", 7),
        ("ior", "Summary of", "WARNING: Incorrect data on read (2 errors found).", 1),
        ("mdtest", "SUMMARY", "ERROR: open64 failed, (aiori-POSIX.c:569)", 1),
        ("lnet", "[W]", "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2018-01-08 ***", 1),
        ("hpcc", "Success", "Success=0", 1),
        ("namd", "WallClock", "FATAL ERROR: out of memory", 1),
        ("gamess", " EXECUTION OF GAMESS T", "EXECUTION OF GAMESS TERMINATED -ABNORMALLY-", 1),
    ],
)
def test_a_failed_run_gives_no_figure(name, before, message, exit_code):
    result = read_one(LOGS[name][0].replace(before, f"{message}\n{before}"))
    assert message in result.failure
    assert (result.metrics, result.phases, result.work) == ((), (), None)
    assert result.exit_code == exit_code


def test_a_later_failure_is_not_the_benchmarks():
    result = read_one(logs.IOR + "srun: error: n1: task 0: Exited with exit code 2\n")
    assert result.metrics
    assert "After the benchmark had ended" in result.warnings[0]


@pytest.mark.parametrize("text", ["", "hello\n", '{\n"Version": "1.2.3",\n"a": 1}\n', "\0" * 999])
def test_unknown_output(text):
    assert read_results(text) == []


def test_reading_needs_no_heavy_library():
    code = "import sys, kptiprof.analysis.benchmarks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "numpy", "pyarrow"} & set(loaded)


def test_ior_reads_that_only_check_have_no_summary():
    log = re.sub(r"(?m)^read {10}800.*\n", "", logs.IOR)
    result = read_one(log)
    assert (result.metric("read").value, result.work) == (600 * MIB, (1600, "op"))
    assert read_one(log[: log.index("Finished")]).failure


def test_ior_gives_its_best_and_worst_iteration():
    result = read_one(logs.IOR)
    assert [result.metric(f"read {each}").value for each in ("max", "min")] == [
        800 * MIB,
        400 * MIB,
    ]
    assert read_one(logs.IOR_2).metric("write max") is None


def test_mdtest_options_may_share_a_dash_and_have_suffixes():
    result = read_one(logs.MDTEST.replace("'-F'", "'-Fu' '-e=1M'").replace("'512'", "'4k'"))
    wanted = {"directories": "unique", "write_bytes": 4096, "read_bytes": MIB}
    assert result.parameters.items() >= wanted.items()
    assert read_one(mdtest_with("'-d' '/a-u' '-d/usr'")).parameters["directories"] == "shared"


def test_mdtest_times_of_a_few_milliseconds_get_a_warning():
    log = logs.MDTEST.replace("SUMMARY rate", "SUMMARY time")
    assert read_one(log).warnings == ()
    assert "too coarse" in read_one(log.replace("4000.000", "0.002")).warnings[0]


def test_old_iozone_runs_wide_figures_together():
    result = read_one(
        "              KB  reclen   write rewrite    read    reread    read   write\n"
        "       134217728       4 1000000 2000000  3000000  40000001200000013000000\n"
    )
    assert [each.value / 1024e6 for each in result.metrics] == [1, 2, 3, 4, 12, 13]
    assert result.parameters["file_bytes"] == 128 * 1024 * MIB


def test_fio_runs_differ_by_their_engine_depth_and_jobs():
    normal = logs.FIO.replace("psync", "libaio, iodepth=32").replace("seq", "4k:seq")
    options = '"ioengine" : "libaio", "iodepth" : "32", "numjobs" : "2", "rw" :'
    wanted = {"rw": "read", "ioengine": "libaio", "iodepth": 32, "numjobs": 2}
    for log in (normal, logs.FIO_JSON.replace('"rw" :', options)):
        assert read_one(log).parameters.items() >= wanted.items()
    assert set(read_one(logs.FIO_JSON).parameters) == {"jobs", "rw", "transfer_bytes"}


def test_fio_terse_interim_reports_are_not_runs():
    run = "".join(logs.fio_terse(seconds=seconds) for seconds in (1, 2, 3, 4))
    results = read_results(run * 2)
    assert [result.work for result in results] == [(4000, "op")] * 2
    assert "--status-interval" in results[0].warnings[0]
    assert len(read_results("".join(logs.fio_terse(seconds=s) for s in (10, 11, 12)))) == 3


def test_fio_terse_with_both_directions_unified():
    fields = logs.fio_terse().split(";")
    assert read_one(";".join(fields[:46] + fields[87:])).metric("mixed iops").value == 1000


@pytest.mark.parametrize("length", [14, 200])
@pytest.mark.parametrize("position", range(4))
def test_fio_terse_gives_no_total_when_a_jobs_record_is_damaged(position, length):
    records = [logs.fio_terse(share=25)] * 4
    records[position] = records[position][:length] + "a message\n" + records[position][length:]
    assert "part of a terse record" in read_one("".join(records)).failure


@pytest.mark.parametrize("position", range(4))
def test_fio_terse_gives_no_total_when_a_message_is_glued_to_a_record(position):
    records = [logs.fio_terse(share=25)] * 4
    records[position] = f"a message{records[position]}"
    assert "part of a terse record" in read_one("".join(records)).failure


@pytest.mark.parametrize("length", [14, 200])
def test_fio_terse_keeps_the_whole_runs_around_a_damaged_one(length):
    run = logs.fio_terse(share=100)
    results = read_results(f"{run}{run[:length]}\n{run}")
    assert [bool(result.metrics) for result in results] == [True, False, True]


@pytest.mark.parametrize("name", ["", "caf\xe9", 'a "b" \\c'])
def test_fio_json_keeps_a_job_whatever_its_name(name):
    document = json.loads(logs.FIO_JSON)
    document["jobs"].append(document["jobs"][0] | {"jobname": name})
    result = read_one(json.dumps(document, indent=2))
    assert (result.metric("read iops").value, result.parameters["jobs"]) == (2000, f"seq, {name}")


def test_mdtest_times_under_a_garbled_heading_are_not_rates():
    rates, end, rest = logs.MDTEST.partition("-- finished")
    times = rates[rates.index("SUMMARY") :].replace("SUMMARY rate", "SUMMARY tia message\nme")
    result = read_one(rates + times.replace("500.000", "2.000") + end + rest)
    assert result.metrics == read_one(logs.MDTEST).metrics
    assert "heading is missing" in result.warnings[0]


def test_iors_summary_under_a_garbled_heading_is_no_iteration():
    result = read_one(logs.IOR.replace("Operation ", "Opera message\nation "))
    assert result.metric("write").repeats == read_one(logs.IOR).metric("write").repeats
    assert result.metric("write").value == 150 * MIB
    assert "garbled" in result.warnings[0]
