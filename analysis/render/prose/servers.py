"""Says what the servers' ledgers hold, and how their CPU time becomes lost throughput."""

from dataclasses import replace

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.capacity import Capacity, Obstacle
from kptiprof.analysis.cluster.standouts import Standout
from kptiprof.analysis.render.prose.places import place_parts
from kptiprof.analysis.text import capitalised, counted, duration, listed, percent, share_text
from kptiprof.analysis.verdict.servers import InServers

_SECOND = 0.15
OBSTACLES = {
    Obstacle.OTHER_JOBS: "other jobs use the servers too",
    Obstacle.UNRECORDED_SERVER: "a server that the workload waits for was not recorded",
    Obstacle.WAITS_CHANGED: "the servers' waits for locks or disks changed",
    Obstacle.ASYNCHRONOUS: "helper threads send the RPCs, and no node is saturated",
    Obstacle.DOES_NOT_FIT: "the traced runs used far more CPU than the plain ones can have",
    Obstacle.CLIENTS_CHANGED: "the number of working threads changed",
}


def with_article(title: str) -> str:
    return title if title.startswith("LNet") else f"the {title}"


def service_row(role: str, rpc: str | None) -> str:
    """In a table, the kinds of RPC follow their role."""
    return f"  {rpc}" if rpc else f"{names.role_title(role)}, all CPU"


def nodes_title(on: str) -> str:
    """Such as `the MDS+OSS`."""
    titles = {names.CLIENT: "clients", names.LNET: "routers", "": "node"}
    return "+".join(titles.get(role) or names.role_title(role) for role in on.split("+"))


def servers_sentence(found: InServers, sign: int, has_total: bool) -> str:
    """Without a measured total, shares of it would mean nothing."""
    ledger, role = found.ledger, found.ledger.role
    shown = [each for each in found.location.places[:2] if each.share >= _SECOND]
    parts = place_parts(replace(found.location, places=shown or found.location.places[:1]), sign)
    each = f"each {ledger.rpc or 'RPC'} takes {duration(sum(p.ns for p in found.location.places))}"
    text = f"{each} {'more' if sign > 0 else 'less'}: {', and '.join(parts)}."
    where = with_article(names.role_title(role))
    shares = [
        f"{share_text(ns / found.whole_ns)} in {with_article(names.role_title(name))}"
        for name, ns in found.roles.items()
        if name == role or ns >= _SECOND * found.whole_ns
    ]
    if has_total:
        whole = f" of the {'loss' if sign > 0 else 'gain'} is in "
        where = f"In {where}" if len(shares) > 1 else "There"
        text = f"{capitalised(listed(shares).replace(' in ', whole, 1))}. {where}, {text}"
    else:
        text = f"In {where}, {text}"
    return text + f" Most thunks are called from {listed(found.callers)}." * bool(found.callers)


def capacity_sentence(capacity: Capacity, unit: str) -> str:
    busiest = capacity.nodes[0]
    load = (
        f"{busiest.utilisation:.0%} busy with {counted(round(capacity.clients), 'working thread')}"
    )
    text = f"No node is saturated: the busiest CPUs, of the {nodes_title(busiest.on)}, are {load}."
    if capacity.bottleneck:
        text = f"The bottleneck is the CPU time of the {nodes_title(busiest.on)}, {load}."
    if capacity.obstacle:
        return f"{text} Their queues are not modelled, because {OBSTACLES[capacity.obstacle]}."
    loss = capacity.predicted_pct or 0.0
    return (
        f"{text} That time changed by {percent(100 * busiest.extra / busiest.base)} per {unit}, "
        f"and the nodes' queues predict a {'loss' if loss >= 0 else 'gain'} of "
        f"{percent(abs(loss), signed=False)}."
    )


def standout_sentence(each: Standout, rpc: str) -> str:
    return capitalised(
        f"the {each.kind} {each.name} stands out: its {rpc} takes {duration(each.ns)} on the "
        f"server, and that of the others {duration(each.others_ns)}."
    )
