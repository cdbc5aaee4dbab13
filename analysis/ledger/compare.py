"""The ledger of one phase: the extra time per unit of work, in parts that add up to the loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kptiprof.analysis.cluster.compare import TierLedger, compare_tiers
from kptiprof.analysis.cluster.spread import Spread, find_spreads
from kptiprof.analysis.ledger.accounts import Account, open_accounts
from kptiprof.analysis.ledger.diffuse import Background, Diffuse, changed_counts, find_background
from kptiprof.analysis.ledger.levelling import gaps_in, level
from kptiprof.analysis.ledger.matrix import Estimate, Matrix, estimate, trial_means
from kptiprof.analysis.ledger.paths import PathChange, compare_paths
from kptiprof.analysis.ledger.probe_cost import remove_unsampled_cost
from kptiprof.analysis.runs import gaps
from kptiprof.analysis.runs.sides import by_boot, trials
from kptiprof.analysis.runs.spans import Span
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.archive import Recording

_SMALLEST_COUNT_SHARE = 0.01


@dataclass(frozen=True, kw_only=True)
class BucketChange:
    name: str
    base_ns: float
    new_ns: float
    extra_ns: float
    ci_ns: Interval | None
    significant: bool | None
    even_ns: float  # the part of `extra_ns` that the phase's diffuse finding accounts for


@dataclass(frozen=True, kw_only=True)
class CountChange(Estimate):
    """Events per unit of work, in all the workload's threads."""

    name: str


@dataclass(frozen=True, kw_only=True)
class CrossingCost:
    """The change in `entry-exit` per syscall, and all the on-CPU change per syscall or fault."""

    crossings_per_unit: float
    crossings_per_second: float  # in each working thread, at the base side's pace
    entry_exit_ns: Estimate
    on_cpu_ns: Estimate


@dataclass(frozen=True, kw_only=True)
class PhaseLedger:
    """Times are per `unit`. Without traced runs on both sides, only the first block is known."""

    name: str
    unit: str
    base_ns: float
    new_ns: float
    extra_ns: float
    ci_ns: Interval | None
    significant: bool | None
    provisional: bool

    unexplained_ns: float | None = None
    unexplained_ci_ns: Interval | None = None
    buckets: list[BucketChange] = field(default_factory=list)
    paths: list[PathChange] = field(default_factory=list)
    diffuse: Diffuse | None = None
    probe_ns: Estimate | None = None
    cpu_ns: Estimate | None = None  # summed over the working threads
    peer_wait_ns: Estimate | None = None  # waiting for a CPU, or for another thread or rank
    crossing: CrossingCost | None = None
    counts: list[CountChange] = field(default_factory=list)
    working_threads: tuple[float, float] | None = None
    only_launchers: bool = False  # the ranks were not traced
    by_tier: TierLedger | None = None
    base_spread: list[Spread] = field(default_factory=list)
    new_spread: list[Spread] = field(default_factory=list)

    def bucket(self, name: str) -> BucketChange:
        return next(bucket for bucket in self.buckets if bucket.name == name)


def prepare_accounts(
    base: Sequence[Span], new: Sequence[Span], one_state: bool
) -> tuple[list[Account], list[Account]]:
    """The accounts of the traced spans, without the probes' cost."""
    base, new = ([span for span in side if span.record.capture] for side in (base, new))
    accounts = open_accounts([*base, *new], to_compare=bool(base and new))
    remove_unsampled_cost(accounts, one_state)
    level(accounts)
    return accounts[: len(base)], accounts[len(base) :]


def compare_phase(
    name: str, unit: str, base: Sequence[Span], new: Sequence[Span], matrix: Matrix | None
) -> PhaseLedger:
    """`base` and `new` hold plain and traced spans; `matrix` is made from the traced ones."""
    plain = [[span for span in side if not span.record.run.traced] for side in (base, new)]
    if all(plain) or matrix is None:
        loss = estimate(*_trial_times(*(plain if all(plain) else (base, new))))
    else:
        loss = matrix.compare(lambda account: account.total_ns)
    ledger = PhaseLedger(
        name=name,
        unit=unit,
        base_ns=loss.base,
        new_ns=loss.new,
        extra_ns=loss.extra,
        ci_ns=loss.ci,
        significant=loss.significant,
        provisional=loss.ci is None or bool(matrix and matrix.provisional),
    )
    if matrix is None:
        return ledger

    background = find_background(matrix)
    lacking = gaps_in([*matrix.accounts[0], *matrix.accounts[1]])
    buckets = [_compare_bucket(matrix, name, background) for name in gaps.measured_buckets(lacking)]
    checked = all(plain) and not ledger.provisional
    threads = matrix.compare(lambda account: account.concurrency)
    peer_wait = matrix.compare(lambda account: account.peer_wait_ns)
    return replace(
        ledger,
        unexplained_ns=loss.extra - sum(b.extra_ns for b in buckets) if checked else None,
        unexplained_ci_ns=_unexplained_ci(plain, matrix, loss) if checked else None,
        buckets=sorted(buckets, key=lambda bucket: -bucket.extra_ns),
        paths=compare_paths(matrix, background),
        diffuse=background.finding,
        probe_ns=matrix.compare(lambda account: account.probe_ns),
        cpu_ns=matrix.compare(lambda a: a.bucket_ns(*frames.ON_CPU) * a.concurrency),
        peer_wait_ns=peer_wait if gaps.tells_peer_waits(lacking) else None,
        crossing=_crossing_cost(matrix, loss) if gaps.tells_crossings(lacking) else None,
        counts=[each for each in _count_changes(matrix) if gaps.is_counted(each.name, lacking)],
        working_threads=(threads.base, threads.new),
        only_launchers=any(each.only_launchers for side in matrix.accounts for each in side),
        by_tier=compare_tiers(matrix),
        base_spread=find_spreads(matrix.accounts[0], unit),
        new_spread=find_spreads(matrix.accounts[1], unit),
    )


def _trial_times(base: Sequence[Span], new: Sequence[Span]) -> list[Floats]:
    records = [[span.record for span in side] for side in (base, new)]
    return [
        trial_means(np.array([span.ns_per_unit for span in side]), trials(runs, by_boot(*records)))
        for side, runs in zip((base, new), records, strict=True)
    ]


def _compare_bucket(matrix: Matrix, name: str, background: Background) -> BucketChange:
    own = matrix.buckets == name
    change = estimate(matrix.base[:, own].sum(axis=1), matrix.new[:, own].sum(axis=1))
    return BucketChange(
        name=name,
        base_ns=change.base,
        new_ns=change.new,
        extra_ns=change.extra,
        ci_ns=change.ci,
        significant=change.significant,
        even_ns=background.even_ns.get(name, 0.0),
    )


def _unexplained_ci(plain: list[list[Span]], matrix: Matrix, loss: Estimate) -> Interval | None:
    """From each trial's plain time less its buckets. The two share whatever drifted."""
    rests = []
    for spans, accounts, groups in zip(plain, matrix.accounts, matrix.groups, strict=True):
        plain_ns = {_pair_of(span): span.ns_per_unit for span in spans}
        rest = np.array([plain_ns.get(_pair_of(a.span), np.nan) - a.total_ns for a in accounts])
        paired = [[at for at in group if np.isfinite(rest[at])] for group in groups]
        rests.append(trial_means(rest, [group for group in paired if group]))
    if min(map(len, rests)) < 2 or (ci := estimate(*rests).ci) is None:
        return None
    # A failed run leaves its partner unpaired, so the centre comes from all the runs.
    centre = loss.extra - float(matrix.new_mean.sum() - matrix.base_mean.sum())
    return centre - (ci[1] - ci[0]) / 2, centre + (ci[1] - ci[0]) / 2


def _pair_of(span: Span) -> tuple[Recording, int]:
    return span.record.recording, span.record.run.pair


def crossings(counts: dict[str, float]) -> float:
    return counts["syscalls"] + counts["minor_faults"] + counts["major_faults"]


def _crossing_cost(matrix: Matrix, loss: Estimate) -> CrossingCost | None:
    if not all(account.counts["syscalls"] for side in matrix.accounts for account in side):
        return None
    per_thread = matrix.compare(lambda account: crossings(account.counts)).base
    return CrossingCost(
        crossings_per_unit=matrix.compare(lambda account: crossings(account.totals)).new,
        crossings_per_second=per_thread / loss.base * 1e9,
        entry_exit_ns=matrix.compare(
            lambda a: a.bucket_ns(frames.ENTRY_EXIT) / a.counts["syscalls"]
        ),
        on_cpu_ns=matrix.compare(lambda a: a.bucket_ns(*frames.ON_CPU) / crossings(a.counts)),
    )


def _count_changes(matrix: Matrix) -> list[CountChange]:
    """All syscalls, faults and switches, then each syscall whose count changed by much."""

    def total(name: str, *counters: str) -> CountChange:
        change = matrix.compare(lambda account: sum(account.totals[each] for each in counters))
        return CountChange(name=name, **vars(change))

    def of_syscall(name: str) -> CountChange:
        change = matrix.compare(lambda account: account.syscalls.get(name, 0.0))
        return CountChange(name=name, **vars(change))

    syscalls = total("syscalls", "syscalls")
    changed = [
        change
        for change in map(of_syscall, sorted(changed_counts(matrix)))
        if abs(change.extra) >= _SMALLEST_COUNT_SHARE * max(syscalls.base, syscalls.new)
        and change.significant is not False
    ]
    return [
        syscalls,
        total("page faults", "minor_faults", "major_faults"),
        total("context switches", "voluntary_switches", "involuntary_switches"),
        *sorted(changed, key=lambda change: -abs(change.extra)),
    ]
