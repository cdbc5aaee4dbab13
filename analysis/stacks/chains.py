"""Many stacks in flat arrays, with numbers for names, so that no step loops over them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kptiprof.analysis.stacks.frames import Frames

Codes = NDArray[np.int32]
Positions = NDArray[np.intp]
Flags = NDArray[np.bool_]
_Value = TypeVar("_Value", bound=np.generic)
_LARGEST_KEY = 1 << 62
_PIECE = 1 << 15


@dataclass(frozen=True)
class Chains:
    """Row `n` is `codes[offsets[n]:offsets[n + 1]]`, each a position in `names`."""

    names: list[str]
    codes: Codes
    offsets: Positions

    @classmethod
    def of(cls, lists: pa.ChunkedArray, rename: Callable[[str], str] = str) -> "Chains":
        """From lists of text, which may be dictionary-encoded."""
        numbers: dict[str, int] = {}
        offsets = _offsets(pc.list_value_length(lists).fill_null(0).to_numpy())
        codes, filled = np.empty(offsets[-1], np.int32), 0
        known, own = None, codes[:0]
        for chunk in lists.chunks:
            texts = chunk.flatten()
            coded = pc.dictionary_encode(texts.fill_null("") if texts.null_count else texts)
            if known is None or not coded.dictionary.equals(known):
                known, names = coded.dictionary, map(rename, coded.dictionary.to_pylist())
                own = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)
            codes[filled : filled + len(coded)] = own.take(coded.indices.to_numpy())
            filled += len(coded)
        return cls(list(numbers), codes, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Frames:
        codes = self.codes[self.offsets.item(row) : self.offsets.item(row + 1)]
        return tuple(self._spelled.take(codes).tolist())

    @cached_property
    def _spelled(self) -> NDArray[np.object_]:
        return np.array(self.names, object)

    @property
    def starts(self) -> Positions:
        return self.offsets[:-1]

    @property
    def ends(self) -> Positions:
        return self.offsets[1:]

    @cached_property
    def lengths(self) -> Positions:
        return np.diff(self.offsets)

    def by_name(self, test: Callable[[str], object]) -> Flags:
        """Indexed by code. The code -1, which stands for no frame, fails."""
        return np.array([*(bool(test(name)) for name in self.names), False])

    def spread(self, by_code: NDArray[_Value]) -> NDArray[_Value]:
        """Each frame's value. In pieces, since numpy widens the codes before it uses them."""
        values = np.empty(len(self.codes), by_code.dtype)
        for at in range(0, len(values), _PIECE):
            by_code.take(self.codes[at : at + _PIECE], out=values[at : at + _PIECE], mode="clip")
        return values

    def having(self, test: Callable[[str], object]) -> Flags:
        """For each frame."""
        return self.spread(self.by_name(test))

    @cached_property
    def leaves(self) -> Codes:
        return self.codes_at(self.ends - 1)

    def codes_at(self, positions: Positions) -> Codes:
        """Given a position for each row; -1 where it lies outside that row."""
        inside = (positions >= self.starts) & (positions < self.ends)
        if not len(self.codes):
            return np.full(len(self), -1, np.int32)
        return np.where(inside, self.codes.take(positions, mode="clip"), np.int32(-1))

    def first(self, test: Callable[[str], object]) -> Positions:
        """The position of each row's first such frame, or else the row's end."""
        passes = self.by_name(test)
        if not passes.any():
            return self.ends
        found = np.append(np.flatnonzero(self.spread(passes)), len(self.codes))
        return np.asarray(np.minimum(found[np.searchsorted(found, self.starts)], self.ends))

    def before(self, positions: Positions) -> Flags:
        """For each frame, whether it lies before the position given for its row."""
        runs = np.column_stack([positions - self.starts, self.ends - positions]).ravel()
        return np.repeat(np.tile([True, False], len(self)), runs)

    def where(self, kept: Flags) -> "Chains":
        # Listing the fewer of the kept and the dropped is quicker than a running count.
        if 2 * np.count_nonzero(kept) < len(kept):
            positions = np.flatnonzero(kept)
            return Chains(self.names, self.codes[positions], positions.searchsorted(self.offsets))
        dropped = np.flatnonzero(~kept).searchsorted(self.offsets)
        return Chains(self.names, self.codes[kept], self.offsets - dropped)

    def led_by(self, firsts: Codes) -> "Chains":
        """With a frame put before each row, but for those whose code is -1."""
        grows = firsts >= 0
        offsets = self.offsets + _offsets(grows.astype(np.intp))
        is_old = np.ones(offsets[-1], bool)
        is_old[offsets[:-1][grows]] = False
        codes = np.empty(offsets[-1], np.int32)
        codes[is_old], codes[offsets[:-1][grows]] = self.codes, firsts[grows]
        return Chains(self.names, codes, offsets)

    def take(self, rows: Positions) -> "Chains":
        if len(rows) and (np.diff(rows) == 1).all():
            offsets = self.offsets[rows[0] : rows[-1] + 2]
            return Chains(self.names, self.codes[offsets[0] : offsets[-1]], offsets - offsets[0])
        lengths = self.lengths[rows]
        offsets = _offsets(lengths)
        positions = np.repeat(self.starts[rows] - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return Chains(self.names, self.codes[positions], offsets)

    def shapes(self, kind: Callable[[str], Hashable]) -> Positions:
        """A number for each row. Those share one whose frames are of the same kinds, in the same
        order; how many of one kind follow each other does not count."""
        numbers: dict[Hashable, int] = {}
        by_code = [numbers.setdefault(kind(name), len(numbers)) for name in self.names]
        kinds = self.spread(np.array(by_code, np.min_scalar_type(len(numbers))))
        changes = np.ones(len(kinds) + 1, bool)
        changes[1:-1] = kinds[1:] != kinds[:-1]
        changes[self.starts] = True
        runs = Chains([], kinds, self.offsets).where(changes[:-1])
        shapes, bound = np.zeros(len(self), np.intp), 1
        rows = np.arange(len(self))
        for depth in range(runs.lengths.max(initial=0)):
            rows = rows[runs.lengths[rows] > depth]
            if bound * (len(numbers) + 1) >= _LARGEST_KEY:
                shapes, bound = pd.factorize(shapes)[0], len(self)
            shapes[rows] += (runs.codes[runs.starts[rows] + depth].astype(np.intp) + 1) * bound
            bound *= len(numbers) + 1
        return np.asarray(pd.factorize(shapes)[0])


def _offsets(lengths: NDArray[np.integer]) -> Positions:
    return np.append(0, np.cumsum(lengths, dtype=np.intp))


def groups_of(*columns: NDArray[np.integer] | Flags) -> tuple[Positions, Positions]:
    """For each row the number of its distinct values, and for each number its first row."""
    keys, bound = np.zeros(len(columns[0]), np.intp), 1
    for column in columns:
        least = int(column.min(initial=0))
        size = int(column.max(initial=0)) - least + 1
        if bound * size >= _LARGEST_KEY:
            keys, bound = pd.factorize(keys)[0], len(keys)
        keys = keys * size + (column - least)
        bound *= size
    groups, distinct = pd.factorize(keys)
    examples = np.zeros(len(distinct), np.intp)
    examples[groups[::-1]] = np.arange(len(groups))[::-1]
    return groups, examples
