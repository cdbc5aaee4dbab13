"""Finds the tier beyond the client that explains a change, and the RPC that it shows in."""

from dataclasses import dataclass, replace

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.compare import RpcDelta, TierLedger

_EXPLAINS = 0.5
_PER_RPC = {
    names.NETWORK: "network",
    names.QUEUE: "queue",
    names.HANDLING: "handling",
    names.UNSPLIT: "round_trip",
}


@dataclass(frozen=True)
class TierFinding:
    tier: str
    title: str
    share: float  # of the change in the traced runs
    figure: str  # the one of RPC_FIGURES that moved
    rpc: str | None = None
    ns_per_rpc: float | None = None  # None where it is the number of RPCs that changed
    function: str | None = None  # on the server
    waits_for: str | None = None


def explaining_tier(ledger: TierLedger, sign: int) -> TierFinding | None:
    remote = [tier for tier in ledger.tiers if tier.name != names.CLIENT]
    tier = max(remote, key=lambda tier: tier.beyond_noise(sign), default=None)
    whole_ns = sum(tier.toward(sign) for tier in ledger.tiers)
    if tier is None or whole_ns <= 0 or tier.beyond_noise(sign) < _EXPLAINS * whole_ns:
        return None
    part = max((p for p in ledger.parts if p.tier == tier.name), key=lambda p: p.toward(sign))
    found = TierFinding(
        tier.name,
        names.tier_title(tier.name, ledger.protocols),
        tier.toward(sign) / whole_ns,
        "storage" if tier.name == names.BACKING_STORE else _PER_RPC[part.name],
    )
    is_shared = tier.name in (names.NETWORK, names.BACKING_STORE)
    own = [rpc for rpc in ledger.rpcs if is_shared or rpc.tier == tier.name]
    rpc = max(own, key=lambda rpc: rpc.wait.toward(sign), default=None)
    return _in_rpc(found, ledger, rpc, sign) if rpc else found


def _in_rpc(found: TierFinding, ledger: TierLedger, rpc: RpcDelta, sign: int) -> TierFinding:
    each_ns, count = rpc.per_rpc[found.figure].beyond_noise(sign), rpc.per_unit
    if count.toward(sign) * rpc.per_rpc["round_trip"].base > each_ns * count.new:
        return replace(found, rpc=rpc.name)
    if each_ns <= 0:
        return found
    found = replace(found, rpc=rpc.name, ns_per_rpc=each_ns)
    if found.figure not in ("handling", "storage"):
        return found
    path = max(rpc.paths, key=lambda path: path.beyond_noise(sign), default=None)
    if path and path.beyond_noise(sign) > _EXPLAINS * each_ns:
        found = replace(found, function=path.frames[-1])
    # The wait of that RPC's server that grew by about as much as the RPCs did.
    waits = [
        wait.name
        for wait in ledger.helper_waits
        if wait.tier == rpc.tier and wait.beyond_noise(sign) > _EXPLAINS * each_ns * count.new
    ]
    return replace(found, waits_for=waits[0]) if len(waits) == 1 else found
