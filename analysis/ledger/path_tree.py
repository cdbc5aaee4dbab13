"""Entries as a tree of numbers, so that no step hashes every long path at every depth."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from kptiprof.analysis.stacks.chains import Chains, Positions
from kptiprof.analysis.stacks.frames import MERGED_FRAME, Entry


class Level(NamedTuple):
    """The entries that are at least so deep, the shortest first, and each one's path so far."""

    columns: Positions
    nodes: Positions


class PathTree:
    """Merged callees count as part of their caller."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.buckets, names = pd.factorize(np.array([bucket for bucket, _ in entries], object))
        self.bucket_names: list[str] = names.tolist()
        paths = [path for _, path in entries]
        offsets = np.cumsum([0, *map(len, paths)])
        codes, names = pd.factorize(np.fromiter(chain.from_iterable(paths), object, offsets[-1]))
        whole = Chains(names.tolist(), codes.astype(np.int32), offsets)
        self.paths = whole
        if MERGED_FRAME in whole.names:
            self.paths = whole.where(whole.before(whole.first(MERGED_FRAME.__eq__)))

    @cached_property
    def levels(self) -> list[Level]:
        """From the roots, whose depth is 1."""
        paths, levels = self.paths, []
        columns = np.argsort(paths.lengths, kind="stable")
        nodes = self.buckets[columns]
        for depth in range(paths.lengths.max(initial=0)):
            goes_on = paths.lengths[columns] > depth
            columns = columns[goes_on]
            steps = paths.codes[paths.starts[columns] + depth]
            nodes = pd.factorize(nodes[goes_on] * len(paths.names) + steps)[0]
            levels.append(Level(columns, nodes))
        return levels
