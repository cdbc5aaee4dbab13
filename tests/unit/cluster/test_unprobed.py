"""With the default probes, hot functions' waits come from stacks and their counts from Lustre."""

import pytest

from kptiprof.analysis.cluster.crosscheck import check_counters
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from tests.simulation import OPS
from tests.unit.cluster.test_silence import LLITE, attached, moved
from tests.unit.cluster.test_tiers import MDS, REINT, WORKLOAD, add, add_call, add_rpcs, client

SERVING = [("ptlrpc_main", "ptlrpc"), ("tgt_request_handle", "ptlrpc")]
CREATE = [*SERVING, ("mdt_reint", "mdt"), ("mdt_reint_create", "mdt")]
COMMIT = [("osd_trans_stop", "osd_ldiskfs"), ("jbd2_log_wait_commit", "jbd2")]
WRITE = ("tgt_brw_write", "ptlrpc")
IDLE = [("ptlrpc_main", "ptlrpc"), ("ptlrpc_wait_event", "ptlrpc")]


def cluster(seed, waits, cpu_ns=500):
    """`waits` are those of the handler, each as its frames and its time."""
    handling = cpu_ns + sum(ns for frames, ns in waits if frames != IDLE)
    side = attached(client(1000 + handling, seed), "target_bulk_io", "ptlrpc")
    add_rpcs(side, WORKLOAD, total_ns=1050 + handling, client_ns=50, waited_ns=1000 + handling)
    add_rpcs(side, MDS, total_ns=handling)
    add(side, "threads", thread=50, name="mdt00_001", kind="kernel")
    for stack, (frames, ns) in enumerate(waits, 500):
        names, modules = map(list, zip(*frames, ("schedule", ""), strict=True))
        add(side, "stacks", stack=stack, frames=names, modules=modules)
        wait = {"thread": 50, "syscall": f"rpc 0 {REINT}", "stack": stack, "thinned": False}
        add(side, "waits", **wait, count=OPS, blocked_ns=ns * OPS)
    return side


@pytest.mark.parametrize(
    ("frames", "tier", "path"),
    [
        (CREATE, "mds", ("mdt_reint_create",)),
        (CREATE + COMMIT, "backing-store", ("mdt_reint_create", "osd_trans_stop")),
        (SERVING, "mds", ("tgt_request_handle",)),
    ],
)
def test_a_handlers_wait_goes_to_its_tier_and_function(frames, tier, path):
    comparison = compare(cluster(0, [(frames, 300)]), cluster(1, [(frames, 2300)]))
    by_tier = comparison.phases[0].by_tier
    assert comparison.verdict.tier == tier
    assert next(e.extra for e in by_tier.tiers if e.name == tier) == pytest.approx(2000, rel=0.02)
    assert by_tier.rpcs[0].paths[0].frames == path


def test_a_wait_beneath_a_probed_function_is_not_counted_twice():
    side = cluster(0, [([*SERVING, WRITE, *COMMIT], 300)])
    add_call(
        side, WRITE, self_ns=700 * OPS, protocol="lustre", opcode=REINT, job="bench.0", returns=OPS
    )
    paths = {each.frames: each.ns for each in survey(side).phases[0].by_tier.rpcs[0].paths}
    assert paths == pytest.approx(
        {
            ("tgt_brw_write", "osd_trans_stop"): 300,
            ("tgt_brw_write",): 400,
            ("tgt_request_handle",): 100,
        }
    )


def test_a_thread_that_went_idle_without_a_reply_does_not_wait_for_its_rpc():
    rpc = survey(cluster(0, [(IDLE, 9000)])).phases[0].by_tier.rpcs[0]
    assert {each.frames: each.ns for each in rpc.paths} == {("tgt_request_handle",): 500}


def test_counts_come_from_lustre_and_the_served_rpcs_are_checked():
    side = moved(moved(cluster(0, []), LLITE, mkdir=500), "mds/MDS/mdt/stats", req_waittime=OPS)
    mkdir = next(row for row in survey(side).functions if row.name == "ll_mkdir")
    assert (mkdir.count, mkdir.mechanism, mkdir.total_ns) == (500, "counter", None)
    checks = check_counters(side.traced)
    assert [(each.function, each.agrees) for each in checks] == [("tgt_request_handle", True)]
