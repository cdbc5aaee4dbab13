"""One sentence for the verdict, when a tier beyond the client explains the change."""

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.compare import Change, NamedChange, RpcChange, TierLedger
from kptiprof.analysis.text import duration, share_text

_EXPLAINS = 0.5
_PER_RPC = {
    names.NETWORK: "network",
    names.QUEUE: "queue",
    names.HANDLING: "handling",
    names.UNSPLIT: "round_trip",
}


def _signed(change: Change, sign: int) -> float:
    return (change.extra_ns or 0.0) * sign if change.significant is not False else 0.0


def explaining_tier(ledger: TierLedger | None, lost: bool) -> tuple[str | None, str]:
    """The tier that took most of the change in the traced runs, and a sentence about it."""
    sign = 1 if lost else -1
    remote = [tier for tier in ledger.tiers if tier.name != names.CLIENT] if ledger else []
    if not ledger or not remote:
        return None, ""
    whole_ns = sum(tier.extra_ns or 0.0 for tier in ledger.tiers) * sign
    tier = max(remote, key=lambda tier: _signed(tier, sign))
    if whole_ns <= 0 or _signed(tier, sign) < _EXPLAINS * whole_ns:
        return None, ""
    share = _signed(tier, sign) / whole_ns
    parts = [part for part in ledger.parts if part.tier == tier.name]
    part = max(parts, key=lambda part: (part.extra_ns or 0.0) * sign)
    title = names.tier_title(tier.name, ledger.protocols)
    subject = title if title == "LNet" else f"The {title}"
    if part.name == names.UNSPLIT:
        subject = f"The round trip to the {title}"
    text = f"{subject} accounts for {share_text(share)} of the change"
    return tier.name, f"{text}{_detail(ledger, part, sign)}."


def _detail(ledger: TierLedger, part: NamedChange, sign: int) -> str:
    figure = "storage" if part.tier == names.BACKING_STORE else _PER_RPC[part.name]
    shared = part.tier in (names.NETWORK, names.BACKING_STORE)
    own = [rpc for rpc in ledger.rpcs if shared or rpc.tier == part.tier]
    rpc = max(own, key=lambda rpc: (rpc.wait.extra_ns or 0.0) * sign, default=None)
    if rpc is None:
        return ""
    each_ns, more_or_less = _signed(rpc.per_rpc[figure], sign), "more" if sign > 0 else "less"
    round_trip = rpc.per_rpc["round_trip"].base_ns or 0.0
    from_count_ns = (rpc.new_per_unit - rpc.base_per_unit) * sign * round_trip
    if from_count_ns > each_ns * rpc.new_per_unit:
        return f": there are {'more' if sign > 0 else 'fewer'} {rpc.name} RPCs"
    if each_ns <= 0:
        return ""
    where = {"network": " in transit", "queue": " in its queue", "handling": " to handle"}
    text = f": each {rpc.name} RPC takes {duration(each_ns)} {more_or_less}{where.get(figure, '')}"
    path = max(rpc.paths, key=lambda path: _signed(path, sign), default=None)
    if figure in ("handling", "storage") and path and _signed(path, sign) > _EXPLAINS * each_ns:
        text += f", mostly in {path.frames[-1]}"
    if figure in ("handling", "storage"):
        text += _waited_for(ledger, rpc, each_ns, sign)
    return text


def _waited_for(ledger: TierLedger, rpc: RpcChange, each_ns: float, sign: int) -> str:
    """The wait of that RPC's server that grew by about as much as the RPCs did."""
    own = [wait for wait in ledger.helper_waits if wait.tier == rpc.tier]
    fitting = [w for w in own if _signed(w, sign) > _EXPLAINS * each_ns * rpc.new_per_unit]
    return f", waiting for {fitting[0].name}" if len(fitting) == 1 else ""


def without_a_benchmark(ledger: TierLedger | None) -> str:
    """The verdict on stretches that `record --duration` made: their wall time means nothing."""
    text = "No command was recorded, so there is no throughput to compare."
    changes = [(rpc, rpc.per_rpc["handling"]) for rpc in (ledger.rpcs if ledger else ())]
    moved = [each for each in changes if each[1].extra_ns and each[1].significant is not False]
    if not moved:
        return text + " No RPC's handling changed measurably." * any(c.new_ns for _, c in changes)
    rpc, change = max(moved, key=lambda each: abs(each[1].extra_ns or 0) * each[0].new_per_unit)
    caveat = "" if change.significant else ", which may be noise"
    return (
        f"{text} The largest change in handling is {duration(change.extra_ns or 0, signed=True)} "
        f"for each {rpc.name} RPC on the {names.tier_title(rpc.tier)}{caveat}."
    )
