"""Gathers many small stacks into a few call paths that do not overlap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kptiprof.analysis.ledger.path_tree import PathTree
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


def partition(tree: PathTree, weights: Floats, least: Mapping[str, float]) -> list[Part]:
    """From the leaves up, a path is cut off once it holds its bucket's `least` weight.

    Every entry ends in exactly one part, so the parts add up to their buckets.
    """
    needed = np.array([least[bucket] for bucket in tree.bucket_names])[tree.buckets]
    is_left, parts = np.ones(len(weights), bool), []
    for depth, level in reversed(list(enumerate(tree.levels, 1))):
        columns, nodes = (each[is_left[level.columns]] for each in level)
        held = np.abs(np.bincount(nodes, weights[columns]))[nodes]
        share = _KEPT_SHARE if depth <= _KEPT_DEPTH else 1
        is_cut = (held >= needed[columns] * share) | (depth == 1)
        is_left[columns[is_cut]] = False
        cut: dict[int, list[int]] = {}
        for node, column in zip(nodes[is_cut].tolist(), columns[is_cut].tolist(), strict=True):
            cut.setdefault(node, []).append(column)
        for own in cut.values():
            parts.append(Part((tree.entries[own[0]][0], _shared_path(tree.entries, own)), own))
    return parts


def _shared_path(entries: Sequence[Entry], columns: list[int]) -> tuple[str, ...]:
    paths = [before_merged(entries[column][1]) for column in columns]
    first, last = min(paths), max(paths)
    length = next(
        (at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]),
        len(first),
    )
    return first[:length]


def branch_count(tree: PathTree, weights: Floats, least: float) -> int:
    """How many different paths of some weight there were to choose from."""
    choices: set[tuple[int, float]] = set()
    for columns, nodes in tree.levels:
        held = np.bincount(nodes, weights[columns])
        buckets = np.zeros(len(held), int)
        buckets[nodes] = tree.buckets[columns]
        # A chain of single callees repeats one weight, and is one choice.
        choices.update(
            zip(buckets[held >= least].tolist(), held[held >= least].tolist(), strict=True)
        )
    return len(choices)
