"""The call paths whose time changed, held to a false-discovery rate."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from kptiprof.analysis.cluster.waits import WaitNames
from kptiprof.analysis.ledger.accounts import Entry
from kptiprof.analysis.ledger.diffuse import Background
from kptiprof.analysis.ledger.matrix import Matrix, interval
from kptiprof.analysis.ledger.partition import branch_count, partition
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.stats.welch import ALPHA, Floats, discoveries, welch

_SHARE_OF_BUCKET = 0.25
_SHARE_OF_CHANGE = 0.02
# Of all the time per unit. Two recordings of one state differ by this much in many paths.
SMALLEST_FINDING = 0.01
_LAST_NAME = "\U0010ffff"


@dataclass(frozen=True, kw_only=True)
class PathChange:
    """`extra_ns` covers the last frame and those of its callees that are not listed themselves."""

    frames: Frames
    bucket: str
    base_ns: float
    new_ns: float
    extra_ns: float
    ci_ns: Interval | None
    significant: bool | None  # beyond what an even slowdown explains
    self_extra_ns: float
    inclusive_extra_ns: float  # with all its callees in this bucket
    waits_for: str | None = None  # where the probe packs have a name for it


def compare_paths(matrix: Matrix, background: Background) -> list[PathChange]:
    """Findings first, and within those the largest growth."""
    if not matrix.entries:
        return []
    growth = matrix.new_mean - matrix.base_mean
    smallest_ns = SMALLEST_FINDING * float(matrix.base_mean.sum())
    parts = partition(matrix.entries, growth, _least_growth(matrix, growth, smallest_ns))
    columns = [part.columns for part in parts]
    base, new = matrix.sums(columns)
    on_cpu = np.array([part.entry[0] in frames.ON_CPU for part in parts])
    floor = matrix.sampling_variance((base.mean(axis=0) + new.mean(axis=0)) / 2) * on_cpu
    change = welch(base, new, floor)

    expected = np.array([(matrix.base[:, own] * background.factors[own]).sum(1) for own in columns])
    excess = welch(expected.T, new, floor)
    # The parts were chosen by looking at the data, so all that could have been chosen count.
    choices = branch_count(matrix.entries, (matrix.base_mean + matrix.new_mean) / 2, smallest_ns)
    found = discoveries(np.append(change.p, np.ones(max(choices - len(parts), 0))))[: len(parts)]
    found &= (excess.p < ALPHA) & (excess.delta * change.delta > 0)
    found &= np.minimum(np.abs(change.delta), np.abs(excess.delta)) >= smallest_ns

    waits = WaitNames(matrix.accounts[1][0].span.record)
    paths = [
        PathChange(
            frames=part.entry[1],
            bucket=part.entry[0],
            base_ns=float(base[:, at].mean()),
            new_ns=float(new[:, at].mean()),
            extra_ns=float(change.delta[at]),
            ci_ns=interval(change.low[at], change.high[at]),
            significant=None if matrix.provisional else bool(found[at]),
            self_extra_ns=_growth_from(matrix, growth, part.entry, until=""),
            inclusive_extra_ns=_growth_from(matrix, growth, part.entry, until=_LAST_NAME),
            waits_for=waits.of_entries((matrix.entries[c], growth[c]) for c in part.columns),
        )
        for at, part in enumerate(parts)
    ]
    return sorted(
        paths, key=lambda path: (not (path.significant and path.extra_ns > 0), -path.extra_ns)
    )


def _least_growth(matrix: Matrix, growth: Floats, smallest_ns: float) -> dict[str, float]:
    by_bucket = {name: abs(growth[matrix.buckets == name].sum()) for name in frames.BUCKETS}
    overall = max(_SHARE_OF_CHANGE * sum(by_bucket.values()), smallest_ns)
    return {name: max(_SHARE_OF_BUCKET * size, overall) for name, size in by_bucket.items()}


def _growth_from(matrix: Matrix, growth: Floats, entry: Entry, until: str) -> float:
    """The entries are sorted, so a path's callees follow it."""
    bucket, path = entry
    first, end = (bisect_left(matrix.entries, (bucket, key)) for key in (path, (*path, until)))
    return float(growth[first:end].sum())
