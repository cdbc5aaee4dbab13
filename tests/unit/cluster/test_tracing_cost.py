"""What tracing cost each role, and what a budget shed, on simulated recordings."""

import pytest

from kptiprof.analysis.render.documents.diff import diff_document
from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.tracer.recording.manifest import Calibration
from tests.simulation import READ_LOOP, Thread, simulate
from tests.unit.cluster.test_tiers import add, cluster

OPERATION_NS = sum(READ_LOOP.values())


def calibrated(probe_ns, *threads, **settings):
    side = simulate(*threads, probe_ns=probe_ns, noise=0.001, **settings)
    for record in side.traced:
        record.capture.calibration = Calibration(
            syscall_plain_ns=100,
            syscall_traced_ns=100 + probe_ns,
            switch_plain_ns=0,
            switch_traced_ns=0,
        )
    return side


def test_the_cost_is_the_events_times_their_calibration_and_the_collectors_time():
    side = calibrated(OPERATION_NS / 10)
    wall_ns = side.traced[0].run.wall_s * 1e9
    add(side, "collector_time", cpu_ns=int(0.02 * wall_ns))
    document = report_document(survey(side))
    (cost,) = document.tracing_costs
    assert (cost.role, cost.budget_pct) == ("client", None)
    assert (cost.cost_pct, cost.collector_pct) == pytest.approx((100 / 11 + 2, 2), rel=0.01)
    assert any(note.startswith("Tracing added CPU time: 11.1% on the") for note in document.notes)


@pytest.mark.parametrize(("probe_share", "is_warned"), [(0.01, False), (0.2, True)])
def test_a_cost_above_the_loss_is_warned_of(probe_share, is_warned):
    slower = Thread(cpu=READ_LOOP | {"user:more@bench": 0.05 * OPERATION_NS})
    probe_ns = probe_share * OPERATION_NS
    notes = diff_document(compare(calibrated(probe_ns), calibrated(probe_ns, slower, seed=1))).notes
    assert any("more than the change being explained" in note for note in notes) == is_warned


def test_a_budget_says_what_it_shed_and_admits_going_over():
    side = calibrated(OPERATION_NS / 10)
    for record in side.traced:
        record.capture.budget_pct, record.capture.shed = 5.0, {"samples": 0}
    note = next(note for note in report_document(survey(side)).notes if "budget" in note)
    assert "5%, the client's collector sampled less often. It still went over" in note


def test_rpcs_from_before_their_probes_were_shed_are_withheld():
    base, new = cluster(0), cluster(1, handling=2800)
    new.traced[0].capture.shed = {"functions": 10**8}
    comparison = compare(base, new)
    assert verdict_text(comparison.verdict).startswith("To keep to the budget, function probes")
    assert comparison.verdict.tier is None
    assert all(row.count is None for row in survey(new).functions)
