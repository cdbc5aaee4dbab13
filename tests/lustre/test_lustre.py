"""A real Lustre in a guest. These run where one is supplied; docs/platforms.md says how."""

import json
import os
import sys
from pathlib import Path

import pytest

from benchmarks.open_mpi import SEVERAL_RANKS
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest, run_in_guest
from tests.lustre.supplied import KERNEL, SETUP, needs_lustre
from tests.support import most_callers_inside

pytestmark = needs_lustre


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder that one part of lustre.sh filled. Each part has a boot of its own."""
    folders = {}

    def make(part):
        if part not in folders:
            folder = tmp_path_factory.mktemp(part)
            guest = Guest(
                Path(KERNEL),
                ("mitigations=off",),  # several times faster under emulation
                accelerator=os.environ.get("KPTIPROF_ACCEL") or "tcg",
                memory_mib=4096,
                setup=Path(SETUP),
                writable=(folder,),
                disks_mib=(1024, 1024),
                timeout_s=1800,
            )
            path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/sbin:/usr/bin"
            command = ["bash", str(Path(__file__).with_name("lustre.sh")), part]
            folders[part] = (
                folder,
                run_in_guest(guest, command, folder, {"PATH": path, **SEVERAL_RANKS}),
            )
        folder, result = folders[part]
        assert result.status == 0, result.stderr
        return folder

    return make


def side(folder):
    return Side.of(folder.name, [pack(Spool(folder))])


def roles_calling(overview, function):
    calls = next(row.calls for row in overview.functions if row.name == function)
    return {call.role for call in calls}


def test_workloads_lose_no_return_with_32_processes_in_mkdir(made):
    overview = survey(side(made("workloads") / "crowd"))
    mkdir = next(row for row in overview.functions if row.name == "ll_mkdir")
    assert (mkdir.count, mkdir.returns) == (1 + 32 * 21,) * 2
    assert most_callers_inside(overview.side.recordings[0], "ll_mkdir") > 24
    assert not any(overview.side.runs[0].capture.lost[k] for k in ("function_returns", "rpcs"))


def test_workloads_count_as_lustre_does(made):
    checks = [
        check
        for name in ("mdtest", "ior")
        for check in survey(side(made("workloads") / name)).counter_checks
    ]
    assert len({check.function for check in checks}) == 17
    assert all(check.agrees for check in checks)
    # The servers' housekeeping goes on while the counters are read.
    exact = [check for check in checks if check.function != "tgt_request_handle"]
    assert [check.probed for check in exact] == [check.counted for check in exact]


def test_workloads_have_their_counts_and_tiers_with_the_default_probes(made):
    overview = survey(side(made("workloads") / "default"))
    create = next(row for row in overview.functions if row.name == "mdt_reint_create")
    assert create.mechanism == "counter"
    assert 50 <= create.count < 60
    assert [(e.function, e.agrees) for e in overview.counter_checks] == [
        ("tgt_request_handle", True)
    ]
    assert next(e for e in overview.phases[0].by_tier.rpcs if e.name == "mds_reint").matched_by


def test_workloads_queue_for_as_long_as_lustre_says(made):
    recording = side(made("workloads") / "default").recordings[0]
    counters = recording.table("counters").to_pandas()
    own = counters[counters["source"].str.contains("/(?:mds|ost|mgs)/")]
    # Each line has the count, the least, the most and the sum, in whole microseconds.
    sums = own["text"].str.extract(r"req_waittime .*\] \d+ \d+ (\d+)")[0].astype(float)
    waited_us = sums.groupby(own["when"]).sum()
    served = recording.table("rpcs").to_pandas().query("side == 'server'")
    assert served["queued"].sum() == served["count"].sum() > 500
    expected_ns = 1000 * (waited_us["after"] - waited_us["before"])
    assert served["queue_ns"].sum() == pytest.approx(expected_ns, rel=0.15)


def test_workloads_lose_their_function_probes_to_a_small_budget(made):
    overview = survey(side(made("workloads") / "budget"))
    assert "functions" in overview.tracing_costs[0].shed
    assert not overview.functions
    assert not overview.phases[0].by_tier.rpcs
    assert overview.phases[0].total_ns


def test_workloads_fire_the_right_roles(made):
    mdtest, ior = (survey(side(made("workloads") / name)) for name in ("mdtest", "ior"))
    assert roles_calling(mdtest, "mdc_close") == {"workload"}
    assert roles_calling(mdtest, "mdt_reint_open") == {"MDS service"}
    assert roles_calling(ior, "tgt_brw_write") == {"OSS service"}
    assert "ptlrpcd" in roles_calling(ior, "ptl_send_rpc")
    assert "LND schedulers" in {row.name for row in ior.phases[0].by_tier.helpers}
    assert mdtest.phases[0].by_tier.after_exit_ns > 0


def test_workloads_host_lists_its_points_and_warns_of_job_ids(made):
    folder = made("workloads")
    points = json.loads((folder / "probes.json").read_text())["points"]
    available = {point["function"] for point in points if point["available"]}
    assert {"ll_mkdir", "tgt_request_handle", "ksocknal_send"} <= available
    assert all(point["reason"] for point in points if not point["available"])
    checks = json.loads((folder / "doctor.json").read_text())["checks"]
    assert {check["name"]: check["status"] for check in checks}["Lustre job ids"] == "limited"


def test_servers_benchmarks_fire_the_right_roles(made):
    survey_run, selftest = (survey(side(made("servers") / n)) for n in ("obdfilter", "selftest"))
    assert survey_run.side.usable
    assert selftest.side.usable
    for function in ("echo_client_iocontrol", "ofd_commitrw", "osd_write_commit"):
        assert roles_calling(survey_run, function) == {"workload"}
    assert roles_calling(selftest, "brw_server_handle") <= {"kworkers", "selftest"}
    assert roles_calling(selftest, "brw_server_handle")
    assert "socklnd" in {row.name for row in selftest.phases[0].by_tier.layers}


def test_servers_are_recorded_by_job_with_no_command(made):
    jobs = survey(side(made("servers") / "server")).phases[0].by_tier.jobs
    assert {("mkdir.0", "mds"), ("rmdir.0", "mds")} <= {(job.job, job.tier) for job in jobs}


def test_servers_do_not_take_a_step_of_the_clock_for_queueing(made):
    stepped = side(made("servers") / "stepped")
    assert "clock-set" in stepped.runs[0].capture.fallbacks
    served = stepped.recordings[0].table("rpcs").to_pandas().query("queued > 0")
    assert (served["queue_ns"] / served["queued"]).max() < 1e9
    assert served["slice"].max() > 45


@pytest.mark.parametrize(
    ("tier", "rpc_name", "function"),
    [("mds", "mds_reint", "mdt_reint_create"), ("oss", "ost_write", "tgt_brw_write")],
)
def test_delays_are_charged_to_their_tier_and_rpc(made, tier, rpc_name, function):
    comparison = compare(side(made("delays") / "base"), side(made("delays") / tier))
    if tier == "mds" and "2.15" in comparison.base.state.lustre:
        pytest.skip("Lustre 2.15 has no fail_loc that pauses a mkdir")
    ledger = comparison.phases[0]
    true_ns, rpc = 4 * 1e9, ledger.by_tier.rpcs[0]  # a second in each of four RPCs
    charged = next(each for each in ledger.by_tier.tiers if each.name == tier)
    assert comparison.verdict.tier == tier
    assert charged.extra == pytest.approx(true_ns, rel=0.15)
    assert (rpc.name, rpc.per_unit.new, rpc.paths[0].frames[-1]) == (rpc_name, 4, function)
    assert rpc.per_rpc["handling"].extra == pytest.approx(true_ns / 4, rel=0.15)
    assert "bash.0" in {job.job for job in ledger.by_tier.new_jobs if not job.is_workload}


def test_delays_in_a_bulk_transfer_are_charged_to_the_network(made):
    base, slow = (survey(side(made("delays") / name)) for name in ("base", "network"))
    before, after = (
        next(rpc for rpc in each.phases[0].by_tier.rpcs if rpc.name == "ost_write")
        for each in (base, slow)
    )
    sending_ns = 65536 * 8 * 1e3
    assert after.per_rpc["network"] - before.per_rpc["network"] > 0.85 * sending_ns
    assert after.per_rpc["handling"] - before.per_rpc["handling"] < 0.15 * sending_ns
