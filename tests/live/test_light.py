"""`record --light` on this machine."""

from kptiprof.analysis.api import raw_tables

STAT = ("kptiprof-workload", "stat", "--ops", "200000", "--path")


def test_few_calls_are_counted_and_the_rest_estimated(record, cli):
    path = record("--light", "--", "kptiprof-workload", "null", "--ops", "4000000")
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
