"""A recording's table of stacks, under plain names, and what can be told of all of them at once."""

import weakref
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Chains, Codes, Positions, groups_of
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.tracer.recording.archive import Recording

_BUCKETS = (*frames.ON_CPU, *frames.PROBES)


class StackTable:
    """`ids` and `chains` end in an empty stack, which stands for any that the table lacks."""

    def __init__(self, recording: Recording) -> None:
        self._recording = weakref.ref(recording)
        self.ids = np.append(recording.column("stacks", "stack").to_numpy(), 0)
        read = Chains.of(recording.column("stacks", "frames"), frames.plain_name)
        offsets = np.append(read.offsets, len(read.codes))
        self.chains = _with_plain_leaves(Chains(read.names, read.codes, offsets))
        self._order = np.argsort(self.ids[:-1], kind="stable")
        self._sorted_ids = self.ids[self._order]
        self._is_in_order = bool((self.ids[:-1] == np.arange(len(self))).all())

    @property
    def recording(self) -> Recording:
        recording = self._recording()
        assert recording is not None
        return recording

    def __len__(self) -> int:
        return len(self.ids) - 1

    def rows(self, stacks: ArrayLike) -> Positions:
        stacks = np.asarray(stacks, dtype=np.intp)
        if self._is_in_order:
            return np.where((stacks >= 0) & (stacks < len(self)), stacks, len(self))
        rows = self._order[np.searchsorted(self._sorted_ids, stacks).clip(max=len(self) - 1)]
        return np.where(self.ids[rows] == stacks, rows, len(self))

    def __getitem__(self, stack: int) -> Frames:
        return self.chains[self.row(stack)]

    def row(self, stack: int) -> int:
        is_row = self._is_in_order and 0 <= stack < len(self.ids) - 1
        return stack if is_row else int(self.rows(stack))

    def classified(self, row: int) -> tuple[str, Frames]:
        """As `frames.classify_kernel` would, without asking about each frame again."""
        bucket = self.bucket(row)
        if bucket in frames.PROBES:
            return bucket, ()
        path = self.call_paths[row]
        return (bucket, path) if path else frames.classify_kernel(self.chains[row])

    @cached_property
    def modules(self) -> dict[str, str]:
        """The module of each function; empty for the core kernel."""
        modules, chains = Chains.of(self.recording.column("stacks", "modules")), self.chains
        both = np.minimum(modules.lengths, chains.lengths[:-1])
        named = chains.codes[chains.before(chains.starts + np.append(both, 0))]
        found = np.full(len(chains.names), -1, np.int32)
        found[named] = modules.codes[modules.before(modules.starts + both)]
        pairs = zip(chains.names, found.tolist(), strict=True)
        return {name: modules.names[module] for name, module in pairs if module >= 0}

    @cached_property
    def shapes(self) -> Positions:
        """Stacks of one shape are of one bucket."""
        return self.chains.shapes(frames.kind_of)

    @cached_property
    def buckets(self) -> Positions:
        """A number for the bucket of each stack, were it sampled."""
        shapes, examples = groups_of(self.shapes)
        names = [frames.classify_kernel(self.chains[row])[0] for row in examples]
        return np.array(list(map(_BUCKETS.index, names)), np.intp)[shapes]

    def bucket(self, row: int) -> str:
        return _BUCKETS[self.buckets.item(row)]

    @cached_property
    def lone_thunk_callers(self) -> Codes:
        """A retpoline's sample holds only the thunk and its caller. Any other stack has -1."""
        chains = self.chains
        is_lone = chains.by_name(frames.is_thunk)[chains.leaves] & (chains.lengths == 2)
        return np.where(is_lone, chains.codes_at(chains.starts), -1)

    @cached_property
    def wake_ups(self) -> Codes:
        """The leaf of a path in which the scheduler probes' time is sampled, or else -1."""
        paths = self.call_paths
        wakes_up = paths.by_name(lambda name: frames.hides_scheduler(frames.KERNEL, (name,)))
        return np.where(wakes_up[paths.leaves], paths.leaves, -1)

    @cached_property
    def call_paths(self) -> Chains:
        return self.chains.where(self.chains.having(frames.is_in_call_path))


def _with_plain_leaves(chains: Chains) -> Chains:
    """The name of a leaf may depend on its caller."""
    renames = chains.by_name(frames.runs_unnamed_code)
    if not renames.any():
        return chains
    callers = chains.codes_at(chains.ends - 2)
    rows = np.flatnonzero(renames[callers])
    pairs, examples = groups_of(callers[rows], chains.leaves[rows])
    plain = [frames.plain_frames(chains[row])[-1] for row in rows[examples]]
    numbers = {name: code for code, name in enumerate(dict.fromkeys([*chains.names, *plain]))}
    chains.codes[chains.ends[rows] - 1] = np.array([numbers[name] for name in plain], int)[pairs]
    return Chains(list(numbers), chains.codes, chains.offsets)


_TABLES: weakref.WeakKeyDictionary[Recording, StackTable] = weakref.WeakKeyDictionary()


def stacks_of(recording: Recording) -> StackTable:
    if recording not in _TABLES:
        _TABLES[recording] = StackTable(recording)
    return _TABLES[recording]
