"""Merges stacks into frames and places them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, count, repeat

import numpy as np
from numpy.typing import NDArray

from kptiprof.analysis.render.flame.profile import Stack
from kptiprof.analysis.text import counted

_Rows = NDArray[np.intp]


@dataclass(slots=True)
class Frame:
    """Times are in ns. `left` and `width` add up the larger side of each stack."""

    name: str
    depth: int
    left: float
    width: float
    base: float
    new: float
    self_base: float = 0.0
    self_new: float = 0.0
    merged: bool = False  # stands for siblings that are each too narrow to draw


@dataclass
class Layout:
    frames: list[Frame]  # the root first, and each frame just before its descendants
    pruned_branches: int = 0
    pruned_width: float = 0.0


class _Stacks:
    """Both sides' stacks as arrays, one row a stack, with frame names replaced by numbers."""

    def __init__(self, base: dict[Stack, float], new: dict[Stack, float]) -> None:
        both = dict.fromkeys(base, 0.0) | new
        size = len(both)
        self.base = np.fromiter(chain(base.values(), repeat(0.0)), float, size)
        self.new = np.fromiter(both.values(), float, size)
        self.widths = np.maximum(self.base, self.new)
        self.lengths = np.fromiter(map(len, both), np.intp, size)
        self.starts = np.cumsum(self.lengths) - self.lengths
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self.frames = np.fromiter(map(numbers.__getitem__, chain.from_iterable(both)), np.int32)
        self.names = list(numbers)

    def frame(self, name: str, depth: int, left: float, rows: _Rows) -> Frame:
        width, base, new = (float(side[rows].sum()) for side in (self.widths, self.base, self.new))
        return Frame(name, depth, left, width, base, new)

    def split(
        self, rows: _Rows, depth: int, min_width: float
    ) -> tuple[dict[str, _Rows], _Rows, int]:
        """The rows of each wide callee at `depth`, then the rows and number of the narrow ones."""
        if not len(rows):
            return {}, rows, 0
        callees = self.frames[self.starts[rows] + depth]
        order = np.argsort(callees, kind="stable")
        rows, callees = rows[order], callees[order]
        edges = np.flatnonzero(np.concatenate(([True], callees[1:] != callees[:-1], [True])))
        is_wide = np.add.reduceat(self.widths[rows], edges[:-1]) >= min_width
        wide = {
            self.names[callees[edges[group]]]: rows[edges[group] : edges[group + 1]]
            for group in np.flatnonzero(is_wide)
        }
        return wide, rows[np.repeat(~is_wide, np.diff(edges))], len(is_wide) - len(wide)


def lay_out(
    base: dict[Stack, float], new: dict[Stack, float], min_share: float, inverted: bool = False
) -> Layout:
    """Works down from the root, so the frames inside a pruned branch are never visited."""
    stacks = _Stacks(base, new)
    min_width = float(stacks.widths.sum()) * min_share
    layout = Layout([])
    everything = np.arange(len(stacks.widths))
    pending: list[tuple[Frame, _Rows]] = [(stacks.frame("all", 0, 0.0, everything), everything)]
    while pending:
        parent, rows = pending.pop()
        layout.frames.append(parent)
        ends_here = stacks.lengths[rows] == parent.depth
        if inverted and parent.depth == 1:
            parent.self_base, parent.self_new = parent.base, parent.new
        for row in () if inverted else rows[ends_here]:
            parent.self_base, parent.self_new = float(stacks.base[row]), float(stacks.new[row])

        wide, narrow_rows, narrow = stacks.split(rows[~ends_here], parent.depth, min_width)
        children = []
        depth, left = parent.depth + 1, parent.left
        for name in sorted(wide):
            children.append((stacks.frame(name, depth, left, wide[name]), wide[name]))
            left += children[-1][0].width
        if narrow:
            # Drawn as one frame, or their time would pass for the parent's own.
            rest = stacks.frame(f"({counted(narrow, 'narrow frame')})", depth, left, narrow_rows)
            rest.merged = True
            layout.pruned_branches += narrow
            layout.pruned_width += rest.width
            if rest.width >= min_width:
                children.append((rest, everything[:0]))
        pending += reversed(children)
    return layout
