"""The servers' ledgers: the same as a client's, but per RPC, for each role and kind of RPC."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import TierAccount
from kptiprof.analysis.cluster.compare import TierDelta
from kptiprof.analysis.cluster.served import (
    ServerAccount,
    Service,
    open_server_accounts,
    worth_a_ledger,
)
from kptiprof.analysis.cluster.standouts import Standout, find_standouts
from kptiprof.analysis.ledger.ledger import Ledger, draw_up_ledger
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.runs.sums import total
from kptiprof.analysis.runs.trials import Trials
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.delta import Delta

RPC_UNIT = "RPC"
OTHER_WAIT = "something else"


@dataclass(frozen=True, kw_only=True)
class SizeDelta(Delta):
    """The queue and handling time of the RPCs that move up to so many bytes."""

    bytes: int
    count: float  # per run


@dataclass(frozen=True, kw_only=True)
class ServerLedger(Ledger):
    """Without an `rpc` it is all of the role's CPU time, over all the RPCs that it served."""

    role: str
    rpc: str | None
    on: str  # the roles of its nodes
    count: float  # RPCs in a traced run of the new side
    per_unit: float  # and for each unit of the workload's work
    waits: list[TierDelta]  # the bucket `wait`, by what was waited for
    sizes: list[SizeDelta]
    standouts: list[Standout]

    @property
    def title(self) -> str:
        return f"{names.role_title(self.role)}{f' handling {self.rpc}' * bool(self.rpc)}"


def compare_servers(tiers: Trials[TierAccount]) -> list[ServerLedger]:
    base, new = (list(map(open_server_accounts, side)) for side in tiers.sides)
    return [
        _ledger(key, [run[key] for run in base], [run[key] for run in new], tiers.sides[1])
        for key in worth_a_ledger(base + new)
    ]


def _ledger(
    service: Service,
    base: list[ServerAccount],
    new: list[ServerAccount],
    runs: Sequence[TierAccount],
) -> ServerLedger:
    role, rpc = service
    spans = [[each.span for each in side] for side in (base, new)]
    trials = Trials(base, new, lambda each: each.record)
    named = {id(each): named_waits(each) for each in trials.everyone}
    waits = trials.compare_each(
        trials.keys(lambda each: named[id(each)]), lambda each, name: named[id(each)].get(name, 0.0)
    )
    return ServerLedger(
        **vars(draw_up_ledger(rpc or role, RPC_UNIT, spans[0], spans[1], Matrix(base, new))),
        role=role,
        rpc=rpc,
        on=new[0].on,
        count=fmean(each.span.work for each in new),
        per_unit=fmean(each.per_unit for each in new),
        waits=[TierDelta(**vars(each), name=name) for name, each in waits.items() if each.size],
        sizes=_sizes(trials),
        standouts=find_standouts((role, rpc), runs, new) if rpc else [],
    )


def named_waits(account: ServerAccount) -> dict[str, float]:
    known = WaitNames(account.record)
    waits: dict[str, float] = defaultdict(float)
    for (bucket, path), ns in account.entries.items():
        if bucket == frames.WAIT:
            waits[known.of_path(path) or OTHER_WAIT] += ns
    return waits


def _sizes(trials: Trials[ServerAccount]) -> list[SizeDelta]:
    def sum_of(account: ServerAccount, log2_bytes: int, amount: str) -> float:
        return total([each for each in account.handled if each.log2_bytes == log2_bytes], amount)

    def latency_ns(account: ServerAccount, size: int) -> float | None:
        count = sum_of(account, size, "count")
        spent_ns = sum_of(account, size, "total_ns") + sum_of(account, size, "queue_ns")
        return spent_ns / count if count else None

    sizes = sorted(
        trials.keys(lambda a: [each.log2_bytes for each in a.handled if each.log2_bytes])
    )
    return [
        SizeDelta(
            **vars(change),
            bytes=1 << min(size, 62),
            count=fmean(sum_of(each, size, "count") for each in trials.sides[1]),
        )
        for size, change in trials.compare_each(sizes, latency_ns).items()
    ]
