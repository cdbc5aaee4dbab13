"""Nodes that cannot be reached, die or lie, and a controller that dies."""

import os
import signal

import pytest

from kptiprof.tracer.recording.archive import read_recording
from tests.hosts import children, wait_until
from tests.support import calls_by_node

CALLS = {"n1": 100, "n2": 200, "n3": 300}
RECORD = ["kptiprof", "record", "-o", "a.kprof", "--clients=n[1-3]"]


def start_job(cluster, *options):
    """Returns once the nodes have sent their ranks' calls. The run goes on until `end` exists."""
    job = "mpirun -H n1,n2,n3 ./ranks 100 && until [ -e end ]; do sleep 0.1; done"
    process = cluster.head.popen([*RECORD, *options, "sh", "-c", job], start_new_session=True)
    assert len({process.stdout.readline() for _ in CALLS}) == 3, process.stderr.read()
    (sent,) = cluster.folder.glob(".a.kprof.*/*.nodes")
    # A slice is whole one slice after it ends. Each node is a few ahead of any other at most.
    slices = sent.read_bytes().count(b'["complete"')
    wait_until(lambda: sent.read_bytes().count(b'["complete"') > slices + 30, "more slices")
    return process


def wait_for_collectors_to_leave(cluster, names):
    """Their probes are held by their descriptors, and go with them."""
    wait_until(lambda: not any(cluster[name].collectors() for name in names), "their exit", 20)


@pytest.mark.parametrize("how", ["killed", "unplugged"])
def test_a_node_lost_in_mid_run_keeps_what_it_sent(cluster, cli, how):
    with start_job(cluster, "--node-timeout=4") as process:
        if how == "killed":
            cluster["n2"].power_off()
        else:
            cluster["n2"].run("ip link set eth0 down")
            # To n2, that is a controller that died without a word.
            wait_for_collectors_to_leave(cluster, ["n2"])
        (cluster.folder / "end").touch()
        _, messages = process.communicate(timeout=60)
    assert process.returncode == 0, messages
    assert "n2 missing from run 1 on" in messages
    recording = read_recording(cluster.folder / "a.kprof")
    assert calls_by_node(recording) == CALLS
    (run,) = recording.manifest.runs
    assert ([each.node for each in run.absent], run.partial) == ([2], True)
    assert [each.lost["collector"] for each in run.captures] == [0, 1, 0]
    assert "n2" in " ".join(cli("report", recording.path, "--json").json["notes"])
    wait_for_collectors_to_leave(cluster, ["n1", "n3"])


def test_when_the_controller_is_killed_the_collectors_leave_and_the_data_stays(cluster, cli):
    with start_job(cluster, "--node-timeout=3600") as process:
        assert all(cluster[name].collectors() for name in CALLS)
        os.kill(children(process.pid)[0], signal.SIGKILL)
        wait_for_collectors_to_leave(cluster, CALLS)
    wait_until(lambda: "fanout" not in cluster.head.run(["ps", "axww"]).stdout, "ssh's exit", 20)
    (spool,) = cluster.folder.glob(".a.kprof.*.partial")
    assert cli("import", spool, "-o", cluster.folder / "b.kprof").status == 0
    recording = read_recording(cluster.folder / "b.kprof")
    assert calls_by_node(recording) == CALLS
    assert recording.manifest.partial


def test_a_signal_to_the_whole_group_loses_no_node(cluster):
    with start_job(cluster) as process:
        os.killpg(process.pid, signal.SIGTERM)
        process.communicate(timeout=60)
    (run,) = read_recording(cluster.folder / "a.kprof").manifest.runs
    assert (run.partial, run.absent) == (True, [])
    assert [each.lost["collector"] for each in run.captures] == [0, 0, 0]


def test_a_node_that_cannot_be_reached_stops_the_run_unless_that_is_allowed(cluster, record):
    ours = "Host n2\nPort 1\nHost n3\nGlobalKnownHostsFile /dev/null\n"
    (cluster.head.root / "run/ssh_config").write_text(ours)
    done = record("--clients=n[1-3]", "touch", "ran", status=125)
    assert "n2: cannot be reached: ssh: connect to host n2 port 1" in done.stderr
    assert "Host key verification failed" in done.stderr
    assert not {"ran", "0.kprof"} & set(os.listdir(cluster.folder))
    assert not list(cluster.folder.glob(".*"))
    no_client = record("--clients=n[2-3]", "--allow-missing", "true", status=125)
    assert "--allow-missing" not in no_client.stderr
    recording = record("--clients=n[1-3]", "--allow-missing", "ssh", "n1", "true").recording
    (run,) = recording.manifest.runs
    assert ([each.node for each in run.absent], run.partial) == ([2, 3], False)
    assert [bool(each.before) for each in recording.hosts[0]] == [True, True, False, False]


END_N2 = "ssh n2 'kill -9 $(ps -C kptiprof-collec -o pid=)'"


def test_a_node_lost_between_runs_stops_the_next_and_the_first_is_kept(cluster, record):
    refuse = "printf 'Host n2\\nPort 1\\n' >/run/ssh_config"
    prepare = f"mkdir first 2>/dev/null || {{ {END_N2}; {refuse}; }}"
    done = record("--clients=n[1-2]", "--repeat=2", "--prepare", prepare, "true", status=125)
    assert "n2: its collector or its connection ended" in done.stderr
    assert (len(done.recording.manifest.runs), done.recording.manifest.partial) == (1, True)


def test_a_connection_that_drops_between_runs_is_made_again(cluster, record):
    prepare = f"mkdir first 2>/dev/null || ! mkdir second 2>/dev/null || {END_N2}"
    done = record("--clients=n[1-2]", "--repeat=2", "--prepare", prepare, "true")
    runs = done.recording.manifest.runs
    assert [(run.absent, run.partial) for run in runs] == [([], False)] * 4
    assert "The connection to n2 dropped" in done.stderr


def test_a_run_in_which_a_connection_drops_is_made_again(cluster, record):
    job = f"mpirun -H n1,n2,n3 ./ranks 100 && {{ ! mkdir once || {{ {END_N2}; sleep 0.5; }}; }}"
    done = record("--clients=n[1-3]", "sh", "-c", job)
    spoilt, again = done.recording.manifest.runs
    assert (spoilt.partial, again.partial, again.absent) == (True, False, [])
    assert [each.lost["collector"] for each in again.captures] == [0, 0, 0]
    assert "n2 missing from run 1, which was made again" in done.stderr


def test_a_node_that_talks_nonsense_costs_only_itself(cluster, record):
    """The path, too, would be shell syntax if it were ever taken for that."""
    path = "/run/odd $(touch hacked); 'name'"
    for name in ("n1", "n2"):
        cluster[name].run(["kptiprof", "install-collector"])
        cluster[name].run(["cp", "/usr/local/libexec/kptiprof/kptiprof-collector", path])
    (cluster["n2"].root / path[1:]).write_text(
        '#!/bin/sh\n[ "$1" = --privileged ] && exit\nhead -c 3000000 /dev/zero; echo\n'
        "printf 'n1: @x\\n@r[\"hello\",\\033[2J]\\t\\n'; cat >/dev/null\n"
    )
    done = record("--clients=n[1-2]", "--collector", path, "--allow-missing", "ssh", "n1", "id")
    (absence,) = done.recording.manifest.runs[0].absent
    assert (absence.node, "makes no sense" in absence.reason) == (2, True)
    assert "\033" not in done.stderr
    assert not list(cluster.folder.rglob("hacked"))
