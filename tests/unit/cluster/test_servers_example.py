"""examples/lustre/servers-*: an unchanged client, and servers without and with mitigations."""

import copy
from functools import cache

import pytest

from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.verdict import headline
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.tracer.recording.archive import Recording
from tests.support import EXAMPLES


@cache
def compared():
    return compare(*(load_side(EXAMPLES / f"lustre/servers-{s}.kprof") for s in ("off", "on")))


def test_the_mitigations_and_the_role_are_named():
    verdict = compared().verdict
    assert (verdict.mitigations, verdict.tier) == (["retbleed-unret", "retpoline"], "mds")
    assert "because of" in headline(verdict)


@pytest.mark.xfail(strict=True, reason="in these recordings they grew 9.1 times as much")
def test_lock_waits_grew_over_ten_times_as_much_as_the_thunks():
    reint = next(each for each in compared().phases[0].servers if each.rpc == "mds_reint")
    assert reint.bucket("wait").extra > 10 * reint.bucket("thunks").extra


def test_lock_waits_behind_the_saturated_cpu_are_not_taken_for_the_cause():
    phase, first = compared().phases[0], compared().verdict.findings[0]
    reint = next(each for each in phase.servers if each.rpc == "mds_reint")
    assert reint.bucket("wait").extra > 9 * reint.bucket("thunks").extra
    assert (phase.capacity.bottleneck.on, first.role, first.bucket) == ("mds+oss", "mds", "thunks")


@pytest.mark.parametrize("rpc", ["mds_reint", "ldlm_enqueue"])
def test_each_kind_of_rpc_pays_for_thunks(rpc):
    thunks = next(e for e in compared().phases[0].servers if e.rpc == rpc).bucket("thunks")
    assert thunks.significant
    assert thunks.extra > 0


@pytest.mark.xfail(strict=True, reason="it predicts 2.1% of the whole run, and those lost 4.8%")
def test_the_queue_predicts_the_loss_of_the_undisturbed_runs_within_a_third():
    result = compared()
    base_s, new_s = (
        sum(sorted(record.run.wall_s for record in side.plain)[:2])
        for side in (result.base, result.new)
    )
    assert result.phases[0].loss.predicted_pct == pytest.approx(
        100 * (1 - base_s / new_s), rel=1 / 3
    )


def test_a_measured_loss_that_may_be_noise_does_not_dwarf_the_servers_findings():
    phase, servers = compared().phases[0], compared().verdict.in_servers
    assert phase.significant is False
    assert phase.extra > 4 * sum(servers.roles.values())
    assert servers.share == pytest.approx(1)


def test_a_preempted_calibration_takes_nothing_out_of_the_servers_time():
    source = compared().new.recordings[0]
    manifest = copy.deepcopy(source.manifest)
    next(run for run in manifest.runs if run.traced).captures[-1].calibration.sample_ns *= 15
    edited = Side.of("edited", [Recording(manifest, source.outputs, source.hosts, source.tables)])
    before, after = (
        each.phases[0].capacity.bottleneck
        for each in (compared(), compare(compared().base, edited))
    )
    assert after.new == pytest.approx(before.new, rel=0.01)


def test_the_cost_of_tracing_is_warned_of_beside_a_finding_too():
    assert any("more than the change" in note for note in comparison_notes(compared()))
