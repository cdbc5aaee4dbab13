"""Gathers many small stacks into a few call paths that do not overlap."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kptiprof.analysis.stacks.frames import Entry, before_merged
from kptiprof.analysis.stats.welch import Floats

# The process and the syscall. Different syscalls are kept apart even when they are small.
_KEPT_DEPTH = 2
_KEPT_SHARE = 0.1


@dataclass(frozen=True)
class Part:
    """A path stands for its own time and for that of the callees that are not parts themselves."""

    entry: Entry
    columns: list[int]


def partition(entries: Sequence[Entry], weights: Floats, least: Mapping[str, float]) -> list[Part]:
    """From the leaves up, a path is cut off once it holds its bucket's `least` weight.

    Every entry ends in exactly one part, so the parts add up to their buckets.
    """
    entries = [(bucket, before_merged(path)) for bucket, path in entries]
    levels: dict[int, dict[Entry, list[int]]] = defaultdict(lambda: defaultdict(list))
    for column, entry in enumerate(entries):
        levels[len(entry[1])][entry].append(column)
    amounts = weights.tolist()
    parts = []
    for depth in range(max(levels, default=0), 0, -1):
        for (bucket, path), columns in levels[depth].items():
            needed = least[bucket] * (_KEPT_SHARE if depth <= _KEPT_DEPTH else 1)
            if depth == 1 or abs(sum(amounts[column] for column in columns)) >= needed:
                parts.append(Part((bucket, _shared_path(entries, columns)), columns))
            else:
                levels[depth - 1][bucket, path[:-1]] += columns
    return parts


def _shared_path(entries: Sequence[Entry], columns: list[int]) -> tuple[str, ...]:
    paths = [entries[column][1] for column in columns]
    first, last = min(paths), max(paths)
    length = next(
        (at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]),
        len(first),
    )
    return first[:length]


def branch_count(entries: Sequence[Entry], weights: Floats, least: float) -> int:
    """How many different paths of some weight there were to choose from."""
    levels: dict[int, dict[Entry, float]] = defaultdict(lambda: defaultdict(float))
    for (bucket, whole), weight in zip(entries, weights.tolist(), strict=True):
        path = before_merged(whole)
        levels[len(path)][bucket, path] += weight
    choices = set()
    for depth in range(max(levels, default=0), 0, -1):
        for (bucket, path), weight in levels[depth].items():
            levels[depth - 1][bucket, path[:-1]] += weight
            # A chain of single callees repeats one weight, and is one choice.
            if weight >= least:
                choices.add((bucket, weight))
    return len(choices)
