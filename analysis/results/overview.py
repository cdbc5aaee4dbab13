"""What one side shows on its own: its runs, its syscalls, and where its time went."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import pandas as pd

from kptiprof.analysis.cluster.crosscheck import CounterCheck, check_counters
from kptiprof.analysis.cluster.functions import FunctionRow, function_rows
from kptiprof.analysis.cluster.silence import LEDGER, withheld
from kptiprof.analysis.cluster.spread import Spread, find_spreads
from kptiprof.analysis.cluster.summary import TierBreakdown, break_down_tiers
from kptiprof.analysis.cluster.tracing_cost import TracingCost, tracing_costs
from kptiprof.analysis.ledger.account import mean_entries
from kptiprof.analysis.ledger.breakdown import BucketTime, PathTime, bucket_times, path_times
from kptiprof.analysis.ledger.events import EventCount, event_counts
from kptiprof.analysis.ledger.ledger import prepare_accounts
from kptiprof.analysis.ledger.levelling import gaps_in
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs import gaps
from kptiprof.analysis.runs.phases.runs import Obstacle
from kptiprof.analysis.runs.phases.split import Extent, SplitPhase, split_sides
from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.runs.spans import WHOLE_RUN, Span, shared_unit, whole_runs
from kptiprof.analysis.runs.windows import count_margins
from kptiprof.analysis.stats.histogram import bin_rows, quantile_ns
from kptiprof.tracer.recording.gaps import FUNCTION_PATHS, SYSCALL_RESULTS, SYSCALLS
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS


@dataclass(frozen=True)
class SyscallRow:
    """Means per traced run. The time and its quantiles are estimated from the timed calls."""

    name: str
    abi: str
    count: float
    errors: float | None
    bytes: float | None
    timed: float | None
    total_ns: float | None
    p50_ns: float | None
    p99_ns: float | None
    latency: list[dict[str, float]]
    count_ci: tuple[float, float] | None = None  # where the count is an estimate


@dataclass(frozen=True)
class ProcessRow:
    """Means per traced run, summed over the threads of all the processes with this name."""

    name: str
    threads: float
    working_threads: float
    counters: dict[str, float | None]


@dataclass(frozen=True)
class Breakdown:
    """Time per `unit`, as a mean over working threads, with the probes' cost taken out."""

    name: str
    unit: str
    total_ns: float
    probe_ns: float
    buckets: list[BucketTime]
    paths: list[PathTime]
    extent: Extent | None = None  # for a benchmark's own phases
    obstacle: Obstacle | None = None
    by_tier: TierBreakdown | None = None
    spread: list[Spread] = field(default_factory=list)


@dataclass(frozen=True)
class Overview:
    side: Side
    accounts: list[WorkloadAccount]
    syscalls: list[SyscallRow]
    functions: list[FunctionRow]
    counter_checks: list[CounterCheck]
    processes: list[ProcessRow]
    phases: list[Breakdown]
    splits: list[SplitPhase]

    @cached_property
    def tracing_costs(self) -> list[TracingCost]:
        return tracing_costs(shown_runs(self.side))

    @property
    def event_counts(self) -> list[EventCount]:
        return event_counts(shown_runs(self.side), self.phases[0].unit) if self.phases else []


def shown_runs(side: Side) -> list[RunRecord]:
    """The good traced runs; failing those, the failed ones, since they are all there is to see."""
    return side.traced or [record for record in side.runs if record.capture]


def accounts_of(side: Side) -> tuple[str, list[WorkloadAccount]]:
    unit = shared_unit(shown_runs(side))
    return unit, prepare_accounts(whole_runs(shown_runs(side), unit), [], one_state=True)[0]


def survey(side: Side) -> Overview:
    unit, accounts = accounts_of(side)
    splits = split_sides([side]) if side.traced else []
    return Overview(
        side=side,
        accounts=accounts,
        syscalls=_syscalls([account.span for account in accounts]),
        functions=_functions([account.span for account in accounts]),
        counter_checks=check_counters(shown_runs(side)),
        processes=_processes(accounts),
        phases=[break_down(WHOLE_RUN, unit, accounts), *map(_of_phase, splits)] if accounts else [],
        splits=splits,
    )


def phase_accounts(phase: SplitPhase) -> list[WorkloadAccount]:
    return prepare_accounts(phase.spans[0], [], one_state=True)[0] if phase.has_slices else []


def _of_phase(phase: SplitPhase) -> Breakdown:
    breakdown = Breakdown(phase.name, phase.unit, 0.0, 0.0, [], [])
    if accounts := phase_accounts(phase):
        breakdown = break_down(phase.name, phase.unit, accounts)
    return replace(
        breakdown,
        extent=phase.extents[0],
        obstacle=phase.obstacle or breakdown.obstacle,
    )


def break_down(name: str, unit: str, accounts: list[WorkloadAccount]) -> Breakdown:
    if LEDGER in withheld(account.span.record for account in accounts):
        return Breakdown(name, unit, 0.0, 0.0, [], [], obstacle=Obstacle.NO_SAMPLES)
    means = mean_entries(accounts)
    return Breakdown(
        name=name,
        unit=unit,
        total_ns=sum(means.values()),
        probe_ns=fmean(account.probe_ns for account in accounts),
        buckets=bucket_times(means, gaps.measured_buckets(gaps_in(accounts))),
        paths=path_times(means, WaitNames(accounts[0].record)),
        by_tier=break_down_tiers(accounts),
        spread=find_spreads(accounts, unit),
    )


def _syscalls(spans: list[Span]) -> list[SyscallRow]:
    lacking = gaps.gaps_of(span.record.run for span in spans)
    if not spans or SYSCALLS in lacking:
        return []
    key = ["name", "abi"]
    calls, latency = (
        pd.concat([span.table(name) for span in spans]) for name in ("syscalls", "syscall_latency")
    )
    means = calls.groupby(key)[["count", "errors", "bytes", "timed", "total_ns"]].sum() / len(spans)
    histograms: dict[tuple[str, str], dict[int, float]] = {}
    for (name, abi, log2_ns), count in latency.groupby([*key, "log2_ns"])["count"].sum().items():
        histograms.setdefault((name, abi), {})[log2_ns] = count / len(spans)
    rows = []
    for call, totals in means.to_dict("index").items():
        bins = histograms.get(call, {})
        rows.append(
            SyscallRow(
                name=call[0],
                abi=call[1],
                **{name: _whole(value) for name, value in totals.items()},
                p50_ns=quantile_ns(bins, 0.5),
                p99_ns=quantile_ns(bins, 0.99),
                latency=bin_rows(bins),
            )
        )
    if SYSCALL_RESULTS in lacking:
        rows = [
            SyscallRow(r.name, r.abi, r.count, None, None, None, None, None, None, []) for r in rows
        ]
    if windows := [each for span in spans if (each := span.record.pool.windows)]:
        margins = count_margins(windows, len(spans))
        rows = [_with_interval(row, margins.get((row.name, row.abi), 0.0)) for row in rows]
    return sorted(rows, key=lambda row: (-(row.total_ns or 0), -row.count))


def _with_interval(row: SyscallRow, margin: float) -> SyscallRow:
    return replace(row, count_ci=(max(row.count - margin, 0.0), row.count + margin))


def _functions(spans: list[Span]) -> list[FunctionRow]:
    runs = [span.record.run for span in spans]
    # On any node: a function's row adds up all of them.
    if not any(FUNCTION_PATHS in each.unmeasured for run in runs for each in run.captures):
        return function_rows(spans)
    return [replace(row, self_ns=None, blocked_ns=None, calls=[]) for row in function_rows(spans)]


def _whole(value: float) -> Any:
    return int(value) if float(value).is_integer() else value


def _processes(accounts: list[WorkloadAccount]) -> list[ProcessRow]:
    if not accounts:
        return []
    threads = pd.concat([account.threads for account in accounts])
    threads["working"] *= threads["threads"]
    lacking = gaps_in(accounts)
    columns = ["threads", "working", *THREAD_COUNTERS]
    means = threads.groupby("process")[columns].sum().astype(float) / len(accounts)
    return [
        ProcessRow(
            name, row.pop("threads"), row.pop("working"), gaps.measured_counters(row, lacking)
        )
        for name, row in means.sort_values("cpu_ns", ascending=False).to_dict("index").items()
    ]
