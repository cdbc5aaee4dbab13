"""The stretch of a run that one ledger covers, and the rows that fall in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

WHOLE_RUN = "whole run"
RUN_UNIT = "run"
Stretch = tuple[float, float]


class ThreadTime(NamedTuple):
    """The rows of `thread_time` that touch a span. `counters` has a column for each counter."""

    threads: NDArray[np.intp]
    positions: NDArray[np.intp]  # in the span's `slices`
    shares: Floats
    counters: Floats


@dataclass(frozen=True, eq=False)
class Span:
    """`work` units were done in `wall_ns`. A plain run's span needs no more than that.

    `intervals` are in ns since the run started, do not overlap, and add up to `wall_ns`.
    """

    record: RunRecord
    work: float
    wall_ns: float
    intervals: tuple[Stretch, ...] = ()
    # Of `work`. It is less where the operations crowd into a part of their phase.
    ended_share: float = 1.0

    @property
    def ns_per_unit(self) -> float:
        return self.wall_ns / self.work

    def table(self, name: str) -> pd.DataFrame:
        return self.record.table(name)

    @cached_property
    def slices(self) -> pd.DataFrame:
        """By slice: `start_ns`, `end_ns`, and the `share` of it that lies in the span."""
        table = self.table("slices")
        numbers, first = np.unique(table["slice"].to_numpy(), return_index=True)
        # The first and last slices reach past the run, but hold nothing from outside it.
        run_ns = (self.record.run.wall_s or 0.0) * 1e9
        start, end = (
            table[at].to_numpy()[first].clip(0.0, run_ns) for at in ("start_ns", "end_ns")
        )
        inside = sum(end.clip(*interval) - start.clip(*interval) for interval in self.intervals)
        columns = {"start_ns": start, "end_ns": end, "share": ratio(inside, end - start)}
        return pd.DataFrame(columns, index=pd.Index(numbers, name="slice"))

    def per_row(self, rows: pd.DataFrame, by_slice: ArrayLike) -> Floats:
        """For each row of a sliced table, its slice's value; 0 for a slice that is not known."""
        return np.asarray(np.append(np.asarray(by_slice), 0.0)[self.positions(rows)])

    def positions(self, rows: pd.DataFrame) -> NDArray[np.intp]:
        """Of each row's slice in `slices`; -1 for one that is not known."""
        return positions_in_sorted(self.slices.index.to_numpy(), rows["slice"].to_numpy())

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self.slices["share"].to_numpy())

    def shares_of(self, rows: pd.DataFrame) -> Floats:
        """For each row of a sliced table, how much of its slice lies in the span."""
        return self.per_row(rows, self._shares)

    def thread_time(self) -> ThreadTime:
        rows = self.table("thread_time")
        share = self.shares_of(rows)
        inside = np.flatnonzero(share > 0)
        counters = [rows[name].to_numpy()[inside] for name in THREAD_COUNTERS]
        where = rows["thread"].to_numpy()[inside], self.positions(rows)[inside]
        return ThreadTime(*where, share[inside], np.array(counters, dtype=float).T)

    def rows(self, name: str) -> pd.DataFrame:
        """The rows of a sliced table that touch the span, each with its slice's `share`."""
        rows = self.table(name)
        share = self.shares_of(rows)
        rows = rows.assign(share=share)
        return rows if share.all() else rows[share > 0]


def positions_in_sorted(known: NDArray[np.intp], wanted: NDArray[np.intp]) -> NDArray[np.intp]:
    """-1 for one that is not there. On small tables an index takes far longer."""
    if not len(known):
        return np.full(len(wanted), -1)
    found = known.searchsorted(wanted)
    return np.where(known.take(found, mode="clip") == wanted, found, -1)


def ratio(part: ArrayLike, whole: Floats) -> Floats:
    """0 where `whole` is not positive."""
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(whole)), where=whole > 0))


def sum_by(groups: NDArray[np.intp], values: Floats, size: int) -> Floats:
    """Sums the rows of `values` by group. Those in the group -1 are left out."""
    if values.ndim > 1:
        return np.column_stack([sum_by(groups, column, size) for column in values.T])
    return np.bincount(groups + 1, values, size + 1)[1:].astype(float)


def shared_unit(records: list[RunRecord]) -> str:
    """The benchmark's unit of work if every run tells how much it did, else the run."""
    units = {record.work[1] if record.work else RUN_UNIT for record in records}
    return units.pop() if len(units) == 1 else RUN_UNIT


def whole_runs(records: list[RunRecord], unit: str) -> list[Span]:
    spans = []
    for record in records:
        if record.run.wall_s:
            work = record.work[0] if record.work and unit != RUN_UNIT else 1.0
            wall_ns = record.run.wall_s * 1e9
            spans.append(Span(record, work, wall_ns, ((0.0, wall_ns),)))
    return spans
