"""The call paths whose time changed, held to a false-discovery rate."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from kptiprof.analysis.ledger.diffuse import Background
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.partition import branch_count, partition
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry, Frames
from kptiprof.analysis.stats.delta import Delta, deltas
from kptiprof.analysis.stats.welch import Floats

_SHARE_OF_BUCKET = 0.25
_SHARE_OF_CHANGE = 0.02
_LAST_NAME = "\U0010ffff"


@dataclass(frozen=True, kw_only=True)
class PathDelta(Delta):
    """It covers the last frame and those of its callees that are not listed themselves."""

    frames: Frames
    bucket: str = ""
    self_extra_ns: float = math.nan
    inclusive_extra_ns: float = math.nan  # with all its callees in this bucket
    waits_for: str | None = None  # where the probe packs have a name for it
    is_echo: bool = False  # a wait that only follows the other threads' CPU time


def compare_paths(matrix: Matrix, background: Background) -> list[PathDelta]:
    if not matrix.entries:
        return []
    growth = matrix.new_mean - matrix.base_mean
    smallest_ns = matrix.smallest_ns / matrix.stretch
    parts = partition(matrix.tree, growth, _least_growth(matrix, growth, smallest_ns))
    columns = [part.columns for part in parts]
    base, new = matrix.sums(columns)
    on_cpu = np.array([part.entry[0] in frames.ON_CPU for part in parts])
    floor = matrix.sampling_variance((base.mean(axis=0) + new.mean(axis=0)) / 2) * on_cpu
    expected = np.array([(matrix.base[:, own] * background.factors[own]).sum(1) for own in columns])
    # The parts were chosen by looking at the data, so all that could have been chosen count.
    choices = branch_count(matrix.tree, (matrix.base_mean + matrix.new_mean) / 2, smallest_ns)
    changes = [
        change if _is_finding(change, excess, smallest_ns) else replace(change, may_be_chance=True)
        for change, excess in zip(
            deltas(base, new, floor, among=max(choices, 1)),
            deltas(expected.T, new, floor),
            strict=True,
        )
    ]
    waits = WaitNames(matrix.sides[1][0].record)
    return [
        PathDelta(
            **vars(change),
            frames=part.entry[1],
            bucket=part.entry[0],
            self_extra_ns=_growth_from(matrix, growth, part.entry, until=""),
            inclusive_extra_ns=_growth_from(matrix, growth, part.entry, until=_LAST_NAME),
            waits_for=waits.of_entries((matrix.entries[c], growth[c]) for c in part.columns),
        )
        for part, change in zip(parts, changes, strict=True)
    ]


def _is_finding(change: Delta, excess: Delta, smallest_ns: float) -> bool:
    """`excess` is the change beyond what an even slowdown explains."""
    sign = 1 if change.extra > 0 else -1
    return min(change.toward(sign), excess.beyond_noise(sign)) >= smallest_ns


def _least_growth(matrix: Matrix, growth: Floats, smallest_ns: float) -> dict[str, float]:
    by_bucket = {name: abs(growth[matrix.buckets == name].sum()) for name in frames.BUCKETS}
    overall = max(_SHARE_OF_CHANGE * sum(by_bucket.values()), smallest_ns)
    return {name: max(_SHARE_OF_BUCKET * size, overall) for name, size in by_bucket.items()}


def _growth_from(matrix: Matrix, growth: Floats, entry: Entry, until: str) -> float:
    """The entries are sorted, so a path's callees follow it."""
    bucket, path = entry
    first, end = (bisect_left(matrix.entries, (bucket, key)) for key in (path, (*path, until)))
    return float(growth[first:end].sum())
