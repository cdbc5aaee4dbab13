"""The accounts of two sides as arrays: a row for each trial, a column for each entry."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress, count
from operator import attrgetter

import numpy as np

from kptiprof.analysis.ledger.builds import Builds
from kptiprof.analysis.ledger.path_tree import PathTree
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.trials import Trials
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.matching import Matching
from kptiprof.analysis.stats.dispersion import Dispersion
from kptiprof.analysis.stats.welch import Floats

# Of all the time per unit. Two recordings of one state differ by this much in many paths.
SMALLEST_FINDING = 0.01
# Counts of instructions owe nothing to caches or the layout of memory.
_SMALLEST_COUNTED = 0.002
FEWEST_SAMPLES = 25

_Times = Callable[[WorkloadAccount], dict[Entry, float]]
_entries: _Times = attrgetter("entries")


class Matrix(Trials[WorkloadAccount]):
    def __init__(
        self,
        base: Sequence[WorkloadAccount],
        new: Sequence[WorkloadAccount],
        times: _Times = _entries,
        matches_builds: bool = True,
    ) -> None:
        super().__init__(base, new, attrgetter("record"))
        # Each long path is hashed once for each account that has it, and no more.
        numbers: dict[Entry, int] = defaultdict(count().__next__)
        columns = {id(each): list(map(numbers.__getitem__, times(each))) for each in self.everyone}
        met = list(numbers)
        order = sorted(range(len(met)), key=met.__getitem__)
        self.entries: list[Entry] = list(map(met.__getitem__, order))
        by_place = np.array(order, np.intp)

        def row(account: WorkloadAccount) -> Floats:
            values = np.zeros(len(met))
            values[columns[id(account)]] = list(times(account).values())
            return values[by_place]

        self.base, self.new = self.per_trial(row)
        self._ns_per_sample = float(np.mean([each.ns_per_sample for each in self.everyone]))
        # What one sample adds to a side's mean.
        self.sample_ns = self._ns_per_sample / min(map(len, self.sides))
        self._times, self._matches_builds = times, matches_builds
        self.builds = Builds(*self._records)
        self.matching = self._match_builds() if matches_builds else Matching()
        self.base_mean, self.new_mean = self.base.mean(axis=0), self.new.mean(axis=0)
        self.buckets = np.array([bucket for bucket, _ in self.entries])
        self.on_cpu = np.isin(self.buckets, frames.ON_CPU)
        self._runs_per_trial = len(self.everyone) / sum(self.counts)

    def _match_builds(self) -> Matching:
        """Merges the columns that are the same work under other names."""
        if not self.builds.differ:
            return Matching()
        base, new = (
            dict(zip(self.entries, side.mean(axis=0).tolist(), strict=True))
            for side in (self.base, self.new)
        )
        matching = self.builds.match(base, new, self.sample_ns)
        columns: dict[Entry, list[int]] = defaultdict(list)
        for at, entry in enumerate(self.entries):
            columns[matching(entry)].append(at)
        if matching:
            self.entries = sorted(columns)
            self.base, self.new = self.sums([columns[entry] for entry in self.entries])
        return matching

    @cached_property
    def tree(self) -> PathTree:
        return PathTree(self.entries)

    @cached_property
    def unmatched(self) -> "Matrix":
        """With each side's paths as they were sampled."""
        return Matrix(*self.sides, self._times, matches_builds=False) if self.matching else self

    @cached_property
    def smallest_ns(self) -> float:
        """The least change that makes a finding."""
        is_counted = all(each.record.fleet.counts_instructions for each in self.everyone)
        return (_SMALLEST_COUNTED if is_counted else SMALLEST_FINDING) * float(self.base_mean.sum())

    @cached_property
    def stretch(self) -> float:
        """Threads that queue for one CPU each wait for the others' CPU time too."""
        cpu_ns = self.base_mean[self.on_cpu].sum()
        queued_ns = self.base_mean[self.buckets == frames.RUN_QUEUE].sum()
        threads = max(min(each.concurrency for each in self.everyone), 1.0)
        return float(min(1 + queued_ns / cpu_ns, threads)) if cpu_ns else 1.0

    @cached_property
    def dispersion(self) -> Dispersion:
        """That of the functions' shares of their runs."""
        columns: dict[str, list[int]] = defaultdict(list)
        for at in np.flatnonzero(self.on_cpu).tolist():
            columns[self.entries[at][1][-1]].append(at)
        mean = (self.base_mean + self.new_mean) / 2
        sizes = np.array([mean[own].sum() for own in columns.values()])
        is_known = self.samples_behind(sizes) >= FEWEST_SAMPLES
        shares = []
        for side in (self.base, self.new):
            cpu_ns = side[:, self.on_cpu].sum(axis=1, keepdims=True).clip(1e-300)
            own = np.array(
                [side[:, each].sum(axis=1) for each in compress(columns.values(), is_known)]
            )
            shares.append(own.reshape(-1, len(side)).T * cpu_ns.mean() / cpu_ns)
        return Dispersion(shares[0], shares[1], self.sampling_variance(sizes[is_known]))

    @cached_property
    def by_function(self) -> "Matrix":
        """One whose paths all end in the function that was running, as merged ones do not."""
        if not any(each.merged_stacks for each in self.everyone):
            return self
        return Matrix(*self.sides, attrgetter("by_function"), self._matches_builds)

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
        return np.asarray(cpu_ns / max(self.sample_ns, 1e-300))
