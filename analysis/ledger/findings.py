"""Finds what changed against the rest of its own run.

A machine's speed wanders, and scales all on-CPU time alike. Dividing each run by the time of its
other code takes that out, so a path is established long before the wall time is.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
from scipy.sparse import csr_array

from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.path_tree import PathTree
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Flags, groups_of
from kptiprof.analysis.stacks.frames import Entry, Frames
from kptiprof.analysis.stats.delta import Delta, deltas
from kptiprof.analysis.stats.welch import Floats

_MOST_CANDIDATES = 8
# The other code must hold this much of the CPU time to stand for the machine's speed.
_LEAST_YARDSTICK = 0.1
# Their time lies under every call path, so they are judged whole, or entry-exit by syscall.
_WHOLE_BUCKETS = (*frames.MITIGATED, frames.RUN_QUEUE)
_DOMINANT = 0.6
_LEAST_ECHOED = 0.5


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
    behind: "Finding | None" = None  # what the threads that end this wait were doing
    role: str | None = None  # a server's, where it was found in that one's ledger
    rpc: str | None = None
    is_relative: bool = True  # it grew against the rest of its own run
    in_helper: bool = False  # the root of `frames` is a thread that the working ones wait for
    stretch: float = 1.0  # its cost with the wait for a CPU that it causes, over its own

    def resized(self, factor: float) -> "Finding":
        return replace(self, **vars(self.scaled(factor)), cost_pct=self.cost_pct * factor)


@dataclass(frozen=True)
class _Candidate:
    bucket: str
    function: str | None  # None for the whole bucket
    columns: Flags

    @property
    def family(self) -> str:
        return _family(self.bucket, self.function)


def find_changes(matrix: Matrix, speed: float, smallest_ns: float | None = None) -> list[Finding]:
    """The largest first, in both directions. `speed` is the factor by which most code slowed."""
    if matrix.provisional or not matrix.entries:
        return []
    smallest_ns = smallest_ns or matrix.smallest_ns
    findings = _find_in(matrix, speed, smallest_ns, matrix)
    # A function that very many stacks end in may have been merged into its callers.
    if matrix.by_function is not matrix and not any(f.bucket in frames.ON_CPU for f in findings):
        findings += _find_in(matrix.by_function, speed, smallest_ns, matrix)
    findings = [_as_echo_of(findings, each, matrix) for each in findings]
    return sorted(findings, key=lambda finding: -abs(finding.extra) * finding.stretch)


def _find_in(matrix: Matrix, speed: float, smallest_ns: float, whole: Matrix) -> list[Finding]:
    least_cpu_ns, base_ns = smallest_ns / whole.stretch, float(whole.base_mean.sum()) or math.inf
    growth = matrix.new_mean / np.where(matrix.on_cpu, speed, 1.0) - matrix.base_mean
    candidates, choices = _candidates(matrix, growth, least_cpu_ns)
    yardstick = matrix.on_cpu
    # What has changed is no measure of the machine's speed.
    for each in candidates:
        if abs(_compare(matrix, [each], yardstick)[0].beyond_noise()) >= least_cpu_ns:
            yardstick = yardstick & ~each.columns
    changes: list[tuple[_Candidate, Delta]] = []
    for family in dict.fromkeys(each.family for each in candidates):
        own = [each for each in candidates if each.family == family]
        changes += zip(own, _compare(matrix, own, yardstick, choices[family] or 1), strict=True)
    waits = WaitNames(matrix.sides[1][0].record)
    findings = []
    for each, change in changes:
        sign = 1 if growth[each.columns].sum() > 0 else -1
        stretch = whole.stretch if each.bucket in frames.ON_CPU else 1.0
        if change.significant and change.toward(sign) * stretch >= smallest_ns:
            parts = [(matrix.entries[at], growth[at] * sign) for at in np.flatnonzero(each.columns)]
            echoes = sum(ns for entry, ns in parts if frames.is_peer_wait(*entry))
            findings.append(
                Finding(
                    **vars(change),
                    bucket=each.bucket,
                    frames=_path_to(each.function, parts),
                    cost_pct=100 * change.extra / base_ns,
                    is_echo=bool(echoes > _DOMINANT * sum(ns for _, ns in parts)),
                    waits_for=waits.of_entries(parts),
                    stretch=stretch,
                )
            )
    return findings


def _as_echo_of(findings: Sequence[Finding], finding: Finding, matrix: Matrix) -> Finding:
    """The wait for a busy CPU grows by the same share as the CPU time, or as what was found in it.

    Anything more is someone else's doing.
    """
    base_ns, new_ns = (side[matrix.on_cpu].sum() for side in (matrix.base_mean, matrix.new_mean))
    if finding.bucket != frames.RUN_QUEUE or not base_ns:
        return finding
    found_ns = sum(each.extra for each in findings if each.bucket in frames.ON_CPU)
    echoed = max(finding.base * ns / base_ns / finding.extra for ns in (new_ns - base_ns, found_ns))
    return replace(finding, is_echo=bool(echoed > _LEAST_ECHOED))


def whole_bucket(matrix: Matrix, name: str, change: Delta, is_relative: bool) -> Finding:
    """A bucket's `change` as it was measured, whatever the rest of the run did."""
    growth = (matrix.new_mean - matrix.base_mean) * np.sign(change.extra)
    parts = [(matrix.entries[at], growth[at]) for at in np.flatnonzero(matrix.buckets == name)]
    return Finding(
        **vars(change.scaled(1.0)),
        bucket=name,
        frames=_path_to(None, parts),
        cost_pct=100 * change.extra / float(matrix.base_mean.sum()),
        is_relative=is_relative,
        stretch=matrix.stretch,
    )


def _family(bucket: str, function: str | None) -> str:
    """Each has a false-discovery rate of its own, so that the few are not lost in the many."""
    if bucket not in frames.ON_CPU:
        return "waits"
    return "functions" if function else "buckets"


def _candidates(
    matrix: Matrix, growth: Floats, smallest_ns: float
) -> tuple[list[_Candidate], Counter[str]]:
    """The few that do not overlap and stand out most, and how many there were to choose from."""
    keys, members = _memberships(matrix.tree)
    sizes = np.maximum(matrix.base_mean + matrix.new_mean, 0.0)
    # A chain of single callees repeats one size, and is one choice.
    sized = zip(starmap(_family, keys), (members @ sizes).tolist(), strict=True)
    choices = Counter(family for family, size in set(sized) if size >= smallest_ns)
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
    return found, choices


def _memberships(tree: PathTree) -> tuple[list[tuple[str, str | None]], csr_array]:
    """A row for each bucket and each function in it, which marks the entries that it holds."""
    paths, names = tree.paths, np.array(tree.bucket_names)[tree.buckets]
    columns = np.repeat(np.arange(len(paths)), paths.lengths)
    depths = np.arange(len(columns)) - paths.starts[columns]
    is_by_syscall = (names == frames.ENTRY_EXIT) & (paths.lengths > 2)
    deepest = np.where(np.isin(names, _WHOLE_BUCKETS), is_by_syscall, len(columns))
    kept = depths <= deepest[columns]
    # The root of each path stands for its whole bucket.
    columns, functions = columns[kept], np.where(depths > 0, paths.codes, -1)[kept]
    rows, firsts = groups_of(tree.buckets[columns], functions)
    keys = [
        (bucket, paths.names[code] if code >= 0 else None)
        for bucket, code in zip(
            names[columns[firsts]].tolist(), functions[firsts].tolist(), strict=True
        )
    ]
    members = csr_array((np.ones(len(rows)), (rows, columns)), (len(keys), len(paths)))
    members.data[:] = 1  # for a function that recurs too
    return keys, members


def _compare(
    matrix: Matrix, candidates: Sequence[_Candidate], yardstick: Flags, among: int = 0
) -> list[Delta]:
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
    floor, freedom = matrix.dispersion.lend(base, new, floor)
    return deltas(base, new, floor, among, freedom * on_cpu)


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
