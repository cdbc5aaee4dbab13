"""Takes out the part of the probes' cost that samples cannot see.

Samples that land in a probe are set aside as the account is made. The scheduler probes run with
interrupts off, so a timer's samples show their time wherever interrupts come back on.
"""

from collections.abc import Sequence
from statistics import median

import numpy as np
import pandas as pd
from scipy.special import chdtri

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.stacks import frames
from kptiprof.tracer.recording.manifest import Calibration, Run

# The calibration loop makes a write and a read for each switch.
_SYSCALLS_PER_SWITCH = 2
_FEWEST_TO_POOL = 4
_LARGEST_SAMPLER_SHARE = 0.5
# Chance alone spreads the runs further than is put down to it this often.
_RARE = 0.001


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


def _remove_sampler(accounts: Sequence[WorkloadAccount]) -> None:
    """No sample sees another, so their time is spread over all the code that they interrupted."""
    costs = [(each := calibration_of(account)) and each.sample_ns for account in accounts]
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
    record = account.record
    if record.capture and record.run.wall_s:
        share = record.capture.collector_ns_per_cpu / (record.run.wall_s * 1e9)
        ns = share * account.span.ns_per_unit
        account.charge_probe(frames.COLLECTOR, ns, lambda bucket, _: bucket == frames.RUN_QUEUE)


def _steady_syscall_probes(accounts: Sequence[WorkloadAccount], one_state: bool) -> None:
    """Samples give each run's cost per syscall only roughly, and the error would pass for a loss.

    So all take their mean, if chance explains how much they differ.
    Between states, the mean is that of what they cost beyond their own calibration.
    """
    sampled = [each for each in accounts if each.counts["syscalls"] and each.samples]
    if len(sampled) < _FEWEST_TO_POOL:
        return
    calls, probe_ns, cpu_ns, samples = np.array(
        [
            (a.counts["syscalls"], a.probes[frames.SYSCALL_PROBES], a.counts["cpu_ns"], a.samples)
            for a in sampled
        ]
    ).T
    share = float(probe_ns.sum() / cpu_ns.sum())
    chance = float(np.mean(share * (1 - share) / samples * (cpu_ns / calls) ** 2))
    known = np.array([0.0 if one_state else _calibrated_syscall_ns(each) for each in sampled])
    deviations = probe_ns / calls - known - np.mean(probe_ns / calls - known)
    spread = float(np.var(deviations, ddof=1))
    if spread > chance * chdtri(len(sampled) - 1, _RARE) / (len(sampled) - 1):
        return
    for account, error_ns in zip(sampled, deviations * calls, strict=True):
        account.move_to_probe(frames.SYSCALL_PROBES, -float(error_ns), frames.is_on_cpu)


def _calibrated_syscall_ns(account: WorkloadAccount) -> float:
    calibration = calibration_of(account)
    return calibration.syscall_traced_ns - calibration.syscall_plain_ns if calibration else 0.0


def function_probe_ns(hits: pd.DataFrame, run: Run) -> pd.Series:
    """The cost of each row of the table `function_hits`. A call is two hits."""
    calibrations = {each.node: each.calibration for each in run.captures if each.calibration}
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
    if not len(account.span.table("function_hits")):
        return
    working = account.threads[account.threads["working"]]
    hits = account.span.rows("function_hits")
    hits = hits[hits["thread"].isin(working.index)]
    cost_ns = (function_probe_ns(hits, account.span.record.run) * hits["share"]).sum()
    if cost_ns and working["cpu_ns"].sum():
        ns = account.counts["cpu_ns"] * float(cost_ns / working["cpu_ns"].sum())
        account.charge_probe(frames.FUNCTION_PROBES, ns, frames.is_on_cpu)


def _switch_probe_ns(account: WorkloadAccount) -> float | None:
    """What tracing added to the calibration's switch, less its syscalls' probes.

    After an IBPB those run cold, so the run's own samples may show them dearer than a null loop.
    """
    calibration = calibration_of(account)
    if calibration is None:
        return None
    sampled_ns = account.probes[frames.SYSCALL_PROBES] / (account.counts["syscalls"] or 1.0)
    syscall_ns = max(_calibrated_syscall_ns(account), sampled_ns)
    added_ns = calibration.switch_traced_ns - calibration.switch_plain_ns
    return max(added_ns - _SYSCALLS_PER_SWITCH * syscall_ns, 0.0)
