"""A probe that never fired is announced first, and nothing that rests on it is shown."""

import math

import pytest

from kptiprof.analysis.cluster.crosscheck import check_counters
from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import ProbePoint
from tests.simulation import OPS, plus, simulate
from tests.unit.cluster.test_tiers import WORKLOAD, add, add_call, client, cluster

LLITE, MDC, OST_IO = "llite/fs-0/stats", "mdc/fs-MDT0000/stats", "ost/OSS/ost_io/stats"


def moved(side, file, **counters):
    for when, times in (("before", 1), ("after", 2)):
        text = "".join(f"{name} {times * n} samples [reqs]\n" for name, n in counters.items())
        add(side, "counters", when=when, source=f"/sys/kernel/debug/lustre/{file}", text=text)
    return side


def attached(side, function, module, **how):
    point = ProbePoint(request="", symbol=function, module=module, **how or {"mechanism": "kprobe"})
    for record in side.traced:
        record.capture.points = [*record.capture.points, point]
    return side


def test_a_silent_function_has_no_count_and_is_on_the_first_screen(cli, tmp_path):
    side = moved(attached(cluster(0), "ll_mkdir", "lustre"), LLITE, mkdir=500)
    for record in side.runs:
        record.run.wall_s = float(record.run.wall_s)
    write_recording(side.recordings[0], path := tmp_path / "a.kprof")

    report = cli("report", path, "--json").json
    assert [(each["probe"], each["counted"]) for each in report["silent_probes"]] == [
        ("ll_mkdir", 500)
    ]
    functions = {row["name"]: row for row in report["functions"]}
    assert (functions["ll_mkdir"]["count"], functions["ll_mkdir"]["total_ns"]) == (None, None)
    assert functions["tgt_request_handle"]["self_ns"] is None
    for outcome in (cli("report", path), cli("diff", path, path)):
        assert "Probes did not fire" in "".join(outcome.out.splitlines()[:5])
        assert outcome.out.count("Probes did not fire") == 1


def test_a_silent_storage_probe_does_not_shift_the_blame_to_the_server():
    def side(seed, **costs):
        silent = attached(cluster(seed, **costs), "osd_read_prep", "osd_zfs")
        return moved(silent, OST_IO, ost_read=OPS)

    comparison = compare(side(0), side(1, handling=2800))
    tiers = comparison.phases[0].by_tier
    assert verdict_text(comparison.verdict).startswith("Probes did not fire")
    assert (comparison.verdict.tier, tiers.tiers) == (None, [])
    assert math.isnan(tiers.rpcs[0].per_rpc["handling"].extra)
    assert tiers.rpcs[0].per_rpc["round_trip"].extra == pytest.approx(2000)


def test_rpcs_that_were_sent_but_never_seen_are_silent():
    side = client(1000)
    add_call(side, ("ll_mkdir", "lustre"), who=WORKLOAD, entries=OPS)
    silent = vars(report_document(survey(moved(side, MDC, req_waittime=OPS))))["silent_probes"]
    assert [(each.probe, each.withholds) for each in silent] == [("the RPCs sent", "rpcs")]


def test_probes_that_failed_the_collectors_trial_are_silent():
    side = attached(simulate(), "ll_mkdir", "lustre", refusal="silent")
    assert "nothing came from every function" in report_document(survey(side)).notes[0]


def test_a_few_calls_while_the_counters_are_read_are_no_silence():
    side = moved(attached(cluster(0), "ll_mkdir", "lustre"), LLITE, mkdir=2)
    assert vars(report_document(survey(side)))["silent_probes"] == []


def test_without_a_single_sample_no_time_is_charged_to_user_code():
    slow = simulate(plus({"read:return": 50_000}), seed=1)
    slow.recordings[0].tables["samples"] = slow.recordings[0].table("samples").slice(0, 0)
    comparison = compare(simulate(), slow)
    assert "nothing came from the sampler" in verdict_text(comparison.verdict)
    assert (comparison.phases[0].buckets, survey(slow).phases[0].buckets) == ([], [])


@pytest.mark.parametrize(
    "counters", [{"read_bytes": 1000}, {"read_bytes": 1300, "read": 1000}], ids=["2.12", "2.15"]
)
def test_reads_are_checked_against_whichever_counter_that_version_has(counters):
    side = simulate(pairs=1)
    add_call(side, ("ll_file_read_iter", "lustre"), who=WORKLOAD, entries=1000)
    (check,) = check_counters(moved(side, LLITE, **counters).traced)
    assert (check.counted, check.agrees) == (1000, True)


def test_data_on_the_mdt_counts_as_bulk_io():
    side = simulate(pairs=1)
    add_call(side, ("tgt_brw_write", "ptlrpc"), entries=1000)
    moved(moved(side, OST_IO, ost_write=300), "mds/MDS/mdt_io/stats", ost_write=700)
    assert [check.agrees for check in check_counters(side.traced)] == [True]
