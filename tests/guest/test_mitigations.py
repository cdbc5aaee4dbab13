"""Real KPTI and retpolines, on each kernel series. One sweep each, since a boot is slow."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.results.sweep.costs import load_sweep
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.archive import read_recording
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.sweep.guest import EMULATED_FREQUENCY_HZ, record_in_guest
from kptiprof.tracer.sweep.states import make_state
from tests.guest.kernels import SUPPLIED, kernel_for, needs_version, version_of
from tests.retpolines import check_thunks

# Emulated, so that every machine has the same CPU and mitigations.
ACCELERATOR = "tcg"
CALLS = 20000


def record(kernel, preset, command, path):
    state = make_state((preset, [preset]), boots=True)
    plan = Plan(tuple(command), quiet=True, trace=TraceOptions(EMULATED_FREQUENCY_HZ))
    record_in_guest(Guest(kernel, state.parameters, ACCELERATOR, timeout_s=300), {path: plan}, 0)
    return path


def check_recording(cli, path, series, syscall, calls):
    report = cli("report", path, "--json").json
    assert report["state"]["kernel"].startswith("{}.{}.".format(*version_of(series)))
    assert {row["name"]: row["count"] for row in report["syscalls"]}[syscall] == calls
    assert not report["lost"]["samples"] + report["lost"]["stacks"]
    recording = read_recording(path)
    stacks = recording.table("stacks").to_pydict()
    frames = dict(zip(stacks["stack"], stacks["frames"], strict=True))
    sampled = sum(
        row["count"]
        for row in recording.table("samples").to_pylist()
        if row["syscall"] == syscall and "do_syscall_64" in frames.get(row["stack"], ())[:-1]
    )
    assert sampled >= 5


@pytest.mark.parametrize("series", ["6.12"] if SUPPLIED else ["5.10", "6.12"])
def test_recording_under_the_pti_preset(cli, tmp_path, series):
    command = ["kptiprof-workload", "read", "--ops", str(CALLS), "--path", "/dev/shm"]
    path = record(kernel_for(series), "pti", command, tmp_path / "run.kprof")
    check_recording(cli, path, series, "pread64", CALLS)
    assert [each["key"] for each in cli("estimate", path, "--json").json["mechanisms"]] == ["pti"]


def test_a_sweep_names_kpti_with_entry_exit_first(cli, tmp_path):
    (tmp_path / "setup.sh").write_text("touch /run/set-up\n")
    sweep = [sys.executable, "-m", "kptiprof.cli.main", "sweep", "--json", "-o", "sweep", "-q"]
    sweep += ["--vm", kernel_for("6.1"), "--vm-setup", "setup.sh", "--prepare", "ls /run/set-up"]
    sweep += ["--states", "off,pti", "--rounds", "1", "--repeat", "5", "--"]
    sweep += ["kptiprof-workload", "null", "--ops", str(3 * CALLS)]
    environment = os.environ | {"KPTIPROF_ACCEL": ACCELERATOR}
    document = json.loads(subprocess.check_output(sweep, cwd=tmp_path, env=environment))

    (pti,) = document["states"]
    assert document["emulated"]
    assert (document["baseline"]["active"], pti["active"]) == ([], ["pti"])
    assert (pti["verdict"]["mitigations"], pti["buckets"][0]["name"]) == (["pti"], "entry-exit")
    assert load_sweep(tmp_path / "sweep").finished
    check_recording(cli, tmp_path / "sweep/pti/round-01.kprof", "6.1", "getppid", 3 * CALLS)
    bounds = cli("estimate", tmp_path / "sweep/pti", "--json").json
    assert 0 < bounds["lower_ns"] <= pti["extra_ns"] <= bounds["upper_ns"]


def test_a_sweep_on_the_instruction_clock_finds_the_thunks(cli, tmp_path):
    """They take under 1% of the time, which no other clock here could show."""
    sweep = ["sweep", "--json", "-q", "-o", tmp_path, "--vm", kernel_for("6.1"), "--warm-up", 1]
    sweep += ["--vm-clock", "instructions", "--states", "off,retpoline", "--frequency", 9973]
    sweep += ["--rounds", 1, "--repeat", 4, "--probes", "none", "--"]
    sweep += ["kptiprof-workload", "read", "--ops", 10 * CALLS, "--path", "/dev/shm"]
    document = cli(*sweep).json

    verdict = document["states"][0]["verdict"]
    assert document["counts_instructions"]
    thunks = next(each for each in document["states"][0]["buckets"] if each["name"] == "thunks")
    assert thunks["significant"]
    # One disturbed plain run can hide so small a loss, and then nothing is to be named.
    assert verdict["mitigations"] in ([], ["retpoline"])
    assert bool(verdict["mitigations"]) == (verdict["place"] == "thunks")
    sides = tmp_path / "off", tmp_path / "retpoline"
    check_thunks(*sides)
    assert "instruction counts" in cli("flamegraph", *sides, "-o", "-").out


def test_call_depth_tracking_lands_in_thunks_and_not_in_the_function_before(tmp_path):
    """Its code lies in the padding before each function, and needs a Skylake."""
    needs_version((5, 14), "call depth tracking")
    parameters = ("pti=off", "spectre_v2=retpoline,generic", "retbleed=stuff")
    guest = Guest(kernel_for("6.12"), parameters, ACCELERATOR, "Skylake-Client", cpus=1)
    command = ("kptiprof-workload", "read", "--seconds", "3", "--path", "/dev/shm")
    plan = Plan(command, quiet=True, trace=TraceOptions(499))
    record_in_guest(guest, {(path := tmp_path / "stuff.kprof"): plan}, 0)
    stacks = read_recording(path).table("stacks")["frames"].to_pylist()
    assert sum(stack[-1].startswith("__pfx_") for stack in stacks if stack) > 10
    times = survey(load_side(path)).accounts[0].entries
    assert not any(name.startswith("__pfx_") for _, path in times for name in path)
    # An emulated copy of the data can take most of the time, and makes no calls.
    elsewhere = Counter()
    for (bucket, path), ns in times.items():
        elsewhere[bucket] += ns * (not path[-1].startswith(("rep_movs", "copy_user")))
    assert elsewhere["thunks"] > elsewhere["kernel"] / 5
