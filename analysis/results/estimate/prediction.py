"""Carries the costs that a sweep measured over to another workload on a like machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.ledger.ledger import crossings
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.results.estimate.bounds import Estimate, Subject
from kptiprof.analysis.results.estimate.places import lands_in, switches
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult
from kptiprof.analysis.runs.differences import confounders
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import HostState
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.stats.delta import Delta, Interval, delta
from kptiprof.analysis.text import listed
from kptiprof.tracer.errors import KptiprofError

# Each of these changes what a mitigation costs.
_LIKENESS = {
    "cpu_model": "CPU",
    "arch": "architecture",
    "microcode": "microcode",
    "kernel": "kernel",
    "emulated": "emulation",
    "counts_instructions": "instruction clock",
    "virtual": "virtual machine",
    "pcid": "PCID",
    "smt": "SMT",
}
# These slow code for as long as it runs, not once for each event.
_STEADY = frozenset({"ssbd", "stibp", "microcode", "smt"})
# Scaled up by more than this, a sweep's noise would pass for a cost.
_FARTHEST_REACH = 10

Weights = Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """`interval_ns` spans the sweep's 95% interval under each way of carrying its costs over."""

    state: str
    baseline: str
    mechanisms: list[str]
    not_covered: list[str]  # they run in the baseline too
    swept: Delta  # the cost that the sweep measured on its own workload
    extra_ns: float
    interval_ns: Interval | None
    loss_pct: float
    interval_pct: Interval | None


def unlike(here: HostState, there: HostState) -> list[str]:
    return [
        f"{name} ({getattr(there, key)} there, {getattr(here, key)} here)"
        for key, name in _LIKENESS.items()
        if getattr(here, key) != getattr(there, key)
    ]


def _matching_state(host: HostState, sweep: SweepResult) -> StateResult:
    measured = [(each, each.side.state) for each in sweep.states if each.ledger and each.side.state]
    like = [(each, there) for each, there in measured if not unlike(host, there)]
    if measured and not like:
        raise KptiprofError(
            f"The sweep in {sweep.folder} is not from a like machine. It differs in "
            f"{listed(unlike(host, measured[-1][1]))}.",
            "Sweep on a machine like this one, or leave out --sweep for the bounds alone.",
        )
    for each, there in like:
        clean = each.comparison and not confounders(each.comparison.state_changes)
        if there.active == host.active and each.mechanisms and clean:
            return each
    raise KptiprofError(
        f"No measured state in {sweep.folder} runs this recording's mitigations and differs from "
        f"its baseline in nothing else. Here they are: {names_of(sorted(host.active)) or 'none'}.",
        "Add such a state to the sweep (often `default`), or leave out --sweep.",
    )


def _stretch(account: WorkloadAccount) -> float:
    """Threads that wait for each other turn one's CPU time into the others' wall time."""
    cpu_ns = account.bucket_ns(*frames.ON_CPU)
    return min(1 + account.peer_wait_ns / cpu_ns, max(account.concurrency, 1.0)) if cpu_ns else 1.0


def _models(
    subject: Subject, swept: Sequence[WorkloadAccount], factor: float, keys: list[str]
) -> list[Weights]:
    """What each bucket's change in the sweep is worth here: the best guess, then both extremes."""

    def ratio(here: Sequence[float], there: Sequence[float]) -> float:
        return fmean(here) / fmean(there) if fmean(there) else 0.0

    def by_time(*buckets: str) -> float:
        sides = ([each.bucket_ns(*buckets) for each in side] for side in (subject.accounts, swept))
        return ratio(*sides) * subject.plain_factor / factor

    per_crossing, per_switch = (
        ratio(*([count(each.counts) for each in side] for side in (subject.accounts, swept)))
        for count in (crossings, switches)
    )
    only_switches = all(lands_in(key, frames.CONTEXT_SWITCH) for key in keys)
    on_crossing = any(lands_in(key, frames.ENTRY_EXIT) for key in keys)
    per_event = per_switch if only_switches else per_crossing
    steady = bool(_STEADY.intersection(keys))

    # A bucket that no changed mechanism acts on holds only noise, which a count could magnify.
    all_code = by_time(*frames.ON_CPU)
    count = switches if only_switches else crossings
    there, here = (fmean(count(a.counts) for a in side) for side in (swept, subject.accounts))
    if (only_switches or on_crossing) and here > _FARTHEST_REACH * all_code * there:
        events = "context switches" if only_switches else "syscalls and faults"
        raise KptiprofError(
            f"For its CPU time, the sweep's workload makes too few {events} to predict this one.",
            "Sweep a workload that is more like it, or leave out --sweep for the bounds alone.",
        )
    own = {
        frames.ENTRY_EXIT: per_crossing if on_crossing else min(per_crossing, all_code),
        frames.CONTEXT_SWITCH: per_switch if only_switches else min(per_switch, all_code),
    }
    kernel = (frames.THUNKS, frames.FAULTS, frames.KERNEL)
    in_kernel = dict.fromkeys(kernel, by_time(*kernel))
    proportional = own | in_kernel | {frames.USER: by_time(frames.USER)}
    if steady:
        return [proportional, dict.fromkeys(frames.ON_CPU, all_code)]
    counted = own | dict.fromkeys((*kernel, frames.USER), per_event)
    return [counted | in_kernel, counted, proportional]


def predict(bounds: Estimate, sweep: SweepResult) -> Prediction:
    subject = bounds.subject
    state = _matching_state(subject.host, sweep)
    ledger = state.ledger
    if not (ledger and (matrix := ledger.matrix) and ledger.traced):
        raise KptiprofError(
            f"The state {state.state.name} in {sweep.folder} has no ledger to predict from.",
            "`kptiprof sweep --show` says why.",
        )
    factors = ledger.base / ledger.traced.base, ledger.new / ledger.traced.new
    stretch = fmean(map(_stretch, subject.accounts))

    def carried(weights: Weights) -> tuple[float, Interval | None]:
        def worth(account: WorkloadAccount) -> float:
            return stretch * sum(weights[name] * account.bucket_ns(name) for name in frames.ON_CPU)

        base, new = matrix.per_trial(worth)
        change = delta(base * factors[0], new * factors[1])
        return change.extra, change.ci

    results = [
        carried(weights)
        for weights in _models(subject, matrix.sides[1], factors[1], state.mechanisms)
    ]
    not_covered = sorted(subject.host.active - set(state.mechanisms))
    shares_crossing = any(lands_in(key, frames.ENTRY_EXIT) for key in not_covered)
    least_ns = 0.0 if shares_crossing else bounds.total.floor_ns

    def within_bounds(ns: float) -> float:
        return min(max(ns, least_ns), bounds.total.ceiling_ns)

    ends = [within_bounds(end) for _, ci in results for end in ci or ()]
    extra_ns, to_pct = within_bounds(results[0][0]), 100 / subject.time_ns
    return Prediction(
        state=state.state.name,
        baseline=sweep.baseline.state.name,
        mechanisms=state.mechanisms,
        not_covered=not_covered,
        swept=ledger,
        extra_ns=extra_ns,
        interval_ns=(min(ends), max(ends)) if ends else None,
        loss_pct=extra_ns * to_pct,
        interval_pct=(min(ends) * to_pct, max(ends) * to_pct) if ends else None,
    )
