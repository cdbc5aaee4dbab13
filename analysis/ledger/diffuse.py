"""Finds a slowdown that all code shares, so that the hottest function is not blamed for it.

TLB refills, SSBD and microcode work that way, and so do a slower clock and a busy neighbour.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from kptiprof.analysis.ledger.matrix import FEWEST_SAMPLES, Matrix
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.delta import Delta, deltas
from kptiprof.analysis.stats.welch import Floats

_FEWEST_FUNCTIONS = 3
_EVEN_SHARE = 0.7
_SAME_COUNT, _SAME_ESTIMATE = 0.02, 0.2
# Code slowed by more than this is refilling what a crossing or a switch flushed. The time of
# that crossing or switch is then the cause, and no part of the even change.
_LARGEST_SHARED_FACTOR = 2.0


@dataclass(frozen=True, kw_only=True)
class Diffuse(Delta):
    """The same code, called as often, takes `factor` times as long.

    `extra` is a part of the buckets, not an addition to them.
    """

    factor: float
    functions: int  # sampled well enough to judge
    functions_agreeing: int


@dataclass(frozen=True)
class Background:
    """What each entry would have become had only the shared slowdown acted on it."""

    factors: Floats
    finding: Diffuse | None = None
    even_ns: dict[str, float] = field(default_factory=dict)  # the finding's part of each bucket
    speed: float = 1.0  # the factor of the median function, even where they do not agree


def find_background(matrix: Matrix) -> Background:
    leaves = matrix.by_function
    by_function: dict[str, list[int]] = defaultdict(list)
    for column in np.flatnonzero(_comparable(leaves)[1]):
        by_function[leaves.entries[column][1][-1]].append(int(column))
    both = np.array([leaves.base_mean, leaves.new_mean])
    groups = [
        columns
        for columns in by_function.values()
        if matrix.samples_behind(both[:, columns].sum(axis=1)).max() >= FEWEST_SAMPLES
    ]
    groups = [columns for columns in groups if leaves.base_mean[columns].sum() > 0]
    if len(groups) < _FEWEST_FUNCTIONS:
        return Background(np.ones(len(matrix.entries)))

    before, after = (side.mean(axis=0) for side in leaves.sums(groups))
    ratios = np.log(np.maximum(after / before, 1e-3))
    noise = np.sqrt(1 / matrix.samples_behind(before) + 1 / matrix.samples_behind(after).clip(1))
    # Square roots, so that one hot function cannot outvote the rest.
    votes = np.sqrt(np.minimum(before, after))
    middle = _weighted_median(ratios, votes)
    agree = np.abs(ratios - middle) <= 2 * noise + abs(middle) / 2
    if votes[agree].sum() <= _EVEN_SHARE * votes.sum():
        return Background(np.ones(len(matrix.entries)), speed=math.exp(middle))

    agreeing = list(chain.from_iterable(compress(groups, agree)))
    shared = deltas(*leaves.sums([agreeing]))[0]
    factor = shared.new / shared.base
    even_ns = _even_growth(leaves, factor, list(compress(groups, ~agree)))
    reach = sum(even_ns.values()) / shared.extra if shared.extra else 1.0
    finding = Diffuse(
        **vars(shared.scaled(reach)),
        factor=factor,
        functions=len(groups),
        functions_agreeing=int(agree.sum()),
    )
    return Background(_factors(matrix, factor), finding, even_ns, factor)


def _factors(matrix: Matrix, factor: float) -> Floats:
    comparable, witnesses = _comparable(matrix)
    if not 1 / _LARGEST_SHARED_FACTOR <= factor <= _LARGEST_SHARED_FACTOR:
        comparable = witnesses
    factors = np.where(comparable, factor, 1.0)
    # Entry code, say, may have slowed less than the rest, and is then charged only that.
    for bucket in frames.MITIGATED:
        own = comparable & (matrix.buckets == bucket)
        if base_ns := matrix.base_mean[own].sum():
            factors[own] = _between(1.0, matrix.new_mean[own].sum() / base_ns, factor)
    return factors


def _even_growth(leaves: Matrix, factor: float, dissenting: list[list[int]]) -> dict[str, float]:
    """By bucket. No more is claimed of a dissenting function, or of a bucket, than it grew."""
    factors = _factors(leaves, factor)
    for columns in dissenting:
        own_factor = leaves.new_mean[columns].sum() / leaves.base_mean[columns].sum()
        factors[columns] = _between(1.0, own_factor, factor)
    claimed, grown = leaves.base_mean * (factors - 1), leaves.new_mean - leaves.base_mean
    columns_of = {bucket: leaves.buckets == bucket for bucket in frames.ON_CPU}
    return {
        bucket: _between(0.0, grown[own].sum(), claimed[own].sum())
        for bucket, own in columns_of.items()
    }


def _between(one_end: float, value: float, other_end: float) -> float:
    return float(sorted((one_end, value, other_end))[1])


def is_estimated(matrix: Matrix) -> bool:
    """Whether the syscall counts come from brief windows."""
    return any(each.record.pool.windows for each in matrix.everyone)


def changed_counts(matrix: Matrix) -> set[str]:
    """The syscalls that are made more or less often per unit of work."""
    names = sorted({name for each in matrix.everyone for name in each.syscalls})
    before, after = (
        side.mean(axis=0)
        for side in matrix.per_trial(lambda each: [each.syscalls.get(name, 0.0) for name in names])
    )
    same = _SAME_ESTIMATE if is_estimated(matrix) else _SAME_COUNT
    changed = np.abs(after - before) > same * np.maximum(before, after)
    return {name for name, yes in zip(names, changed, strict=True) if yes}


def _comparable(matrix: Matrix) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The entries that a shared slowdown acts on, and those of them that can show one."""
    comparable = matrix.on_cpu & _called_as_often(matrix)
    return comparable, comparable & ~np.isin(matrix.buckets, frames.MITIGATED)


def _called_as_often(matrix: Matrix) -> NDArray[np.bool_]:
    """More calls also make every function in them take longer, but nothing has slowed down."""
    changed = changed_counts(matrix)
    faults = matrix.compare(lambda each: each.totals["minor_faults"] + each.totals["major_faults"])
    more_faults = abs(faults.extra) > 5 * _SAME_COUNT * faults.size
    return np.array(
        [
            not (path[1:2] and path[1] in changed) and not (more_faults and bucket == frames.FAULTS)
            for bucket, path in matrix.entries
        ],
        dtype=bool,
    )


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(reached, reached[-1] / 2)])
