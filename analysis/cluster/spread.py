"""How evenly the nodes and ranks kept pace, and which of them lagged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kptiprof.analysis.cluster.pace import rank_paces, server_paces
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.state.names import roles_title
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.nodes import CLIENT

_LAG = 0.10
# With fewer runs than this, only a larger lag counts, and it is provisional.
_FEWEST_RUNS, _PROVISIONAL_LAG = 3, 0.25
# With this many peers, a straggler must also stand apart from their own scatter.
_FEWEST_FOR_SCATTER, _DEVIATIONS = 5, 3.5
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True, kw_only=True)
class Range:
    count: int
    min_ns: float
    median_ns: float
    max_ns: float
    slowest: str  # a node's name


@dataclass(frozen=True, kw_only=True)
class NodePace:
    name: str
    ns: float
    lag_pct: float  # behind the median of its peers
    straggler: bool


@dataclass(frozen=True, kw_only=True)
class Spread:
    """For clients, the time that a rank is busy per unit of work; for servers, that of an RPC."""

    role: str
    measure: str
    per: str
    provisional: bool
    over_nodes: Range
    over_ranks: Range | None
    nodes: list[NodePace]  # the slowest first

    @property
    def stragglers(self) -> list[NodePace]:
        return [node for node in self.nodes if node.straggler]

    @property
    def title(self) -> str:
        return roles_title([self.role])


def find_spreads(accounts: Sequence[WorkloadAccount], unit: str) -> list[Spread]:
    """One side's: for the clients, then for each tier that has several servers."""
    accounts = [each for each in accounts if len(each.span.record.run.captures) > 1]
    if not accounts:
        return []
    ranks = _of_all_runs(accounts, [rank_paces(account) for account in accounts])
    spreads = [_spread(CLIENT, "busy time", unit, ranks)] if len(ranks) else []
    if not any(len(each.span.record.recording.column("rpcs", "run")) for each in accounts):
        return spreads
    # A lone server has no peers.
    others = {
        each.record.node_name(node) for each in accounts for node in _not_clients(each.record)
    }
    if len(others) < 2:
        return spreads
    servers = _of_all_runs(accounts, [server_paces(account.span) for account in accounts])
    for tier, rows in servers.groupby("tier"):
        rpc = rows.groupby("rpc")["total_ns"].sum().idxmax()
        if (own := rows[rows["rpc"] == rpc])["name"].nunique() > 1:
            spreads.append(_spread(str(tier), "service time", f"{rpc} RPC", own))
    return spreads


def _not_clients(record: RunRecord) -> set[int]:
    return {capture.node for capture in record.run.captures} - set(record.pool.clients)


def _of_all_runs(accounts: Sequence[WorkloadAccount], paces: list[pd.DataFrame]) -> pd.DataFrame:
    """Node numbers differ between recordings, so nodes go by name from here on."""
    named = []
    for run, (account, rows) in enumerate(zip(accounts, paces, strict=True)):
        nodes = account.span.record.recording.manifest.nodes
        names = {at: node.name for at, node in enumerate(nodes)}
        named.append(rows.assign(run=run, name=rows["host"].map(names)))
    return pd.concat(named).dropna(subset="name")


def _spread(role: str, measure: str, per: str, rows: pd.DataFrame) -> Spread:
    by_run = rows.groupby(["run", "name"])["ns"].mean().unstack()
    lags = np.array([_lags(run) for run in by_run.to_numpy()])
    seen = np.isfinite(lags)
    runs = seen.sum(axis=0)
    mean_lag = np.where(seen, lags, 0.0).sum(axis=0) / runs.clip(1)
    least = np.where(runs >= _FEWEST_RUNS, _LAG, _PROVISIONAL_LAG)
    lagging = (runs > 0) & (np.where(seen, lags, np.inf).min(axis=0) >= least)
    if len(mean_lag) >= _FEWEST_FOR_SCATTER:
        apart = mean_lag - np.median(mean_lag)
        lagging &= apart > _DEVIATIONS * _MAD_TO_DEVIATION * np.median(np.abs(apart))
    means = by_run.mean()
    nodes = [
        NodePace(name=name, ns=ns, lag_pct=100 * lag, straggler=late)
        for (name, ns), lag, late in zip(
            means.to_dict().items(), mean_lag.tolist(), lagging.tolist(), strict=True
        )
    ]
    has_ranks = "rank" in rows and rows["rank"].min() >= 0
    ranks = rows.groupby(["name", "rank"])["ns"].mean() if has_ranks else None
    return Spread(
        role=role,
        measure=measure,
        per=per,
        provisional=len(by_run) < _FEWEST_RUNS,
        over_nodes=_range(means),
        over_ranks=None if ranks is None else _range(ranks.droplevel("rank")),
        nodes=sorted(nodes, key=lambda node: -node.ns),
    )


def _lags(paces: Floats) -> Floats:
    """Each node's pace over the median of the others', less 1. NaN stands for unknown."""
    known = np.sort(paces[np.isfinite(paces)])
    if len(known) < 2:
        return np.full(len(paces), np.nan)
    own = np.searchsorted(known, paces)
    middle = [(len(known) - 2) // 2, (len(known) - 1) // 2]
    peers = sum(known[at + (own <= at)] for at in middle) / 2
    return np.asarray(np.divide(paces, peers, out=np.full(len(paces), np.nan), where=peers > 0) - 1)


def _range(paces: pd.Series) -> Range:
    return Range(
        count=len(paces),
        min_ns=float(paces.min()),
        median_ns=float(paces.median()),
        max_ns=float(paces.max()),
        slowest=str(paces.idxmax()),
    )
