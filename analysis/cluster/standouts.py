"""Finds a client or a job whose RPCs of one kind take far longer than those of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from weakref import WeakKeyDictionary

from kptiprof.analysis.cluster.accounts import TierAccount, prepared
from kptiprof.analysis.cluster.served import ServerAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import Group, Sums, run_table, total

_FACTOR = 1.5
_FEWEST_RPCS = 8
# Every phase and kind of RPC draws on these.
_BY_SENDER: WeakKeyDictionary[RunRecord, dict[tuple[str, str], Sums]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Standout:
    """Queue and handling time per RPC, on the new side."""

    kind: str  # "client" or "job"
    name: str
    ns: float
    others_ns: float  # the median of the rest


def find_standouts(
    kind: tuple[str, str], runs: Sequence[TierAccount], accounts: Sequence[ServerAccount]
) -> list[Standout]:
    by_job = [_latencies(each.handled, "job") for each in accounts]
    by_client = [_latencies(_sampled(kind, each), "peer") for each in runs]
    return _in_every_run("client", by_client) + _in_every_run("job", by_job)


def _sampled(kind: tuple[str, str], run: TierAccount) -> list[Group]:
    """Only the sampled RPCs name their sender."""
    slices, _, rpcs, _ = prepared(run.workload)
    if run.record not in _BY_SENDER:
        rows = run_table(run.record, "rpc_samples")
        rows = rows[(rows["side"] == "server").to_numpy()]
        _BY_SENDER[run.record] = (
            {}
            if rows["peer"].nunique() < 2
            else {
                own_kind: Sums(own.assign(count=1), "peer", "count total_ns queue_ns", slices)
                for own_kind, own in rpcs.named(rows).groupby(["tier", "name"])
            }
        )
    sums = _BY_SENDER[run.record].get(kind)
    return sums.within(slices.shares(run.workload.span)) if sums else []


def _latencies(groups: Sequence[Group], key: str) -> dict[str, float]:
    by_name: dict[str, list[Group]] = {}
    for each in groups:
        by_name.setdefault(getattr(each, key), []).append(each)
    return {
        name: (total(own, "total_ns") + total(own, "queue_ns")) / total(own, "count")
        for name, own in by_name.items()
        if name and total(own, "count") >= _FEWEST_RPCS
    }


def _in_every_run(kind: str, runs: Sequence[dict[str, float]]) -> list[Standout]:
    if min(map(len, runs)) < 2:
        return []
    usual = [median(sorted(run.values())[:-1]) for run in runs]
    found = (
        Standout(kind, name, fmean(run[name] for run in runs), fmean(usual))
        for name in runs[0]
        if all(run.get(name, 0.0) >= _FACTOR * ns for run, ns in zip(runs, usual, strict=True))
    )
    return sorted(found, key=lambda each: -each.ns)
