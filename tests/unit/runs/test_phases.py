"""Phases of real recordings (tests/data), and of simulated ones whose true costs are known."""

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.phases.split import split_sides
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.tracer.recording.archive import read_recording, write_recording
from tests import benchmark_logs
from tests.simulated_ior import ior
from tests.support import DATA

OWN_CALLS = {
    "directory creation": {"mkdir"},
    "directory stat": {"newfstatat"},
    "directory rename": {"rename"},
    "directory removal": {"rmdir"},
    "file creation": {"openat", "lseek", "write", "close"},
    "file stat": {"newfstatat"},
    "file read": {"openat", "lseek", "read", "close"},
    "file removal": {"unlink"},
}


def by_name(phases):
    return {phase.name: phase for phase in phases}


def side_of(recording):
    return Side.of("edited", [recording])


def common_calls(span):
    rows = span.rows("syscalls")
    per_op = rows.groupby("name")["count"].sum() / span.work
    return set(per_op[per_op > 0.02].index) - {"sched_yield"}


@pytest.mark.parametrize(
    ("name", "phases", "operations"),
    [
        ("ior-4k", ["write", "read"], 2 * 2 * 32768),
        ("ior-1m", ["write", "read"], 2 * 384),
        ("mdtest", list(OWN_CALLS), 2 * 2 * 15000),
        ("mdtest-short", list(OWN_CALLS), 2 * 3 * 200),
    ],
)
def test_real_runs_have_the_benchmarks_own_counts(cli, name, phases, operations):
    whole, *parts = cli("report", "--json", DATA / f"{name}.kprof").json["phases"]
    assert whole["name"] == "whole run"
    assert [part["name"] for part in parts] == phases
    for part in parts:
        assert part["extent"]["operations"] == operations
        assert part["extent"]["traced_operations"] == pytest.approx(operations, rel=0.02)


def test_a_ledger_holds_no_neighbours_calls():
    for phase in split_sides([load_side(DATA / "mdtest.kprof")]):
        spans = [span for span in phase.spans[0] if span.intervals]
        assert [common_calls(span) for span in spans] == [OWN_CALLS[phase.name]] * 2


@pytest.mark.parametrize("name", ["ior-4k", "mdtest"])
def test_output_that_was_held_back_gives_the_same_phases(name):
    recording = read_recording(DATA / f"{name}.kprof")
    live = split_sides([side_of(recording)])
    times = recording.table("output_times")
    exits = [int(recording.manifest.runs[run].wall_s * 1e9) for run in times["run"].to_pylist()]
    recording.tables["output_times"] = times.set_column(2, "time_ns", pa.array(exits))
    for before, after in zip(live, split_sides([side_of(recording)]), strict=True):
        assert after.has_slices
        assert after.extents[0].count_error == pytest.approx(0, abs=0.02)
        for one, other in zip(before.spans[0], after.spans[0], strict=True):
            assert other.ns_per_unit == pytest.approx(one.ns_per_unit, rel=0.1)
            assert not one.intervals or common_calls(one) == common_calls(other)


def test_short_phases_get_advice_and_no_ledger(cli):
    short = DATA / "mdtest-short.kprof"
    document = cli("diff", "--json", short, short).json
    assert not any(phase["buckets"] for phase in document["phases"][1:])
    assert any("too short" in note and "Run for longer" in note for note in document["notes"])
    for command in (["diff", short, short], ["report", short], ["flamegraph", "-o", "-", short]):
        refused = cli(*command, "--phase", "file stat")
        assert refused.status == 125
        assert "too short" in refused.err


def test_the_advice_names_a_slice_that_would_do():
    assert any("--slice-ms 10" in note for note in report_document(survey(ior(ops=20_000))).notes)


def test_mpiio_has_ledgers_but_no_count(cli):
    for phase in cli("report", "--json", DATA / "ior-mpiio.kprof").json["phases"][1:]:
        assert phase["buckets"]
        assert phase["extent"]["traced_operations"] is None


def test_ranks_on_other_nodes_give_no_ledger():
    recording = read_recording(DATA / "ior-4k.kprof")
    calls = recording.table("syscalls")
    recording.tables["syscalls"] = calls.filter(pc.less(calls["bytes"], 4096))
    overview = survey(side_of(recording))
    assert [phase.buckets for phase in overview.phases[1:]] == [[], []]
    assert any("other nodes" in note for note in report_document(overview).notes)


@pytest.mark.parametrize("damage", [{"exit_code": 1}, {"partial": True}])
def test_failed_and_partial_runs_are_not_split(damage):
    recording = read_recording(DATA / "ior-4k.kprof")
    runs = recording.manifest.runs
    runs[:] = [msgspec.structs.replace(run, **damage) for run in runs]
    assert [phase.name for phase in survey(side_of(recording)).phases] == ["whole run"]


def test_imported_logs_compare_without_phases(cli, tmp_path):
    (tmp_path / "log").write_text(benchmark_logs.IOR)
    assert cli("import", tmp_path / "log", "-o", tmp_path / "log.kprof").status == 0
    document = cli("diff", "--json", tmp_path / "log.kprof", DATA / "ior-4k.kprof").json
    assert document["throughput"]
    assert document["phases"] == []


@pytest.mark.parametrize("delay_ns", [1e6, 60e6, 250e6, 1e12])
def test_a_cost_stays_in_its_own_phase(delay_ns):
    base = ior(delay_ns=delay_ns)
    comparison = compare(base, ior(write_ns=14_000, start_up_ns=2e9, seed=1, delay_ns=delay_ns))
    phases = by_name(comparison.phases)
    assert comparison.verdict.phase == "write"
    assert phases["write"].paths[0].frames[-1] == "do_write"
    assert phases["write"].paths[0].extra == pytest.approx(4000, rel=0.03)
    assert phases["write"].unexplained.extra == pytest.approx(0, abs=150)
    assert phases["read"].bucket("kernel").extra == pytest.approx(0, abs=75)
    for name in ("write", "read"):
        for account in comparison.phase(name).matrix.sides[1]:
            assert {path[1] for (_, path), ns in account.entries.items() if ns > 1} == {name}


@pytest.mark.parametrize("delay_ns", [1e6, 1e12])
def test_a_closing_sync_belongs_to_the_write(delay_ns):
    base, new = (ior(sync_ns=ns, seed=int(ns), delay_ns=delay_ns) for ns in (1e9, 3e9))
    write = by_name(compare(base, new).phases)["write"]
    assert write.paths[0].frames[1:] == ("fsync", "wait_for_disk")
    assert write.paths[0].extra == pytest.approx(10_000, rel=0.06)


def test_one_traced_node_of_four_still_adds_up():
    comparison = compare(ior(nodes=4), ior(write_ns=14_000, nodes=4, seed=1))
    assert by_name(comparison.phases)["write"].buckets[0].extra == pytest.approx(1000, rel=0.03)
    extent = comparison.phase("write").split.extents[0]
    assert (extent.operations, extent.traced_operations) == (800_000, 200_000)
    assert any("only the traced nodes" in note for note in comparison_notes(comparison))


def test_transfers_of_different_sizes_compare_per_mib():
    assert compare(ior(), ior(transfer=8192)).phase("write").split.unit == "MiB"


def test_a_flame_graph_of_one_phase(cli, tmp_path):
    paths = [tmp_path / "base.kprof", tmp_path / "new.kprof"]
    for path, side in zip(paths, (ior(), ior(read_ns=9000)), strict=True):
        write_recording(side.recordings[0], path)
    for files in (paths[:1], paths):
        folded = cli("flamegraph", *files, "--phase", "read", "--format", "folded", "-o", "-").out
        assert "do_read" in folded
        assert "do_write" not in folded
    assert "whole run, write, read" in cli("flamegraph", paths[0], "--phase", "x", "-o", "-").err


def test_the_screen_has_one_ledger_and_a_row_for_each_phase(cli):
    screen = cli("diff", DATA / "mdtest.kprof", DATA / "mdtest.kprof").out
    assert screen.count("Ledger, ") == 1
    for name in OWN_CALLS:
        assert sum(line.startswith(name) for line in screen.splitlines()) == 1
