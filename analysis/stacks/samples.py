"""A run's on-CPU samples as a sparse matrix, which each phase can sum cheaply."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from kptiprof.analysis.stacks.chains import Flags, groups_of
from kptiprof.analysis.stats.welch import Floats

_CELL = ("node", "slice", "thread")
_SITE = ("syscall", "place", "user_function", "user_object")
Site = tuple[str, str, str, str]
_LARGEST_CODE = 1 << 62


class Location(NamedTuple):
    syscall: str
    place: str
    stack: int
    user_function: str
    user_object: str


class Samples:
    """`cells` has a row for each thread in each slice, with the `count` of its samples.

    `stacks` has the stack of each location.
    """

    def __init__(self, rows: pa.Table, pooled: Callable[[pa.Table], pa.Table]) -> None:
        cell, cells = distinct_rows(rows, _CELL)
        site, sites = distinct_rows(rows, _SITE)
        self._sites = list(zip(*sites.to_pydict().values(), strict=True))
        stacks = rows["stack"].to_numpy()
        location, examples = groups_of(site, stacks)
        self._site, self.stacks = site[examples], stacks[examples]
        counts = rows["count"].to_numpy().astype(np.float32)
        self._counts = csr_array((counts, (cell, location)), (len(cells), len(examples)))
        self.cells: pd.DataFrame = pooled(cells).to_pandas(use_threads=False)
        self.cells["count"] = self.per_cell(np.ones(len(examples)))

    def _located(self, chosen: NDArray[np.intp]) -> list[Location]:
        sites = map(self._sites.__getitem__, self._site[chosen].tolist())
        pairs = zip(sites, self.stacks[chosen].tolist(), strict=True)
        return [Location(site[0], site[1], stack, site[2], site[3]) for site, stack in pairs]

    def with_stacks(self, stacks: NDArray[np.intp]) -> "Samples":
        """The same samples with these in place of `stacks`, and so at fewer locations."""
        fewer = copy(self)
        location, examples = groups_of(self._site, stacks)
        fewer._site, fewer.stacks = self._site[examples], stacks[examples]
        counts, shape = self._counts, (len(self.cells), len(examples))
        fewer._counts = csr_array((counts.data, location[counts.indices], counts.indptr), shape)
        return fewer

    def per_cell(self, by_location: ArrayLike) -> Floats:
        """Each cell's samples, weighted by where they fell."""
        return np.asarray(self._counts @ np.asarray(by_location, dtype=np.float32), dtype=float)

    def per_cell_where(self, test: Callable[[Location], bool]) -> Floats:
        """Each cell's samples at the locations that pass a test which ignores the stack."""
        passes = [test(Location(call, place, 0, *user)) for call, place, *user in self._sites]
        return self.per_cell(np.array(passes, dtype=bool)[self._site])

    def per_location(self, by_cell: Floats) -> Floats:
        """Each location's samples, weighted by their cell."""
        return np.asarray(by_cell @ self._counts)

    def commonest(self, most: int, among: Flags | None = None) -> Iterator[tuple[Location, float]]:
        """`among` leaves some of those out, by location."""
        counts = self.per_location(np.ones(len(self.cells)))
        chosen = np.argsort(-counts, kind="stable")[:most]
        chosen = chosen if among is None else chosen[among[chosen]]
        return zip(self._located(chosen), counts[chosen].tolist(), strict=True)

    def sums_by_site(
        self, groups: NDArray[np.intp], weights: Floats
    ) -> list[tuple[int, Site, int, float]]:
        """The group, site, stack and weighted count, given each cell's group and weight.

        A cell in the group -1 is left out.
        """
        kept = np.flatnonzero((groups >= 0) & (weights > 0))
        counts, size = self._counts[kept], groups.max(initial=0) + 1
        chosen = csr_array((weights[kept], (groups[kept], np.arange(len(kept)))), (size, len(kept)))
        sums = (chosen @ counts).tocoo()
        sites = map(self._sites.__getitem__, self._site[sums.col].tolist())
        stacks, amounts = self.stacks[sums.col].tolist(), sums.data.tolist()
        return [
            row for row in zip(sums.row.tolist(), sites, stacks, amounts, strict=True) if row[3]
        ]


def distinct_rows(rows: pa.Table, columns: Sequence[str]) -> tuple[NDArray[np.int32], pa.Table]:
    """The distinct values of these columns, and for each row the position of its own."""
    codes, bound = np.zeros(len(rows), dtype=np.int64), 1
    for name in columns:
        own, size = _codes(rows[name])
        if bound * size >= _LARGEST_CODE:
            codes, bound = pd.factorize(codes)[0], len(rows)
        codes *= size
        codes += own
        bound *= size
    positions, values = pd.factorize(codes)
    examples = np.zeros(len(values), dtype=np.int64)
    examples[positions] = np.arange(len(rows))
    return positions.astype(np.int32), rows.select(columns).take(examples)


def _codes(column: pa.ChunkedArray) -> tuple[NDArray[np.int64], int]:
    """A number from 0 for each value, and a bound on them."""
    if not len(column):
        return np.zeros(0, dtype=np.int64), 1
    if pa.types.is_integer(column.type):
        ends = pc.min_max(column).as_py()
        if (size := ends["max"] - ends["min"] + 1) <= len(column):
            return column.to_numpy() - ends["min"], size
    coded = pc.dictionary_encode(column).combine_chunks()
    return coded.indices.to_numpy(), len(coded.dictionary)
