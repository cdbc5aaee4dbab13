"""Pins a cost on a mitigation, but only one that differs and whose cost can land there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from kptiprof.analysis.cluster.names import BACKING_STORE, CLIENT, NETWORK, UNKNOWN_TIER
from kptiprof.analysis.ledger.ledger import CountDelta
from kptiprof.analysis.runs.differences import confounders, mixed_mitigations
from kptiprof.analysis.runs.gaps import gaps_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state.changes import StateChange, changed_mechanisms, changed_nodes
from kptiprof.analysis.state.fleet_changes import HOST
from kptiprof.analysis.state.mechanisms import DIFFUSE, MECHANISMS
from kptiprof.analysis.state.status import IDLE
from kptiprof.analysis.verdict.thunks import thunk_shares
from kptiprof.tracer.recording.gaps import KERNEL_STACKS
from kptiprof.tracer.recording.nodes import node_set

# These have no "on" and "off": either value may be the costly one.
_WITHOUT_DIRECTION = frozenset({"microcode", "smt", "pcid", "unrecognised"})
# A server's threads stay in the kernel, so they do not pay for these.
PAID_BY_CROSSING = frozenset(
    {"pti", "verw", "bhi-loop", "ibpb-entry", "bhb", "rfi-flush", "stf-barrier"}
)
# The kernel uses these thunks in place of the others, so no sample tells their costs apart.
_COMES_WITH = {"its-thunks": "retpoline"}
# Of the measured change. The rest may be within noise, but a sliver names no cause.
_LEAST_CARRIED = 0.3
_NEARLY_ALL = 0.8


class Reason(Enum):
    """Why the suspects are named, stay suspects, or are none."""

    UNRECORDED = auto()
    UNREPORTED = auto()
    MIXED_SIDE = auto()
    NONE_DIFFERS = auto()
    FASTER_WITH_IT = auto()
    NOT_ON_THOSE_NODES = auto()
    SERVERS_DO_NOT_CROSS = auto()
    NO_SERVER_TIME = auto()
    CONFOUNDED = auto()
    OTHER_WORK = auto()
    LIKE_DRIFT = auto()
    SMALLER_PART = auto()
    UNUSUAL_PLACE = auto()
    EACH_IN_ITS_PLACE = auto()
    SAME_PLACE = auto()
    UNRECOGNISED = auto()
    LAGGING_NODES = auto()
    SLOWER_TIER = auto()
    ITS_PLACE = auto()
    BY_TURNS = auto()
    OWN_THUNKS = auto()
    BY_COUNTERS = auto()


_UNPLACED = (Reason.SMALLER_PART, Reason.UNUSUAL_PLACE, Reason.SAME_PLACE, Reason.LIKE_DRIFT)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    new_is_slower: bool
    places: list[str]  # the buckets, or "diffuse", that took the time; none if that is not known
    tier: str | None = None  # beyond the client, where one took it
    stragglers: set[str] = field(default_factory=set)  # lagging on the slower side alone
    provisional: bool
    shares: Mapping[str, float] = field(default_factory=dict)  # of the change, by place
    other_work: CountDelta | None = None
    # The way in and out of the kernel slowed most, and kernel and user code both slowed with it.
    spills_over: bool = False
    may_be_drift: bool = False  # a change in the machine's own speed would look the same
    thunks: Mapping[str, float] = field(default_factory=dict)  # the samples in them, by mechanism
    counted: frozenset[str] = frozenset()  # the mechanisms that cause the misses which grew
    in_servers: bool = False  # the places are those in the servers' own ledgers
    is_paired: bool = False  # the throughput changed between runs that took turns together
    is_relative: bool = False  # the first place grew against the rest of its own run


@dataclass(frozen=True)
class Cause:
    reason: Reason
    suspects: list[str] = field(default_factory=list)  # keys of MECHANISMS
    nodes: str = ""  # where they changed, in a cluster
    is_named: bool = False
    only_likely: bool = False
    others: list[str] = field(default_factory=list)  # what else differs, by name
    mixed_side: str = ""
    companions: list[str] = field(default_factory=list)  # they came with the one that is named
    seen: Evidence | None = None


def attribute(base: Side, new: Side, changes: list[StateChange], seen: Evidence) -> Cause:
    if base.state is None or new.state is None:
        return Cause(Reason.UNRECORDED)
    for side in (base, new):
        if mixed := mixed_mitigations(side):
            return Cause(Reason.MIXED_SIDE, others=_names(mixed), mixed_side=side.name)
    if not changed_mechanisms(changes):
        if not (base.state.is_reported and new.state.is_reported):
            return Cause(Reason.UNREPORTED)
        return Cause(Reason.NONE_DIFFERS, others=_unrelated(changes))
    if KERNEL_STACKS in gaps_of(record.run for record in base.traced + new.traced):
        seen = replace(seen, places=[])  # every mitigation's own code is out of sight
    if seen.places[:1] == [frames.THUNKS] and len(changed_mechanisms(changes)) > 1:
        seen = replace(seen, thunks=thunk_shares(*(base, new)[:: -1 if seen.new_is_slower else 1]))
    cause = replace(_among(changes, seen), seen=seen)
    if seen.other_work and (cause.is_named or cause.reason in _UNPLACED):
        return replace(cause, reason=Reason.OTHER_WORK, is_named=False, only_likely=False)
    return cause


def _among(changes: list[StateChange], seen: Evidence) -> Cause:
    added = [change for change in changes if _is_added(change, seen)]
    if not added:
        return Cause(Reason.FASTER_WITH_IT)
    lagging = [each for each in added if each.nodes and each.nodes == node_set(seen.stragglers)]
    if len(lagging) == len(added) and not any(map(_on_servers, added)):
        return _by_location(_suspecting(Reason.LAGGING_NODES, added), changes)
    on_clients = [change for change in added if not _on_servers(change)]
    waited_for = [change for change in added if _on_servers(change) and _serves(change, seen.tier)]
    on_servers = [change for change in added if _on_servers(change)]
    if seen.in_servers and frames.WAIT not in seen.places[:1] and (paid := _paid(on_servers)):
        cause = _by_bucket(changed_mechanisms(paid), changes, seen)
        return replace(cause, nodes=changed_nodes(paid))
    if waited_for and (seen.tier or seen.places[:1] == [frames.WAIT]):
        return _by_server(waited_for, changes, seen)
    if on_clients:
        return _by_bucket(changed_mechanisms(on_clients), changes, seen)
    return _suspecting(Reason.NOT_ON_THOSE_NODES, added)


def _suspecting(reason: Reason, own: list[StateChange]) -> Cause:
    return Cause(reason, changed_mechanisms(own), changed_nodes(own))


def _names(keys: Iterable[str]) -> list[str]:
    return [MECHANISMS[key].name for key in keys]


def _unrelated(changes: list[StateChange]) -> list[str]:
    return list(dict.fromkeys(change.name for change in confounders(changes)))


def _is_added(change: StateChange, seen: Evidence) -> bool:
    """Whether it may run on the slower side."""
    may_run = (change.new if seen.new_is_slower else change.base) not in IDLE
    return any(may_run or key in _WITHOUT_DIRECTION for key in change.mechanisms)


def _on_servers(change: StateChange) -> bool:
    return bool(change.roles) and CLIENT not in change.roles


def _serves(change: StateChange, tier: str | None) -> bool:
    return tier in (None, NETWORK, BACKING_STORE, UNKNOWN_TIER, *change.roles)


def _paid(on_servers: list[StateChange]) -> list[StateChange]:
    return [change for change in on_servers if not set(change.mechanisms) <= PAID_BY_CROSSING]


def _by_server(own: list[StateChange], changes: list[StateChange], seen: Evidence) -> Cause:
    if not (paid := _paid(own)):
        return _suspecting(Reason.SERVERS_DO_NOT_CROSS, own)
    if seen.tier in (None, NETWORK):
        return _suspecting(Reason.NO_SERVER_TIME, paid)
    return _by_location(_suspecting(Reason.SLOWER_TIER, paid), changes)


def _by_location(cause: Cause, changes: list[StateChange]) -> Cause:
    """The evidence points at the nodes where the suspects changed, but not at a mechanism."""
    if others := _unrelated(changes):
        return replace(cause, reason=Reason.CONFOUNDED, others=others)
    is_alone = len(cause.suspects) == 1 and cause.suspects != ["unrecognised"]
    return replace(cause, is_named=is_alone, only_likely=is_alone)


def _by_bucket(suspects: list[str], changes: list[StateChange], seen: Evidence) -> Cause:
    places = seen.places
    own_code = [frames.ENTRY_EXIT] * seen.spills_over
    fitting = [key for key in suspects if MECHANISMS[key].buckets.intersection(places + own_code)]
    if others := _unrelated(changes):
        return Cause(Reason.CONFOUNDED, fitting or suspects, others=others)
    companions = [key for key in fitting if _COMES_WITH.get(key) in fitting]
    leading = [key for key in fitting if key not in companions]
    counted = [key for key in leading if key in seen.counted and places[:1] == [DIFFUSE]]
    if len(counted) == 1 and (len(leading) > 1 or seen.may_be_drift) and _carries(counted[0], seen):
        # A lower clock causes no misses, but a busy neighbour may.
        cause = _single_out(counted[0], [], changes, replace(seen, may_be_drift=False))
        return replace(cause, reason=Reason.BY_COUNTERS, only_likely=True)
    if len(leading) == 1 and _carries(leading[0], seen):
        return _single_out(leading[0], companions, changes, seen)
    sampled = [key for key in seen.thunks if key in leading]
    if sum(seen.thunks[key] for key in sampled) >= _NEARLY_ALL and _carries(sampled[0], seen):
        cause = _single_out(sampled[0], companions + sampled[1:], changes, seen)
        if cause.is_named and all(MECHANISMS[key].sampled for key in leading):
            return replace(cause, reason=Reason.OWN_THUNKS, suspects=sampled)
    if len(suspects) == 1 and seen.is_paired and _may_slow(suspects[0], places):
        return Cause(Reason.BY_TURNS, suspects, is_named=True)
    if len(suspects) == 1:
        return Cause(Reason.SMALLER_PART if fitting else Reason.UNUSUAL_PLACE, suspects)
    owners = [[key for key in fitting if place in MECHANISMS[key].buckets] for place in places]
    if len(fitting) > 1 and all(len(keys) == 1 for keys in owners):
        return Cause(Reason.EACH_IN_ITS_PLACE, [key for (key,) in owners])
    return Cause(Reason.SAME_PLACE, fitting if len(fitting) > 1 else suspects)


def _may_slow(key: str, places: list[str]) -> bool:
    """One that slows all code need not slow it evenly."""
    return DIFFUSE in MECHANISMS[key].buckets and frames.WAIT not in places


def _carries(key: str, seen: Evidence) -> bool:
    """Whether the places where it lands hold most of the change. Waiting for a CPU follows."""
    places = MECHANISMS[key].buckets
    if seen.spills_over and {frames.ENTRY_EXIT, DIFFUSE} <= places:
        places |= {frames.KERNEL, frames.USER, frames.THUNKS}
    held = sum(share for place, share in seen.shares.items() if place in places)
    rest = sum(s for place, s in seen.shares.items() if place not in {*places, frames.RUN_QUEUE})
    return held > rest and held >= _LEAST_CARRIED


def _single_out(
    key: str, companions: list[str], changes: list[StateChange], seen: Evidence
) -> Cause:
    on_servers = seen.in_servers and any(
        key in each.mechanisms for each in _paid(changes) if _on_servers(each)
    )
    local = [each for each in changes if _on_servers(each) == on_servers]
    nodes = changed_nodes(each for each in local if key in each.mechanisms)
    if key == "unrecognised":
        return Cause(Reason.UNRECOGNISED, [key], nodes)
    rivals = _names(each for each in changed_mechanisms(local) if each not in (key, *companions))
    elsewhere = any(each.mechanisms and each not in local for each in changes)
    rivals += ["the clients" if on_servers else "the servers"] * elsewhere
    # Microcode may land anywhere, so its place is no evidence for it.
    if seen.may_be_drift and (not seen.is_relative or key in _WITHOUT_DIRECTION):
        return Cause(Reason.LIKE_DRIFT, [key], nodes)
    # Two machines of one kind still differ a little.
    other_host = any(each.name == HOST for each in changes)
    only_likely = seen.provisional or other_host or seen.may_be_drift
    return Cause(Reason.ITS_PLACE, [key], nodes, True, only_likely, rivals, companions=companions)
