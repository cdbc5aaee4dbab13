"""The parts of recording a cluster that need no cluster."""

import json
import os
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kptiprof.tracer.capture.clocks import Offset, align
from kptiprof.tracer.capture.storage import CaptureReader, CaptureWriter
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.cluster import bootstrap
from kptiprof.tracer.cluster.agent import Agent
from kptiprof.tracer.cluster.installing import Installation
from kptiprof.tracer.cluster.plan import allocated_nodes, with_detected
from kptiprof.tracer.session import coverage
from kptiprof.tracer.system.interrupts import Interrupts

DELAYS = st.tuples(*[st.integers(1, 10**7)] * 2)


@given(
    st.integers(-(10**15), 10**15), st.floats(-5e-4, 5e-4), st.integers(1, 10**4), DELAYS, DELAYS
)
def test_the_clock_error_bounds_any_offset_drift_and_delays(ahead, drift, seconds, first, last):
    def node_ns(ns):
        return ahead + round(ns * (1 + drift))

    def asked(ns, out, back):
        return Offset.of_round_trip(ns, node_ns(ns + out), ns + out + back)

    start, end = 10**8, 10**8 + seconds * 10**9
    for after in (asked(end, *last), None):
        clock = align(asked(0, *first), after, start, end)
        for ns in (start, (start + end) // 2, end):
            assert abs(clock.since_start(node_ns(ns)) - (ns - start)) <= clock.error_ns + 10**4
    assert align(asked(0, *first), asked(end, *last), start, end).error_ns <= 3 * 10**7


@pytest.mark.parametrize(
    "nodes", ["-oProxyCommand=id", "a;id", "a b", "$(id)", "n[2-1]", "", "n[1-99999]"]
)
def test_a_bad_node_set_is_refused_before_anything_runs(cli, tmp_path, monkeypatch, nodes):
    monkeypatch.chdir(tmp_path)
    outcome = cli("record", f"--clients={nodes}", "touch", "ran")
    assert (outcome.status, list(tmp_path.iterdir())) == (125, [])
    assert "node" in outcome.err


@pytest.mark.parametrize(("tasks", "nodes"), [("1", ["c08", "c09", "c10"]), ("64", [])])
def test_each_task_of_a_step_records_only_itself(monkeypatch, tasks, nodes):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "c[08-10]")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", tasks)
    assert allocated_nodes() == nodes


@pytest.mark.parametrize(
    ("version", "overlap"), [("slurm 20.11.9", "1"), ("slurm-wlm 22.05.8", "")]
)
def test_an_old_slurms_steps_are_told_to_overlap(cli, tmp_path, monkeypatch, version, overlap):
    (tmp_path / "srun").write_text(f"#!/bin/sh\necho {version}\n")
    (tmp_path / "srun").chmod(0o755)
    variables = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "c1", "SLURM_OVERLAP": ""}
    for name, value in (variables | {"PATH": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    assert cli("record", "-o", tmp_path / "a.kprof", "/bin/true").status == 125
    assert os.environ["SLURM_OVERLAP"] == overlap


@pytest.mark.parametrize("script", [bootstrap.script(True), Installation("/a").script])
def test_the_remote_scripts_would_pass_through_csh(script):
    assert not set(script) & set("'!\n")
    subprocess.run(["sh", "-nc", script], check=True)


def test_roles_that_were_only_detected_make_no_client_and_seldom_a_router():
    assert with_detected(["mds"], ["client", "oss", "lnet"]) == ["mds", "oss"]
    assert with_detected([], ["client", "lnet"]) == with_detected(["lnet"], []) == ["lnet"]


JSON = st.recursive(st.integers() | st.text(), lambda inner: st.lists(inner, max_size=6))
TAGS = st.sampled_from(["hello", "clock", "state", "ended", "ready", "error", "time", "sample"])
LINES = st.builds(lambda tag, rest: json.dumps([tag, *rest]).encode(), TAGS, st.lists(JSON))


@given(st.lists(st.tuples(st.sampled_from([b"@r", b"@c", b"@b ", b""]), LINES | st.binary())))
def test_nothing_that_a_node_sends_raises(tmp_path_factory, lines):
    agent = Agent("n1")
    with (tmp_path_factory.mktemp("sent") / "nodes").open("w+b") as file:
        agent.expect_capture(CaptureWriter(file, 1))
        for kind, line in lines:
            agent.take(kind + line + b"\t")
        agent.take(bootstrap.FAREWELL)
        builder = TableBuilder()
        builder.add_capture(CaptureReader(file).lines(1), 0, 0)
    assert agent.failure.isprintable()
    assert "stacks" in builder.tables()


def test_rows_that_fit_no_table_are_counted_and_the_rest_kept():
    lines = [
        ["time", 0, 1, [1, 2]],
        ["time", 0, 2, list(range(10))],
        ["time", 0, 3, [2**64] * 10],
        *[["sample", 0, 1, "read", "user", 0, 0, 0, 2**62]] * 2,
        ["complete", 0],
    ]
    builder = TableBuilder()
    capture = builder.add_capture([json.dumps(line).encode() for line in lines], 0, 0)
    assert capture.lost["lines"] == 3
    assert builder.tables()["thread_time"]["thread"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("command", "names", "words"),
    [
        ("srun", "srun", "Only the launcher (srun)"),
        ("job.sh", "job.sh mpirun ssh bash", "Only the launcher (mpirun, ssh)"),
        ("mpirun", "mpirun", "Only the launcher (mpirun)"),
        ("mpirun", "mpirun ssh ior", "ranks that ssh started"),
        ("mpirun", "mpirun sh", None),
        ("ior", "ior", None),
    ],
)
def test_ranks_that_ran_elsewhere_are_noticed(command, names, words):
    warnings = coverage.check_descendants([command], set(names.split()))
    assert [words in each for each in warnings] == [True] * bool(words)


@pytest.mark.parametrize(
    ("names", "has_remote", "warns"),
    [({"srun"}, False, True), (set(), True, True), ({"mpirun", "ior"}, False, False)],
)
def test_a_mitigation_that_cannot_reach_the_ranks_is_a_warning(names, has_remote, warns):
    assert bool(coverage.check_mitigations(["ssbd"], names, has_remote)) == warns
    assert coverage.check_mitigations([], names, has_remote) == []


def test_the_echo_of_a_signal_is_ignored(monkeypatch):
    now, sent = [100.0], []
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    interrupts = Interrupts(forward_to=sent.append)
    for now[0] in (100.0, 100.5, 101.5):
        interrupts.pass_on(signal.SIGUSR1, None)
        interrupts.end(signal.SIGTERM, None)
    assert sent == [signal.SIGUSR1, signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL]
