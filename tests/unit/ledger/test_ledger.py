"""The ledger, on simulated recordings whose true costs are known."""

import numpy as np
import pytest

from kptiprof.analysis.ledger.ledger import draw_up_ledger
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.render.documents.diff import diff_document
from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.spans import whole_runs
from kptiprof.analysis.stacks import frames
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS
from tests.simulation import ENTRY, PTI, READ_LOOP, Thread, plus, simulate

SLOW_EXIT = {"read:return": 500}


def ledger_of(base, new):
    return compare(base, new).phases[0]


def extras(ledger):
    return {bucket.name: bucket.extra for bucket in ledger.buckets}


@pytest.mark.parametrize("ranks", [1, 32])
def test_buckets_are_means_over_working_threads(ranks):
    launcher = Thread(
        cpu={"user:main@mpirun": 300}, waits={"poll:do_poll": 1}, name="mpirun", reads=0
    )
    idle = Thread(cpu={"user:tick@bench": 5}, waits={"futex:futex_wait": 1}, reads=0)
    base = simulate(*[Thread()] * ranks, launcher, idle)
    ledger = ledger_of(base, simulate(*[plus(SLOW_EXIT)] * ranks, launcher, idle, seed=1))
    assert ledger.working_threads == pytest.approx((ranks, ranks))
    assert extras(ledger)["entry-exit"] == pytest.approx(500, abs=40)
    assert extras(ledger)["wait"] == pytest.approx(0, abs=1)
    assert sum(extras(ledger).values()) + ledger.unexplained.extra == pytest.approx(ledger.extra)
    assert ledger.crossing.entry_exit_ns.extra == pytest.approx(500, abs=40)


def test_processes_that_run_one_after_another_add_up():
    def series(thread):
        shell = Thread(cpu={"user:main@sh": 20}, waits={"wait4:do_wait": 1}, name="sh", reads=0)
        steps = [Thread(thread.cpu, life=(at / 10, (at + 1) / 10)) for at in range(10)]
        return [shell, *steps]

    ledger = ledger_of(simulate(*series(Thread())), simulate(*series(plus(SLOW_EXIT)), seed=1))
    assert ledger.working_threads == pytest.approx((1, 1))
    assert extras(ledger)["entry-exit"] == pytest.approx(5000, rel=0.05)


def test_a_thread_near_the_line_counts_on_both_sides_or_on_neither():
    def helper(ns):
        return Thread(cpu={"user:help@bench": ns}, waits={"futex:futex_wait": 1}, reads=0)

    ledger = ledger_of(simulate(Thread(), helper(130)), simulate(Thread(), helper(180), seed=1))
    assert ledger.working_threads[0] == pytest.approx(ledger.working_threads[1])


def test_a_time_limited_run_is_measured_per_operation():
    ledger = ledger_of(simulate(), simulate(plus({"read:return": 1000}), ops=500_000, seed=1))
    assert ledger.unit == "op"
    assert ledger.extra == pytest.approx(1000, rel=0.05)


def test_probe_cost_is_taken_out_even_when_it_changes_with_the_state():
    ledger = ledger_of(simulate(probe_ns=200), simulate(plus(SLOW_EXIT), probe_ns=600, seed=1))
    assert (ledger.probe_ns.base, ledger.probe_ns.new) == pytest.approx((200, 600), rel=0.1)
    assert ledger.unexplained.ci[0] < 0 < ledger.unexplained.ci[1]
    assert not any("bpf" in frame for path in ledger.paths for frame in path.frames)


def test_a_loss_that_only_plain_runs_show_stays_unexplained():
    ledger = ledger_of(simulate(), simulate(plain_ns=300, seed=1))
    assert ledger.unexplained.extra == pytest.approx(300, abs=50)
    assert max(map(abs, extras(ledger).values())) < 50


def test_one_run_a_side_gives_a_whole_but_provisional_ledger():
    once = {"pairs": 1, "kinds": (True,)}
    ledger = ledger_of(simulate(**once), simulate(plus(SLOW_EXIT), seed=1, **once))
    assert ledger.provisional
    assert ledger.unexplained is None
    assert {bucket.name for bucket in ledger.buckets} == set(frames.BUCKETS)
    assert {(row.ci, row.significant) for row in ledger.buckets + ledger.paths} == {(None, None)}
    assert ledger.paths[0].frames == ("bench", "read", "[entry-exit]")


def test_an_even_slowdown_is_one_finding_and_blames_no_function():
    slower = Thread(cpu={where: ns * 1.3 for where, ns in READ_LOOP.items()})
    ledger = ledger_of(simulate(), simulate(slower, seed=1))
    assert ledger.diffuse.significant
    assert ledger.diffuse.factor == pytest.approx(1.3, abs=0.05)
    assert not any(path.significant for path in ledger.paths)


def test_a_path_is_still_found_on_top_of_an_even_slowdown():
    slower = Thread(cpu={where: ns * 1.3 for where, ns in plus(SLOW_EXIT).cpu.items()})
    ledger = ledger_of(simulate(), simulate(slower, seed=1))
    assert [path.bucket for path in ledger.paths if path.significant] == ["entry-exit"]


def test_an_even_slowdown_claims_nothing_of_code_that_kept_its_speed():
    rest = {f"read:step_{number}": 200 for number in range(8)}
    steady = {"user:steady@bench": 400}
    tripled = {where: 3 * ns for where, ns in rest.items()}
    ledger = ledger_of(
        simulate(Thread(cpu=rest | steady)), simulate(Thread(cpu=tripled | steady), seed=1)
    )
    assert ledger.diffuse.factor == pytest.approx(3, rel=0.05)
    assert ledger.diffuse.extra == pytest.approx(2 * 8 * 200, rel=0.05)
    assert all(abs(bucket.even_ns) <= abs(bucket.extra) + 1e-6 for bucket in ledger.buckets)


def test_twice_the_calls_is_not_an_even_slowdown():
    doubled = Thread(cpu={where: ns * 2 for where, ns in READ_LOOP.items()}, reads=2)
    ledger = ledger_of(simulate(), simulate(doubled, seed=1))
    assert ledger.diffuse is None
    assert ledger.paths[0].significant
    assert (ledger.counts[-1].name, ledger.counts[-1].extra) == ("read", 1)


def test_paths_add_up_and_tell_self_from_inclusive():
    costs = {f"read:{ENTRY};ksys_read;vfs_read": 300, f"read:{ENTRY};ksys_read;vfs_read;audit": 200}
    ledger = ledger_of(simulate(), simulate(plus(costs), seed=1))
    assert sum(path.extra for path in ledger.paths) == pytest.approx(sum(extras(ledger).values()))
    top = ledger.paths[0]
    assert top.frames == ("bench", "read", "ksys_read", "vfs_read")
    assert (top.self_extra_ns, top.inclusive_extra_ns) == pytest.approx((300, 500), abs=50)


def test_mpi_spinning_is_waiting_and_named():
    spinner = plus({"user:opal_progress@libopen-pal.so.40": 1000})
    straggler = plus({"user:main@bench": 1000})
    ledger = ledger_of(simulate(Thread(), Thread()), simulate(spinner, straggler, seed=1))
    spinning = next(path for path in ledger.paths if path.frames[-1] == "[MPI spinning]")
    assert (spinning.bucket, spinning.extra) == ("wait", pytest.approx(500, rel=0.1))
    assert extras(ledger)["user"] == pytest.approx(500, rel=0.1)


def test_another_builds_clones_and_wrappers_are_the_same_path():
    rebuilt = {
        where.replace("vfs_read", "vfs_read.isra.0")
        .replace("filemap_read", "filemap_read.constprop.3.cold")
        .replace("ksys_read", "x64_sys_call;__x64_sys_read;ksys_read"): ns
        for where, ns in READ_LOOP.items()
    }
    ledger = ledger_of(simulate(), simulate(Thread(cpu=rebuilt)))
    assert {path.extra for path in ledger.paths} == {0}


def test_a_retpoline_is_charged_to_its_caller_though_the_unwinder_stops_there():
    ledger = ledger_of(simulate(), simulate(plus({"read:vfs_read;__x86_indirect_thunk_rax": 200})))
    top = ledger.paths[0]
    assert (top.bucket, top.frames) == ("thunks", ("bench", "read", "ksys_read", "vfs_read"))
    assert top.base == 0


def test_several_boots_a_side_are_tested_across_boots():
    noisy = {"pairs": 12, "boots": 3, "boot_noise": 0.1, "noise": 0.001}
    result = compare(simulate(**noisy), simulate(seed=1, host=PTI, **noisy))
    assert vars(diff_document(result))["tested_across"] == "boots"
    assert result.throughput[0].base_runs == 3
    assert abs(result.throughput[0].change_pct) > 1
    assert not result.throughput[0].significant


def test_different_sampling_events_are_never_compared():
    result = compare(simulate(), simulate(plus(SLOW_EXIT), event="cycles", seed=1))
    assert result.throughput[0].significant
    assert result.phases[0].buckets == []
    assert any("different events" in note for note in comparison_notes(result))


@pytest.mark.parametrize(
    ("stack", "bucket"),
    [
        (f"{ENTRY};syscall_enter_from_user_mode", "entry-exit"),
        (ENTRY, "entry-exit"),
        ("syscall_return_via_sysret", "entry-exit"),
        (f"{ENTRY};syscall_exit_to_user_mode;task_work_run;__fput", "kernel"),
        (f"{ENTRY};syscall_trace_enter;__seccomp_filter", "kernel"),
        (f"{ENTRY};syscall_trace_enter", "syscall-probes"),
        (f"{ENTRY};bpf_trace_run2;its_return_thunk", "syscall-probes"),
        (f"{ENTRY};bpf_trace_run2;asm_sysvec_apic_timer_interrupt;rcu_core", "faults-interrupts"),
        (f"{ENTRY};vfs_read;retbleed_return_thunk", "thunks"),
        (f"{ENTRY};pipe_read;schedule;__schedule;finish_task_switch", "context-switch"),
        ("asm_sysvec_reschedule_ipi;schedule;__schedule;finish_task_switch", "context-switch"),
        ("__schedule;finish_task_switch;asm_common_interrupt;net_rx_action", "faults-interrupts"),
        (f"{ENTRY};copy_to_user;asm_exc_page_fault;handle_mm_fault", "faults-interrupts"),
    ],
)
def test_buckets_of_stacks(stack, bucket):
    assert frames.classify_kernel(tuple(stack.split(";")))[0] == bucket


def test_a_seccomp_filter_is_not_mistaken_for_the_probe_that_precedes_it_in_memory():
    stack = frames.plain_frames(["__seccomp_filter", "bpf_prog_0123456789abcdef_on_switch"])
    assert frames.classify_kernel(stack) == ("kernel", ("__seccomp_filter", "[seccomp filter]"))


def test_intervals_cover_the_truth_93_to_97_percent_of_the_time():
    """Run-to-run speed, sampling noise and unequal variances, through the real comparison."""
    chance = np.random.default_rng(7)
    entries = [("entry-exit", ("p", "read", "[entry-exit]")), ("kernel", ("p", "read", "vfs_read"))]
    truth = [np.array([300.0, 700.0]), np.array([500.0, 700.0])]
    template = [whole_runs(simulate(seed=seed).usable, "op") for seed in (0, 1)]
    covered = []
    for _ in range(600):
        spans, accounts = [[], []], [[], []]
        for side, (costs, noise) in enumerate(zip(truth, (0.02, 0.04), strict=True)):
            for span in template[side]:
                ns = costs.sum() * (1 + noise * chance.standard_normal())
                spans[side].append(type(span)(span.record, span.work, ns * span.work))
                if span.record.capture:
                    split = chance.multinomial(1000, costs / costs.sum()) * ns / 1000
                    counts = dict.fromkeys(THREAD_COUNTERS, 1.0) | {"cpu_ns": ns}
                    account = WorkloadAccount(
                        span=span,
                        threads=None,
                        stacks=None,
                        entries=dict(zip(entries, split, strict=True)),
                    )
                    account.counts = account.totals = counts
                    account.samples = 1000
                    accounts[side].append(account)
        ledger = draw_up_ledger("whole run", "op", *spans, Matrix(*accounts))
        path = next(path for path in ledger.paths if path.bucket == "entry-exit")
        claims = [
            (ledger.ci, 200),
            (ledger.bucket("entry-exit").ci, 200),
            (ledger.bucket("kernel").ci, 0),
            (path.ci, 200),
            (ledger.unexplained.ci, 0),
        ]
        covered.append([low <= true <= high for (low, high), true in claims])
    coverage = np.mean(covered, axis=0)
    assert coverage.min() >= 0.93, coverage
    assert coverage.max() <= 0.97, coverage
