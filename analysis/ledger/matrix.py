"""The accounts of two sides as arrays: a row for each trial, a column for each entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter

import numpy as np

from kptiprof.analysis.ledger.accounts import Account, Entry
from kptiprof.analysis.runs.sides import by_boot, trials
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.stats.welch import Floats, welch

_Times = Callable[[Account], dict[Entry, float]]
_entries: _Times = attrgetter("entries")


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A figure on both sides. `ci` is for new less base; None stands for too few runs to tell."""

    base: float
    new: float
    extra: float
    ci: Interval | None
    significant: bool | None


def estimate(base: Floats, new: Floats, *, variance_floor: float = 0.0) -> Estimate:
    """From one value for each trial."""
    difference = welch(base, new, variance_floor)
    ci = interval(float(difference.low), float(difference.high))
    return Estimate(
        base=float(base.mean()),
        new=float(new.mean()),
        extra=float(difference.delta),
        ci=ci,
        significant=None if ci is None else ci[0] > 0 or ci[1] < 0,
    )


def interval(low: float, high: float) -> Interval | None:
    return (float(low), float(high)) if np.isfinite(high - low) else None


def trial_means(values: Floats, groups: list[list[int]]) -> Floats:
    return np.array([values[group].mean(axis=0) for group in groups])


class Matrix:
    def __init__(
        self, base: Sequence[Account], new: Sequence[Account], times: _Times = _entries
    ) -> None:
        self.accounts = (base, new)
        records = [[account.span.record for account in side] for side in self.accounts]
        self.across_boots = by_boot(*records)
        self.groups = [trials(side, self.across_boots) for side in records]
        self.entries: list[Entry] = sorted({key for each in (*base, *new) for key in times(each)})
        self.base, self.new = self.per_trial(
            lambda account: list(map(times(account).get, self.entries, repeat(0.0)))
        )
        self.base_mean, self.new_mean = self.base.mean(axis=0), self.new.mean(axis=0)
        self.buckets = np.array([bucket for bucket, _ in self.entries])
        self.on_cpu = np.isin(self.buckets, frames.ON_CPU)
        self.provisional = min(map(len, self.groups)) < 2
        self._ns_per_sample = float(np.mean([each.ns_per_sample for each in (*base, *new)]))
        self._runs_per_trial = (len(base) + len(new)) / sum(map(len, self.groups))

    def by_function(self) -> "Matrix":
        """One whose paths all end in the function that was running, as merged ones do not."""
        if not any(each.merged_stacks for side in self.accounts for each in side):
            return self
        return Matrix(*self.accounts, attrgetter("by_function"))

    def per_trial(self, value: Callable[[Account], float | list[float]]) -> tuple[Floats, Floats]:
        base, new = (
            trial_means(np.array([value(account) for account in side], dtype=float), groups)
            for side, groups in zip(self.accounts, self.groups, strict=True)
        )
        return base, new

    def compare(self, value: Callable[[Account], float]) -> Estimate:
        return estimate(*self.per_trial(value))

    def sums(self, column_sets: Sequence[Sequence[int]]) -> tuple[Floats, Floats]:
        """A column for each set of entries."""
        base, new = (
            np.array([side[:, list(columns)].sum(axis=1) for columns in column_sets]).T
            for side in (self.base, self.new)
        )
        return base, new

    def sampling_variance(self, cpu_ns: Floats) -> Floats:
        """The least variance of one trial's figure for so much sampled time: that of a count."""
        all_cpu_ns = (self.base_mean + self.new_mean)[self.on_cpu].sum() / 2
        rest = np.clip(1 - cpu_ns / max(all_cpu_ns, 1e-30), 0, 1)
        return np.asarray(cpu_ns * rest * self._ns_per_sample / self._runs_per_trial)

    def samples_behind(self, cpu_ns: Floats) -> Floats:
        """How many samples the runs of one side hold for so much time."""
        runs = min(map(len, self.accounts))
        return np.asarray(cpu_ns * runs / max(self._ns_per_sample, 1e-300))
