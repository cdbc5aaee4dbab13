"""The accounts of two sides as arrays: a row for each trial, a column for each entry."""

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import attrgetter

import numpy as np

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.trials import Trials
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stats.welch import Floats

_Times = Callable[[WorkloadAccount], dict[Entry, float]]
_entries: _Times = attrgetter("entries")


class Matrix(Trials[WorkloadAccount]):
    def __init__(
        self,
        base: Sequence[WorkloadAccount],
        new: Sequence[WorkloadAccount],
        times: _Times = _entries,
    ) -> None:
        super().__init__(base, new, attrgetter("record"))
        self.entries: list[Entry] = sorted({key for each in self.everyone for key in times(each)})
        self.base, self.new = self.per_trial(
            lambda account: list(map(times(account).get, self.entries, repeat(0.0)))
        )
        self.base_mean, self.new_mean = self.base.mean(axis=0), self.new.mean(axis=0)
        self.buckets = np.array([bucket for bucket, _ in self.entries])
        self.on_cpu = np.isin(self.buckets, frames.ON_CPU)
        self._ns_per_sample = float(np.mean([each.ns_per_sample for each in self.everyone]))
        self._runs_per_trial = len(self.everyone) / sum(self.counts)

    def by_function(self) -> "Matrix":
        """One whose paths all end in the function that was running, as merged ones do not."""
        if not any(each.merged_stacks for each in self.everyone):
            return self
        return Matrix(*self.sides, attrgetter("by_function"))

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
        runs = min(map(len, self.sides))
        return np.asarray(cpu_ns * runs / max(self._ns_per_sample, 1e-300))
