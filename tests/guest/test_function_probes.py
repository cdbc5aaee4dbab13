"""Function probes and RPC matching, live, on the kernel's NFS client and server."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.guests import (
    Guest,
    run_in_guest,
)
from kptiprof.tracer.system.bundled import COLLECTOR, bundled
from tests.guest.kernels import SUPPLIED, kernel_for, needs_version, version_of
from tests.support import ROOT, most_callers_inside

HERE = Path(__file__).parent
CROWD = 1 + 32 * 11
MODULE_BTF = (5, 11), "BTF for modules"


def boot(series, part, folder):
    guest = Guest(
        kernel_for(series),
        ("mitigations=off",),  # several times faster under emulation
        accelerator=os.environ.get("KPTIPROF_ACCEL") or "tcg",
        setup=HERE / "nfs-up.sh",
        writable=(folder,),
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin"])
    command = ["bash", str(HERE / "function-probes.sh"), str(bundled(COLLECTOR)), part]
    result = run_in_guest(guest, command, folder, {"PATH": path})
    assert result.status == 0, result.stderr
    return folder


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    source = ROOT / "tests/programs/sleepers.c"
    subprocess.run(["cc", "-O1", "-pthread", source, "-o", folder / "sleepers"], check=True)
    return boot("6.1", "new", folder)


@pytest.fixture(scope="module")
def made_on_5_10(tmp_path_factory):
    if SUPPLIED:
        pytest.skip("test_vendor_kernel.py covers that on the supplied kernel")
    return boot("5.10", "old", tmp_path_factory.mktemp("old-probes"))


def side(folder):
    return Side.of(folder.name, [pack(Spool(folder))])


def functions(folder):
    return {row.name: row for row in survey(side(folder)).functions}


def capture(folder):
    return side(folder).runs[0].capture


def of_workload(function):
    return [call for call in function.calls if call.role == "workload"]


def read_stream(path):
    builder = TableBuilder()
    return builder.add_capture(path.read_bytes().splitlines(), 0, 0), builder.tables()


@pytest.mark.parametrize(("name", "mechanism"), [("crowd", "kprobe"), ("fentry", "fentry")])
def test_no_return_is_lost_with_32_sleeping_callers(made, name, mechanism):
    if mechanism == "fentry":
        needs_version(*MODULE_BTF)
    mkdir = functions(made / name)["nfs_mkdir"]
    assert (mkdir.mechanism, mkdir.count, mkdir.returns) == (mechanism, CROWD, CROWD)
    assert sum(each["count"] for each in mkdir.latency) == CROWD
    assert mkdir.blocked_ns > 0
    assert (
        most_callers_inside(side(made / name).recordings[0], "nfs_mkdir") > 10
    )  # the default limit
    assert {call.syscall for call in mkdir.calls} == {"mkdir"}
    lost = capture(made / name).lost
    assert (lost["function_returns"], lost["function_calls"]) == (0, 0)
    assert getattr(capture(made / name).calibration, f"{mechanism}_call_ns") > 0


def test_self_time_leaves_out_probed_callees(made):
    found = functions(made / "crowd")
    mkdir = found["nfs_mkdir"]
    beneath = [c for c in found["rpc_run_task"].calls if c.frames == ("nfs_mkdir", "rpc_run_task")]
    assert sum(call.count for call in beneath) >= CROWD
    assert mkdir.self_ns + sum(call.total_ns for call in beneath) == pytest.approx(mkdir.total_ns)


def test_the_pack_is_detected_and_its_counts_equal_the_servers_own(made):
    overview = survey(side(made / "crowd"))
    manifest = overview.side.recordings[0].manifest
    assert (manifest.packs, manifest.nodes[0].roles) == (["nfs"], ["client", "server"])
    (check,) = overview.counter_checks
    assert (check.function, check.agrees) == ("nfsd_dispatch", True)
    assert check.counted >= CROWD
    helpers = {row.name: row for row in overview.phases[0].by_tier.helpers}
    assert helpers["NFS service"].tier == "server"
    assert helpers["NFS service"].cpu_ns > 0


def test_each_sampled_rpc_is_found_on_the_server_by_its_xid(made):
    needs_version(*MODULE_BTF)
    samples = side(made / "crowd").recordings[0].table("rpc_samples").to_pandas()
    sent, served = (
        samples[samples["side"] == end].set_index("xid") for end in ("client", "server")
    )
    assert len(sent) > 10
    assert (served["total_ns"].reindex(sent.index) < sent["total_ns"]).all()


def test_a_slow_network_is_charged_to_the_network(made):
    needs_version(*MODULE_BTF)
    comparison = compare(side(made / "near"), side(made / "far"))
    tiers = comparison.phases[0].by_tier
    rpc = tiers.rpcs[0]
    assert comparison.verdict.tier == "network"
    assert rpc.per_rpc["network"].extra == pytest.approx(2 * 100e6, rel=0.15)
    assert abs(rpc.per_rpc["handling"].extra) < 30e6
    assert any(path.frames == ("nfsd_dispatch", "nfsd_create") for path in rpc.paths)
    wait = {part.name: part.extra for part in tiers.wait}
    assert math.isnan(wait.pop("server-queue"))
    assert sum(wait.values()) == pytest.approx(comparison.phases[0].bucket("wait").extra)


@pytest.mark.parametrize("name", ["kprobes", "fentry"])
def test_a_function_that_reenters_itself_is_timed_once(made, name):
    function = functions(made / name)["inode_permission"]
    outer = [call for call in function.calls if call.frames.count(function.name) == 1]
    assert len(outer) < len(function.calls)
    assert function.total_ns == pytest.approx(sum(call.total_ns or 0 for call in outer))


def test_a_tail_call_keeps_its_caller(made):
    calls = of_workload(functions(made / "kprobes")["ksys_read"])
    assert {call.frames for call in calls} == {("__x64_sys_read", "ksys_read")}
    assert sum(call.count for call in calls) >= 50
    assert capture(made / "kprobes").lost["function_returns"] == 0


def test_a_function_that_never_returns_is_counted_but_has_no_time(made):
    function = functions(made / "kprobes")["do_exit"]
    assert function.count >= 3
    assert (function.returns, function.total_ns) == (0, None)


def test_namesakes_and_clones_are_probed_but_cold_parts_are_not(made):
    attached = [point.symbol for point in capture(made / "kprobes").points if point.mechanism]
    clone, split = (made / "names").read_text().split()
    assert attached.count("type_show") > 5
    assert sum(call.count for call in of_workload(functions(made / "kprobes")["type_show"])) == 1
    assert any(symbol.startswith(f"{clone}.isra.") for symbol in attached)
    assert clone in functions(made / "kprobes")
    assert [symbol for symbol in attached if symbol.startswith(split)] == [split]


def test_each_refusal_has_its_reason(made):
    points = read_stream(made / "refusals")[0].points
    assert {point.symbol: point.refusal for point in points} == {
        "ftrace_ops_test": "not-traceable",
        "no_such_function": "no-symbol",
        "vfs_*": "no-module",
    }


def test_the_next_run_clears_what_a_killed_one_left_and_nothing_else(made):
    living, after_kill, after_next, at_end = (
        (made / f"events-{when}").read_text().splitlines()
        for when in ("of-living", "after-kill", "after-next", "at-end")
    )
    assert len(after_kill) > len(living) > 1
    assert after_next == living
    assert at_end == ["p:someone/else vfs_rmdir"]


def test_returns_past_the_limit_are_counted_as_lost(made):
    seen, tables = read_stream(made / "overrun")
    calls = tables["functions"].to_pandas()
    missing = calls["entries"].sum() - calls["returns"].sum()
    assert missing >= 1200 - 1024
    assert seen.lost["return_probes"] == (missing if version_of() >= (5, 14) else 0)
    assert 0 < seen.lost["function_returns"] <= missing  # noticed without the kernel's help
    assert calls["stack"].nunique() == 1  # a lost return leaves no false caller behind


def test_where_return_probes_cut_stacks_their_callers_are_joined_on(made_on_5_10, made):
    folder = made_on_5_10 / "joined"
    assert "joined-stacks" in capture(folder).fallbacks
    assert "joined-stacks" not in capture(made / "crowd").fallbacks
    mkdir = functions(folder)["nfs_mkdir"]
    assert mkdir.count == mkdir.returns == CROWD + 400
    inside = {
        path: ns
        for (_, path), ns in survey(side(folder)).accounts[0].entries.items()
        if "nfs4_proc_mkdir" in path
    }
    whole_ns = sum(ns for path, ns in inside.items() if "do_mkdirat" in path)
    assert whole_ns == sum(inside.values()) > 0


def test_a_module_without_btf_gets_kprobes_and_the_kernel_fentry(made_on_5_10):
    found = functions(made_on_5_10 / "joined")
    assert (found["nfs_mkdir"].mechanism, found["vfs_mkdir"].mechanism) == ("kprobe", "fentry")
    assert ("vfs_mkdir", "nfs_mkdir") in {call.frames for call in found["nfs_mkdir"].calls}
    assert (made_on_5_10 / "events-at-end").read_text() == ""
