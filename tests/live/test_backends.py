"""The back ends that stand in for the collector, on this machine. BCC's test needs a guest."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kptiprof.tracer.backends import choice
from kptiprof.tracer.backends.child import KEEPER, Child, runner_for
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.system import bundled
from tests.live.test_privilege import AS_NOBODY, WITH_OWN_PROGRAMS
from tests.planted import CALLS, check_planted_cause, counts_of, stat_command
from tests.support import require

OTHERS = ["perf", "bpftrace"]
# Refuses what perf 3.10 lacks, in the words of that perf.
OLD_PERF = """#!/bin/sh
case "$*" in
*--clockid*) echo "  Error: unknown option clockid"; exit 129 ;;
*--switch-events*) echo "  Error: unknown option switch-events"; exit 129 ;;
*call-graph=*) echo "invalid or unsupported event"; exit 129 ;;
esac
exec {perf} "$@"
"""


@pytest.fixture(autouse=True)
def _programs(can_trace):
    for name in OTHERS:
        require(shutil.which(name), f"{name} is not installed")
    require(os.geteuid() == 0, "the other tracers need root")


def test_each_back_end_counts_alike_and_names_the_planted_cause(record, cli):
    counts = {}
    for backend in ["libbpf", *OTHERS]:
        sides = [record("--backend", backend, "-q", *stat_command(slow)) for slow in (False, True)]
        check_planted_cause(cli, *sides)
        counts[backend] = counts_of(cli, sides[0])
        assert counts[backend] == counts["libbpf"], backend
    assert counts["libbpf"]["newfstatat"] >= CALLS


@pytest.mark.parametrize("backend", OTHERS)
def test_children_threads_and_exec_are_followed(record, cli, counts_program, backend):
    script = f"{counts_program} tree 20000; {counts_program} exec-from-thread 500; sleep 0.3"
    report = cli("report", record("--backend", backend, "sh", "-c", script), "--json").json
    assert {row["name"]: row["count"] for row in report["syscalls"]}["getppid"] == 21001
    processes = {row["name"]: row["counters"] for row in report["processes"]}
    assert 0.3e9 <= processes["sleep"]["blocked_ns"] <= report["runs"][0]["wall_s"] * 1e9
    assert not any(report["lost"].values())


def test_what_perf_cannot_measure_is_never_zero(record, cli):
    command = ["-q", "kptiprof-workload", "pingpong", "--ops", "3000"]
    perf, own = record("--backend", "perf", *command), record(*command)
    report = cli("report", perf, "--json").json
    assert report["functions"] is None
    assert {(row["total_ns"], row["errors"], row["bytes"]) for row in report["syscalls"]} == {
        (None, None, None)
    }
    assert report["processes"][0]["counters"]["runnable_ns"] is None
    assert "run-queue" not in cli("report", perf, "--csv", "-").out
    assert "Not measured by perf" in cli("report", perf).out
    assert "Not measured by perf" in cli("flamegraph", perf, "-o", "-").out

    diff = cli("diff", own, perf, "--json").json
    assert "run-queue" in diff["new"]["unmeasured"]
    buckets = {bucket["name"]: bucket for bucket in diff["phases"][0]["buckets"]}
    assert "run-queue" not in buckets
    assert sum(b["base_ns"] for b in buckets.values()) == pytest.approx(
        diff["phases"][0]["base_ns"]
    )
    assert any("different back ends" in note for note in diff["notes"])
    assert diff["verdict"]["mitigations"] == []


def test_an_old_perf_still_counts_and_samples(record, cli, tmp_path, monkeypatch):
    (tmp_path / "perf").write_text(OLD_PERF.format(perf=shutil.which("perf")))
    (tmp_path / "perf").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    report = cli("report", record("--backend", "perf", *stat_command(True)), "--json").json
    assert {"switches", "slices"} <= set(report["unmeasured"])
    counts = {row["name"]: row["count"] for row in report["syscalls"]}
    assert counts["newfstatat"] >= CALLS > counts["[other]"] > 0
    buckets = {bucket["name"]: bucket["ns"] for bucket in report["phases"][0]["buckets"]}
    assert buckets["kernel"] > buckets["user"]


def test_an_unprivileged_user_gets_user_code_only_and_only_on_request(cli, monkeypatch):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("this is the behaviour under perf_event_paranoid=2")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        shutil.copytree(bundled.bundled(bundled.COLLECTOR).parent, "bin")
        os.symlink(shutil.which("perf"), "bin/perf")
        program = WITH_OWN_PROGRAMS.replace('"/no/sudo/here"', 'os.path.abspath("bin")')
        kptiprof = [*AS_NOBODY, sys.executable, "-c", program, "record", "--raw", "-o", "raw"]
        refused = subprocess.run([*kptiprof, *stat_command(True)], capture_output=True, text=True)
        assert refused.returncode == 125
        assert "`--backend perf` works" in refused.stderr
        subprocess.run([*kptiprof, "--backend", "perf", *stat_command(True)], check=True)
        cli("import", "raw", "-o", "a.kprof")
        report = cli("report", "a.kprof", "--json").json
        assert cli("estimate", "a.kprof").status == 125
    assert (report["syscalls"], report["runs"][0]["event"]) == (None, "cpu-clock:u")
    buckets = {bucket["name"]: bucket["ns"] for bucket in report["phases"][0]["buckets"]}
    assert set(buckets) == {"kernel", "user", "wait"}
    assert buckets["kernel"] > buckets["user"]


def test_record_takes_the_best_that_works_and_says_why(cli, monkeypatch):
    def refuse(*_):
        raise KptiprofError("This kernel has no BPF.")

    for name in set(choice.BACKENDS) - {"perf"}:
        monkeypatch.setitem(choice.BACKENDS, name, refuse)
    outcome = cli("record", "-o", "a.kprof", "true")
    assert "This kernel has no BPF. Using the perf back end." in outcome.err
    assert cli("report", "a.kprof", "--json").json["runs"][0]["backend"] == "perf"
    assert cli("record", "--backend", "libbpf", "-o", "b.kprof", "true").status == 125


@pytest.mark.parametrize("backend", OTHERS)
def test_a_missing_program_names_its_package(cli, monkeypatch, backend):
    monkeypatch.setenv("PATH", "/nowhere")
    outcome = cli("record", "--backend", backend, "-o", "a.kprof", "/bin/true")
    assert outcome.status == 125
    assert "Install the package" in outcome.err
    assert os.listdir() == []


def test_perf_data_imports(cli):
    workload = [bundled.bundled(bundled.WORKLOAD), *stat_command(True)[1:]]
    subprocess.run(["perf", "record", "-q", "-g", "-N", "-o", "a.data", *workload], check=True)
    assert cli("import", "a.data", "-o", "a.kprof").status == 0
    profile = cli("report", "a.kprof", "--json").json["profile"]
    assert profile["buckets"][0]["name"] == "kernel"
    assert "link_path_walk" in json.dumps(profile["paths"])


def test_the_emitted_script_runs_alone_and_imports(cli, counts_program):
    Path("a.bt").write_text(cli("probes", "none", "--emit", "bpftrace").out)
    program = f"read go; {counts_program} results 500"
    with subprocess.Popen(["sh", "-c", program], stdin=subprocess.PIPE) as workload:
        command = ["bpftrace", "-f", "json", "-c", KEEPER, "a.bt", str(workload.pid)]
        bpftrace = Child([*runner_for("bpftrace"), *command])
        assert bpftrace.await_line(lambda line, _: b"kptiprof-bpftrace" in line)
        workload.communicate(b"\n")
    bpftrace.end()
    Path("a.json").write_bytes(bpftrace.output)
    assert cli("import", "a.json", "-o", "a.kprof").status == 0
    report = cli("report", "a.kprof", "--json").json
    calls = {row["name"]: row for row in report["syscalls"]}
    assert (calls["write"]["count"], calls["write"]["bytes"]) == (500, 1500)
    assert (calls["nanosleep"]["errors"], calls["nanosleep"]["total_ns"] > 2e8) == (499, True)
    assert any("nanosleep" in path["frames"] for path in report["phases"][0]["paths"])

    for cut in (len(bpftrace.output) // 2, bpftrace.output.rindex(b"\n{") + 1):
        Path("cut.json").write_bytes(bpftrace.output[:cut])
        assert "is not whole" in cli("import", "cut.json", "-o", "cut.kprof").err


@pytest.mark.parametrize("backend", ["libbpf", "perf"])
def test_events_are_counted_by_mode_in_all_descendants(record, cli, backend):
    """With software events: the hardware's take the same path, where there is a PMU."""
    options = [
        "--backend",
        backend,
        "--count",
        "context-switches,page-faults,task-clock,faults:u",
        "-q",
    ]
    script = f"{bundled.bundled(bundled.WORKLOAD)} pingpong --pin --ops 1000; true"
    path = record(*options, "sh", "-c", script)
    rows = cli("report", path, "--json").json["event_counts"]
    counts = {(row["event"], row["mode"]): row["count"] for row in rows}
    assert counts["context-switches", "kernel"] == pytest.approx(2, abs=0.5)
    assert counts["context-switches", "user"] == 0 < counts["page-faults", "user"]
    assert counts["faults:u", "user"] == counts["page-faults", "user"]
    assert ("faults:u", "kernel") not in counts
    assert counts["task-clock", "all"] > 0
    assert "context-switches" in cli("diff", path, path).out
