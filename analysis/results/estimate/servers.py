"""What the servers' mitigations are likely to cost them, and through their queues the workload."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.cluster.accounts import TierAccount, has_tiers, open_tier_account
from kptiprof.analysis.cluster.capacity import cpus_of, demands_of, fit_model, run_obstacle
from kptiprof.analysis.cluster.cpu import node_kinds
from kptiprof.analysis.cluster.served import ServerAccount, open_server_accounts, worth_a_ledger
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.results.estimate.likely import Range, likely_cpu_ns
from kptiprof.analysis.results.estimate.places import UNBOUNDED, Places
from kptiprof.analysis.state import MECHANISMS, HostState
from kptiprof.analysis.verdict.cause import PAID_BY_CROSSING


@dataclass(frozen=True, kw_only=True)
class RoleEstimate:
    """CPU time per RPC, and the likely range of what the mitigations take of it."""

    role: str
    mechanisms: list[str]
    cpu_ns: float
    lower_ns: float
    upper_ns: float
    lower_pct: float
    upper_pct: float


@dataclass(frozen=True)
class ServerEstimate:
    roles: list[RoleEstimate]
    loss_pct: (
        tuple[float, float] | None
    )  # of the throughput; None where the queues are not modelled


def estimate_servers(accounts: Sequence[WorkloadAccount], unit_ns: float) -> ServerEstimate | None:
    tiers = [open_tier_account(each) for each in accounts if has_tiers(each)]
    runs = list(map(open_server_accounts, tiers))
    roles, saved = [], defaultdict[str, Range](Range)
    for role in (role for role, rpc in worth_a_ledger(runs) if not rpc) if runs else ():
        own = [run[role, None] for run in runs]
        if not (host := _host_of(tiers[0], own[0].on)):
            continue
        keys = (host.active | host.undetermined) - UNBOUNDED - PAID_BY_CROSSING
        cost, cpu_ns = _mean_cost(own, host, keys), fmean(each.total_ns for each in own)
        saved[own[0].on] += cost.times(fmean(each.per_unit for each in own))
        roles.append(
            RoleEstimate(
                role=role,
                mechanisms=[key for key in MECHANISMS if key in keys],
                cpu_ns=cpu_ns,
                lower_ns=cost.low,
                upper_ns=cost.high,
                lower_pct=100 * cost.low / cpu_ns,
                upper_pct=100 * cost.high / cpu_ns,
            )
        )
    return ServerEstimate(roles, _loss_pct(tiers, saved, unit_ns)) if roles else None


def _host_of(run: TierAccount, on: str) -> HostState | None:
    kinds = node_kinds(run.record)
    return next((m.likeness for m in run.record.fleet.members if kinds.get(m.node) == on), None)


def _mean_cost(accounts: list[ServerAccount], host: HostState, keys: frozenset[str]) -> Range:
    costs = (
        likely_cpu_ns(Places(each, host, None, crosses=False), keys, keys) for each in accounts
    )
    return sum(costs, Range()).times(1 / len(accounts))


def _loss_pct(
    tiers: list[TierAccount], saved: dict[str, Range], unit_ns: float
) -> tuple[float, float] | None:
    cpus, runs = cpus_of(tiers[0]), list(map(demands_of, tiers))
    demands = {on: ns for on in cpus if (ns := fmean(run.get(on, 0.0) for run in runs))}
    if not (demands and (clients := fmean(each.workload.concurrency for each in tiers))):
        return None
    model = fit_model(demands, cpus, max(clients, 1.0), unit_ns)
    busiest = max(model.utilisation(on, ns, unit_ns) for on, ns in demands.items())
    if run_obstacle(tiers[0], model, busiest):
        return None
    ends = (
        {on: ns - getattr(saved[on], end) for on, ns in demands.items()} for end in ("low", "high")
    )
    low, high = (100 * (1 - model.unit_ns(each) / model.unit_ns(demands)) for each in ends)
    return low, high
