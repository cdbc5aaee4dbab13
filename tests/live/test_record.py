"""`record` as a wrapper: the workload's streams, status and signals, and bad input."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import require

KPTIPROF = [sys.executable, "-m", "kptiprof.cli.main"]


def files_here():
    return sorted(path.name for path in Path().iterdir())


def test_streams_and_status_are_the_workloads(can_trace, cli):
    data = bytes(range(256)) * 2000
    script = "cat; echo complaint >&2; exit 7"
    done = subprocess.run(
        [*KPTIPROF, "record", "sh", "-c", script], input=data, capture_output=True
    )
    assert (done.returncode, done.stdout) == (7, data)
    assert done.stderr.startswith(b"complaint\n")
    (name,) = files_here()
    report = cli("report", name, "--json").json
    assert (report["runs"][0]["exit_code"], report["runs"][0]["failed"]) == (7, True)
    assert "FAILED" in cli("report", name).out


def test_repeat_makes_pairs_and_prepares_each_run(record, cli):
    path = record(
        "--repeat", 2, "--prepare", "sleep 0.3; echo p >> log", "sh", "-c", "echo w >> log"
    )
    assert Path("log").read_text().split() == ["p", "w"] * 4
    runs = cli("report", path, "--json").json["runs"]
    assert [runs[at]["traced"] + runs[at + 1]["traced"] for at in (0, 2)] == [1, 1]
    assert min(run["wall_s"] for run in runs) < 0.3


def test_each_run_reads_the_same_input_file(can_trace):
    Path("input").write_text("line\n")
    with open("input") as stdin:
        output = subprocess.check_output([*KPTIPROF, "record", "--repeat=1", "cat"], stdin=stdin)
    assert output == b"line\nline\n"


def test_a_failed_run_is_kept_out_of_the_statistics(can_trace, cli):
    fails_once = ["sh", "-c", "mkdir marker 2>/dev/null && exit 3; exit 0"]
    assert cli("record", "-o", "a.kprof", "--repeat", 2, "--", *fails_once).status == 3
    result = cli("diff", "a.kprof", "a.kprof", "--json").json
    assert result["base"]["excluded_runs"] == 1
    assert result["base"]["plain_runs"] + result["base"]["traced_runs"] == 3
    assert any("status 3" in note for note in result["notes"])


def test_diff_refuses_a_side_with_no_good_run(can_trace, cli):
    assert cli("record", "-o", "a.kprof", "sh", "-c", "kill -SEGV $$").status == 139
    outcome = cli("diff", "a.kprof", "a.kprof")
    assert outcome.status == 125
    assert "status 139" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["no-such-program"], 127, "not found"),
        (["echo hello"], 127, "unquoted"),
        (["/etc/passwd"], 126, "executable"),
        (["--prepare", "exit 4", "true"], 125, "status 4"),
        (["-o", "missing/a.kprof", "true"], 125, "does not exist"),
        (["--mitigate", "pti", "true"], 2, "reboot"),
        (["--metric", "x=(", "true"], 2, "x=("),
        ([], 2, "command"),
    ],
)
def test_bad_input_leaves_nothing_behind(can_trace, cli, arguments, status, message):
    outcome = cli("record", *arguments)
    assert outcome.status == status
    assert message in outcome.err
    assert files_here() == []


def test_a_script_with_a_missing_interpreter(can_trace, cli):
    Path("script").write_text("#!/no/such/shell\n")
    Path("script").chmod(0o755)
    outcome = cli("record", "./script")
    assert (outcome.status, files_here()) == (127, ["script"])
    assert "#!" in outcome.err


def test_an_existing_file_is_kept_and_nothing_runs(can_trace, cli):
    Path("a.kprof").write_text("precious")
    outcome = cli("record", "-o", "a.kprof", "touch", "ran")
    assert (outcome.status, files_here()) == (125, ["a.kprof"])
    assert "--force" in outcome.err
    assert Path("a.kprof").read_text() == "precious"
    assert cli("record", "-o", "a.kprof", "--force", "true").status == 0


def test_a_file_that_appears_meanwhile_is_kept_and_so_are_the_runs(can_trace, cli):
    outcome = cli("record", "-o", "a.kprof", "sh", "-c", "echo precious > a.kprof")
    assert outcome.status == 125
    assert Path("a.kprof").read_text() == "precious\n"
    (spool,) = Path().glob(".*.partial")
    assert spool.name in outcome.err
    assert cli("import", spool, "-o", "b.kprof").status == 0
    assert cli("report", "b.kprof", "--json").json["syscalls"]


def start_recording(script, *options):
    process = subprocess.Popen(
        [*KPTIPROF, "record", "-o", "a.kprof", *options, "sh", "-c", script], stdout=subprocess.PIPE
    )
    assert process.stdout.readline() == b"started\n"
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_partial_recording(can_trace, cli, number):
    if signal.getsignal(number) == signal.SIG_IGN:
        previous = signal.signal(number, signal.default_int_handler)  # so that the child gets it
    else:
        previous = signal.getsignal(number)
    with start_recording("echo started; exec sleep 60") as process:
        signal.signal(number, previous)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    report = cli("report", "a.kprof", "--json").json
    assert report["partial"]
    assert report["runs"][0]["partial"]
    assert report["syscalls"]


def test_finished_runs_survive_a_kill(can_trace, cli):
    second_run_hangs = "mkdir marker 2>/dev/null || { echo started; exec sleep 60; }"
    with start_recording(second_run_hangs, "--repeat=2") as process:
        process.kill()
    (spool,) = Path().glob(".*.partial")
    assert cli("import", spool, "-o", "b.kprof").status == 0
    report = cli("report", "b.kprof", "--json").json
    assert report["partial"]
    # The second is there, cut short, if it was traced.
    assert [run["partial"] for run in report["runs"]] in ([False], [False, True])
    assert f"import {spool.name}" in cli("record", "-o", "c.kprof", "true").err
    assert files_here() == [spool.name, "b.kprof", "c.kprof", "marker"]


def test_a_default_name_that_is_taken_meanwhile_gets_a_number(can_trace, cli, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "-now")
    outcome = cli("record", "--force", "sh", "-c", "echo precious > sh-now.kprof")
    assert (outcome.status, files_here()) == (0, ["sh-now-2.kprof", "sh-now.kprof"])
    assert "to sh-now-2.kprof" in outcome.err
    assert Path("sh-now.kprof").read_text() == "precious\n"


def test_a_command_that_vanishes_between_runs_costs_no_finished_run(can_trace, cli):
    Path("script").write_text("#!/bin/sh\nrm script\n")
    Path("script").chmod(0o755)
    outcome = cli("record", "-o", "a.kprof", "--repeat=1", "./script")
    assert (outcome.status, files_here()) == (127, ["a.kprof"])


def test_running_out_of_memory_says_where_the_runs_are(can_trace, cli, monkeypatch):
    monkeypatch.setattr("kptiprof.tracer.capture.packing.pack", lambda _: bytes(1 << 62))
    outcome = cli("record", "-o", "a.kprof", "true")
    (spool,) = files_here()
    assert (outcome.status, spool in outcome.err) == (125, True)


def test_results_come_from_the_named_file(record, cli):
    appends = ["sh", "-c", "echo speed 4$(wc -l < out) >> out"]
    Path("out").touch()
    path = record("--repeat=1", "--results", "out", "--metric", r"speed=speed (\d+)", *appends)
    runs = cli("report", path, "--json").json["runs"]
    assert [run["metrics"][0]["value"] for run in runs] == [40, 41]


@pytest.mark.parametrize(
    ("name", "line"),
    [("ssbd", "Speculation_Store_Bypass:\tthread mitigated"), ("ibpb", "conditional disabled")],
)
def test_a_mitigation_reaches_the_workloads_children(can_trace, needs_mitigation, cli, name, line):
    needs_mitigation(name)
    show = ["sh", "-c", "cat /proc/self/status; true"]
    assert line not in cli("record", "-o", "off.kprof", *show).out
    assert line in cli("record", "-o", "on.kprof", "--mitigate", name, *show).out
    changes = cli("diff", "--json").json["state_changes"]
    assert name.upper() in [change["name"] for change in changes]


def test_no_btf_is_explained(can_trace):
    require(os.geteuid() == 0, "hiding a file in a mount namespace needs root")
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && "$@"', "-"]
    command = [*hidden, *KPTIPROF, "record", "--backend", "libbpf", "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 125
    assert "CONFIG_DEBUG_INFO_BTF" in done.stderr
    assert "Traceback" not in done.stderr
    assert files_here() == []


def test_doctor_agrees_with_record(can_trace, cli):
    result = cli("doctor", "--json").json
    assert result["can_record"]
    assert all(check["detail"] for check in result["checks"] if check["status"] != "yes")
    assert cli("doctor").out.startswith("kptiprof can record")
