"""The call sites of a program without frame pointers, whose writes are split 90 to 10."""

import subprocess

import pytest

from tests.support import ROOT

ROUNDS = 100_000


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / "writers"
    source = ROOT / "tests/programs/writers.c"
    subprocess.run(["cc", "-O2", "-fomit-frame-pointer", source, "-o", program], check=True)
    return program


def test_both_writers_are_named_with_their_shares_and_sizes(cli, writers, tmp_path):
    options = "--user-stacks", "--frequency=19997", "-o", tmp_path / "w.kprof"
    assert not cli("record", *options, "--", writers, "/dev/null", ROUNDS).status
    report = cli("report", tmp_path / "w.kprof", "--json").json
    sites = {row["frames"][1]: row for row in report["call_sites"] if row["syscall"] == "pwrite64"}
    assert {name: row["frames"][:3] for name, row in sites.items()} == {
        name: ["main", name, "put"] for name in ("many", "few")
    }
    assert sum(row["count"] for row in sites.values()) == pytest.approx(10 * ROUNDS)
    assert sites["few"]["share"] == pytest.approx(0.1, abs=0.03)
    assert [sites[name]["bytes_per_call"] for name in ("many", "few")] == pytest.approx([16, 4096])
    assert "main > few > put" in cli("report", tmp_path / "w.kprof").out


def test_no_stack_memory_is_kept_and_redaction_hides_the_names(cli, writers, tmp_path):
    raw, packed, shared = tmp_path / "raw", tmp_path / "w.kprof", tmp_path / "shared.kprof"
    assert not cli("record", "--user-stacks", "--raw", "-o", raw, writers, "/dev/null", 1).status
    kept = b"".join(path.read_bytes() for path in raw.rglob("*") if path.is_file())
    assert b'["site"' in kept
    assert b"only-on-the-stack" not in kept
    assert not cli("import", raw, "-o", packed).status
    assert not cli("redact", packed, "-o", shared).status
    paths = [row["frames"] for row in cli("report", shared, "--json").json["call_sites"]]
    assert any(len(path) == 4 for path in paths)
    assert {"many", "few", "put"}.isdisjoint(name for path in paths for name in path)
