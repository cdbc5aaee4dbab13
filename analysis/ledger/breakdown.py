"""One side's time per unit of work, by bucket and call path."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from kptiprof.analysis.ledger.partition import partition
from kptiprof.analysis.ledger.path_tree import PathTree
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.stacks.frames import Entry, Frames

_PATH_SHARE = 0.03


@dataclass(frozen=True)
class BucketTime:
    name: str
    ns: float


@dataclass(frozen=True)
class PathTime:
    bucket: str
    frames: Frames
    ns: float
    waits_for: str | None = None


def bucket_times(means: Mapping[Entry, float], names: Iterable[str]) -> list[BucketTime]:
    return [
        BucketTime(name, sum(ns for (bucket, _), ns in means.items() if bucket == name))
        for name in names
    ]


def path_times(means: Mapping[Entry, float], waits: WaitNames | None = None) -> list[PathTime]:
    """The largest first. They add up to all the time."""
    entries, weights = list(means), np.array(list(means.values()))
    least = {bucket: _PATH_SHARE * float(weights.sum()) for bucket, _ in entries}
    paths = [
        PathTime(
            *part.entry,
            ns=float(weights[part.columns].sum()),
            waits_for=waits.of_entries((entries[at], weights[at]) for at in part.columns)
            if waits
            else None,
        )
        for part in partition(PathTree(entries), weights, least)
    ]
    return sorted(paths, key=lambda path: -path.ns)
