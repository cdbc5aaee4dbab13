"""A recording's stacks, each classified once. Among very many, one may stand for others."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Chains, Codes, Flags, Positions, groups_of
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stacks.pruning import MOST_STACKS, Pruned
from kptiprof.analysis.stacks.samples import Samples
from kptiprof.analysis.stacks.table import StackTable


class StackIndex:
    def __init__(self, table: StackTable, samples: Sequence[Samples]) -> None:
        """`samples` are those from which a retpoline's callers are inferred."""
        self.table, self._samples = table, samples
        self._sampled: dict[tuple[str, int], tuple[str, Frames]] = {}
        self._waiting: dict[int, Frames] = {}
        # A stack that stands for merged ones has a negative id.
        self._merged: dict[int, tuple[str, Frames]] = {}

    def sampled(self, syscall: str, stack: int) -> tuple[str, Frames]:
        """The bucket and call path of a kernel sample."""
        if stack in self._merged:
            return self._merged[stack]
        if (known := self._sampled.get((syscall, stack))) is None:
            row = self.table.row(stack)
            if self._is_lone_thunk[row]:
                names = self.table.chains[row]
                known = frames.classify_kernel(
                    (*self._callers.get((syscall, names[0]), ()), *names)
                )
            else:
                known = self.table.classified(row)
            self._sampled[syscall, stack] = known
        return known

    def waiting(self, stack: int) -> Frames:
        if stack in self._merged:
            return self._merged[stack][1]
        if stack not in self._waiting:
            self._waiting[stack] = frames.waiting_path(self.table[stack])
        return self._waiting[stack]

    def waiting_paths(self, rows: Positions) -> Chains:
        chains = self.table.chains.take(rows)
        kept = chains.having(frames.is_in_call_path)
        return chains.where(kept & chains.before(chains.first(frames.ends_waiting_path)))

    def merge_sampled(self, pruned: Pruned, used: Flags) -> Positions:
        """For each row of the table, the id of the stack that stands for it in samples."""
        table = self.table
        marks = [_cut_off(pruned, self._after_exit), table.wake_ups]
        rows = np.flatnonzero(used & ~self._is_lone_thunk)
        is_cut = pruned.is_cut[rows]
        kinds = np.where(is_cut, table.buckets[rows], table.shapes[rows])
        groups, examples = groups_of(pruned.nodes[rows], is_cut, kinds, *(m[rows] for m in marks))
        ids = table.ids[rows[examples]]
        for at, row in enumerate(rows[examples].tolist()):
            if is_cut[examples[at]]:
                ids[at] = self._add_merged(table.bucket(row), pruned, row, marks)
        return self._standing_in(rows, ids[groups])

    def merge_waiting(self, pruned: Pruned, rows: Positions) -> Positions:
        """The same for waits. `pruned` holds the paths of these `rows` of the table."""
        places = places_of(self.table.recording)
        has_rpcs = len(self.table.recording.column("rpcs", "run")) > 0
        tests: list[Callable[[str], bool]] = [
            frames.AFTER_EXIT.__eq__,
            lambda name: has_rpcs and places.is_in_network_file_system((name,)),
            lambda name: frames.is_peer_wait(frames.WAIT, ("", name)),
        ]
        marks = [_cut_off(pruned, pruned.paths.first(test)) for test in tests]
        is_cut, ids = pruned.is_cut, self.table.ids[rows]
        # A wait that has no stack is not the same as one whose path is empty.
        has_frames = self.table.chains.lengths[rows] > 0
        groups, examples = groups_of(pruned.nodes, is_cut, has_frames, ids == 0, *marks)
        ids = ids[examples]
        for at in np.flatnonzero(is_cut[examples]):
            ids[at] = self._add_merged(frames.WAIT, pruned, examples[at], marks)
        return self._standing_in(rows, ids[groups])

    @cached_property
    def by_function(self) -> Positions:
        """For each row of the table, the id of a stack that has only its last function."""
        paths = self.table.call_paths
        rows = np.flatnonzero(~self._is_lone_thunk)
        leaves = paths.leaves
        kinds = np.where(leaves >= 0, self.table.buckets, self.table.shapes)
        groups, examples = groups_of(leaves[rows], kinds[rows])
        ids = self.table.ids[rows[examples]]
        for at, row in enumerate(rows[examples].tolist()):
            if leaves[row] >= 0:
                ids[at] = self._add(self.table.bucket(row), (paths.names[leaves[row]],))
        return self._standing_in(rows, ids[groups])

    def _add_merged(self, bucket: str, pruned: Pruned, row: int, marks: list[Codes]) -> int:
        """The `marks` are the merged frames that decide how the ledger counts its time."""
        kept = (pruned.paths.names[mark[row]] for mark in marks if mark[row] >= 0)
        return self._add(bucket, (*pruned.merged_path(row), *kept))

    def _add(self, bucket: str, path: Frames) -> int:
        stack = -1 - len(self._merged)
        self._merged[stack] = bucket, path
        return stack

    def _standing_in(self, rows: Positions, ids: Positions) -> Positions:
        everywhere = self.table.ids.copy()
        everywhere[rows] = ids
        return everywhere

    @cached_property
    def _after_exit(self) -> Positions:
        return self.table.call_paths.first(frames.AFTER_EXIT.__eq__)

    @cached_property
    def _is_lone_thunk(self) -> Flags:
        return self.table.lone_thunk_callers >= 0

    @cached_property
    def _callers(self) -> dict[tuple[str, str], Frames]:
        """A retpoline's sample has one caller. The rest is that function's commonest way there."""
        wanted = {self.table.chains[row][0] for row in np.flatnonzero(self._is_lone_thunk).tolist()}
        ways: dict[tuple[str, str], dict[Frames, float]] = defaultdict(lambda: defaultdict(float))
        chains = self.table.chains
        has_wanted = chains.first(wanted.__contains__) < chains.ends
        counts: dict[tuple[str, int], float] = defaultdict(float)
        for run in self._samples:
            for at, count in run.commonest(MOST_STACKS, has_wanted[self.table.rows(run.stacks)]):
                counts[at.syscall, at.stack] += count
        for (syscall, stack), count in counts.items():
            names = self.table[stack]
            for depth, name in enumerate(names):
                if depth and name in wanted:
                    ways[syscall, name][names[:depth]] += count
        return {key: max(sorted(own), key=own.__getitem__) for key, own in ways.items()}


@lru_cache(maxsize=4)
def index_of(table: StackTable, samples: tuple[Samples, ...]) -> StackIndex:
    """The phases of a recording share one."""
    return StackIndex(table, samples)


def _cut_off(pruned: Pruned, positions: Positions) -> Codes:
    """Each path's frame at its position, where that is among those cut off; else -1."""
    paths, codes = pruned.paths, np.full(len(positions), -1, np.int32)
    rows = np.flatnonzero(positions < paths.ends)
    rows = rows[positions[rows] >= paths.starts[rows] + pruned.depths[rows]]
    codes[rows] = paths.codes[positions[rows]]
    return codes
