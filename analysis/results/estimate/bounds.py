"""The time that the mitigations took, from one side alone: a likely range within hard bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from scipy.special import stdtrit

from kptiprof.analysis.ledger.ledger import prepare_accounts
from kptiprof.analysis.ledger.levelling import gaps_in
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.results.comparison import require_usable
from kptiprof.analysis.results.estimate.likely import Range, likely_cpu_ns
from kptiprof.analysis.results.estimate.places import (
    UNBOUNDED,
    NoExcess,
    Places,
    lands_in,
    null_syscall,
    why_no_excess,
)
from kptiprof.analysis.results.estimate.servers import ServerEstimate, estimate_servers
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import shared_unit, whole_runs
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import MECHANISMS, HostState
from kptiprof.analysis.stats.welch import ALPHA
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording import gaps

# A workload that waits more than this may be limited by what it waits for.
_MOST_SLACK = 0.2
# Threads that keep no more CPUs busy than this take turns, so each one's time holds up the rest.
_TAKING_TURNS = 1.1
_ALONE = 1.5


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """Wall time per unit of work. The likely range, from `lower_ns` to `upper_ns`, lies between
    `floor_ns` and `ceiling_ns`. `own_code_ns` is the part of the ceiling that samples can place.

    The percentages are of the mitigated time, so they are the throughput that was lost.
    """

    lower_ns: float
    own_code_ns: float
    upper_ns: float
    lower_pct: float
    upper_pct: float
    floor_ns: float
    ceiling_ns: float


@dataclass(frozen=True, kw_only=True)
class MechanismBounds(Bounds):
    key: str
    name: str
    status: str


@dataclass(frozen=True)
class Subject:
    """The recording whose cost is estimated."""

    side: Side
    host: HostState
    unit: str
    time_ns: float  # per unit, from plain runs where there are some
    accounts: list[WorkloadAccount]

    @property
    def plain_factor(self) -> float:
        """What turns the traced runs' times into the plain runs'."""
        return self.time_ns / fmean(account.total_ns for account in self.accounts)

    @property
    def slack_share(self) -> float:
        return fmean(_slack_ns(each) / each.total_ns for each in self.accounts)

    @property
    def hides_cpu_time(self) -> bool:
        return self.slack_share > _MOST_SLACK


@dataclass(frozen=True)
class Estimate:
    subject: Subject
    total: Bounds
    cpu_lower_ns: float  # a mean over working threads; it holds even where waiting hides it
    mechanisms: list[MechanismBounds]
    no_excess_because: NoExcess | None
    servers: ServerEstimate | None


def _off_cpu_ns(account: WorkloadAccount) -> float:
    return account.bucket_ns(frames.WAIT, frames.RUN_QUEUE)


def _slack_ns(account: WorkloadAccount) -> float:
    """The waiting that saved CPU time might only add to."""
    busy_cpus = account.concurrency * account.bucket_ns(*frames.ON_CPU) / account.total_ns
    if busy_cpus > _TAKING_TURNS:  # the thread that sets the pace may pay for no mitigation
        return account.bucket_ns(frames.WAIT)
    return _off_cpu_ns(account) - account.peer_wait_ns


def read_subject(side: Side) -> Subject:
    require_usable(side)
    unit = shared_unit(side.usable)
    spans = whole_runs(side.usable, unit)
    accounts = prepare_accounts(spans, [], one_state=True)[0] if side.traced else []
    accounts = [account for account in accounts if account.bucket_ns(*frames.ON_CPU) > 0]
    if not accounts:
        raise KptiprofError(
            f"{side.name} has no traced run, so it does not show where the time goes.",
            "Make a recording with `kptiprof record --repeat 5`.",
        )
    if lacking := gaps_in(accounts) & {
        gaps.KERNEL_STACKS,
        gaps.SYSCALLS,
        gaps.FAULTS,
        gaps.SWITCHES,
    }:
        raise KptiprofError(
            f"The bounds need what {side.name} lacks: {gaps.describe(lacking)}.",
            "Record with more privilege, or another --backend.",
        )
    host = side.state
    if host is None or not host.vulnerabilities:
        raise KptiprofError(
            f"{side.name} does not say which mitigations were on.",
            "Record on a kernel that has /sys/devices/system/cpu/vulnerabilities.",
        )
    if any(record.state and record.state.active != host.active for record in side.usable):
        raise KptiprofError(
            f"The runs in {side.name} were made under different mitigations.",
            "Give the recordings of one state. `kptiprof diff` compares two.",
        )
    plain = [span.ns_per_unit for span in spans if not span.record.run.traced]
    return Subject(side, host, unit, fmean(plain or [a.total_ns for a in accounts]), accounts)


def _widened(values: Sequence[float], direction: int) -> float:
    """The far end of the mean's 95% interval; with too few runs for one, the farthest run."""
    if len(values) < 3:
        return max(values) if direction > 0 else min(values)
    error = stdev(values) / sqrt(len(values))
    return fmean(values) + direction * float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * error


def _in_wall_time(account: WorkloadAccount, cpu_ns: float, at_worst: bool = True) -> float:
    """At worst the other threads wait for each delay too, and it has to queue for a busy CPU.

    More likely it queues behind those same threads, so the two do not multiply.
    """
    unsplit = gaps.RUN_QUEUE in gaps_in([account])
    queued_ns = _off_cpu_ns(account) if unsplit else account.bucket_ns(frames.RUN_QUEUE)
    queueing = queued_ns / account.bucket_ns(*frames.ON_CPU)
    factors = max(account.concurrency, 1.0), 1 + queueing
    stretch = factors[0] * factors[1] if at_worst else max(factors)
    return min(cpu_ns * stretch, cpu_ns + _off_cpu_ns(account))


def _stretch(account: WorkloadAccount) -> float:
    """Threads that keep one CPU busy between them each wait for all the others."""
    cpu_ns = account.bucket_ns(*frames.ON_CPU)
    takes_turns = account.concurrency * cpu_ns / account.total_ns <= _TAKING_TURNS
    waited_ns = account.peer_wait_ns if takes_turns else account.bucket_ns(frames.RUN_QUEUE)
    return min(1 + waited_ns / cpu_ns, max(account.concurrency, 1.0))


def _is_on_the_path(subject: Subject) -> bool:
    """Whether saved CPU time is likely to be saved wall time. A lone thread waits for no other."""
    return not subject.hides_cpu_time or all(each.concurrency < _ALONE for each in subject.accounts)


class _Bounder:
    def __init__(self, subject: Subject, running: frozenset[str]) -> None:
        self._subject, self._running = subject, running
        self.null = null_syscall(subject.accounts)
        self._runs = [Places(account, subject.host, self.null) for account in subject.accounts]

    def cpu_lower_ns(self, keys: frozenset[str]) -> float:
        alone = not any(lands_in(key, frames.ENTRY_EXIT) for key in self._running - keys)
        least = _widened([run.at_least(keys, alone) for run in self._runs], -1)
        return max(least, 0.0) * min(self._subject.plain_factor, 1.0)

    def _most_ns(self, cpu_ns: Callable[[Places], float]) -> float:
        most = _widened([_in_wall_time(run.account, cpu_ns(run)) for run in self._runs], +1)
        return min(most * max(self._subject.plain_factor, 1.0), self._subject.time_ns)

    def bounds(self, keys: frozenset[str]) -> Bounds:
        subject = self._subject
        ceiling_ns = self._most_ns(lambda run: run.at_most(keys))
        hidden = subject.hides_cpu_time
        floor_ns = 0.0 if hidden else min(self.cpu_lower_ns(keys), ceiling_ns)
        likely = self._likely(keys).within(Range(floor_ns, ceiling_ns))
        return Bounds(
            lower_ns=likely.low,
            own_code_ns=min(self._most_ns(lambda run: run.own_code(keys)), ceiling_ns),
            upper_ns=likely.high,
            lower_pct=100 * likely.low / subject.time_ns,
            upper_pct=100 * likely.high / subject.time_ns,
            floor_ns=floor_ns,
            ceiling_ns=ceiling_ns,
        )

    def _likely(self, keys: frozenset[str]) -> Range:
        """A thread's CPU time holds up those that queue behind it, and at worst all the others."""
        lows, highs = [], []
        for run in self._runs:
            cost, account = likely_cpu_ns(run, keys, self._running), run.account
            lows.append(cost.low * _stretch(account) * _is_on_the_path(self._subject))
            highs.append(_in_wall_time(account, cost.high, at_worst=False))
        return Range(fmean(lows), fmean(highs)).times(self._subject.plain_factor)


def estimate_cost(side: Side) -> Estimate:
    subject = read_subject(side)
    host = subject.host
    running = (host.active | host.undetermined) - UNBOUNDED
    bounder = _Bounder(subject, running)
    rows = [
        MechanismBounds(
            key=key,
            name=mechanism.name,
            status=host.mechanisms[key].value,
            **vars(bounder.bounds(frozenset({key}))),
        )
        for key, mechanism in MECHANISMS.items()
        if key in running
    ]
    return Estimate(
        subject=subject,
        total=bounder.bounds(running),
        cpu_lower_ns=bounder.cpu_lower_ns(running),
        mechanisms=sorted(rows, key=lambda row: (-row.lower_ns, -row.own_code_ns, -row.upper_ns)),
        no_excess_because=why_no_excess(host, bounder.null) if running else None,
        servers=estimate_servers(subject.accounts, subject.time_ns),
    )
