"""Real differences, recorded and explained."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kptiprof.analysis.stacks.frames import ON_CPU
from tests.support import require


def whole_run(cli, base, new):
    result = cli("diff", base, new, "--json").json
    return result, result["phases"][0]


def test_a_longer_path_is_charged_to_the_path_walk(record, cli):
    deep = Path(*["d"] * 60)
    deep.mkdir(parents=True)
    base, new = (
        record("--repeat", 4, "kptiprof-workload", "stat", "--ops", 100_000, "--path", path)
        for path in ("d", deep)
    )
    result, ledger = whole_run(cli, base, new)
    assert "link_path_walk" in ledger["paths"][0]["frames"]
    assert ledger["paths"][0]["frames"][0] == "kptiprof-worklo"
    assert (ledger["buckets"][0]["name"], ledger["unit"]) == ("kernel", "op")
    parts = sum(bucket["extra_ns"] for bucket in ledger["buckets"]) + ledger["unexplained_ns"]
    assert parts == pytest.approx(ledger["extra_ns"])
    assert result["throughput"][0]["change_pct"] < -30
    assert [change["name"] for change in result["state_changes"]] == ["command"]
    assert result["verdict"]["mitigations"] == []

    assert cli("flamegraph", base, new, "-o", "diff.svg").status == 0
    assert "link_path_walk" in "".join(ElementTree.parse("diff.svg").getroot().itertext())


def test_sleeps_are_charged_to_nanosleep(record, cli, counts_program):
    base, new = (record("--repeat", 3, counts_program, "stat", 50_000, every) for every in (0, 200))
    result, ledger = whole_run(cli, base, new)
    assert any("nanosleep" in frame for frame in ledger["paths"][0]["frames"])
    assert (ledger["buckets"][0]["name"], ledger["unit"]) == ("wait", "run")
    assert ledger["buckets"][0]["extra_ns"] == pytest.approx(250 * 1.1e6, rel=0.5)
    assert result["throughput"][0]["name"] == "wall time"
    assert "nanosleep" in cli("flamegraph", new, "-o-", "--format=folded", "--time=wait").out


def test_ibpb_lands_in_the_context_switch(record, needs_mitigation, cli):
    needs_mitigation("ibpb")
    for side in ("off", "on"):
        Path(side).mkdir()
    # In turns, so that a change in the machine's load falls on both sides.
    for turn in range(5):
        for side, mitigate in (("off", ""), ("on", "ibpb")):
            workload = ["kptiprof-workload", "pingpong", "--pin", "--seconds", 0.4]
            record("--repeat=1", "--mitigate", mitigate, *workload).rename(f"{side}/{turn}.kprof")
    result, ledger = whole_run(cli, "off", "on")
    on_cpu = [bucket["name"] for bucket in ledger["buckets"] if bucket["name"] in ON_CPU]
    assert on_cpu[0] == "context-switch", ledger["buckets"]
    assert "IBPB" in [change["name"] for change in result["state_changes"]]


def test_fio_is_recorded_and_compared_per_operation(record, cli):
    require(shutil.which("fio"), "fio is not installed")
    job = [
        "fio",
        "--name=job",
        "--rw=randread",
        "--size=4m",
        "--invalidate=0",
        "--number_ios=20000",
    ]
    base, new = (
        record("--repeat", 2, *job, "--io_size=1g", "--ioengine=psync", f"--bs={size}")
        for size in ("4k", "32k")
    )
    report = cli("report", base, "--json").json
    preads = next(row for row in report["syscalls"] if row["name"] == "pread64")
    assert 20_000 <= preads["count"] < 20_100
    result, ledger = whole_run(cli, base, new)
    assert {"B/s", "ops/s"} <= {row["unit"] for row in result["throughput"]}
    assert ledger["unit"] == "op"
    assert any("pread64" in path["frames"] and path["extra_ns"] > 0 for path in ledger["paths"])
