"""`--until`, and what a recording notes so that a small loss is not misread."""

from pathlib import Path
from statistics import mean

import pytest

from kptiprof.tracer.recording.archive import read_recording

# Every other plain or traced run takes twice as long.
UNSTEADY = "echo >> count; sleep 0.0$((1 + $(wc -l < count) / 2 % 2 * 4))"


def test_a_steady_command_stops_at_the_fewest_pairs(can_trace, cli):
    metric = ["--metric", r"rate=rate (\d+)"]
    outcome = cli("record", "-o", "a.kprof", "--until", "2%", *metric, "echo", "rate 5")
    manifest = read_recording(Path("a.kprof")).manifest
    assert (len(manifest.runs), manifest.partial) == (12, False)
    assert "reached ±2%" in outcome.err


def test_an_unsteady_command_gets_more_pairs_and_a_warning_at_the_limit(can_trace, cli):
    limits = ["--repeat", 2, "--until", 0.1, "--time-limit", 8]
    outcome = cli("record", "-o", "a.kprof", *limits, "sh", "-c", UNSTEADY)
    runs = read_recording(Path("a.kprof")).manifest.runs
    assert len(runs) > 4
    assert sorted((run.pair, run.traced) for run in runs) == [
        (pair, traced) for pair in range(len(runs) // 2) for traced in (False, True)
    ]
    assert "stopped at the time limit" in outcome.err


def test_a_sweep_adds_rounds_until_it_is_precise(can_trace, needs_mitigation, cli):
    needs_mitigation("ssbd")
    options = ["--states", "off,ssbd", "--rounds", 2, "--until", 1, "--metric", r"rate=rate (\d+)"]
    sweep = cli("sweep", "--json", "-o", "sweep", *options, "-q", "echo", "rate 5").json
    assert (sweep["rounds"], sweep["finished"]) == (7, True)


def test_a_changed_settings_file_is_a_difference_and_an_output_file_is_not(record, cli):
    def recorded(settings):
        Path("job.fio").write_text(settings)
        Path("log.txt").write_text("earlier")
        return record("sh", "-c", "cat job.fio > log.txt")

    psync, same, mmap = map(recorded, ["ioengine=psync", "ioengine=psync", "ioengine=mmap"])
    changes = [cli("diff", psync, other, "--json").json["state_changes"] for other in (same, mmap)]
    assert [[change["name"] for change in each] for each in changes] == [[], ["file job.fio"]]


def test_cpu_time_is_right_when_the_number_of_busy_threads_varies(record, cli):
    spin = "perl -e '1 for 1 .. 2e7'"
    path = record("--repeat", 2, "sh", "-c", f"{spin}; {spin} & {spin}; wait")
    whole = cli("diff", path, path, "--json").json["phases"][0]
    true_ns = mean(run.cpu_s for run in read_recording(path).manifest.runs if run.traced) * 1e9
    assert whole["cpu_ns"]["base"] == pytest.approx(true_ns, rel=0.15)


def test_a_wait_for_a_pipe_names_its_writer_and_a_sleep_names_nobody(record):
    path = record("sh", "-c", "perl -e 'select undef, undef, undef, 0.2; print 1' | cat")
    recording = read_recording(path)
    names = {row["thread"]: row["name"] for row in recording.table("threads").to_pylist()}
    woken = recording.table("wakers").to_pylist()
    pairs = {(names[r["thread"]], names[r["waker"]]) for r in woken if r["blocked_ns"] > 1e8}
    assert ("cat", "perl") in pairs
    assert "perl" not in {waiter for waiter, _ in pairs}


def test_plain_runs_time_the_control_and_traced_ones_the_sampler(record):
    runs = read_recording(record("--repeat", 1, "true")).manifest.runs
    plain, traced = sorted(runs, key=lambda run: run.traced)
    assert (len(plain.control_ps), traced.control_ps) == (2, [])
    assert 0 < traced.captures[0].calibration.sample_ns < 1e6
