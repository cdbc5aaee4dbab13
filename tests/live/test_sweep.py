"""Per-task sweeps on this machine."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.runs.trials import are_paired
from kptiprof.tracer.system.bundled import WORKLOAD, bundled

# The third run waits to be interrupted, once.
STALLS = "echo run; echo >>count; [ $(wc -l <count) != 3 ] || { touch stalled; exec sleep 60; }"


@pytest.fixture(autouse=True)
def _per_task_ssbd(needs_mitigation, monkeypatch, tmp_path):
    needs_mitigation("ssbd")
    monkeypatch.chdir(tmp_path)


def test_an_interrupted_sweep_carries_on(cli, tmp_path):
    options = ["sweep", "--states", "off,ssbd", "--rounds", "2", "--json", "--"]
    arguments = [*options, "sh", "-c", STALLS]
    first = subprocess.Popen([sys.executable, "-m", "kptiprof.cli.main", *arguments])
    try:
        while first.poll() is None and not (tmp_path / "stalled").exists():
            time.sleep(0.02)
    finally:
        first.terminate()
    assert first.wait(30) == 128 + signal.SIGTERM

    folder = tmp_path / "sweep-sh"
    kept = (folder / "off/round-01.kprof").read_bytes()
    assert [path.name for path in folder.glob("_set-aside/*")] == ["ssbd-round-01-1.kprof"]
    assert not cli("sweep", "--show", folder, "--json").json["finished"]
    assert "different command" in cli(*options, "sh", "-c", "true").err

    document = cli(*arguments).json
    (ssbd,) = document["states"]
    assert document["finished"]
    assert (ssbd["mechanisms"], ssbd["plain_runs"], ssbd["traced_runs"]) == (["ssbd"], 2, 2)
    assert (folder / "off/round-01.kprof").read_bytes() == kept
    assert (tmp_path / "count").read_text().count("\n") == 2 + 1 + 6


def test_a_failing_workload_stops_the_sweep_and_is_kept(cli, tmp_path):
    outcome = cli("sweep", "--states", "off,ssbd", "--", "false")
    assert (outcome.status, "exited with status 1" in outcome.err) == (125, True)
    assert [path.parent.name for path in tmp_path.rglob("*.kprof")] == ["_set-aside"]


def test_every_run_reads_the_same_input(tmp_path):
    (tmp_path / "input").write_text("line\n")
    sweep = [sys.executable, "-m", "kptiprof.cli.main", "sweep", "--states", "off,ssbd"]
    sweep += ["--rounds", "1", "--warm-up", "1", "--", "sh", "-c", "cat >>seen"]
    with (tmp_path / "input").open() as stdin:
        subprocess.run(sweep, stdin=stdin, check=True)
    assert (tmp_path / "seen").read_text() == "line\n" * 5


def test_states_take_turns_and_each_is_given_only_its_own_time(cli, tmp_path):
    script = 'touch "seen-$KPTIPROF_STATE"; kptiprof-workload null --ops 2000000; true'
    script = script.replace(WORKLOAD, str(bundled(WORKLOAD)))
    options = ["-q", "-o", "turns", "--states", "off,ssbd", "--rounds", 2, "--alternate"]
    assert cli("sweep", *options, "sh", "-c", script).status == 0
    off, ssbd = (load_side(tmp_path / "turns" / name).plain for name in ("off", "ssbd"))
    assert are_paired(off, ssbd)
    assert {path.name for path in tmp_path.glob("seen-?*")} == {"seen-off", "seen-ssbd"}
    for record in off + ssbd:
        run, rate = record.run, record.results[0].headlines[0].value
        assert run.cpu_s <= 1.1 * run.wall_s < 0.7 * run.turns.elapsed_s
        assert 2e6 / rate == pytest.approx(run.wall_s, rel=0.3)


def test_an_interrupted_turn_leaves_no_stopped_process(tmp_path):
    sweep = [sys.executable, "-m", "kptiprof.cli.main", "sweep", "--states", "off,ssbd"]
    script = "sleep 60 & echo $! >>pids; wait"
    with subprocess.Popen([*sweep, "--alternate", "--", "sh", "-c", script]) as process:
        pids = tmp_path / "pids"
        while process.poll() is None and not (pids.exists() and pids.read_text().count("\n") > 1):
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    stats = [Path(f"/proc/{pid}/stat") for pid in pids.read_text().split()]
    assert all(not each.exists() or ") Z " in each.read_text() for each in stats)
