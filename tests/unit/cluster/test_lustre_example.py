"""The real Lustre recordings in examples/lustre, and what their walk-through says of them."""

import re
from dataclasses import replace
from functools import cache

import pytest

from kptiprof.analysis.cluster.crosscheck import check_counters
from kptiprof.analysis.render.blocks import View
from kptiprof.analysis.render.charts.runs import box_plots, comparison_panels
from kptiprof.analysis.render.flame.colours import layer_colours
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.render.views.tiers import tier_delta_blocks
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.verdict.reaching import reach_verdict
from tests.support import EXAMPLES

FOLDER = EXAMPLES / "lustre"
either_benchmark = pytest.mark.parametrize("benchmark", ["ior", "mdtest"])


@cache
def compared(benchmark):
    return compare(*(load_side(FOLDER / f"{benchmark}-{state}.kprof") for state in ("off", "on")))


def phase(benchmark, name):
    return next(each for each in compared(benchmark).phases if each.name == name)


@either_benchmark
def test_the_probes_count_as_lustre_does(benchmark):
    checks = check_counters(compared(benchmark).new.traced)
    assert len(checks) >= {"ior": 3, "mdtest": 10}[benchmark]  # mdtest has lustre:calls
    assert all(check.agrees for check in checks)


@either_benchmark
def test_each_phase_has_the_benchmarks_own_count(benchmark):
    splits = compared(benchmark).splits
    assert len(splits) == {"ior": 2, "mdtest": 4}[benchmark]
    assert all(abs(extent.count_error) <= 0.02 for each in splits for extent in each.extents)


@either_benchmark
def test_tiers_add_up_to_the_ledger(benchmark):
    ledgers = [each for each in compared(benchmark).phases if each.buckets]
    assert len(ledgers) >= 3
    for ledger in ledgers:
        in_tiers_ns = sum(tier.extra for tier in ledger.by_tier.tiers)
        assert in_tiers_ns == pytest.approx(sum(bucket.extra for bucket in ledger.buckets))


def test_the_runs_axis_has_round_figures():
    svg = box_plots(comparison_panels(compared("ior")), "").svg
    assert {"10", "20", "40", "60"} <= set(re.findall(r">([\d.]+) MiB/s<", svg))


def test_small_transfers_lose_on_the_client_and_kpti_is_named():
    verdict = compared("ior").verdict
    assert (verdict.phase, verdict.tier, verdict.mitigations) == ("read", None, ["pti"])
    assert "no ledger" not in verdict_text(verdict)
    assert phase("ior", "read").by_tier.rpcs[0].name == "ost_read"
    assert phase("ior", "write").diffuse.significant
    assert all(phase("ior", name).bucket("entry-exit").significant for name in ("read", "write"))


def test_the_whole_runs_ledger_does_not_pass_for_that_of_a_phase():
    result = compared("ior")
    phases = [replace(each, buckets=[]) if each.name == "read" else each for each in result.phases]
    verdict = reach_verdict(result.base, result.new, result.throughput, [], phases)
    assert "The phase read has no ledger, so this is the whole run's." in verdict_text(verdict)


def test_stray_rpcs_and_empty_parts_are_not_shown(capsys):
    ledger = phase("ior", "write")
    print_view(View("", list(tier_delta_blocks(ledger.by_tier, ledger))))
    screen = capsys.readouterr().out
    assert "ost_write" in screen
    assert not any(text in screen for text in ("ldlm_enqueue", "not split", "shared out"))


def test_a_create_is_an_enqueue_and_a_close_on_the_mds():
    rpcs = {(rpc.tier, rpc.name): rpc for rpc in phase("mdtest", "file creation").by_tier.rpcs}
    for name in ("ldlm_enqueue", "mds_close"):
        rpc = rpcs["mds", name]
        assert (rpc.per_unit.new, rpc.matched_by) == (pytest.approx(1, rel=0.03), ["job"])
        parts = [rpc.per_rpc[part].new for part in ("client", "network", "queue", "handling")]
        assert min(parts) > 0
        assert sum(parts) == pytest.approx(rpc.per_rpc["round_trip"].new)
    assert "mdt_reint_open" in {path.frames[-1] for path in rpcs["mds", "ldlm_enqueue"].paths}


def test_statahead_is_the_workloads_and_no_other_job_ran():
    jobs = phase("mdtest", "whole run").by_tier.new_jobs
    assert {"mdtest.0", "ll_sa.0"} <= {job.job for job in jobs if job.is_workload}
    assert all(job.is_workload or job.is_housekeeping for job in jobs)


def test_every_layer_has_a_colour_of_its_own():
    layers = set(places_of(compared("mdtest").new.recordings[0]).layers.values())
    assert {"llite", "socklnd", "tcp", "mdt/mdd/lod", "osd-wbcfs"} <= layers
    assert len(set(layer_colours(layers).values())) == len(layers) > 14


def test_reads_that_crowd_into_the_end_of_their_phase_are_not_other_work():
    read = phase("ior", "read")
    assert read.matrix.compare(lambda account: account.syscalls["read"]).base < 0.85
    assert read.other_work is None
