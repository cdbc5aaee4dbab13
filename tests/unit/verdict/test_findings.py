"""Small losses: what is found before the throughput shows it, and what is never claimed."""

import pytest

from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.verdict import headline, verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from tests.simulation import ENTRY, PTI, READ_LOOP, Thread, plus, simulate
from tests.support import shared

FILTER = f"read:{ENTRY};__secure_computing;__seccomp_filter"


def recorded(base, new):
    return compare(*(load_side(shared(f"faults/recordings/{name}.kprof")) for name in (base, new)))


def test_a_path_that_grew_leads_the_verdict_while_the_throughput_is_still_noise():
    base, new = simulate(noise=0.1), simulate(plus({FILTER: 40}), noise=0.1, seed=1)
    verdict = compare(base, new).verdict
    assert (verdict.throughput, verdict.findings[0].frames[-1]) == ("unknown", "__seccomp_filter")
    assert verdict.findings[0].cost_pct == pytest.approx(4, abs=1)
    assert headline(verdict).startswith("Time in __seccomp_filter grew by")
    assert f"About {verdict.more_runs} more runs a side" in verdict_text(verdict)


@pytest.mark.parametrize(("noise", "answer"), [(0.005, "unchanged"), (0.1, "unknown")])
def test_no_change_is_told_from_no_answer_yet(noise, answer):
    verdict = compare(simulate(noise=noise), simulate(noise=noise, seed=1)).verdict
    assert (verdict.throughput, verdict.findings) == (answer, [])
    assert headline(verdict).startswith("No measurable difference") == (answer == "unchanged")


def test_a_machine_that_merely_slowed_has_no_finding_and_convicts_nothing():
    slower = Thread(cpu={where: ns * 1.1 for where, ns in READ_LOOP.items()})
    verdict = compare(simulate(), simulate(slower, host=PTI, seed=1)).verdict
    assert (verdict.throughput, verdict.findings, verdict.mitigations) == ("changed", [], [])


def test_more_syscalls_are_not_put_down_to_a_mitigation():
    busier = plus({"read:return": 300}, reads=4)
    verdict = compare(simulate(), simulate(busier, host=PTI, seed=1)).verdict
    assert (verdict.suspects, verdict.mitigations) == (["pti"], [])
    assert "but so did the work" in verdict_text(verdict)


def test_a_sliver_of_the_loss_names_no_mitigation():
    slower = plus({"read:return": 15, "user:main@bench": 1000})
    assert compare(simulate(), simulate(slower, host=PTI, seed=1)).verdict.mitigations == []


def test_a_real_seccomp_filter_on_a_noisy_machine_is_the_first_finding():
    first = recorded("seccomp-off", "seccomp-on").verdict.findings[0]
    assert (first.frames[-1], round(first.cost_pct)) == ("__seccomp_filter", 5)


def test_a_real_run_that_did_more_work_names_no_mitigation():
    verdict = recorded("tiny-bucket-off", "tiny-bucket-on").verdict
    assert verdict.mitigations == []
    assert "but so did the work" in verdict_text(verdict)


def test_sampling_in_step_with_a_loop_gives_a_warning_and_no_false_path():
    result = recorded("lockstep-off", "lockstep-retpoline")
    ledger = result.phases[0]
    assert all(each.ci[0] <= ledger.ci[1] for each in ledger.paths if each.significant)
    assert [finding.bucket for finding in result.verdict.findings] == ["thunks"]
    assert any("does not close" in note for note in comparison_notes(result))
    assert "sweep" not in verdict_text(result.verdict)
