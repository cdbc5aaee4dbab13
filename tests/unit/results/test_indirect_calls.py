"""The sites of thunks, in simulated recordings and in real ones that name only the callers."""

import subprocess

import pytest

from kptiprof.analysis.render.prose.indirect_calls import indirect_call_notes
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.indirect_calls import compare_indirect_calls, indirect_calls_in
from kptiprof.analysis.results.overview import accounts_of
from kptiprof.analysis.stacks.source_lines import DebugInfo, Place, build_id
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import write_recording
from tests.simulated_sites import SITES, with_sites
from tests.simulation import simulate
from tests.support import DATA, EXAMPLES


def changes(base, new):
    phase = compare(base, new).phases[0]
    return phase, compare_indirect_calls(phase, DebugInfo())


@pytest.mark.parametrize("kept", [1.0, 0.5])
def test_the_sites_add_up_to_the_bucket_even_if_some_were_lost(kept):
    phase, calls = changes(simulate(), with_sites(kept=kept))
    assert [(row.kind, row.caller, row.offset) for row in calls.rows] == [
        ("call", "vfs_read", 0x20),
        ("call", "vfs_read", 0x90),
        ("call", "cl_io_start", None),
        ("return", "vfs_read", 0x30),
    ]
    assert sum(row.extra for row in calls.rows) == pytest.approx(phase.bucket("thunks").extra)
    for row, true_ns in zip(calls.rows, (80, 60, 40, 20), strict=True):
        assert 0 < row.ci[0] < true_ns < row.ci[1]
    assert [t.share for t in calls.rows[1].targets] == pytest.approx([2 / 3, 1 / 3], abs=0.02)
    assert [row.is_tail_call for row in calls.rows] == [False, False, True, False]


@pytest.mark.parametrize(("kernel", "first"), [("6.1.0", "static call"), ("4.18.0-553.el8", None)])
def test_only_a_conversion_that_can_be_built_is_offered(kernel, first):
    rows = indirect_calls_in(accounts_of(with_sites(kernel=kernel))[1], DebugInfo()).rows
    forms = [row.conversion and row.conversion.form for row in rows]
    assert forms == [first, "INDIRECT_CALL_2", None, None]
    assert rows[1].conversion.gain_pct.extra == pytest.approx(100 * 60 / 1200, rel=0.1)


def test_a_site_that_another_build_moved_is_not_a_win_and_a_loss():
    before, after = ({("call", "vfs_read", "", at, "one", ""): 1.0} for at in (0x20, 0x28))
    (row,) = changes(with_sites(before), with_sites(after, build="cc33", seed=2))[1].rows
    assert (row.offset, row.significant) == (0x28, False)


def test_the_way_out_of_a_probe_is_left_out():
    sites = SITES | {("return", "do_syscall_64", "", 9, "trace_syscall_exit", ""): 0.1}
    rows = indirect_calls_in(accounts_of(with_sites(sites))[1], DebugInfo()).rows
    assert {row.caller for row in rows} == {"vfs_read", "cl_io_start"}


def test_text_tables_and_redaction_tell_the_same(cli, tmp_path):
    path = tmp_path / "new.kprof"
    write_recording(with_sites().recordings[0], path)
    text = cli("report", path, "--by=indirect-call", f"--csv={tmp_path}/all.csv").out
    assert text.index("vfs_read+0x20") < text.index("Worth converting") < text.index("Returns:")
    assert "cl_io_start [obdclass] (tail call)" in text
    assert "ll_file_read_iter" in (tmp_path / "all.csv").read_text()
    plain, redacted = (cli("report", path, "--json", *o).json for o in ([], ["--redact"]))
    assert plain["indirect_calls"] == redacted["indirect_calls"] != []


def test_a_recording_without_sites_still_names_the_callers(cli):
    sides = DATA / "read-off.kprof", DATA / "read-retpoline.kprof"
    first = cli("diff", *sides, "--json").json["indirect_calls"][0]
    assert (first["caller"], first["kind"]) == ("security_file_permission", "call")
    assert (first["line"], first["targets"], first["conversion"]) == (None, None, None)
    assert "name only the calling function" in cli("diff", *sides, "--by=indirect-call").out
    assert "No sample fell in a thunk" in cli("report", sides[0], "--by=indirect-call").out


def test_the_sites_in_lustres_servers_have_their_role_and_module(cli):
    rows = cli("report", EXAMPLES / "lustre/mdtest-on.kprof", "--json").json["indirect_calls"]
    assert {("mds", "obdclass"), ("lnet", "lnet")} <= {(r["role"], r["module"]) for r in rows}


SOURCE = """static inline int inner(int (*f)(void)) { return f() + 1; }
__attribute__((section(".init.text"))) int early(int (*f)(void))
{ return f() * 5; }
int late(int (*f)(void))
{ return inner(f) * 3; }
"""


@pytest.fixture
def module(tmp_path):
    """Relocatable, as a module is, with two functions that both start at 0."""
    (tmp_path / "my-mod.c").write_text(SOURCE)
    build = "cc -O1 -g -c my-mod.c && ld -r --build-id my-mod.o -o my-mod.ko"
    subprocess.run(build, shell=True, check=True, cwd=tmp_path)
    return tmp_path / "my-mod.ko"


def lines_in(debuginfo, build, symbol):
    places = [Place("my_mod", build, symbol, offset) for offset in range(1, 64)]
    return {
        (each.number, each.function) for each in map(debuginfo.lines(places).get, places) if each
    }


def test_lines_come_from_the_right_section_and_name_what_was_inlined(module):
    debuginfo, build = DebugInfo([module.parent]), build_id(module)
    assert lines_in(debuginfo, build, "early") == {(3, "early")}
    assert lines_in(debuginfo, build, "late") == {(1, "inner"), (5, "late")}
    place = Place("my_mod", build, "late", 1)
    assert DebugInfo([module], without_folders=True).lines([place])[place].file == "my-mod.c"


def test_a_file_of_another_build_gives_no_line_and_is_named(module):
    debuginfo = DebugInfo([module])
    assert lines_in(debuginfo, "aa11", "late") == set()
    calls = indirect_calls_in(accounts_of(with_sites())[1], debuginfo)
    assert "my_mod from another build" in indirect_call_notes(calls)[0]


def test_a_file_that_is_no_elf_file_is_refused(module):
    with pytest.raises(KptiprofError, match="not an ELF file"):
        DebugInfo([module.with_suffix(".c")])
