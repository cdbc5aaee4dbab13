"""Takes out the part of the probes' cost that samples cannot see.

Samples that land in a probe are set aside as the account is made. The scheduler probes run with
interrupts off, so a timer's samples show their time wherever interrupts come back on.
"""

from collections.abc import Sequence
from operator import attrgetter
from statistics import median
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import chdtri

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Calibration, Capture, Run

# The calibration loop makes a write and a read for each switch.
_SYSCALLS_PER_SWITCH = 2
_FEWEST_TO_POOL = 4
_NEAR = 0.15
_LARGEST_SAMPLER_SHARE = 0.5
# Chance alone spreads the runs further than is put down to it this often.
_RARE = 0.001
# On the instruction clock no cost drifts, but a loop's samples vary this much more than counts do.
_REGULAR_LOOPS = 4
_DISTURBED = 2
_LEAST_SAMPLE_NS: WeakKeyDictionary[Recording, dict[int, float]] = WeakKeyDictionary()


def calibration_of(account: WorkloadAccount) -> Calibration | None:
    capture = account.span.record.capture
    return capture.calibration if capture else None


def remove_unsampled_cost(accounts: Sequence[WorkloadAccount], one_state: bool) -> None:
    """In one state all runs share a cost. Otherwise each has its own, whose error then counts as
    spread between runs; a shared error would pass for a difference between the sides."""
    _remove_sampler(accounts)
    _steady_syscall_probes(accounts, one_state)
    costs = [_switch_probe_ns(account) for account in accounts]
    known = [ns for ns in costs if ns is not None]
    for account, own_ns in zip(accounts, costs, strict=True):
        if known:
            each_ns = median(known) if one_state or own_ns is None else own_ns
            switches = account.counts["voluntary_switches"] + account.counts["involuntary_switches"]
            account.charge_probe(frames.SWITCH_PROBES, switches * each_ns, frames.hides_scheduler)
        _remove_function_probes(account)
        _remove_collector(account)
        _remove_longer_queueing(account)


def _remove_sampler(accounts: Sequence[WorkloadAccount]) -> None:
    """No sample sees another, so their time is spread over all the code that they interrupted."""
    costs = [sample_ns(each.record, each.record.capture) for each in accounts]
    if not (known := list(filter(None, costs))):
        return
    for account, own_ns in zip(accounts, costs, strict=True):
        each_ns = own_ns or median(known)
        if cpu_ns := account.working_cpu_ns * account.span.work:
            share = min(each_ns * account.samples / cpu_ns, _LARGEST_SAMPLER_SHARE)
            ns = share * account.bucket_ns(*frames.ON_CPU)
            account.move_to_probe(frames.SAMPLER, ns, frames.is_on_cpu)


def _remove_collector(account: WorkloadAccount) -> None:
    """Where the workload keeps every CPU busy, it waits while the collector runs."""
    record, span = account.record, account.span
    if not (record.capture and record.run.wall_s):
        return
    run_ns = record.run.wall_s * 1e9
    ns = record.capture.collector_ns_per_cpu / run_ns * span.ns_per_unit
    if (shares := span.shares_of(rows := span.table("collector_time"))).any():
        # It works at the end of a slice, and has the CPU to itself once the workload has ended.
        slices = span.table("slices")
        ends = slices["end_ns"].to_numpy()[
            np.unique(slices["slice"].to_numpy(), return_index=True)[1]
        ]
        after_ns = (span.per_row(rows, ends) - run_ns).clip(0)
        in_run = (1 - after_ns / rows["cpu_ns"].to_numpy().clip(1)).clip(0)
        ns = (rows["ns_per_cpu"].to_numpy() * in_run * shares).sum() / span.work
        ns /= len(record.pool.clients)
    account.charge_probe(frames.COLLECTOR, ns, _is_queueing)


def _remove_longer_queueing(account: WorkloadAccount) -> None:
    """A thread that shares its CPU waits in proportion to its own CPU time, probes included.

    The wait after a wake-up does not grow so, hence the share of switches that were preemptions.
    """
    cpu_ns, preempted = account.counts["cpu_ns"], account.counts["involuntary_switches"]
    if not (cpu_ns and preempted):
        return
    queued_ns = account.bucket_ns(frames.RUN_QUEUE)
    peers_ns = min(queued_ns, max(account.concurrency - 1, 0.0) * cpu_ns)
    # Another process also takes its share while the collector runs.
    rivals_ns = (queued_ns - peers_ns) / (
        1 + account.probes[frames.COLLECTOR] / (cpu_ns + peers_ns)
    )
    kept_ns = (peers_ns + rivals_ns) * min(account.bucket_ns(*frames.ON_CPU) / cpu_ns, 1.0)
    share = preempted / (preempted + account.counts["voluntary_switches"])
    account.move_to_probe(frames.COLLECTOR, (queued_ns - kept_ns) * share, _is_queueing)


def _is_queueing(bucket: str, _: frames.Frames) -> bool:
    return bucket == frames.RUN_QUEUE


def _steady_syscall_probes(accounts: Sequence[WorkloadAccount], one_state: bool) -> None:
    """Samples give each run's cost per syscall only roughly, and the error would pass for a loss.

    So all take the mean for each kind of syscall, if chance explains how much they differ.
    Between states, the mean is that of what they cost beyond their own calibration.
    """
    sampled = [each for each in accounts if each.counts["syscalls"] and each.samples]
    if len(sampled) < _FEWEST_TO_POOL:
        return
    probe_ns, cpu_ns, samples = np.array(
        [
            (each.probes[frames.SYSCALL_PROBES], each.counts["cpu_ns"], each.samples)
            for each in sampled
        ]
    ).T
    errors = probe_ns - _pooled_syscall_probes(sampled, one_state)
    share = probe_ns.sum() / cpu_ns.sum()
    chance = float(np.mean(share * (1 - share) / samples * cpu_ns**2))
    if all(each.record.fleet.counts_instructions for each in sampled):
        chance *= _REGULAR_LOOPS
    if np.var(errors) * len(errors) > chance * chdtri(len(sampled) - 1, _RARE):
        return
    for account, error_ns in zip(sampled, errors.tolist(), strict=True):
        account.move_to_probe(frames.SYSCALL_PROBES, -error_ns, frames.is_on_cpu)


def _pooled_syscall_probes(accounts: Sequence[WorkloadAccount], one_state: bool) -> Floats:
    """Each run's cost. The calibration's is exact, and holds for the syscalls that come near it."""
    names = sorted({name for each in accounts for name in each.syscalls})
    calls, named_ns = (
        np.array([[of(each).get(name, 0.0) for name in names] for each in accounts])
        for of in (attrgetter("syscalls"), attrgetter("syscall_probes"))
    )
    all_calls = np.array([each.counts["syscalls"] for each in accounts])
    calls *= (all_calls / calls.sum(axis=1).clip(1e-300))[:, None]
    unnamed_ns = sum(each.probes[frames.SYSCALL_PROBES] for each in accounts) - named_ns.sum()
    # Samples in a probe also stand for their share of the sampler's time.
    known = np.array(
        [_calibrated_syscall_ns(calibration_of(each)) * _with_sampler(each) for each in accounts]
    )
    known = np.full(len(known), np.median(known)) if one_state else known
    made = calls.sum(axis=0).clip(1e-300)
    beyond = (named_ns.sum(axis=0) - known @ calls) / made + unnamed_ns / all_calls.sum()
    noise = np.sqrt(known.mean() * accounts[0].ns_per_sample / made)
    beyond[np.abs(beyond) < _NEAR * known.mean() + 2 * noise] = 0.0
    return np.asarray(known * all_calls + calls @ beyond)


def _with_sampler(account: WorkloadAccount) -> float:
    return 1 + account.probes[frames.SAMPLER] / (account.bucket_ns(*frames.ON_CPU) or 1.0)


def _calibrated_syscall_ns(calibration: Calibration | None) -> float:
    return calibration.syscall_traced_ns - calibration.syscall_plain_ns if calibration else 0.0


def function_probe_ns(hits: pd.DataFrame, run: Run) -> pd.Series:
    """The cost of each row of the table `function_hits`. A call is two hits."""
    calibrations = {
        each.node: each.calibration for each in run.captures if each.calibration and each.has_rows
    }
    kprobe_ns = {node: each.kprobe_call_ns for node, each in calibrations.items()}
    fentry_ns = {node: each.fentry_call_ns for node, each in calibrations.items()}
    host_of, hosts = pd.factorize(hits["host"].to_numpy())
    cost_ns = sum(
        hits[column].to_numpy() * np.array([call_ns.get(host) or 0.0 for host in hosts])[host_of]
        for column, call_ns in (("kprobe_hits", kprobe_ns), ("fentry_hits", fentry_ns))
    )
    return pd.Series(cost_ns / 2, hits.index)


def _remove_function_probes(account: WorkloadAccount) -> None:
    """No sample is taken inside a kprobe's program, so all the others stand for its time."""
    if not len(hits := account.span.table("function_hits")):
        return
    working = account.threads["working"].to_numpy()
    is_own = np.isin(hits["thread"].to_numpy(), account.threads.index.to_numpy()[working])
    shares = account.span.shares_of(hits) * is_own
    cost_ns = function_probe_ns(hits, account.span.record.run).to_numpy() @ shares
    if cost_ns and (cpu_ns := account.threads["cpu_ns"].to_numpy()[working].sum()):
        ns = account.counts["cpu_ns"] * float(cost_ns / cpu_ns)
        account.charge_probe(frames.FUNCTION_PROBES, ns, frames.is_on_cpu)


def _switch_probe_ns(account: WorkloadAccount) -> float | None:
    """What tracing added to the calibration's switch, less its syscalls' probes.

    After an IBPB those run cold, so the run's own samples may show them dearer than a null loop.
    """
    calibration = calibration_of(account)
    if calibration is None:
        return None
    sampled_ns = account.probes[frames.SYSCALL_PROBES] / (account.counts["syscalls"] or 1.0)
    return switch_probe_ns(calibration, sampled_ns)


def switch_probe_ns(calibration: Calibration, sampled_ns: float = -np.inf) -> float:
    syscall_ns = max(_calibrated_syscall_ns(calibration), sampled_ns)
    added_ns = calibration.switch_traced_ns - calibration.switch_plain_ns
    return max(added_ns - _SYSCALLS_PER_SWITCH * syscall_ns, 0.0)


def sample_ns(record: RunRecord, capture: Capture | None) -> float | None:
    """A busy node preempts the calibration, which takes that for a sample. Other runs show it."""
    if not (capture and capture.calibration and (own_ns := capture.calibration.sample_ns)):
        return None
    least_ns = _least_sample_ns(record.recording).get(capture.node, own_ns)
    return own_ns if own_ns < _DISTURBED * least_ns else least_ns


def _least_sample_ns(recording: Recording) -> dict[int, float]:
    if recording not in _LEAST_SAMPLE_NS:
        least = _LEAST_SAMPLE_NS[recording] = {}
        for capture in (each for run in recording.manifest.runs for each in run.captures):
            if ns := capture.calibration and capture.calibration.sample_ns:
                least[capture.node] = min(ns, least.get(capture.node, ns))
    return _LEAST_SAMPLE_NS[recording]


def sampler_share(record: RunRecord, capture: Capture) -> float:
    """Of any thread's CPU time on that node."""
    each_ns = sample_ns(record, capture) or 0.0
    return min(each_ns * capture.frequency_hz / 1e9, _LARGEST_SAMPLER_SHARE)
