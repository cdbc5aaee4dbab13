"""Gives the rows of an imported profile their buckets and call paths."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Chains, groups_of
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.pruning import Pruned, prune
from kptiprof.analysis.stacks.samples import distinct_rows
from kptiprof.analysis.stacks.table import stacks_of
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.archive import Recording

IDLE = "idle"
TRACING = "tracing"
_SITE = ("process", "syscall", "place")


class ProfileRows:
    def __init__(self, recording: Recording) -> None:
        runs = range(len(recording.manifest.runs))
        parts = [recording.rows_of_run("profile", run) for run in runs]
        parts = [part for part in parts if len(part)] or [recording.table("profile")[:0]]
        rows = pa.concat_tables(parts).unify_dictionaries()
        self._run_count = len(runs)
        self._run, self._samples, self._weights, depths = (
            rows[name].to_numpy() for name in ("run", "samples", "weight", "user_frames")
        )
        self._site, sites = distinct_rows(rows, _SITE)
        self._sites = list(zip(*sites.to_pydict().values(), strict=True))
        table = stacks_of(recording)
        self._chains = table.chains.take(table.rows(rows["stack"].to_numpy()))
        self._depths = depths.clip(0, self._chains.lengths)
        # The rows of a group have one entry, which its example gives.
        self._groups = self._examples = np.arange(len(rows))
        self._entry: Callable[[int], Entry] = self._classified
        self.merged = 0

    def __len__(self) -> int:
        return len(self._groups)

    def runs(self) -> list[tuple[dict[Entry, float], int]]:
        """The weights of each, and its number of samples."""
        entries = list(map(self._entry, self._examples.tolist()))
        found = []
        for run in range(self._run_count):
            own = self._run == run
            sums = np.bincount(self._groups[own], self._weights[own], len(entries)).tolist()
            weights: dict[Entry, float] = defaultdict(float)
            for group in np.flatnonzero(np.bincount(self._groups[own])).tolist():
                weights[entries[group]] += sums[group]
            found.append((weights, int(self._samples[own].sum())))
        return found

    def shares(self) -> Floats:
        """Of each row's run. None is 0, so that every row has its place among the paths."""
        totals = np.bincount(self._run, self._weights)[self._run]
        shares = np.divide(self._weights, totals, out=np.zeros(len(self)), where=totals > 0)
        return np.asarray(np.maximum(shares / max(self._run_count, 1), 1e-300))

    def paths(self) -> Chains:
        """The same as `_classify` gives, but for the frame that stands for no kernel frames."""
        chains = self._chains
        names = [process or frames.UNKNOWN for process, _, _ in self._sites]
        names += [syscall * (place != "user") for _, syscall, place in self._sites]
        numbers = {name: code for code, name in enumerate(dict.fromkeys([*chains.names, *names]))}
        codes = np.array([numbers[name] for name in names], np.int32).reshape(2, -1)
        processes, syscalls = codes[:, self._site]
        kernel_starts = chains.starts + self._depths
        has_user = self._depths > 0
        last_users = np.where(has_user, chains.codes_at(kernel_starts - 1), processes)
        has_call = (syscalls != last_users) & (syscalls != numbers.get("", -1))

        kept = chains.having(frames.is_in_call_path)
        is_user = chains.before(kernel_starts)
        np.not_equal(chains.codes, numbers.get(frames.UNKNOWN, -1), out=kept, where=is_user)
        kept[kernel_starts[has_user] - 1] = True
        kept[chains.starts[chains.lengths == 1]] = True
        # Each row's user frames, then its kernel frames.
        edges = np.append(np.column_stack([chains.starts, kernel_starts]), len(kept))
        halves = Chains(list(numbers), chains.codes, edges).where(kept)
        firsts = np.column_stack([processes, np.where(has_call, syscalls, -1)]).ravel()
        halves = halves.led_by(firsts)
        return Chains(halves.names, halves.codes, halves.offsets[::2])

    def merge(self, pruned: Pruned) -> None:
        chains = self._chains
        # A user function may have the name of a kernel's, so its kind must not count.
        shapes = chains.where(~chains.before(chains.starts + self._depths)).shapes(frames.kind_of)
        kinds, examples = groups_of(shapes, self._site)
        names = [self._classified(row)[0] for row in examples.tolist()]
        buckets = np.unique(names, return_inverse=True)[1][kinds]
        is_cut = pruned.is_cut
        self._groups, self._examples = groups_of(
            pruned.nodes, is_cut, np.where(is_cut, buckets, kinds)
        )
        self.merged = int(is_cut.sum())
        self._entry = lambda row: (
            (names[kinds[row]], pruned.merged_path(row)) if is_cut[row] else self._classified(row)
        )

    def _classified(self, row: int) -> Entry:
        process, syscall, place = self._sites[self._site[row]]
        return _classify(process, syscall, place, self._chains[row], int(self._depths[row]))


def merge_light_callees(profiles: Sequence[ProfileRows]) -> None:
    shares = [each.shares() / len(profiles) for each in profiles]
    pruned = prune([each.paths() for each in profiles], shares, keep_roots=True)
    for each, own in zip(profiles, pruned, strict=True):
        each.merge(own)


def _classify(process: str, syscall: str, place: str, names: frames.Frames, depth: int) -> Entry:
    # Without frame pointers, nameless callers come and go from sample to sample.
    known = (
        name for at, name in enumerate(names[:depth], 1) if name != frames.UNKNOWN or at == depth
    )
    user, kernel = (process or frames.UNKNOWN, *known), names[depth:]
    if place == "user":
        return frames.USER, user
    bucket, path = frames.classify_kernel(kernel) if kernel else (frames.ENTRY_EXIT, ())
    if len(names) == 1 and kernel:
        bucket, path = frames.classify_alone(kernel[0])
    if bucket in frames.PROBES:
        bucket, path = TRACING, path or frames.call_path(kernel)
    elif bucket == frames.KERNEL and process.partition("/")[0] == "swapper":
        bucket = IDLE
    # The C library's wrapper usually has the syscall's name already.
    call = (syscall,) if syscall and syscall != user[-1] else ()
    return bucket, (*user, *call, *(path if kernel else (frames.ENTRY_FRAME,)))
