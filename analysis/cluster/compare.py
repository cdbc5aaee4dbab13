"""The tiers, RPCs, layers and helper threads of two sides, with intervals across trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import TierAccount, has_tiers, open_tier_account
from kptiprof.analysis.cluster.rpcs import Kind
from kptiprof.analysis.cluster.summary import (
    RPC_FIGURES,
    JobRow,
    SplitDoubts,
    job_rows,
    matched_by,
    ordered_parts,
    rpc_figure,
    split_doubts,
    wait_part_ns,
)
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.paths import PathDelta
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.trials import Key, Trials
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stats.delta import Delta

_MAJOR_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class TierDelta(Delta):
    name: str
    tier: str | None = None
    on: str | None = None  # for CPU time, the roles of the nodes


@dataclass(frozen=True, kw_only=True)
class WaitDelta(TierDelta):
    threads: str


@dataclass(frozen=True, kw_only=True)
class RpcDelta:
    """`wait` is what these RPCs add to the client's wait per unit of work; the rest is per RPC."""

    name: str
    tier: str
    per_unit: Delta
    matched_by: list[str]
    wait: Delta
    per_rpc: dict[str, Delta]
    paths: list[PathDelta]  # the server's self time


@dataclass(frozen=True, kw_only=True)
class TierLedger:
    """`tiers` and `parts` each add up to the ledger's buckets, and `wait` to its bucket `wait`.

    `layers` and `helpers` are CPU time per unit of work, summed over threads and nodes, and
    `helper_waits` is time asleep in the same terms.
    """

    protocols: tuple[str, ...]
    tiers: list[TierDelta]
    parts: list[TierDelta]
    wait: list[TierDelta]
    rpcs: list[RpcDelta]
    layers: list[TierDelta]
    helpers: list[TierDelta]
    helper_waits: list[WaitDelta]
    base_jobs: list[JobRow]
    new_jobs: list[JobRow]
    doubts: SplitDoubts
    accounts: Trials[TierAccount]  # what the rest was made from


def compare_tiers(matrix: Matrix) -> TierLedger | None:
    if not all(map(has_tiers, matrix.everyone)):
        return None
    same_probes = _probed(matrix.sides[0]) == _probed(matrix.sides[1])
    base, new = ([open_tier_account(each, same_probes) for each in side] for side in matrix.sides)
    trials = Trials(base, new, attrgetter("record"))
    is_split = all(account.parts and not account.is_withheld for account in trials.everyone)
    one_sided = is_split and any(a.traffic for a in base) != any(a.traffic for a in new)
    tiers, parts, wait = _split(trials) if is_split and not one_sided else ([], [], [])
    # A side may have been recorded before such waits had their stacks.
    has_waits = same_probes and all(any(a.helper_waits for a in side) for side in trials.sides)
    waits = _per_unit(trials, lambda a: a.helper_waits) if has_waits else {}
    layers = _per_unit(trials, lambda a: a.layers)
    helpers = _per_unit(trials, lambda a: {g: own.total_ns for g, own in a.helpers.items()})
    return TierLedger(
        protocols=tuple(trials.keys(lambda a: a.protocols)),
        accounts=trials,
        tiers=tiers,
        parts=parts,
        wait=wait,
        rpcs=_rpc_deltas(trials),
        layers=[
            TierDelta(**vars(d), name=name, tier=t or None, on=on or None)
            for (name, t, on), d in layers.items()
        ],
        helpers=[
            TierDelta(**vars(d), name=g.name, tier=g.tier or None, on=g.on or None)
            for g, d in helpers.items()
        ],
        helper_waits=[
            WaitDelta(**vars(change), name=name, threads=threads, tier=tier or None)
            for (name, threads, tier), change in waits.items()
        ],
        base_jobs=job_rows(base),
        new_jobs=job_rows(new),
        doubts=replace(
            split_doubts(trials.everyone), one_sided=one_sided, other_probes=not same_probes
        ),
    )


def _probed(accounts: Sequence[WorkloadAccount]) -> set[str]:
    captures = (capture for each in accounts for capture in each.record.run.captures)
    return {point.function for each in captures for point in each.points if point.mechanism}


def _per_unit(
    trials: Trials[TierAccount], totals: Callable[[TierAccount], Mapping[Key, float]]
) -> dict[Key, Delta]:
    """The largest growth first."""
    changes = trials.compare_each(
        trials.keys(totals), lambda a, key: totals(a).get(key, 0.0) / a.work, many=True
    )
    return dict(sorted(changes.items(), key=lambda item: -item[1].toward()))


def _split(trials: Trials[TierAccount]) -> tuple[list[TierDelta], list[TierDelta], list[TierDelta]]:
    keys = ordered_parts(trials.everyone)
    tiers = trials.compare_each(
        list(dict.fromkeys(tier for tier, _ in keys)),
        lambda a, tier: sum(ns for part, ns in a.parts.items() if part[0] == tier),
    )
    parts = trials.compare_each(keys, lambda a, part: a.parts.get(part, 0.0))
    wait = trials.compare_each(names.WAIT_PARTS, lambda a, name: wait_part_ns(a, name, keys))
    return (
        [TierDelta(**vars(each), name=tier, tier=tier) for tier, each in tiers.items()],
        [TierDelta(**vars(each), name=name, tier=tier) for (tier, name), each in parts.items()],
        [TierDelta(**vars(each), name=name) for name, each in wait.items()],
    )


def _rpc_deltas(trials: Trials[TierAccount]) -> list[RpcDelta]:
    kinds, compare = trials.keys(lambda a: a.rpcs), trials.compare_each
    waits = compare(kinds, lambda a, k: a.waits.get(k, 0.0) if a.parts else None, many=True)
    counts = compare(kinds, lambda a, k: a.rpcs[k].count / a.work if k in a.rpcs else 0.0)
    # The few RPCs that take the time are judged apart, or the many rare ones would hide them.
    spent = {kind: sum(_spent_ns(a, kind) for a in trials.everyone) for kind in kinds}
    major = [kind for kind in kinds if spent[kind] >= _MAJOR_SHARE * sum(spent.values())]
    figures: dict[tuple[Kind, str], Delta] = {}
    for family in (major, [kind for kind in kinds if kind not in major]):
        for name in RPC_FIGURES:
            keys = [(kind, name) for kind in family]
            figures |= compare(keys, lambda a, key: rpc_figure(a, *key), many=True)
    paths = compare(
        trials.keys(lambda a: [(k, path) for k, cost in a.rpcs.items() for path in cost.paths]),
        _path_ns,
        many=True,
    )
    rows = [
        RpcDelta(
            name=kind[1],
            tier=kind[0],
            per_unit=counts[kind],
            matched_by=matched_by(trials.everyone, kind),
            wait=waits[kind],
            per_rpc={name: figures[kind, name] for name in RPC_FIGURES},
            paths=sorted(
                (PathDelta(**vars(each), frames=p) for (k, p), each in paths.items() if k == kind),
                key=lambda path: -path.toward(),
            ),
        )
        for kind in kinds
    ]
    return sorted(rows, key=lambda row: (-abs(row.wait.toward()), -row.per_unit.new))


def _spent_ns(account: TierAccount, kind: Kind) -> float:
    cost = account.rpcs.get(kind)
    return cost.count * (cost.round_trip_ns or cost.handling_ns or 0.0) if cost else 0.0


def _path_ns(account: TierAccount, key: tuple[Kind, Frames]) -> float | None:
    cost = account.rpcs.get(key[0])
    return cost.paths.get(key[1], 0.0) if cost and cost.paths else None
