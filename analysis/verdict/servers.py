"""Reads down from a phase into its servers' ledgers: which role, which RPC, and what in it."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from kptiprof.analysis.cluster.capacity import BULK_WAITS
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.cluster.servers import ServerLedger
from kptiprof.analysis.ledger.findings import Finding
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.verdict.places import Location, findings_in, locate_among

# Of its role's part. Below this, no one kind of RPC is named.
_ONE_KIND = 0.35
_MOST_CALLERS = 3
_DOMINANT = 0.6
# A wait behind a saturated CPU grows by up to this many times the share that its load did.
_QUEUED = 2


@dataclass(frozen=True, kw_only=True)
class InServers:
    """Times are what the servers add to the workload's time per unit."""

    ledger: ServerLedger  # the narrowest one that holds much of it
    location: Location  # within that
    ledger_ns: float
    roles: dict[str, float]  # the largest first
    places: dict[str, float]  # over all the roles, the largest first
    whole_ns: float  # what there is to explain
    callers: list[str]  # where its first place is thunks, those that make most of them
    findings: list[Finding]

    @property
    def share(self) -> float:
        return sum(self.roles.values()) / self.whole_ns


def find_in_servers(phase: PhaseLedger, sign: int) -> InServers | None:
    located = [(each, _locate(each, sign, phase)) for each in phase.servers if not each.provisional]
    parts = [
        (each, where, {p.name: p.ns * worth_of(phase, each, p.name) for p in where.places})
        for each, where in located
    ]
    # A role's ledger holds its handlers' CPU time too, but not their waits.
    totals: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for ledger, _, own in parts:
        for place, ns in own.items():
            totals[ledger.role, place][bool(ledger.rpc)] += ns
    roles: dict[str, float] = defaultdict(float)
    places: dict[str, float] = defaultdict(float)
    for (role, place), sums in totals.items():
        roles[role] += max(sums)
        places[place] += max(sums)
    if not any(roles.values()):
        return None
    role = max(roles, key=roles.__getitem__)
    held = [
        (ledger, where, sum(own.values())) for ledger, where, own in parts if ledger.role == role
    ]
    ledger, where, ledger_ns = max(
        held, key=lambda each: (bool(each[0].rpc) and each[2] >= _ONE_KIND * roles[role], each[2])
    )
    return InServers(
        ledger=ledger,
        location=where,
        ledger_ns=ledger_ns,
        roles=_largest_first(roles),
        places=_largest_first(places),
        whole_ns=_to_explain(phase, sign, sum(roles.values())),
        callers=_callers(ledger, sign) if where.established[:1] == [frames.THUNKS] else [],
        findings=_findings(phase, located, sign),
    )


def _to_explain(phase: PhaseLedger, sign: int, in_servers_ns: float) -> float:
    """A measured change that may be noise must not dwarf what is established."""
    if phase.significant is not False:
        return max(phase.toward(sign), in_servers_ns)
    own = (each for each in phase.buckets if each.name in frames.ON_CPU and each.significant)
    return in_servers_ns + sum(max(each.toward(sign), 0.0) for each in own)


def _largest_first(amounts: dict[str, float]) -> dict[str, float]:
    return dict(sorted(amounts.items(), key=lambda item: -item[1]))


def _locate(ledger: ServerLedger, sign: int, phase: PhaseLedger) -> Location:
    """Waiting for a CPU, or for the network's threads, is an echo of someone's CPU time.

    So is any wait on a saturated node that its queue accounts for: a lock's holder queues too.
    """
    echo_ns = sum(each.toward(sign) for each in ledger.waits if each.name in BULK_WAITS)
    busiest = phase.capacity.bottleneck if phase.capacity else None
    if busiest and busiest.on == ledger.on and busiest.toward(sign) > 0:
        waited_ns = ledger.bucket(frames.WAIT).base
        echo_ns += _QUEUED * waited_ns * busiest.toward(sign) / busiest.base
    buckets = [
        each
        for each in ledger.buckets
        if each.name in frames.ON_CPU
        or (each.name == frames.WAIT and echo_ns < _DOMINANT * each.toward(sign))
    ]
    return locate_among(ledger, buckets, sign)


def worth_of(phase: PhaseLedger, ledger: ServerLedger, place: str) -> float:
    """From a nanosecond for each RPC to the workload's time per unit."""
    if phase.capacity and place != frames.WAIT:
        return ledger.per_unit * phase.capacity.worth_of(ledger.on)
    return ledger.per_unit / max((phase.working_threads or (1.0,))[0], 1.0)


def _findings(
    phase: PhaseLedger, located: list[tuple[ServerLedger, Location]], sign: int
) -> list[Finding]:
    """Each once: a mitigation's own code for its whole role, and any other in its kind of RPC."""
    found: list[Finding] = []
    for ledger, where in sorted(located, key=lambda each: not each[0].rpc):
        earlier = [each for each in found if each.role == ledger.role]
        for own in findings_in(where, sign):
            if own.is_echo or (own.bucket == frames.WAIT and frames.WAIT not in where.established):
                continue
            own = own.resized(worth_of(phase, ledger, own.bucket))
            own = replace(
                own, role=ledger.role, rpc=ledger.rpc, cost_pct=100 * own.extra / phase.base
            )
            alike = [] if ledger.rpc else [each for each in earlier if _overlap(each, own)]
            if not alike or own.bucket in frames.MITIGATED:
                found = [*(each for each in found if each not in alike), own]
    return sorted(found, key=lambda each: -each.toward(sign))


def _overlap(one: Finding, other: Finding) -> bool:
    on_one_path = one.frames[-1] in other.frames or other.frames[-1] in one.frames
    return one.bucket == other.bucket and (on_one_path or one.bucket in frames.MITIGATED)


def _callers(ledger: ServerLedger, sign: int) -> list[str]:
    if not (matrix := ledger.matrix):
        return []
    grown: dict[str, float] = defaultdict(float)
    for at in np.flatnonzero(matrix.buckets == frames.THUNKS):
        if path := matrix.entries[at][1][1:]:
            grown[path[-1]] += sign * (matrix.new_mean[at] - matrix.base_mean[at])
    return [name for name, ns in _largest_first(grown).items() if ns > 0][:_MOST_CALLERS]
