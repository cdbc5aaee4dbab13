"""The application's functions that make the syscalls, with their count, time and size."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np

from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.trials import Trials, by_boot, trial_means
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stats.delta import Delta, deltas, mean_of
from kptiprof.tracer.recording.tables import CUT_FRAME, FRAME_SEPARATOR

# These return to other code than that which made them.
_ELSEWHERE = ("execve", "execveat", "rt_sigreturn", "sigreturn")
_AMOUNTS = ["count", "total_ns", "bytes"]


class Site(NamedTuple):
    process: str
    syscall: str
    frames: Frames  # root first


@dataclass(frozen=True, kw_only=True)
class CallSite:
    """For one side, figures are per run, in `new` and `extra`, and summed over the threads.

    For two they are per unit of work, and times are means over the working threads.
    """

    process: str
    syscall: str
    frames: Frames
    count: Delta
    time: Delta  # within the calls, and on their way in and out
    crossing: Delta  # the second part: the ledger's `entry-exit`, shared out by count
    size: Delta  # the bytes that one call moves; 0 for one that moves none
    share: float  # of the calls of this syscall, on the new side
    samples: float

    @property
    def inside_ns(self) -> float:
        return self.time.new - self.crossing.new

    @property
    def is_cut(self) -> bool:
        return self.frames[:1] == (CUT_FRAME,)


@dataclass(frozen=True)
class _Figures:
    count: float = 0.0
    ns: float = 0.0
    crossing_ns: float = 0.0
    bytes: float = 0.0
    samples: float = 0.0
    share: float = 0.0
    chance: float = 0.0  # the relative variance that sampling gives them


@dataclass(frozen=True)
class _Run:
    record: RunRecord
    sites: dict[Site, _Figures]

    def __getitem__(self, site: Site) -> _Figures:
        return self.sites.get(site, _Figures())


_Figure = Callable[[_Figures], float]
_FIGURES: dict[str, _Figure] = {
    "count": attrgetter("count"),
    "time": attrgetter("ns"),
    "crossing": attrgetter("crossing_ns"),
}


def has_user_stacks(accounts: Sequence[WorkloadAccount]) -> bool:
    return bool(accounts) and all(len(each.span.table("call_sites")) for each in accounts)


def call_sites_in(accounts: Sequence[WorkloadAccount]) -> list[CallSite] | None:
    """The most time first. None where they were not recorded."""
    if not has_user_stacks(accounts):
        return None
    runs = [_read(each, work=1.0, threads=1.0) for each in accounts]
    records = [run.record for run in runs]

    def mean(site: Site, figure: _Figure) -> Delta:
        values = np.array([[figure(run[site])] for run in runs])
        trials = trial_means(values, records, by_boot(records, records))[:, 0]
        return mean_of(trials, _variance(runs, site, figure) * len(trials) / len(runs))

    sites = sorted({site for run in runs for site in run.sites})
    figures = [{name: mean(site, of) for name, of in _FIGURES.items()} for site in sites]
    return _described(sites, figures, [], runs)


def compare_call_sites(ledger: Ledger) -> list[CallSite] | None:
    """The largest growth first. None unless both sides recorded them."""
    if not (ledger.matrix and has_user_stacks(ledger.matrix.everyone)):
        return None
    base, new = (
        [_read(each, each.span.work, max(each.concurrency, 1.0)) for each in side]
        for side in ledger.matrix.sides
    )
    trials = Trials(base, new, attrgetter("record"))
    if not (sites := sorted(trials.keys(attrgetter("sites")))):
        return []
    per_trial = len(trials.everyone) / sum(trials.counts)

    def changes(figure: _Figure) -> list[Delta]:
        floor = [_variance(trials.everyone, site, figure) / per_trial for site in sites]
        values = trials.per_trial(lambda run: [figure(run[site]) for site in sites])
        return deltas(*values, floor, len(sites))

    columns = zip(*map(changes, _FIGURES.values()), strict=True)
    return _described(sites, [dict(zip(_FIGURES, row, strict=True)) for row in columns], base, new)


def _variance(runs: Sequence[_Run], site: Site, figure: _Figure) -> float:
    return fmean(figure(run[site]) ** 2 * run[site].chance for run in runs)


def _described(
    sites: list[Site], figures: list[dict[str, Delta]], base: list[_Run], new: list[_Run]
) -> list[CallSite]:
    def size(runs: list[_Run], site: Site) -> float:
        count = sum(run[site].count for run in runs)
        return sum(run[site].bytes for run in runs) / count if count else np.nan

    rows = [
        CallSite(
            process=site.process,
            syscall=site.syscall,
            frames=site.frames,
            count=own["count"],
            time=own["time"],
            crossing=own["crossing"],
            size=Delta(base=size(base, site), new=size(new, site)),
            share=fmean(run[site].share for run in new),
            samples=sum(run[site].samples for run in (*base, *new)),
        )
        for site, own in zip(sites, figures, strict=True)
    ]
    return sorted(rows, key=lambda row: -row.time.extra)


def _read(account: WorkloadAccount, work: float, threads: float) -> _Run:
    """Each syscall's count and time are known for all its calls; the stacks only split them."""
    span, run = account.span, _Run(account.record, {})
    rows, calls = span.rows("call_sites"), span.rows("syscalls")
    exact = calls[_AMOUNTS].mul(calls["share"], axis=0).groupby(calls["name"]).sum()
    processes = span.table("threads").drop_duplicates("thread").set_index("thread")["process"]
    keys = [rows["thread"].map(processes).fillna(frames.UNKNOWN), rows["syscall"], rows["callers"]]
    sums = rows[["samples", *_AMOUNTS]].mul(rows["share"], axis=0).groupby(keys).sum()
    sampled = sums.groupby(level=1).sum().to_dict("index")
    crossing_ns = _crossing_ns(account)
    for (process, syscall, callers), own in sums.to_dict("index").items():
        if syscall in _ELSEWHERE or syscall not in exact.index or not own["count"]:
            continue
        share = own["count"] / sampled[syscall]["count"]
        count = share * exact.at[syscall, "count"]
        time_share = own["total_ns"] / (sampled[syscall]["total_ns"] or 1.0)
        inside_ns, own_ns = time_share * exact.at[syscall, "total_ns"], share * crossing_ns[syscall]
        run.sites[Site(process, syscall, tuple(callers.split(FRAME_SEPARATOR)))] = _Figures(
            count=count / work,
            ns=(inside_ns + own_ns) / work / threads,
            crossing_ns=own_ns / work / threads,
            bytes=own["bytes"] / own["count"] * count / work,
            samples=own["samples"],
            share=share,
            chance=max(1 - own["samples"] / own["count"], 0.0)
            * (1 - share)
            / (own["samples"] or 1),
        )
    return run


def _crossing_ns(account: WorkloadAccount) -> dict[str, float]:
    """By syscall, over the span and all the working threads."""
    found: dict[str, float] = defaultdict(float)
    for (bucket, path), ns in account.entries.items():
        if bucket == frames.ENTRY_EXIT and len(path) > 2:
            found[path[1]] += ns * account.span.work * account.concurrency
    return found
