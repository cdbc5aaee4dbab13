"""Keeps a long capture small, by merging neighbouring slices. Every sum stays exact."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kptiprof.tracer.recording.tables import SCHEMAS

_Integers = NDArray[np.int64]

# A row costs one unit for its key and one for each amount. A unit packs into 1 or 2 bytes.
BUDGET = 4_000_000
MOST_RPC_SAMPLES = 200_000
# Wider slices would save little, since each thread is by then seen once at each of its stacks.
FEWEST_SLICES = 8
# Widths double from here, so that a wider slice is made of whole narrower ones.
_FIRST_WIDTH_NS = 250_000_000
_BLOCK_ROWS = 100_000
_LEAST_TO_SUM = BUDGET // 8
_MOST_THINNING = 24
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# In a sliced table, any other number is an amount.
_NUMBERED_KEYS = {
    "run",
    "node",
    "slice",
    "thread",
    "waker",
    "stack",
    "offset",
    "opcode",
    "service",
    "log2_ns",
    "log2_bytes",
}


def amounts_of(name: str) -> list[str]:
    numbers = (field.name for field in SCHEMAS[name] if field.type == pa.int64())
    return [column for column in numbers if column not in _NUMBERED_KEYS]


class SlicedRows:
    """One capture's complete slices. They merge on a grid that starts with the run."""

    def __init__(self, run_ns: int | None = None, width_ns: int = 0) -> None:
        self.width_ns = width_ns  # 0 while the slices are the collector's own
        self.thinning = 0  # one in 2 to this power of the sampled RPCs is kept
        self._run_ns = run_ns
        self._slices = SCHEMAS["slices"].empty_table()
        self._parts: dict[str, list[pa.Table]] = defaultdict(list)
        self._settled: dict[str, int] = defaultdict(int)  # how many first parts need no merging
        self._limit = BUDGET
        self._summed_cost = 0

    def add(self, tables: Mapping[str, pa.Table]) -> None:
        """The rows of some slices, and those slices."""
        self._append(tables)
        if self._cost() > self._limit:
            self.fit()

    def add_to_sums(self, tables: Mapping[str, pa.Table]) -> None:
        """Rows of slices that may have some already."""
        self._append(tables)
        if self._cost() > self._summed_cost + max(self._summed_cost, _LEAST_TO_SUM):
            self.fit_sums()

    def fit_sums(self) -> None:
        self._merge_all()
        self.fit()
        self._summed_cost = self._cost()

    def _append(self, tables: Mapping[str, pa.Table]) -> None:
        if "slices" in tables:
            self._slices = pa.concat_tables([self._slices, tables["slices"]]).combine_chunks()
        for name, rows in tables.items():
            if name != "slices" and len(rows):
                self._parts[name].append(self._thinned(rows) if name == "rpc_samples" else rows)
        while self._count("rpc_samples") > MOST_RPC_SAMPLES and self.thinning < _MOST_THINNING:
            self.match(self.width_ns, self.thinning + 1)

    def fit(self) -> None:
        if self.width_ns:
            self._merge_newest()
        while self._cost() > BUDGET and self._widen():
            self._merge_all()
        # With room to grow, or every batch would merge everything again.
        self._limit = max(BUDGET, self._cost() + BUDGET // 2)

    def match(self, width_ns: int, thinning: int) -> None:
        """Makes it at least as coarse as another node's."""
        if thinning > self.thinning:
            self.thinning = thinning
            self._parts["rpc_samples"] = list(map(self._thinned, self._parts["rpc_samples"]))
        if width_ns > self.width_ns:
            self.width_ns = width_ns
            self._merge_all()

    def tables(self) -> dict[str, list[pa.Table]]:
        if not self.width_ns:
            return {"slices": [self._slices], **self._parts}
        slices, firsts = self._grid(self.width_ns)
        ends = np.append(firsts[1:], len(slices)) - 1
        ids = slices["slice"].to_numpy()
        numbers = self.final_numbers(ids[firsts])
        merged = _with(slices.take(firsts), "end_ns", slices["end_ns"].to_numpy()[ends])
        tables = {"slices": [_with(merged, "slice", numbers)]}
        for name, parts in self._parts.items():
            if parts:
                rows = _renumbered(pa.concat_tables(parts), ids[firsts], numbers)
                # Like rows pack well together.
                order = [key for key in ("slice", "stack", "thread") if key in rows.column_names]
                tables[name] = [rows.take(np.lexsort([rows[key] for key in reversed(order)]))]
        return tables

    def final_numbers(self, own: _Integers) -> _Integers:
        """Those that these slices have in `tables`."""
        if not self.width_ns:
            return own
        slices, firsts = self._grid(self.width_ns)
        ids = slices["slice"].to_numpy()
        # A slice that never came still leaves a gap in the numbers.
        numbers = np.append(0, np.cumsum(1 + (ids[firsts[1:]] > ids[firsts[1:] - 1] + 1)))
        return np.asarray(numbers[np.searchsorted(ids[firsts], own, "right") - 1])

    def last_end_ns(self) -> int:
        return int(self._slices["end_ns"].to_numpy().max(initial=0))

    def _count(self, name: str) -> int:
        return sum(map(len, self._parts[name]))

    def _cost(self) -> int:
        summed = [name for name in self._parts if name != "rpc_samples"]
        return sum(self._count(name) * (1 + len(amounts_of(name))) for name in summed)

    def _widen(self) -> bool:
        """To the next width at which any slices merge, if enough remain."""
        count = len(self._grid(self.width_ns)[1])
        width_ns = max(2 * self.width_ns, _FIRST_WIDTH_NS)
        while width_ns < 1 << 60 and (left := len(self._grid(width_ns)[1])) >= FEWEST_SLICES:
            if left < count:
                self.width_ns = width_ns
                return True
            width_ns *= 2
        return False

    def _grid(self, width_ns: int) -> tuple[pa.Table, _Integers]:
        """The collector's slices in order, and the position of the first in each merged one."""
        slices = self._slices.sort_by("slice")
        if not width_ns:
            return slices, np.arange(len(slices))
        ids, start, end = (slices[name].to_numpy() for name in ("slice", "start_ns", "end_ns"))
        edges = [0] if self._run_ns is None else [0, self._run_ns]
        # What a server did before or after the run must not pass for part of it.
        stage = np.searchsorted(edges, start, "right") + np.searchsorted(edges, end)
        is_first = np.ones(len(ids), bool)
        is_first[1:] = np.diff((start // 2 + end // 2) // width_ns) != 0
        is_first[1:] |= (np.diff(stage) != 0) | (np.diff(ids) > 1)
        return slices, np.flatnonzero(is_first)

    def _merge_all(self) -> None:
        self._settled.clear()
        self._merge_newest()

    def _merge_newest(self) -> None:
        """A merged slice goes by the number of its first, until the end."""
        slices, firsts = self._grid(self.width_ns)
        ids = slices["slice"].to_numpy()[firsts]
        for name, parts in self._parts.items():
            if name != "rpc_samples" and (newest := parts[self._settled[name] :]):
                rows = _renumbered(pa.concat_tables(newest), ids, ids)
                own = rows["slice"].to_numpy()
                # In blocks of whole slices, to save memory. Only the last slice can still grow.
                edges = np.unique(np.append(np.sort(own)[::_BLOCK_ROWS], own.max()))
                blocks = np.searchsorted(edges, own, "right")
                parts[self._settled[name] :] = [
                    _summed(name, rows.filter(blocks == at + 1)) for at in range(len(edges))
                ]
                self._settled[name] = len(parts) - 1

    def _thinned(self, rows: pa.Table) -> pa.Table:
        """By the RPC's id alone, so that its client and its server decide alike."""
        if not self.thinning:
            return rows
        hashes = rows["xid"].to_numpy().astype(np.uint64) * _GOLDEN
        return rows.filter(hashes >> np.uint64(64 - self.thinning) == 0)


def _summed(name: str, rows: pa.Table) -> pa.Table:
    amounts = amounts_of(name)
    keys = [column for column in rows.column_names if column not in amounts]
    groups = rows.combine_chunks().group_by(keys, use_threads=False)
    sums = groups.aggregate([(column, "sum") for column in amounts])
    sums = sums.rename_columns([column.removesuffix("_sum") for column in sums.column_names])
    return sums.select(rows.column_names)


def _renumbered(rows: pa.Table, firsts: _Integers, numbers: _Integers) -> pa.Table:
    found = np.searchsorted(firsts, rows["slice"].to_numpy(), "right")
    return _with(rows, "slice", np.append(-1, numbers)[found])


def _with(rows: pa.Table, column: str, values: _Integers) -> pa.Table:
    return rows.set_column(rows.column_names.index(column), column, pa.array(values))


def coarsen_alike(captures: Sequence[SlicedRows]) -> None:
    """The nodes of one run, so that their slices still line up and their RPCs still pair."""
    width_ns = max(each.width_ns for each in captures)
    thinning = max(each.thinning for each in captures)
    for each in captures:
        each.match(width_ns, thinning)
