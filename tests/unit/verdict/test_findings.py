"""Small losses: what is found before the throughput shows it, and what is never claimed."""

from dataclasses import replace

import pytest

from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.verdict import headline, verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.verdict.reaching import reach_verdict
from kptiprof.tracer.recording.manifest import Turns
from tests.simulation import ENTRY, FLAWS, PTI, READ_LOOP, Thread, plus, simulate
from tests.support import DATA, shared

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


def test_faults_that_took_the_loss_lead_a_lesser_finding_though_only_their_bucket_stands_out():
    faulting = plus({":asm_exc_page_fault;exc_page_fault;handle_mm_fault": 300, FILTER: 60})
    result = compare(simulate(), simulate(faulting, seed=1))
    phases = [
        replace(each, findings=[f for f in each.findings if f.bucket == "kernel"])
        for each in result.phases
    ]
    verdict = reach_verdict(result.base, result.new, result.throughput, [], phases)
    assert [each.bucket for each in verdict.findings] == ["faults-interrupts", "kernel"]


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


def counted(name):
    return compare(*(load_side(DATA / f"counted-{name}-{state}.kprof") for state in ("off", "on")))


def test_ranks_that_queue_behind_their_thunks_name_retpolines():
    verdict = counted("ranks").verdict
    assert (verdict.findings[0].bucket, verdict.mitigations) == ("thunks", ["retpoline"])


def test_a_bucket_that_grew_far_more_than_the_cpu_time_is_not_the_place():
    result = counted("few-samples")
    assert result.phases[0].bucket("user").significant
    assert result.verdict.place is None


def planted_in(workload, cause):
    paths = (DATA / f"counted-{workload}-{name}.kprof" for name in ("base", cause))
    return compare(*map(load_side, paths))


def test_ranks_that_queue_behind_a_small_cause_are_its_echo():
    first = planted_in("ranks", "syscalls").verdict.findings[0]
    assert (first.bucket, first.frames[-1]) == ("entry-exit", "getppid")


def test_added_syscalls_do_not_take_on_the_noise_of_all_the_others():
    findings = planted_in("loop", "yield").verdict.findings
    assert [each.frames[1] for each in findings] == ["sched_yield"] * 3
    assert findings[0].bucket == "context-switch"


def test_a_regular_loops_uneven_samples_of_the_probes_do_not_open_the_ledger():
    ledger = planted_in("loop", "path").verdict.location.ledger
    assert abs(ledger.unexplained.extra) < 0.05 * ledger.extra


def test_a_rival_for_the_cpu_is_charged_without_the_time_that_tracing_added():
    result = planted_in("fio", "compete")
    ledger = result.verdict.location.ledger
    assert (result.verdict.findings[0].bucket, ledger.name) == ("run-queue", "io")
    assert ledger.bucket("run-queue").extra == pytest.approx(ledger.extra, rel=0.1)


def test_a_noisy_wait_is_followed_to_a_thread_that_a_fio_job_started():
    verdict = planted_in("fio", "lock").verdict
    first = verdict.findings[0]
    assert (first.frames[0], first.frames[-1]) == ("lock-holder", "do_nanosleep")
    assert verdict.location.ledger.name == "io"


def test_the_luckiest_of_many_ledgers_needs_a_wider_margin():
    change = Delta(base=10, new=13, extra=3, ci=(0.5, 5.5))
    assert [change.stands_among(count) for count in (1, 20)] == [True, False]


LOCK = "futex:do_futex;futex_wait"


def with_helper(lock_ns, helper_cpu=0, helper_sleep=0, **settings):
    """The reader waits for a helper that is too idle to count as working."""
    helper = Thread(
        cpu={"user:poll_queue@bench": 20, "user:compress@bench": helper_cpu},
        waits={"nanosleep:hrtimer_nanosleep;do_nanosleep": helper_sleep, LOCK: 400},
        name="helper",
        reads=0,
    )
    return simulate(Thread(waits={LOCK: lock_ns}, waker=2), helper, **settings)


@pytest.mark.parametrize(
    ("growth", "bucket", "function"),
    [({"helper_cpu": 80}, "user", "compress"), ({"helper_sleep": 80}, "wait", "do_nanosleep")],
)
def test_a_wait_is_followed_to_what_the_helper_was_doing(growth, bucket, function):
    verdict = compare(with_helper(20), with_helper(100, seed=1, **growth)).verdict
    cause, echo = verdict.findings
    assert (cause.bucket, cause.frames[0], cause.frames[-1]) == (bucket, "helper", function)
    assert cause.extra == pytest.approx(80, rel=0.2)
    assert (echo.frames[-1], echo.is_echo) == ("futex_wait", True)
    assert f"{function} by the thread helper" in verdict_text(verdict)


def test_a_helper_that_merely_idles_longer_is_not_the_cause():
    base, new = with_helper(20, helper_sleep=400), with_helper(100, helper_sleep=400, seed=1)
    assert [each.frames[0] for each in compare(base, new).verdict.findings] == ["bench"]


def controlled(side, control_ps):
    for at, run in enumerate(side.recordings[0].manifest.runs):
        run.cpu_s, run.control_ps = run.wall_s, [control_ps * (1 + at % 3 / 1000)]
    return side


def evenly_slower(control_ps):
    slower = Thread(cpu={where: ns * 1.1 for where, ns in READ_LOOP.items()})
    sides = simulate(), simulate(slower, host=PTI, seed=1)
    return compare(controlled(sides[0], 1000), controlled(sides[1], control_ps)).verdict


def test_an_even_slowdown_is_named_where_the_control_held_still():
    verdict = evenly_slower(1000)
    assert (verdict.mitigations, verdict.only_likely) == (["pti"], True)
    assert "held still" in verdict_text(verdict)


def test_a_slowdown_that_the_control_shares_is_no_change_yet():
    verdict = evenly_slower(1100)
    assert (verdict.throughput, verdict.mitigations) == ("unknown", [])
    assert headline(verdict).startswith("The machine's own speed changed")


def test_runs_that_took_turns_show_a_loss_far_smaller_than_their_drift():
    ssbd = {FLAWS + "spec_store_bypass": "Mitigation: Speculative Store Bypass disabled"}
    slower = Thread(cpu={where: ns * 1.02 for where, ns in READ_LOOP.items()})

    def verdict_of(by_turns):
        # One seed gives both sides the same drift.
        sides = [
            simulate(thread, noise=0.1, host=host, kinds=(False,))
            for thread, host in ((Thread(), None), (slower, ssbd))
        ]
        for run in (run for side in sides for run in side.recordings[0].manifest.runs):
            run.turns = Turns(run.pair, run.wall_s) if by_turns else None
        return compare(*sides).verdict

    assert verdict_of(False).throughput == "unknown"
    assert verdict_of(True).mitigations == ["ssbd"]
    assert verdict_of(True).figures[0].loss_ci_pct == pytest.approx((1.96, 1.96), abs=0.4)


def test_three_runs_are_enough_for_a_path_that_many_functions_vouch_for():
    many = {f"read:{ENTRY};ksys_read;step_{n}": 40 for n in range(25)}
    base, new = Thread(cpu=many), Thread(cpu=many | {FILTER: 25})
    found = 0
    for seed in range(10):
        sides = simulate(base, pairs=3, seed=seed), simulate(new, pairs=3, seed=seed + 10)
        first = compare(*sides).verdict.findings[:1]
        found += [each.frames[-1] for each in first] == ["__seccomp_filter"]
    assert found >= 9
