"""The tiers, RPCs, layers and helper threads of two sides, with intervals across trials."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import Part, TierAccount, has_tiers, open_tier_account
from kptiprof.analysis.cluster.rpcs import Kind
from kptiprof.analysis.cluster.summary import (
    RPC_FIGURES,
    JobRow,
    job_rows,
    ordered_parts,
    rpc_figure,
    split_notes,
    wait_part_ns,
)
from kptiprof.analysis.ledger.accounts import Account
from kptiprof.analysis.ledger.matrix import Matrix, interval
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.stats.welch import Moments, discoveries, welch

Key = TypeVar("Key", bound=Hashable)
_MAJOR_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Change:
    """None stands for a figure that was not measured, or an interval that cannot be told."""

    base_ns: float | None = None
    new_ns: float | None = None
    extra_ns: float | None = None
    ci_ns: Interval | None = None
    significant: bool | None = None


@dataclass(frozen=True, kw_only=True)
class NamedChange(Change):
    name: str
    tier: str | None = None


@dataclass(frozen=True, kw_only=True)
class WaitChange(NamedChange):
    threads: str


@dataclass(frozen=True, kw_only=True)
class PathChange(Change):
    frames: Frames


@dataclass(frozen=True, kw_only=True)
class RpcChange:
    """`wait` is what these RPCs add to the client's wait per unit of work; the rest is per RPC."""

    name: str
    tier: str
    base_per_unit: float
    new_per_unit: float
    matched_by: list[str]
    wait: Change
    per_rpc: dict[str, Change]
    paths: list[PathChange]  # the server's self time


@dataclass(frozen=True, kw_only=True)
class TierLedger:
    """`tiers` and `parts` each add up to the ledger's buckets, and `wait` to its bucket `wait`.

    `layers` and `helpers` are CPU time per unit of work, summed over threads and nodes, and
    `helper_waits` is time asleep in the same terms.
    """

    protocols: tuple[str, ...]
    tiers: list[NamedChange] = field(default_factory=list)
    parts: list[NamedChange] = field(default_factory=list)
    wait: list[NamedChange] = field(default_factory=list)
    rpcs: list[RpcChange]
    layers: list[NamedChange]
    helpers: list[NamedChange]
    helper_waits: list[WaitChange]
    base_jobs: list[JobRow]
    new_jobs: list[JobRow]
    notes: list[str]


class _Trials:
    def __init__(self, matrix: Matrix, with_paths: bool) -> None:
        self.sides = [
            [open_tier_account(each, with_paths) for each in side] for side in matrix.accounts
        ]
        self.accounts = [account for side in self.sides for account in side]
        self._groups = matrix.groups

    def keys(self, of: Callable[[TierAccount], Iterable[Key]]) -> list[Key]:
        return list(dict.fromkeys(key for account in self.accounts for key in of(account)))

    def changes(
        self,
        keys: Sequence[Key],
        value: Callable[[TierAccount, Key], float | None],
        many: bool = False,
    ) -> dict[Key, Change]:
        """With `many`, the keys are held to a false-discovery rate."""
        if not keys:
            return {}
        sides = []
        for side, groups in zip(self.sides, self._groups, strict=True):
            runs = np.array([[value(each, key) for key in keys] for each in side], dtype=float)
            sides.append(np.array([Moments.of(runs[group]).mean for group in groups]))
        difference = welch(*sides)
        found = discoveries(difference.p) if many else np.ones(len(keys), dtype=bool)
        base, new = (Moments.of(side).mean for side in sides)
        changes = {}
        for at, key in enumerate(keys):
            ci = interval(difference.low[at], difference.high[at])
            changes[key] = Change(
                base_ns=_known(base[at]),
                new_ns=_known(new[at]),
                extra_ns=_known(new[at] - base[at]),
                ci_ns=ci,
                significant=None if ci is None else bool(found[at]) and ci[0] * ci[1] > 0,
            )
        return changes


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def compare_tiers(matrix: Matrix) -> TierLedger | None:
    if not all(has_tiers(account) for side in matrix.accounts for account in side):
        return None
    same_probes = _probed(matrix.accounts[0]) == _probed(matrix.accounts[1])
    trials = _Trials(matrix, with_paths=same_probes)
    layers = trials.changes(
        trials.keys(lambda a: a.cpu.layers),
        lambda a, key: a.cpu.layers.get(key, 0.0) / a.work,
        many=True,
    )
    helpers = trials.changes(
        trials.keys(lambda a: a.cpu.roles),
        lambda a, key: a.cpu.roles[key].cpu_ns / a.work if key in a.cpu.roles else 0.0,
        many=True,
    )
    is_split = all(account.parts and not account.is_withheld for account in trials.accounts)
    notes = split_notes(trials.accounts)
    if is_split and len({any(a.traffic for a in side) for side in trials.sides}) > 1:
        is_split = False
        notes.append("Only one side recorded a server, so the sides' tiers cannot be compared.")
    if not same_probes:
        notes.append(
            "The sides probed different functions, so their server call paths and backing-store "
            "times do not compare, and are left out. Bulk transfers count as handling."
        )
    tiers, parts, wait = _split(trials) if is_split else ([], [], [])
    return TierLedger(
        protocols=tuple(trials.keys(lambda a: a.protocols)),
        tiers=tiers,
        parts=parts,
        wait=wait,
        rpcs=_rpc_changes(trials),
        layers=_by_size(layers),
        helpers=_by_size(helpers),
        helper_waits=_helper_waits(trials) if same_probes else [],
        base_jobs=job_rows(trials.sides[0]),
        new_jobs=job_rows(trials.sides[1]),
        notes=notes,
    )


def _probed(accounts: Sequence[Account]) -> set[str]:
    captures = (capture for each in accounts for capture in each.span.record.run.captures)
    return {point.function for each in captures for point in each.points if point.mechanism}


def _by_size(changes: dict[tuple[str, str], Change]) -> list[NamedChange]:
    rows = [
        NamedChange(name=name, tier=tier or None, **vars(change))
        for (name, tier), change in changes.items()
    ]
    return sorted(rows, key=lambda row: -(row.extra_ns or 0.0))


def _helper_waits(trials: _Trials) -> list[WaitChange]:
    if not all(any(account.helper_waits for account in side) for side in trials.sides):
        return []  # as where one side was recorded before such waits had their stacks
    changes = trials.changes(
        trials.keys(lambda a: a.helper_waits),
        lambda a, key: a.helper_waits.get(key, 0.0) / a.work,
        many=True,
    )
    rows = [
        WaitChange(name=name, threads=threads, tier=tier or None, **vars(change))
        for (name, threads, tier), change in changes.items()
    ]
    return sorted(rows, key=lambda row: -(row.extra_ns or 0.0))


def _split(trials: _Trials) -> tuple[list[NamedChange], list[NamedChange], list[NamedChange]]:
    keys: list[Part] = ordered_parts(trials.accounts)
    tiers = trials.changes(
        list(dict.fromkeys(tier for tier, _ in keys)),
        lambda a, tier: sum(ns for part, ns in a.parts.items() if part[0] == tier),
    )
    parts = trials.changes(keys, lambda a, part: a.parts.get(part, 0.0))
    wait = trials.changes(names.WAIT_PARTS, lambda a, name: wait_part_ns(a, name, keys))
    return (
        [NamedChange(name=tier, tier=tier, **vars(each)) for tier, each in tiers.items()],
        [NamedChange(name=name, tier=tier, **vars(each)) for (tier, name), each in parts.items()],
        [NamedChange(name=name, **vars(each)) for name, each in wait.items()],
    )


def _rpc_changes(trials: _Trials) -> list[RpcChange]:
    kinds = trials.keys(lambda a: a.rpcs)
    waits = trials.changes(kinds, lambda a, k: a.waits.get(k, 0.0) if a.parts else None, many=True)
    counts = trials.changes(kinds, lambda a, k: a.rpcs[k].count / a.work if k in a.rpcs else 0.0)
    # The few RPCs that take the time are judged apart, or the many rare ones would hide them.
    spent = {kind: sum(_spent_ns(a, kind) for a in trials.accounts) for kind in kinds}
    major = [kind for kind in kinds if spent[kind] >= _MAJOR_SHARE * sum(spent.values())]
    figures: dict[tuple[Kind, str], Change] = {}
    for family in (major, [kind for kind in kinds if kind not in major]):
        for name in RPC_FIGURES:
            keys = [(kind, name) for kind in family]
            figures |= trials.changes(keys, lambda a, key: rpc_figure(a, *key), many=True)
    paths = trials.changes(
        trials.keys(lambda a: [(k, path) for k, cost in a.rpcs.items() for path in cost.paths]),
        _path_ns,
        many=True,
    )
    rows = [
        RpcChange(
            name=kind[1],
            tier=kind[0],
            base_per_unit=counts[kind].base_ns or 0.0,
            new_per_unit=counts[kind].new_ns or 0.0,
            matched_by=sorted(
                {a.rpcs[kind].matched_by or "" for a in trials.accounts if kind in a.rpcs} - {""}
            ),
            wait=waits[kind],
            per_rpc={name: figures[kind, name] for name in RPC_FIGURES},
            paths=sorted(
                (PathChange(frames=p, **vars(each)) for (k, p), each in paths.items() if k == kind),
                key=lambda path: -(path.extra_ns or 0.0),
            ),
        )
        for kind in kinds
    ]
    return sorted(rows, key=lambda row: (-abs(row.wait.extra_ns or 0.0), -row.new_per_unit))


def _spent_ns(account: TierAccount, kind: Kind) -> float:
    cost = account.rpcs.get(kind)
    return cost.count * (cost.round_trip_ns or cost.handling_ns or 0.0) if cost else 0.0


def _path_ns(account: TierAccount, key: tuple[Kind, Frames]) -> float | None:
    cost = account.rpcs.get(key[0])
    return cost.paths.get(key[1], 0.0) if cost and cost.paths else None
