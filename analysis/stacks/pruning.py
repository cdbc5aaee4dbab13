"""Finds the callees that are too light to matter among very many stacks.

All the recordings of a comparison are pruned together. Otherwise a callee that crossed the
threshold would seem to come from nowhere.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kptiprof.analysis.stacks.chains import Chains, Flags, Positions
from kptiprof.analysis.stacks.frames import MERGED_FRAME, Frames
from kptiprof.analysis.stats.welch import Floats

# Up to this many, every stack is kept.
MOST_STACKS = 20_000
# A hundredth of the smallest finding, and narrower than any frame that is drawn.
LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Pruned:
    """For each row of `paths`, how many frames stay, and a number for the path that those make."""

    paths: Chains
    depths: Positions
    nodes: Positions

    @property
    def is_cut(self) -> Flags:
        return np.asarray(self.depths < self.paths.lengths)

    def merged_path(self, row: int) -> Frames:
        return (*self.paths[row][: self.depths[row]], MERGED_FRAME)


def has_too_many(stack_counts: Iterable[int]) -> bool:
    return sum(stack_counts) > MOST_STACKS


def prune(
    paths: Sequence[Chains], shares: Sequence[Floats], keep_roots: bool = False
) -> list[Pruned]:
    """Works down from the roots. A path stays if its rows' `shares` add up to enough."""
    numbers: dict[str, int] = {}
    shared_codes = [
        np.array([numbers.setdefault(name, len(numbers)) for name in each.names], np.intp)
        for each in paths
    ]
    walks = [_Walk(*each) for each in zip(paths, shares, shared_codes, strict=True)]
    first_node = 1
    while any(len(walk.rows) for walk in walks):
        steps = [pd.factorize(walk.callees(len(numbers))) for walk in walks]
        callees, inverse = np.unique(np.concatenate([own for _, own in steps]), return_inverse=True)
        sums = [
            np.bincount(at, walk.shares, len(own))
            for walk, (at, own) in zip(walks, steps, strict=True)
        ]
        is_heavy = np.bincount(inverse, np.concatenate(sums), len(callees)) >= LEAST_SHARE
        is_heavy |= keep_roots and first_node == 1
        nodes = np.where(is_heavy, first_node + np.cumsum(is_heavy) - 1, -1)[inverse]
        first_node += int(is_heavy.sum())
        for walk, (at, own) in zip(walks, steps, strict=True):
            walk.descend(nodes[: len(own)][at])
            nodes = nodes[len(own) :]
    return [walk.result for walk in walks]


class _Walk:
    """The rows of one recording that are still on their way down."""

    def __init__(self, paths: Chains, shares: Floats, shared_codes: Positions) -> None:
        self.result = Pruned(paths, np.zeros(len(paths), np.intp), np.zeros(len(paths), np.intp))
        self.rows = np.flatnonzero((shares > 0) & (paths.lengths > 0))
        self.shares = shares[self.rows]
        self._shared_codes = shared_codes
        self._starts, self._lengths = paths.starts[self.rows], paths.lengths[self.rows]
        self._nodes = np.zeros(len(self.rows), np.intp)
        self._depth = 0

    def callees(self, name_count: int) -> Positions:
        codes = self.result.paths.codes[self._depth :][self._starts]
        return np.asarray(self._nodes * name_count + self._shared_codes[codes])

    def descend(self, nodes: Positions) -> None:
        """To these nodes; -1 stands for a light one."""
        self._depth += 1
        goes_on = (nodes >= 0) & (self._lengths > self._depth)
        if not goes_on.all():
            done = np.flatnonzero(~goes_on)
            is_light = nodes[done] < 0
            self.result.depths[self.rows[done]] = self._depth - is_light
            self.result.nodes[self.rows[done]] = np.where(is_light, self._nodes[done], nodes[done])
            left = np.flatnonzero(goes_on)
            self.rows, self.shares, nodes = self.rows[left], self.shares[left], nodes[left]
            self._starts, self._lengths = self._starts[left], self._lengths[left]
        self._nodes = nodes
