"""Finds what changed against the rest of its own run.

A machine's speed wanders, and scales all on-CPU time alike. Dividing each run by the time of its
other code takes that out, so a path is established long before the wall time is.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.paths import SMALLEST_FINDING
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Flags
from kptiprof.analysis.stacks.frames import Entry, Frames
from kptiprof.analysis.stats.delta import Delta, deltas
from kptiprof.analysis.stats.welch import Floats

_MOST_CANDIDATES = 8
# The other code must hold this much of the CPU time to stand for the machine's speed.
_LEAST_YARDSTICK = 0.1
# Their time lies under every call path, so they are judged whole.
_WHOLE_BUCKETS = (*frames.MITIGATED, frames.RUN_QUEUE)
_DOMINANT = 0.6


@dataclass(frozen=True, kw_only=True)
class Finding(Delta):
    """Time per unit of work, at the base side's speed.

    It covers every path through the last of `frames`; the others are its commonest callers.
    """

    bucket: str
    frames: Frames
    cost_pct: float  # of the base time
    is_echo: bool = False  # a wait for the workload's other threads, or for a CPU
    waits_for: str | None = None


@dataclass(frozen=True)
class _Candidate:
    bucket: str
    function: str | None  # None for the whole bucket
    columns: Flags


def find_changes(matrix: Matrix, speed: float) -> list[Finding]:
    """The largest first, in both directions. `speed` is the factor by which most code slowed."""
    if matrix.provisional or not matrix.entries:
        return []
    base_ns = float(matrix.base_mean.sum())
    findings = _find_in(matrix, speed, base_ns)
    if not any(each.bucket in frames.ON_CPU for each in findings):
        # A function that very many stacks end in may have been merged into its callers.
        leaves = matrix.by_function()
        findings += _find_in(leaves, speed, base_ns) if leaves is not matrix else []
    return sorted(findings, key=lambda finding: -abs(finding.extra))


def _find_in(matrix: Matrix, speed: float, base_ns: float) -> list[Finding]:
    smallest_ns = SMALLEST_FINDING * base_ns
    growth = matrix.new_mean / np.where(matrix.on_cpu, speed, 1.0) - matrix.base_mean
    candidates, choices = _candidates(matrix, growth, smallest_ns)
    yardstick = matrix.on_cpu
    # What has changed is no measure of the machine's speed.
    for each in candidates:
        if abs(_compare(matrix, [each], yardstick)[0].beyond_noise()) >= smallest_ns:
            yardstick = yardstick & ~each.columns
    waits = WaitNames(matrix.sides[1][0].record)
    findings = []
    for each, change in zip(
        candidates, _compare(matrix, candidates, yardstick, choices), strict=True
    ):
        sign = 1 if growth[each.columns].sum() > 0 else -1
        if change.significant and change.toward(sign) >= smallest_ns:
            own = [(matrix.entries[at], growth[at] * sign) for at in np.flatnonzero(each.columns)]
            echoes = sum(ns for entry, ns in own if frames.is_peer_wait(*entry))
            findings.append(
                Finding(
                    **vars(change),
                    bucket=each.bucket,
                    frames=_path_to(each.function, own),
                    cost_pct=100 * change.extra / base_ns,
                    is_echo=bool(echoes > _DOMINANT * sum(ns for _, ns in own)),
                    waits_for=waits.of_entries(own),
                )
            )
    return findings


def _candidates(matrix: Matrix, growth: Floats, smallest_ns: float) -> tuple[list[_Candidate], int]:
    """The few that do not overlap and stand out most, and how many there were to choose from."""
    keys, members = _memberships(matrix.entries)
    sizes = np.maximum(matrix.base_mean + matrix.new_mean, 0.0)
    # A chain of single callees repeats one size, and is one choice.
    choices = len({size for size in (members @ sizes).tolist() if size >= smallest_ns})
    is_free, found = np.ones(len(growth), dtype=bool), []
    for _ in range(_MOST_CANDIDATES):
        grown, size = members @ (growth * is_free), members @ (sizes * is_free)
        # Sampling noise goes with the root of the size, so this prefers the tightest fit.
        scores = np.abs(grown) / np.sqrt(size.clip(1e-300)) * (np.abs(grown) >= smallest_ns / 2)
        if not scores.max():
            break
        # Of equals, the one met last is the innermost.
        best = int(np.flatnonzero(scores >= scores.max() * (1 - 1e-9))[-1])
        columns = is_free & (members[[best]].toarray()[0] > 0)
        found.append(_Candidate(*keys[best], columns))
        is_free &= ~columns
    return found, max(choices, 1)


def _memberships(entries: Sequence[Entry]) -> tuple[list[tuple[str, str | None]], csr_array]:
    """A row for each bucket and each function in it, which marks the entries that it holds."""
    numbers: dict[tuple[str, str | None], int] = {}
    rows, columns = [], []
    for column, (bucket, path) in enumerate(entries):
        inner = () if bucket in _WHOLE_BUCKETS else dict.fromkeys(frames.before_merged(path)[1:])
        for function in (None, *inner):
            rows.append(numbers.setdefault((bucket, function), len(numbers)))
            columns.append(column)
    return list(numbers), csr_array((np.ones(len(rows)), (rows, columns)))


def _compare(
    matrix: Matrix, candidates: Sequence[_Candidate], yardstick: Flags, among: int = 0
) -> list[Delta]:
    if not candidates:
        return []
    base, new = matrix.sums([np.flatnonzero(each.columns).tolist() for each in candidates])
    on_cpu = np.array([each.bucket in frames.ON_CPU for each in candidates])
    floor = matrix.sampling_variance((base.mean(axis=0) + new.mean(axis=0)) / 2) * on_cpu
    cpu_ns = matrix.base_mean[matrix.on_cpu].sum()
    for at, each in enumerate(candidates):
        rest = yardstick & ~each.columns
        before, after = matrix.base[:, rest].sum(axis=1), matrix.new[:, rest].sum(axis=1)
        if on_cpu[at] and min(*before, *after) > _LEAST_YARDSTICK * cpu_ns:
            base[:, at] *= before.mean() / before
            new[:, at] *= before.mean() / after
            floor[at] *= (cpu_ns / before.mean()) ** 2
    return deltas(base, new, floor, among)


def _path_to(function: str | None, weighted: Sequence[tuple[Entry, float]]) -> Frames:
    """The way there that changed most. For a whole bucket, as far as one way holds most of it."""
    if function:
        ways: dict[Frames, float] = defaultdict(float)
        for (_, path), ns in weighted:
            ways[path[: path.index(function, 1) + 1]] += ns
        return max(ways, key=ways.__getitem__)
    way: Frames = ()
    while True:
        steps: dict[Frames, float] = defaultdict(float)
        for (_, path), ns in weighted:
            if len(path) > len(way) and path[: len(way)] == way:
                steps[path[: len(way) + 1]] += ns
        best = max(steps, key=steps.__getitem__, default=None)
        if best is None or (way and steps[best] < _DOMINANT * sum(ns for _, ns in weighted)):
            return frames.before_merged(way)
        way = best
