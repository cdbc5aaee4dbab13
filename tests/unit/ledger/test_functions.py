"""The flat table of functions, and the matching of two builds' paths."""

from functools import cache

import pytest

from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.functions import functions_of
from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.matching import match_paths
from kptiprof.analysis.stacks.table import stacks_of
from tests.simulation import ENTRY, READ_LOOP, Thread, plus, simulate
from tests.support import DATA

NEWER = {"uname": "Linux\nnode\n6.12.0\n#1\nx86_64"}
VFS_READ = f"read:{ENTRY};ksys_read;vfs_read"


def rewritten(old, new, **added):
    cpu = {where.replace(old, new): ns for where, ns in READ_LOOP.items()}
    return Thread(cpu=cpu | {f"{VFS_READ};{name}": ns for name, ns in added.items()})


def whole_run(thread, host=None):
    return compare(simulate(), simulate(thread, host=host, seed=1)).phases[0]


def rows_of(phase):
    return {row.name: row for row in functions_of(phase).rows}


def test_a_function_has_its_own_change_and_its_callers_have_it_too():
    phase = whole_run(plus({f"{VFS_READ};filemap_read": 200}))
    first, rows = functions_of(phase).rows[0], rows_of(phase)
    assert (first.name, first.module, first.only_in) == ("filemap_read", "vmlinux", None)
    assert first.own.ci[0] < 200 < first.own.ci[1]
    assert rows["vfs_read"].inclusive.ci[0] < 200 < rows["vfs_read"].inclusive.ci[1]
    assert not rows["vfs_read"].own.significant
    cpu_ns = sum(each.extra for each in phase.buckets if each.name in frames.ON_CPU)
    assert sum(row.own.extra for row in rows.values()) == pytest.approx(cpu_ns)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("filemap_read", "filemap_read_folio"),
        ("copy_to_user", "rep_movs"),
        (";filemap_read", ";wrapper;filemap_read"),
        (";filemap_read;", ";"),
    ],
    ids=["renamed", "replaced", "frame added", "tail call"],
)
def test_rearranged_code_is_no_finding_and_hides_none(old, new):
    phase = whole_run(rewritten(old, new, new_hook=150), NEWER)
    assert [each.frames[-1] for each in phase.findings] == ["new_hook"]
    assert [each.frames[-1] for each in phase.paths if each.significant] == ["new_hook"]
    first = functions_of(phase).rows[0]
    assert (first.name, first.only_in) == ("new_hook", "new")


def test_time_that_moved_to_a_neighbour_is_no_finding():
    phase = whole_run(rewritten(";filemap_read;copy_to_user", ";read_folios;rep_movs"), NEWER)
    assert not phase.findings
    assert rows_of(phase)["rep_movs"].only_moved


def test_a_renamed_function_has_one_row_and_a_replaced_one_shows_as_moved():
    renamed = rows_of(whole_run(rewritten("filemap_read", "filemap_read_folio"), NEWER))
    assert (renamed["filemap_read_folio"].was, "filemap_read" in renamed) == ("filemap_read", False)
    table = functions_of(whole_run(rewritten("copy_to_user", "rep_movs"), NEWER))
    move = table.moves[0]
    assert (move.sources, move.targets) == (["copy_to_user"], ["rep_movs"])
    assert (move.caller, move.ns) == ("filemap_read", pytest.approx(400, rel=0.1))
    assert sum(row.moved_ns for row in table.rows) == pytest.approx(0, abs=1e-6)


def test_within_one_build_another_function_is_another_behaviour():
    rows = rows_of(whole_run(rewritten("copy_to_user", "copy_slowly")))
    assert (rows["copy_slowly"].only_in, rows["copy_slowly"].moved_ns) == ("new", 0)
    assert rows["copy_slowly"].own.significant


def test_a_renamed_wait_for_another_thread_is_still_one():
    def side(name):
        path = ("job", "read", "vfs_read", name)
        return {(frames.WAIT, path): 90.0, (frames.KERNEL, path): 10.0}

    sides = side("pipe_read"), side("anon_pipe_read")
    matching = match_paths(sides, [{"vfs_read", "pipe_read"}, {"vfs_read", "anon_pipe_read"}], 1)
    before, after = map(matching.merge, sides)
    assert before == after
    assert any(frames.is_peer_wait(*entry) for entry in after)


@cache
def across_kernels(workload):
    return compare(*(load_side(DATA / f"kernel-{k}-{workload}.kprof") for k in ("6.1", "6.12")))


@pytest.mark.parametrize("workload", ["io", "loop"])
def test_from_linux_6_1_to_6_12_no_finding_is_in_a_function_that_only_one_has(workload):
    result = across_kernels(workload)
    old, new = (set(stacks_of(s.recordings[0]).modules) for s in (result.base, result.new))
    assert {"copy_user_generic_string", "rep_movs_alternative"} <= old ^ new
    assert result.verdict.throughput == "changed"
    phase = result.phases[0]
    found = [*result.verdict.findings, *phase.findings, *(p for p in phase.paths if p.significant)]
    assert not {each.frames[-1] for each in found} & (old ^ new)


def test_from_linux_6_1_to_6_12_the_real_change_stands_and_the_rest_has_moved(cli):
    assert across_kernels("io").verdict.findings[0].bucket == frames.CONTEXT_SWITCH
    rows = rows_of(across_kernels("io").phases[0])
    assert rows["rep_movs_alternative"].only_moved
    assert rows["rw_verify_area"].inclusive.extra < 100  # 6.1 leaves it by a tail call
    files = [DATA / f"kernel-{kernel}-loop.kprof" for kernel in ("6.1", "6.12")]
    text = " ".join(cli("diff", *files, "--by", "function").out.split())
    assert "kmem_cache_alloc is now kmem_cache_alloc_noprof" in text
    assert "Time that only moved" in text


def test_a_servers_function_is_listed_with_its_role(cli):
    files = [DATA / f"lustre-planted-{name}.kprof" for name in ("base", "oss")]
    first = cli("diff", *files, "--json").json["functions"][0]
    assert (first["name"], first["module"], first["role"]) == (
        "planted_work",
        "planted_module",
        "oss",
    )
    assert first["self_ci_ns"][0] < 4000 < first["self_ci_ns"][1]


def test_imported_profiles_of_a_counter_are_compared_by_function(cli, tmp_path):
    for name, walks in (("a", 30), ("b", 90)):
        folded = tmp_path / f"{name}.folded"
        folded.write_text(f"ior;write;vfs_write_[k] {walks}\nior;read;vfs_read_[k] 10\n")
        event = ["--event", "dtlb_load_misses.walk_active"]
        assert cli("import", folded, *event, "-o", tmp_path / f"{name}.kprof").status == 0
    files = tmp_path / "a.kprof", tmp_path / "b.kprof"
    first = cli("diff", *files, "--json").json["functions"][0]
    assert (first["name"], first["self_extra_ns"]) == ("vfs_write", 60)
    assert "Functions that changed most" in cli("diff", *files, "--by", "function").out
