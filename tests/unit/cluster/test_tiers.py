"""The split by tier, on simulated recordings whose true costs are known."""

import math
import re

import pyarrow as pa
import pytest

from kptiprof.analysis.cluster.crosscheck import check_counters
from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.render.prose.probes import disagreements, split_notes
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.stacks.places import places_of
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import Calibration, ProbePoint
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.simulation import OPS, Thread, simulate

REINT, WRITE, BATCH, MDS_PORTAL, OST_IO_PORTAL = 36, 4, 63, 12, 6
WORKLOAD = {"kind": "workload", "thread_class": "bench", "side": "client"}
MDS = {"kind": "kernel", "thread_class": "mdt00_000", "side": "server"}
LUSTRE_WAIT = "mkdir:vfs_mkdir;ll_mkdir;ptlrpc_set_wait;wait_woken;schedule_timeout"
HANDLER = ("tgt_request_handle", "ptlrpc")


def add(side, table, /, **cells):
    """The same row in every traced run. Cells that are left out are empty or 0."""
    recording, schema = side.recordings[0], SCHEMAS[table]
    blank = {field.name: "" if field.type == pa.string() else 0 for field in schema}
    runs = [{"run": record.index} for record in side.traced] if "run" in blank else [{}]
    rows = pa.Table.from_pylist([blank | run | cells for run in runs], schema)
    recording.tables[table] = pa.concat_tables([recording.table(table), rows])


def add_rpcs(side, who, count=OPS, opcode=REINT, service=MDS_PORTAL, job="bench.0", **each):
    totals = {name: int(ns * count) for name, ns in each.items()}
    queued = count * ("queue_ns" in each)
    rpc = {"protocol": "lustre", "opcode": opcode, "service": service, "job": job}
    add(side, "rpcs", **who, **rpc, count=count, queued=queued, **totals)


def add_call(side, *frames, who=MDS, **cells):
    stack = 1000 + len(side.recordings[0].table("stacks"))
    names, modules = map(list, zip(*frames, strict=True))
    add(side, "stacks", stack=stack, frames=names, modules=modules)
    where = {"stack": stack, "function": names[-1], "module": modules[-1]}
    add(side, "functions", kind=who["kind"], thread_class=who["thread_class"], **where, **cells)
    for record in side.traced:
        point = ProbePoint(request="", symbol=names[-1], module=modules[-1], mechanism="kprobe")
        record.capture.points = [*record.capture.points, point]


def client(wait_ns, seed=0, other_wait_ns=0):
    waits = {LUSTRE_WAIT: wait_ns, "nanosleep:do_nanosleep": other_wait_ns}
    side = simulate(Thread(waits=waits), pairs=3, seed=seed, noise=0.001)
    add(side, "stacks", stack=999, frames=["ll_mkdir"], modules=["lustre"])
    return side


def cluster(seed, network=1000, queue=200, handling=800, storage=300, bulk=0, server=True, **waits):
    """One synchronous RPC for each operation."""
    flight = network + queue + handling + storage + bulk
    side = client(flight + waits.pop("lock_wait_ns", 0), seed, **waits)
    add_rpcs(side, WORKLOAD, total_ns=flight + 50, client_ns=50, waited_ns=flight)
    if server:
        add_rpcs(side, MDS, total_ns=handling + storage + bulk, queue_ns=queue)
        rpc = {"protocol": "lustre", "opcode": REINT, "job": "bench.0", "returns": OPS}
        add_call(side, HANDLER, self_ns=handling * OPS, **rpc)
        add_call(side, HANDLER, ("osd_trans_stop", "osd_zfs"), self_ns=storage * OPS, **rpc)
        add_call(side, HANDLER, ("target_bulk_io", "ptlrpc"), self_ns=bulk * OPS, **rpc)
    return side


def extras(changes):
    return {change.name: change.extra for change in changes}


@pytest.mark.parametrize(
    ("slower", "tier", "part"),
    [
        ({"network": 3000}, "network", "network"),
        ({"bulk": 2000}, "network", "network"),
        ({"queue": 2200}, "mds", "server-queue"),
        ({"handling": 2800}, "mds", "server-handling"),
        ({"storage": 2300}, "backing-store", "server-handling"),
        ({"lock_wait_ns": 2000}, "client", "client-stack"),
        ({"other_wait_ns": 2000}, "client", "other-wait"),
    ],
)
def test_extra_wait_goes_to_its_tier_and_is_never_added_to_the_clients(slower, tier, part):
    comparison = compare(cluster(0), cluster(1, **slower))
    ledger = comparison.phases[0]
    tiers, wait = extras(ledger.by_tier.tiers), extras(ledger.by_tier.wait)
    assert (tiers[tier], wait[part]) == pytest.approx((2000, 2000), rel=0.01)
    assert sum(wait.values()) == pytest.approx(ledger.bucket("wait").extra)
    assert sum(tiers.values()) == pytest.approx(sum(b.extra for b in ledger.buckets))
    assert comparison.verdict.tier == (None if tier == "client" else tier)


def test_the_verdict_names_the_rpc_and_the_servers_function():
    text = verdict_text(compare(cluster(0), cluster(1, handling=2800)).verdict)
    assert "waiting, most of it in ptlrpc_set_wait." in text
    assert (
        "each mds_reint RPC takes 2.00 us more to handle, most of it in tgt_request_handle" in text
    )


def test_without_the_server_the_split_is_unavailable_and_not_zero():
    ledger = compare(cluster(0, server=False), cluster(1, handling=2800, server=False)).phases[0]
    wait = extras(ledger.by_tier.wait)
    assert all(math.isnan(wait[each]) for each in ("network", "server-queue", "server-handling"))
    assert wait["unsplit"] == pytest.approx(2000, rel=0.01)
    assert math.isnan(ledger.by_tier.rpcs[0].per_rpc["handling"].extra)
    assert "cannot all be split" in split_notes(ledger.by_tier.doubts)[0]


def test_a_server_recorded_on_one_side_only_is_not_blamed():
    comparison = compare(cluster(0, server=False), cluster(1, network=3000))
    assert (comparison.phases[0].by_tier.tiers, comparison.verdict.tier) == ([], None)


def test_other_jobs_are_shown_apart():
    busy = cluster(1)
    add_rpcs(busy, MDS, job="neighbour.7", total_ns=90_000, queue_ns=9000)
    tiers = compare(cluster(0), busy).phases[0].by_tier
    assert tiers.rpcs[0].per_rpc["handling"].extra == 0
    assert [(j.job, j.is_workload) for j in tiers.new_jobs] == [
        ("neighbour.7", False),
        ("bench.0", True),
    ]


def test_statahead_works_for_the_workload_and_housekeeping_is_no_other_job():
    side = client(1000)
    add_rpcs(side, WORKLOAD, count=1, total_ns=1)
    for job, opcode in (("ll_sa.0", BATCH), ("osp-syn-0-0.0", REINT)):
        add_rpcs(side, WORKLOAD | {"kind": "kernel"}, job=job, opcode=opcode, total_ns=1000)
        add_rpcs(side, MDS, job=job, opcode=opcode, total_ns=900, queue_ns=0)
    overview = survey(side)
    tiers = overview.phases[0].by_tier
    parts = {(part.tier, part.name): part.ns for part in tiers.parts}
    assert parts["mds", "server-handling"] == pytest.approx(900, rel=0.01)
    assert {job.job: (job.is_workload, job.is_housekeeping) for job in tiers.jobs} == {
        "ll_sa.0": (True, False),
        "osp-syn-0-0.0": (False, True),
    }
    assert any("share a node's CPUs" in note for note in report_document(overview).notes)


@pytest.mark.parametrize("sampled", [0, 20])
def test_without_job_ids_a_shared_server_is_matched_by_nid_and_xid_or_not_at_all(sampled):
    side = client(2000)
    add_rpcs(side, WORKLOAD, job="", total_ns=2000, waited_ns=2000)
    add_rpcs(side, MDS, count=5 * OPS, job="", total_ns=1900, queue_ns=50)
    add(side, "counters", when="before", source="/lnet/nis", text="nid status\n10.0.0.1@tcp up\n")
    for xid in range(sampled):
        rpc = {"protocol": "lustre", "opcode": REINT, "service": MDS_PORTAL, "xid": xid}
        add(side, "rpc_samples", **WORKLOAD, **rpc, total_ns=2000)
        add(side, "rpc_samples", **MDS, **rpc, peer="10.0.0.1@tcp", total_ns=500, queue_ns=100)
        add(side, "rpc_samples", **MDS, **rpc, peer="10.0.0.2@tcp", total_ns=1900, queue_ns=50)
    (rpc,) = report_document(survey(side)).phases[0].by_tier.rpcs
    expected = (["xid"], 1400, 100, 500) if sampled else ([], None, None, None)
    assert (rpc.matched_by, rpc.network_ns, rpc.queue_ns, rpc.handling_ns) == expected


def test_parallel_rpcs_of_helper_threads_claim_no_more_than_was_waited():
    side = client(1000, other_wait_ns=500)
    add_rpcs(side, WORKLOAD, count=1, total_ns=1)
    write = {"opcode": WRITE, "service": OST_IO_PORTAL}
    add_rpcs(side, WORKLOAD | {"kind": "kernel"}, **write, total_ns=8000)
    add_rpcs(side, MDS | {"thread_class": "ll_ost_io00_000"}, **write, total_ns=6000, queue_ns=0)
    tiers = survey(side).phases[0].by_tier
    parts = {(part.tier, part.name): part.ns for part in tiers.parts}
    assert parts["oss", "server-handling"] == pytest.approx(750, rel=0.01)
    assert parts["client", "other-wait"] == pytest.approx(500, rel=0.01)
    assert "shared out" in split_notes(tiers.doubts)[-1]


def test_function_probes_are_taken_out_by_their_hits():
    side = simulate(noise=0.001)
    add(side, "function_hits", thread=1, kprobe_hits=4 * OPS)
    for record in side.traced:
        record.capture.calibration = Calibration(
            syscall_plain_ns=0,
            syscall_traced_ns=0,
            switch_plain_ns=0,
            switch_traced_ns=0,
            kprobe_call_ns=150,
        )
    whole = survey(side).phases[0]
    assert (whole.probe_ns, whole.total_ns) == pytest.approx((300, 700), rel=0.01)


@pytest.mark.parametrize(
    ("after", "warning"), [(1100, None), (1500, "fewer calls"), (600, "more calls"), (7, None)]
)
def test_probes_are_checked_against_lustres_counters_unless_they_were_cleared(after, warning):
    side = simulate(pairs=1)
    add_call(side, ("ll_mkdir", "lustre"), who=WORKLOAD, entries=1000)
    for when, count in (("before", 100), ("after", after)):
        text = f"snapshot_time {count}.5 secs\nmkdir {count} samples [usecs] 1 2 3\n"
        add(side, "counters", when=when, source="/proc/fs/lustre/llite/fs-0/stats", text=text)
    checks = check_counters(side.traced)
    assert len(checks) == (after > 100)
    assert [re.search(r"\w+ calls", note)[0] for note in disagreements(checks)] == (
        [warning] if warning else []
    )
    assert set(disagreements(checks)) <= set(report_document(survey(side)).notes)


def test_job_names_stay_text_on_the_terminal(cli, tmp_path):
    side = cluster(0)
    add_rpcs(side, MDS, job="\x1b[2J[bold]x", total_ns=5)
    for record in side.runs:
        record.run.wall_s = float(record.run.wall_s)
    write_recording(side.recordings[0], path := tmp_path / "a.kprof")
    for outcome in (cli("report", path), cli("diff", path, path)):
        assert "\\x1b[2J[bold]x" in outcome.out
        assert "\x1b" not in outcome.out


def test_a_wake_up_does_not_stand_for_other_code_of_its_layer():
    side = client(1000)
    for stack, leaf in enumerate(("try_to_wake_up", "memcpy", "memset"), 600):
        add(side, "stacks", stack=stack, frames=["ptlrpc_main", leaf], modules=["ptlrpc", ""])
    places = places_of(side.recordings[0])
    waking, copying, clearing = places.alike[places.stacks.rows([600, 601, 602])]
    assert waking != copying == clearing
