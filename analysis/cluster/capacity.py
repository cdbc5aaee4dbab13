"""From CPU time on the nodes to throughput. A busy server loses it through its queue."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import TierAccount
from kptiprof.analysis.cluster.compare import TierLedger
from kptiprof.analysis.cluster.cpu import node_kinds
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.stacks.places import BYSTANDERS
from kptiprof.analysis.state.host import cpu_count
from kptiprof.analysis.stats.delta import Delta, Interval
from kptiprof.analysis.stats.queueing import Station, fit, spacing_of

SATURATED = 0.85
# Tracing leaves some of its cost in the demands. More than this, and they describe other runs.
_LEAST_FIT = 0.6
_MOST_OF_OTHERS = 0.1
_ASYNCHRONOUS = 0.5
_MULTIPLES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16)
_STEP = 0.01
BULK_WAITS = ("a bulk transfer", "an RDMA completion")


class Obstacle(Enum):
    """Why the model does not apply."""

    OTHER_JOBS = auto()
    UNRECORDED_SERVER = auto()
    WAITS_CHANGED = auto()
    ASYNCHRONOUS = auto()
    DOES_NOT_FIT = auto()
    CLIENTS_CHANGED = auto()


@dataclass(frozen=True, kw_only=True)
class NodeDemand(Delta):
    """CPU time per unit of work, on all the nodes that have the roles `on`."""

    on: str
    cpus: int
    utilisation: float  # on the base side


@dataclass(frozen=True)
class CurvePoint:
    clients: float
    loss_pct: float
    is_extrapolated: bool


@dataclass(frozen=True)
class Model:
    """Fitted to one side, whose own time per unit it therefore gives."""

    cpus: Mapping[str, int]
    clients: float
    delay_ns: float
    factor: float

    def utilisation(self, on: str, demand_ns: float, unit_ns: float) -> float:
        return demand_ns * self.factor / self.cpus[on] / unit_ns

    def unit_ns(self, demands: Mapping[str, float], clients: float | None = None) -> float:
        """More clients bring more CPUs of their own."""
        more = (clients or self.clients) / self.clients
        stations = [
            Station(
                ns * self.factor,
                max(self.cpus[on] * more, 1) if on == names.CLIENT else self.cpus[on],
            )
            for on, ns in demands.items()
        ]
        return spacing_of(stations, max(clients or self.clients, 1.0), self.delay_ns)


@dataclass(frozen=True, kw_only=True)
class Capacity:
    clients: float  # working threads
    nodes: list[NodeDemand]  # the busiest first
    obstacle: Obstacle | None = None
    predicted_pct: float | None = None
    predicted_ci_pct: Interval | None = None
    curve: list[CurvePoint] = field(default_factory=list)
    # By kind of node: the time per unit that a nanosecond of CPU time there adds.
    worth: dict[str, float] = field(default_factory=dict)

    @property
    def has_servers(self) -> bool:
        """On nodes of their own."""
        return len(self.nodes) > 1

    @property
    def bottleneck(self) -> NodeDemand | None:
        return self.nodes[0] if self.nodes[0].utilisation >= SATURATED else None

    def worth_of(self, on: str) -> float:
        return self.worth.get(on, 1 / self.clients)


def demands_of(run: TierAccount) -> dict[str, float]:
    """Without the recorder, and the ssh that carries its data."""
    demands: dict[str, float] = defaultdict(float)
    demands[node_kinds(run.record)[run.record.pool.home]] = run.workload.all_cpu_ns
    for group, account in run.helpers.items():
        if group.name not in BYSTANDERS:
            demands[group.on] += account.total_ns / run.work
    return demands


def cpus_of(run: TierAccount) -> dict[str, int]:
    kinds, cpus = node_kinds(run.record), defaultdict[str, int](int)
    for member in run.record.fleet.members:
        if member.node in kinds:
            cpus[kinds[member.node]] += cpu_count(member.likeness) or 0
    return {on: count for on, count in cpus.items() if count}


def fit_model(
    demands: Mapping[str, float], cpus: Mapping[str, int], clients: float, unit_ns: float
) -> Model:
    stations = [Station(ns, cpus[on]) for on, ns in demands.items()]
    return Model(cpus, clients, *fit(stations, clients, unit_ns))


def run_obstacle(run: TierAccount, model: Model, utilisation: float) -> Obstacle | None:
    spent = [(each.handling_ns, each) for each in run.traffic]
    others_ns = sum(ns for ns, each in spent if not (each.is_workload or each.is_housekeeping))
    if others_ns > _MOST_OF_OTHERS * sum(ns for ns, _ in spent):
        return Obstacle.OTHER_JOBS
    unsplit_ns = sum(ns for (_, part), ns in run.parts.items() if part == names.UNSPLIT)
    if unsplit_ns > _MOST_OF_OTHERS * sum(run.parts.values()):
        return Obstacle.UNRECORDED_SERVER
    if model.factor < _LEAST_FIT:
        return Obstacle.DOES_NOT_FIT
    if run.shared_out_ns > _ASYNCHRONOUS * sum(run.waits.values()) and utilisation < SATURATED:
        return Obstacle.ASYNCHRONOUS
    return None


def find_capacity(ledger: Ledger, tiers: TierLedger) -> Capacity | None:
    trials, threads = tiers.accounts, ledger.working_threads
    cpus = cpus_of(trials.sides[0][0])
    if not (threads and min(threads) and cpus and all(run.traffic for run in trials.everyone)):
        return None
    known = {id(run): demands_of(run) for run in trials.everyone}
    changes = trials.compare_each(list(cpus), lambda run, on: known[id(run)].get(on, 0.0))
    if not (base := {on: each.base for on, each in changes.items() if each.base > 0}):
        return None
    model = fit_model(base, cpus, clients := max(threads[0], 1.0), ledger.base)
    nodes = [
        NodeDemand(
            **vars(changes[on]),
            on=on,
            cpus=cpus[on],
            utilisation=model.utilisation(on, ns, ledger.base),
        )
        for on, ns in base.items()
    ]
    nodes.sort(key=lambda each: -each.utilisation)
    worth = {
        on: (model.unit_ns(base | {on: ns * (1 + _STEP)}) - model.unit_ns(base)) / (ns * _STEP)
        for on, ns in base.items()
    }
    obstacle = run_obstacle(trials.sides[0][0], model, nodes[0].utilisation)
    if abs(threads[1] / threads[0] - 1) > _MOST_OF_OTHERS:
        obstacle = Obstacle.CLIENTS_CHANGED
    elif _waits_changed(tiers, clients * sum(abs(each.extra) * worth[each.on] for each in nodes)):
        obstacle = Obstacle.WAITS_CHANGED
    if obstacle:
        return Capacity(clients=clients, nodes=nodes, obstacle=obstacle)
    new = {each.on: each.new for each in nodes}

    def loss_pct(count: float, more_ns: float = 0.0) -> float:
        return 100 * (1 - model.unit_ns(base, count) / (model.unit_ns(new, count) + more_ns))

    margins = [worth[each.on] * (each.ci[1] - each.ci[0]) / 2 for each in nodes if each.ci]
    margin_ns = math.hypot(*margins)
    is_bounded = len(margins) == len(nodes) and margin_ns < model.unit_ns(new)
    counts = sorted(
        {max(round(clients * each), 1) for each in _MULTIPLES} - {round(clients)} | {clients}
    )
    return Capacity(
        clients=clients,
        nodes=nodes,
        predicted_pct=loss_pct(clients),
        predicted_ci_pct=(loss_pct(clients, -margin_ns), loss_pct(clients, margin_ns))
        if is_bounded
        else None,
        curve=[CurvePoint(count, loss_pct(count), count != clients) for count in counts],
        worth=worth,
    )


def _waits_changed(tiers: TierLedger, cpu_ns: float) -> bool:
    """A lock or a disk is a queue of its own, which the model lacks."""
    waits = (each for each in tiers.helper_waits if each.name not in BULK_WAITS)
    return any(abs(each.beyond_noise()) > cpu_ns for each in waits)
