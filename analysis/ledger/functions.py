"""The change in each function's CPU time, whoever called it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kptiprof.analysis.ledger.builds import TELLING_SAMPLES, Builds
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.matching import Matching
from kptiprof.analysis.stats.delta import Delta, deltas
from kptiprof.analysis.stats.welch import Floats

CORE_KERNEL, USER_CODE, SYSCALL = "vmlinux", "[user]", "[syscall]"
_NOTABLE = 0.1  # of a move


class Function(NamedTuple):
    name: str
    is_user: bool = False


class Grid(NamedTuple):
    """A column for each entry, and on each side a row for each trial."""

    entries: Sequence[Entry]
    base: Floats
    new: Floats


@dataclass(frozen=True, kw_only=True)
class FunctionDelta:
    """The thunks that a function runs count as its own time."""

    name: str
    module: str | None
    own: Delta
    inclusive: Delta
    only_in: Literal["base", "new"] | None = None
    was: str | None = None  # its name on the base side, where that differs
    moved_ns: float = 0.0  # of `own.extra`: it came from other functions, or went to them
    role: str | None = None  # a server's

    @property
    def net_ns(self) -> float:
        return self.own.extra - self.moved_ns

    @property
    def only_moved(self) -> bool:
        """What is left of its change is within noise."""
        low, high = self.own.ci or (self.own.extra, self.own.extra)
        return bool(self.moved_ns) and abs(self.net_ns) <= (high - low) / 2

    def scaled(self, factor: float) -> "FunctionDelta":
        own, inclusive = self.own.scaled(factor), self.inclusive.scaled(factor)
        return replace(self, own=own, inclusive=inclusive, moved_ns=self.moved_ns * factor)


@dataclass(frozen=True)
class Move:
    """Time under one caller that other functions spend now. The largest of them come first."""

    caller: str
    sources: list[str]
    targets: list[str]
    ns: float
    role: str | None = None


@dataclass(frozen=True)
class FunctionTable:
    rows: list[FunctionDelta]
    moves: list[Move]

    def in_order(self) -> "FunctionTable":
        """Those beyond noise first, by the change that did not merely move."""
        rows = sorted(
            self.rows, key=lambda r: (r.own.significant is False or r.only_moved, -abs(r.net_ns))
        )
        return FunctionTable(rows, sorted(self.moves, key=lambda move: -move.ns))


def functions_in(matrix: Matrix) -> FunctionTable:
    def compare(base: Floats, new: Floats) -> list[Delta]:
        floor = matrix.sampling_variance((base.mean(axis=0) + new.mean(axis=0)) / 2)
        freedom = np.zeros(len(floor))
        if not matrix.provisional:
            floor, freedom = matrix.dispersion.lend(base, new, floor)
        return deltas(base, new, floor, len(floor), freedom)

    whole, leaves = (
        Grid(each.entries, each.base, each.new)
        for each in (matrix.unmatched, matrix.unmatched.by_function)
    )
    return compare_functions(
        whole, leaves, matrix.builds, matrix.matching, compare, matrix.sample_ns
    )


def compare_functions(
    whole: Grid,
    leaves: Grid,
    builds: Builds,
    matching: Matching,
    compare: Callable[[Floats, Floats], list[Delta]],
    sample_ns: float,
) -> FunctionTable:
    """The paths of `leaves` end in the function that ran, also where those of `whole` were cut."""
    callers, running = (
        [_functions_on(matching.with_leaves(entry)) for entry in grid.entries]
        for grid in (whole, leaves)
    )
    keys = list(dict.fromkeys(key for path in (*callers, *running) for key in path))
    if not keys:
        return FunctionTable([], [])
    own = _sums(leaves, keys, [path[-1:] for path in running])
    inclusive = map(np.maximum, _sums(whole, keys, callers), own)
    moved, moves = _moves(whole, matching)
    old_names = {name: old for old, name in matching.renamed.items()}
    rows = [
        FunctionDelta(
            name=key.name,
            module=_module(key, builds.modules),
            own=alone,
            inclusive=below,
            only_in=_only_in(below, TELLING_SAMPLES * sample_ns),
            was=None if key.is_user else old_names.get(key.name),
            moved_ns=moved.get(key, 0.0),
        )
        for key, alone, below in zip(keys, compare(*own), compare(*inclusive), strict=True)
    ]
    return FunctionTable(rows, moves).in_order()


def _functions_on(entry: Entry) -> list[Function]:
    bucket, path = entry
    names = frames.before_merged(path)[1:] if bucket in frames.ON_CPU else ()
    return [Function(name, bucket == frames.USER) for name in names if name != frames.USER_FRAME]


def _sums(
    grid: Grid, keys: Sequence[Function], members: Iterable[Sequence[Function]]
) -> tuple[Floats, Floats]:
    """A column for each key, from the entries that have it among their `members`."""
    numbers = {key: at for at, key in enumerate(keys)}
    pairs = [(at, numbers[key]) for at, own in enumerate(members) for key in set(own)]
    rows, columns = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    marks = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(grid.entries), len(keys)))
    return np.asarray(grid.base @ marks), np.asarray(grid.new @ marks)


def _module(key: Function, modules: Mapping[str, str]) -> str | None:
    if key.is_user:
        return USER_CODE
    if key.name.startswith("[") or " " in key.name:
        return None
    return (modules[key.name] or CORE_KERNEL) if key.name in modules else SYSCALL


def _only_in(inclusive: Delta, least_ns: float) -> Literal["base", "new"] | None:
    if inclusive.size < least_ns or min(inclusive.base, inclusive.new) > 0:
        return None
    return "base" if inclusive.base else "new"


def _moves(grid: Grid, matching: Matching) -> tuple[dict[Function, float], list[Move]]:
    """In each matched path, what some functions lost and others gained."""
    growth = grid.new.mean(axis=0) - grid.base.mean(axis=0)
    grown: dict[Entry, dict[Function, float]] = defaultdict(lambda: defaultdict(float))
    for entry, ns in zip(grid.entries, growth.tolist(), strict=True) if matching else ():
        for function in _functions_on(matching.with_leaves(entry))[-1:]:
            grown[matching(entry)][function] += ns
    moved: dict[Function, float] = defaultdict(float)
    by_caller: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (_, path), own in grown.items():
        gained, lost = (sum(max(sign * ns, 0.0) for ns in own.values()) for sign in (1, -1))
        for function, ns in own.items() if gained and lost else ():
            part = ns * min(gained, lost) / (gained if ns > 0 else lost)
            moved[function] += part
            by_caller[frames.before_merged(path)[-1]][function.name] += part
    moves = []
    for caller, parts in by_caller.items():
        names, all_ns = (
            sorted(parts, key=lambda n: -abs(parts[n])),
            sum(map(abs, parts.values())) / 2,
        )
        sources, targets = (
            [name for name in names if sign * parts[name] > _NOTABLE * all_ns] for sign in (-1, 1)
        )
        moves += [Move(caller, sources, targets, all_ns)] * bool(sources and targets)
    return moved, moves
