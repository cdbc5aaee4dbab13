"""The ledger of one phase: the extra time per unit of work, in parts that add up to the loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from kptiprof.analysis.ledger.diffuse import (
    Background,
    Diffuse,
    changed_counts,
    find_background,
    is_estimated,
)
from kptiprof.analysis.ledger.findings import Finding, find_changes
from kptiprof.analysis.ledger.levelling import gaps_in, level
from kptiprof.analysis.ledger.matrix import SMALLEST_FINDING, Matrix
from kptiprof.analysis.ledger.paths import PathDelta, compare_paths
from kptiprof.analysis.ledger.probe_cost import remove_unsampled_cost
from kptiprof.analysis.ledger.wakers import follow
from kptiprof.analysis.ledger.workload import WorkloadAccount, open_accounts
from kptiprof.analysis.runs import gaps
from kptiprof.analysis.runs.spans import Span
from kptiprof.analysis.runs.trials import Trials
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.delta import Delta, delta, interval
from kptiprof.tracer.recording.archive import Recording

_SMALLEST_COUNT_SHARE = 0.01
_OTHER_WORK = 0.1
_MOST = 0.6


@dataclass(frozen=True, kw_only=True)
class BucketDelta(Delta):
    name: str
    even_ns: float = 0.0  # the part of `extra` that the ledger's diffuse finding accounts for


@dataclass(frozen=True, kw_only=True)
class CountDelta(Delta):
    """Events per unit of work, in all the workload's threads."""

    name: str


@dataclass(frozen=True, kw_only=True)
class CrossingCost:
    """The change in `entry-exit` per syscall, and all the on-CPU change per syscall or fault."""

    crossings_per_unit: float
    crossings_per_second: float  # in each working thread, at the base side's pace
    entry_exit_ns: Delta
    on_cpu_ns: Delta


@dataclass(frozen=True, kw_only=True)
class Ledger(Delta):
    """The measured time per `unit`. Without traced runs on both sides, no more is known."""

    name: str
    unit: str
    provisional: bool
    matrix: Matrix | None = None  # what the rest was made from
    traced: Delta | None = None  # the sum of the buckets
    unexplained: Delta | None = None  # the measured change less that sum
    buckets: list[BucketDelta] = field(default_factory=list)
    paths: list[PathDelta] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Paths grew by far more than was lost, and others shrank to match.
    only_moved: bool = False
    other_work: CountDelta | None = None  # where the sides did not do the same per unit
    diffuse: Diffuse | None = None
    probe_ns: Delta | None = None
    cpu_ns: Delta | None = None  # summed over the working threads
    peer_wait_ns: Delta | None = None  # waiting for a CPU, or for another thread or rank
    crossing: CrossingCost | None = None
    counts: list[CountDelta] = field(default_factory=list)
    working_threads: tuple[float, float] | None = None
    only_launchers: bool = False  # the ranks were not traced

    def bucket(self, name: str) -> BucketDelta:
        return next(bucket for bucket in self.buckets if bucket.name == name)

    @property
    def sign(self) -> int:
        """-1 if time was saved."""
        return -1 if self.beyond_noise() < 0 else 1

    @property
    def moved_paths(self) -> list[PathDelta]:
        """Those that went the way of the whole, findings first."""
        moved = [path for path in self.paths if path.toward(self.sign) > 0]
        return sorted(moved, key=lambda p: (p.is_echo, not p.significant, -p.toward(self.sign)))

    def waiting_follows_cpu(self, sign: int) -> bool:
        """Whether the threads take turns, so that each waits for the others' extra CPU time."""
        cpu, peers, traced = self.cpu_ns, self.peer_wait_ns, self.traced
        if not (cpu and peers and traced and cpu.base) or min(self.working_threads or (0,)) < 1.5:
            return False
        other_ns = sum(b.extra for b in self.buckets if b.name not in frames.ON_CPU) - peers.extra
        return (
            peers.toward(sign) > 0.25 * abs(traced.extra) > other_ns * sign
            and cpu.toward(sign) / cpu.base >= _MOST * traced.toward(sign) / traced.base > 0
        )


def prepare_accounts(
    base: Sequence[Span], new: Sequence[Span], one_state: bool
) -> tuple[list[WorkloadAccount], list[WorkloadAccount]]:
    """The accounts of the traced spans, without the probes' cost."""
    base, new = ([span for span in side if span.record.capture] for side in (base, new))
    accounts = open_accounts([*base, *new], to_compare=bool(base and new))
    remove_unsampled_cost(accounts, one_state)
    level(accounts)
    return accounts[: len(base)], accounts[len(base) :]


def draw_up_ledger(
    name: str, unit: str, base: Sequence[Span], new: Sequence[Span], matrix: Matrix | None
) -> Ledger:
    """`base` and `new` hold plain and traced spans; `matrix` is made from the traced ones."""
    plain = [[span for span in side if not span.record.run.traced] for side in (base, new)]
    if matrix is None:
        loss = _time_per_unit(*(plain if all(plain) else (base, new)))
        return Ledger(**vars(loss), name=name, unit=unit, provisional=loss.ci is None)
    traced = matrix.compare(lambda account: account.total_ns)
    loss = _time_per_unit(*plain) if all(plain) else traced
    provisional = loss.ci is None or matrix.provisional
    background, lacking = find_background(matrix), gaps_in(matrix.everyone)
    buckets = [_compare_bucket(matrix, name, background) for name in gaps.measured_buckets(lacking)]
    threads = matrix.compare(lambda account: account.concurrency)
    peer_wait = matrix.compare(lambda account: account.peer_wait_ns)
    is_checked = all(plain) and not provisional
    paths, findings = compare_paths(matrix, background), find_changes(matrix, background.speed)
    if only_moved := _only_moved(paths, loss, traced):
        paths = [replace(p, may_be_chance=True) if p.bucket in frames.CODE else p for p in paths]
        findings = [
            each for each in findings if each.bucket not in (*frames.CODE, frames.ENTRY_EXIT)
        ]
    ledger = Ledger(
        **vars(loss),
        name=name,
        unit=unit,
        provisional=provisional,
        matrix=matrix,
        traced=traced,
        unexplained=_unexplained(plain, matrix, loss.extra - traced.extra) if is_checked else None,
        buckets=sorted(buckets, key=lambda bucket: -bucket.extra),
        findings=[follow(each, matrix, background.speed) for each in findings],
        only_moved=only_moved,
        other_work=_other_work(matrix),
        diffuse=background.finding,
        probe_ns=matrix.compare(lambda account: account.probe_ns),
        cpu_ns=matrix.compare(lambda account: account.all_cpu_ns),
        peer_wait_ns=peer_wait if gaps.tells_peer_waits(lacking) else None,
        crossing=_crossing_cost(matrix, loss) if gaps.tells_crossings(lacking) else None,
        counts=[each for each in _count_deltas(matrix) if gaps.is_counted(each.name, lacking)],
        working_threads=(threads.base, threads.new),
        only_launchers=any(each.only_launchers for each in matrix.everyone),
    )
    if ledger.waiting_follows_cpu(ledger.sign):
        paths = [replace(p, is_echo=frames.is_peer_wait(p.bucket, p.frames)) for p in paths]
    paths.sort(key=lambda p: (p.is_echo, not (p.significant and p.extra > 0), -p.extra))
    return replace(ledger, paths=paths)


def _only_moved(paths: list[PathDelta], loss: Delta, traced: Delta) -> bool:
    """As when a sampler keeps step with a loop, or a kernel renames its functions."""
    moves = [path.extra for path in paths if path.bucket in frames.CODE and path.significant]
    grown, shrunk = sum(ns for ns in moves if ns > 0), -sum(ns for ns in moves if ns < 0)
    largest_ns = max(abs(loss.extra), abs(traced.extra), SMALLEST_FINDING * traced.base)
    return min(grown, shrunk) > 2 * largest_ns


def _other_work(matrix: Matrix) -> CountDelta | None:
    """A thread that polls for a slower one makes more calls, but does no more work."""

    def calls(account: WorkloadAccount) -> float:
        polls = sum(account.syscalls.get(name, 0.0) for name in frames.POLLING_CALLS)
        return (crossings(account.totals) - polls) / account.span.ended_share

    def moved(account: WorkloadAccount) -> float:
        return account.bytes / account.span.ended_share

    for name, amount in (("syscalls and faults", calls), ("bytes", moved)):
        change = matrix.compare(amount)
        if abs(change.beyond_noise()) > _OTHER_WORK * change.size * (1 + is_estimated(matrix)):
            return CountDelta(**vars(change), name=name)
    return None


def _time_per_unit(base: Sequence[Span], new: Sequence[Span]) -> Delta:
    return Trials(base, new, attrgetter("record")).compare(attrgetter("ns_per_unit"))


def _compare_bucket(matrix: Matrix, name: str, background: Background) -> BucketDelta:
    own = matrix.buckets == name
    change = delta(matrix.base[:, own].sum(axis=1), matrix.new[:, own].sum(axis=1))
    return BucketDelta(**vars(change), name=name, even_ns=background.even_ns.get(name, 0.0))


def _unexplained(plain: list[list[Span]], matrix: Matrix, centre: float) -> Delta:
    """The interval is from each plain run less its traced partner. The two share any drift.

    A failed run leaves its partner unpaired, so the centre comes from all the runs.
    """
    plain_ns = {_pair_of(span): span.ns_per_unit for side in plain for span in side}
    ci = matrix.compare(lambda a: plain_ns.get(_pair_of(a.span), math.nan) - a.total_ns).ci
    margin = (ci[1] - ci[0]) / 2 if ci else math.nan
    return Delta(extra=centre, ci=interval(centre - margin, centre + margin))


def _pair_of(span: Span) -> tuple[Recording, int]:
    return span.record.recording, span.record.run.pair


def crossings(counts: dict[str, float]) -> float:
    return counts["syscalls"] + counts["minor_faults"] + counts["major_faults"]


def _crossing_cost(matrix: Matrix, loss: Delta) -> CrossingCost | None:
    if not all(account.counts["syscalls"] for account in matrix.everyone):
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


def _count_deltas(matrix: Matrix) -> list[CountDelta]:
    """All syscalls, faults and switches, then each syscall whose count changed by much."""

    def total(name: str, *counters: str) -> CountDelta:
        change = matrix.compare(lambda account: sum(account.totals[each] for each in counters))
        return CountDelta(**vars(change), name=name)

    syscalls = total("syscalls", "syscalls")
    by_name = matrix.compare_each(
        sorted(changed_counts(matrix)), lambda account, name: account.syscalls.get(name, 0.0)
    )
    changed = [
        CountDelta(**vars(change), name=name)
        for name, change in by_name.items()
        if abs(change.beyond_noise()) >= _SMALLEST_COUNT_SHARE * syscalls.size
    ]
    return [
        syscalls,
        total("page faults", "minor_faults", "major_faults"),
        total("context switches", "voluntary_switches", "involuntary_switches"),
        *sorted(changed, key=lambda change: -abs(change.extra)),
    ]
