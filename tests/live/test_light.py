"""`record --light` and `--budget` on this machine."""

import pytest

from kptiprof.analysis.api import raw_tables
from kptiprof.tracer.recording.archive import read_recording

STAT = ("kptiprof-workload", "stat", "--ops", "200000", "--path")


def test_few_calls_are_counted_and_the_rest_estimated(record, cli):
    path = record(
        "--light", "--slice-ms=100", "--", "kptiprof-workload", "null", "--ops", "4000000"
    )
    tables = raw_tables(path)
    assert 0 < tables["syscalls"]["count"].sum() < 4_000_000 / 4
    report = cli("report", path, "--json").json
    (row,) = (row for row in report["syscalls"] if row["name"] == "getppid")
    assert row["count_ci"][0] < row["count"] < row["count_ci"][1]
    assert 4_000_000 / 3 < row["count"] < 4_000_000 * 3
    assert row["total_ns"] is None


def test_samples_know_their_syscall_with_no_probe_on_it(record):
    samples = raw_tables(record("--light", "--frequency=2000", "--", *STAT, "/usr"))["samples"]
    for place in ("kernel", "return"):
        own = samples[samples["place"] == place]
        assert own["count"][own["syscall"].str.contains("stat")].sum() > 0.8 * own["count"].sum()


def test_a_longer_path_is_found(record, cli):
    paths = ("/usr", "/usr" + "/../usr" * 20)
    sides = [record("--light", "--repeat=3", "--", *STAT, path) for path in paths]
    found = cli("diff", *sides, "--json").json["phases"][0]["paths"]
    assert "link_path_walk" in next(path for path in found if path["bucket"] == "kernel")["frames"]


SLEEPS = "select undef, undef, undef, 0.05 for 1 .. 20; $x += $_ for 1 .. 5e6"


@pytest.mark.parametrize("without", [(), ("--without=task-iterator",)])
def test_polled_threads_have_their_times_and_waits(record, cli, without):
    path = record("--light", "--slice-ms=40", *without, "--", "perl", "-e", SLEEPS)
    report, run = cli("report", path, "--json").json, read_recording(path).manifest.runs[0]
    (capture,) = run.captures
    assert capture.polled != ("task-iterator" in capture.fallbacks)
    counters = report["processes"][0]["counters"]
    assert counters["blocked_ns"] == pytest.approx(1e9, rel=0.1)
    assert counters["cpu_ns"] == pytest.approx(run.cpu_s * 1e9, rel=0.2, abs=2e7)
    assert 20 <= counters["voluntary_switches"] < 60
    wait = next(each for each in report["phases"][0]["paths"] if each["bucket"] == "wait")
    assert "do_select" in wait["frames"]
    assert wait["ns"] > 0.8e9


def test_a_budget_sheds_the_syscall_probes_of_a_loop_that_does_nothing_else(record, cli):
    path = record("--budget=4%", "--", "kptiprof-workload", "null", "--seconds", "2")
    report = cli("report", path, "--json").json
    (cost,) = report["tracing_costs"]
    assert cost["budget_pct"] == 4
    assert "syscalls" in cost["shed"]
    assert next(row for row in report["syscalls"] if row["name"] == "getppid")["count_ci"]
    assert any("For a budget of 4%" in note for note in report["notes"])


def test_a_budget_that_is_kept_sheds_nothing(record, cli):
    path = record("--budget=100", "--", *STAT, "/usr")
    report = cli("report", path, "--json").json
    assert report["tracing_costs"][0]["shed"] == []
    assert 200_000 <= report["syscalls"][0]["count"] < 200_010
    assert "kptiprof-calib" not in set(raw_tables(path)["threads"]["name"])
