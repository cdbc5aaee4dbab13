"""Kills, full disks, crowds, neighbours, what a recording gives away, and the sanitizers."""

import io
import os
import re
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kptiprof.tracer.system.bundled import COLLECTOR
from tests.mutations import members_of
from tests.support import ROOT, require

RECORD = [sys.executable, "-m", "kptiprof.cli.main", "record"]


def getppids(report):
    return next(row["count"] for row in report["syscalls"] if row["name"] == "getppid")


def children_of(pid):
    """By name. /proc/PID/task/*/children is not in every kernel."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
            if int(rest.split()[1]) == pid:
                found[name] = int(path.parent.name)
    return found


def test_a_kill_keeps_the_finished_slices_and_leaves_nothing_running(
    can_trace, cli, counts_program, tmp_path
):
    (temporary := tmp_path / "tmp").mkdir()
    Path("a.kprof").write_text("precious")
    script = f"{counts_program} loop 5000; echo started; exec sleep 600"
    argv = [*RECORD, "-o", "a.kprof", "--force", "sh", "-c", script]
    variables = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=variables) as process:
        try:
            assert process.stdout.readline() == b"started\n"
            deadline = time.monotonic() + 60
            while cli("import", *Path().glob("*.partial"), "-o", "b.kprof", "--force").status or (
                "getppid" not in (shown := cli("report", "b.kprof").out) or "5,00" not in shown
            ):
                assert time.monotonic() < deadline, "no slice reached the spool"
                time.sleep(0.2)
            children = children_of(process.pid)
            handles = [os.pidfd_open(pid) for pid in children.values()]
        finally:
            process.kill()
    assert COLLECTOR[:15] in children
    for handle in handles:
        assert select.select([handle], [], [], 60)[0], f"one of {children} lives on"
        os.close(handle)
    assert cli("import", *Path().glob("*.partial"), "-o", "b.kprof", "--force").status == 0
    report = cli("report", "b.kprof", "--json").json
    assert (report["partial"], report["runs"][0]["partial"]) == (True, True)
    assert getppids(report) in (5000, 5001)  # the shell makes one
    assert Path("a.kprof").read_text() == "precious"
    assert list(temporary.iterdir()) == []


def test_a_full_disk_keeps_the_finished_runs_and_the_earlier_file(can_trace, cli):
    require(os.geteuid() == 0, "a small file system needs root")
    Path("disk").mkdir()
    third_run_fills = "echo >> runs; [ $(wc -l < runs) != 3 ] || cat /dev/zero > disk/fill; true"
    script = """mount -t tmpfs -o size=4m none disk; echo precious > disk/a.kprof
        "$@"; echo $?; rm disk/fill; cp -r disk kept"""
    argv = [*RECORD, "--repeat=3", "-o", "disk/a.kprof", "--force", "sh", "-c", third_run_fills]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "-", *argv], capture_output=True, text=True
    )
    assert done.stdout == "125\n"
    assert "Traceback" not in done.stderr
    (spool,) = Path("kept").glob("*.partial")
    assert {path.name for path in Path("kept").iterdir()} == {"a.kprof", spool.name}
    assert f"import disk/{spool.name}" in done.stderr.replace(f"{Path.cwd()}/", "")
    assert Path("kept/a.kprof").read_text() == "precious\n"
    assert cli("import", spool, "-o", "b.kprof").status == 0
    report = cli("report", "b.kprof", "--json").json
    assert report["partial"]
    assert [run["failed"] for run in report["runs"][:2]] == [False, False]


def test_a_crash_leaves_a_readable_recording_marked_partial(can_trace, cli, counts_program):
    script = f"{counts_program} loop 300; ulimit -c 0; kill -SEGV $$"
    outcome = cli("record", "-o", "a.kprof", "sh", "-c", script)
    assert (outcome.status, "a partial recording" in outcome.err) == (139, True)
    report = cli("report", "a.kprof", "--json").json
    assert (report["partial"], report["runs"][0]["exit_code"]) == (True, 139)
    assert getppids(report) in (300, 301)


def test_two_recordings_at_once_are_both_exact(can_trace, cli, counts_program):
    def start(own, other, calls):
        meet = "touch {0}.{2}; until [ -e {1}.{2} ]; do sleep 0.05; done".format
        script = f"{meet(own, other, 1)}; {counts_program} loop {calls}; {meet(own, other, 2)}"
        return subprocess.Popen(
            [*RECORD, "-o", f"{own}.kprof", "timeout", "100", "sh", "-c", script]
        )

    with start("a", "b", 200_000) as first, start("b", "a", 300_000) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    counts = [getppids(cli("report", f"{name}.kprof", "--json").json) for name in "ab"]
    assert counts == [pytest.approx(200_000, abs=2), pytest.approx(300_000, abs=2)]
    assert not list(Path().glob("*.partial")) + list(Path().glob(".kptiprof*"))


def test_two_thousand_threads_alive_at_once(record, cli, counts_program):
    report = cli("report", record("--", counts_program, "crowd", 50), "--json").json
    assert getppids(report) == 2000 * 50
    assert (report["processes"][0]["threads"], report["lost"]["threads"]) == (2001, 0)


def test_a_recording_has_no_kernel_address_and_no_environment(record, monkeypatch):
    monkeypatch.setenv("SITE_TOKEN", "open-sesame")
    path = record("--", "kptiprof-workload", "stat", "--seconds", 0.3)
    for name, content in members_of(path).items():
        if name.endswith(".parquet"):
            content = pq.read_table(io.BytesIO(content)).to_pydict()
        # An address in hexadecimal, or as a signed or unsigned integer.
        given_away = (
            r"SITE_TOKEN|open-sesame|\bPATH\b|ffff[0-9a-f]{12}|-\d{10,}(?![\w-])|\b1844\d{16}"
        )
        assert not re.findall(given_away, str(content)), name


def test_the_collector_under_asan_and_ubsan(record, cli, counts_program, tmp_path, monkeypatch):
    flags = "CFLAGS=-g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    places = [f"OBJ={tmp_path}/objects", f"BIN={tmp_path}", f"{tmp_path}/{COLLECTOR}"]
    subprocess.check_call(["make", "-s", "-j2", "-C", ROOT, flags, "LDFLAGS=", *places])
    monkeypatch.setattr("kptiprof.tracer.system.privilege.bundled", lambda name: tmp_path / name)
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        monkeypatch.setenv(name, f"log_path={tmp_path}/finding:atexit=1")
    fallbacks = [f"--without={name}" for name in ("task-btf", "mmap", "batch")]
    for options in ([], [*fallbacks, "--map-entries=2"]):
        report = cli(
            "report", record(*options, "--", counts_program, "tree", 40_000), "--json"
        ).json
        assert (getppids(report), report["lost"]["collector"]) == (40_000, 0)
    logs = "".join(path.read_text() for path in tmp_path.glob("finding.*"))
    assert "AddressSanitizer exit stats" in logs
    assert not re.search("ERROR|runtime error", logs), logs
