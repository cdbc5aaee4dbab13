"""A run's rows from all its nodes, grouped once so that each phase can sum them cheaply."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import Span, positions_in_sorted
from kptiprof.analysis.stacks.chains import Positions, groups_of
from kptiprof.analysis.stats.welch import Floats

# A group's keys and sums, as attributes.
Group = SimpleNamespace


def run_table(record: RunRecord, name: str) -> pd.DataFrame:
    """The rows of all the nodes; the clients count as one."""
    return record.pool.everywhere(name)


def grouped(rows: pd.DataFrame, keys: Sequence[str]) -> tuple[Positions, list[tuple[Any, ...]]]:
    """Each row's group, and each group's keys. On small tables `groupby` takes far longer."""
    codes, values = zip(*(pd.factorize(rows[name].values) for name in keys), strict=True)
    groups, examples = groups_of(*codes)
    own = (np.asarray(each)[at[examples]].tolist() for at, each in zip(codes, values, strict=True))
    return groups, list(zip(*own, strict=True))


class ByNode:
    """Finds the rows of a table by their node and a number that is unique within it."""

    def __init__(self, rows: pd.DataFrame, number: str) -> None:
        self._number = number
        self._nodes, self._numbers = (np.unique(rows[n].to_numpy()) for n in ("node", number))
        keys = self._keys(rows)
        self._order = np.append(np.argsort(keys), -1)
        self._sorted = keys[self._order[:-1]]

    def _keys(self, rows: pd.DataFrame) -> Positions:
        nodes = positions_in_sorted(self._nodes, rows["node"].to_numpy())
        numbers = positions_in_sorted(self._numbers, rows[self._number].to_numpy())
        return np.where((nodes < 0) | (numbers < 0), -1, nodes * len(self._numbers) + numbers)

    def positions(self, rows: pd.DataFrame) -> Positions:
        """-1 for one that is unknown."""
        return np.asarray(self._order[positions_in_sorted(self._sorted, self._keys(rows))])


class Slices:
    """Each node has slices of its own."""

    def __init__(self, record: RunRecord) -> None:
        slices = run_table(record, "slices").drop_duplicates(["node", "slice"])
        run_ns = (record.run.wall_s or 0) * 1e9
        self._index = ByNode(slices, "slice")
        self._is_local = slices["node"].to_numpy() == record.pool.home
        self._numbers = slices["slice"].to_numpy()
        self._start, self._end = (
            slices[edge].to_numpy(float).clip(0, run_ns) for edge in ("start_ns", "end_ns")
        )

    def positions(self, rows: pd.DataFrame) -> np.ndarray:
        """-1 for a row whose slice is unknown."""
        return self._index.positions(rows)

    def shares(self, span: Span) -> Floats:
        """By position: how much of each slice lies in the span. An unknown one does not."""
        start, end = self._start, self._end
        inside = sum(end.clip(low, high) - start.clip(low, high) for low, high in span.intervals)
        local = np.append(span.slices["share"].to_numpy(), 0.0)[
            positions_in_sorted(span.slices.index.to_numpy(), self._numbers)
        ]
        return np.append(np.where(self._is_local, local, inside / (end - start).clip(1)), 0.0)


_SLICES: WeakKeyDictionary[RunRecord, Slices] = WeakKeyDictionary()


def slices_of(record: RunRecord) -> Slices:
    if record not in _SLICES:
        _SLICES[record] = Slices(record)
    return _SLICES[record]


class Sums:
    def __init__(
        self, rows: pd.DataFrame, keys: str, amounts: str, slices: Slices, distinct: str = ""
    ) -> None:
        """`keys` and `amounts` are names of columns, with spaces between.

        With `distinct`, a group's attribute of that name counts that column's different values,
        each as often as the column `threads` says.
        """
        self._groups, values = grouped(rows, keys.split())
        self._keys = [dict(zip(keys.split(), each, strict=True)) for each in values]
        self._amounts = {name: rows[name].to_numpy(float) for name in amounts.split()}
        self._positions = slices.positions(rows)
        self._distinct = {
            name: groups_of(self._groups, pd.factorize(rows[name].to_numpy())[0])[0]
            for name in distinct.split()
        }
        self._sizes = rows["threads"].to_numpy() if distinct else np.zeros(0)

    def within(self, shares: Floats) -> list[Group]:
        weights = shares[self._positions]
        sums = {
            name: np.bincount(self._groups, column * weights).tolist()
            for name, column in self._amounts.items()
        }
        for name, values in self._distinct.items():
            inside = np.flatnonzero(weights > 0)
            firsts = inside[np.unique(values[inside], return_index=True)[1]]
            sums[name] = np.bincount(self._groups[firsts], self._sizes[firsts]).tolist()
        return [
            Group(**self._keys[at], **{name: column[at] for name, column in sums.items()})
            for at in np.unique(self._groups[weights > 0]).tolist()
        ]


def step_shares(rows: pd.DataFrame, span: Span) -> Floats:
    """Of rows that have their own `start_ns` and `end_ns`: how much of each lies in the span."""
    run_ns = (span.record.run.wall_s or 0) * 1e9
    start, end = (rows[edge].to_numpy(float).clip(0, run_ns) for edge in ("start_ns", "end_ns"))
    inside = sum(end.clip(low, high) - start.clip(low, high) for low, high in span.intervals)
    return np.asarray(inside / (end - start).clip(1))


def total(groups: Sequence[Group], amount: str) -> float:
    return float(sum(getattr(group, amount) for group in groups))
