"""Pins a cost on a mitigation, but only one that differs and whose cost can land there."""

from dataclasses import dataclass, field, replace

from kptiprof.analysis.cluster.names import BACKING_STORE, NETWORK, UNKNOWN_TIER
from kptiprof.analysis.runs.differences import confounders, mixed_mitigations
from kptiprof.analysis.runs.gaps import gaps_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import MECHANISMS, HostState, StateChange
from kptiprof.analysis.state.fleet_changes import HOST
from kptiprof.analysis.state.node_names import brief
from kptiprof.analysis.state.status import IDLE
from kptiprof.analysis.text import capitalised, listed
from kptiprof.tracer.recording.gaps import KERNEL_STACKS
from kptiprof.tracer.recording.nodes import CLIENT, node_set

# These have no "on" and "off": either value may be the costly one.
_WITHOUT_DIRECTION = frozenset({"microcode", "smt", "pcid", "unrecognised"})
# A server's threads stay in the kernel, so they do not pay for these.
_PAID_BY_CROSSING = frozenset(
    {"pti", "verw", "bhi-loop", "ibpb-entry", "bhb", "rfi-flush", "stf-barrier"}
)
_SWEEP = "`kptiprof sweep`"


@dataclass(frozen=True)
class Attribution:
    """`named` is empty unless the evidence singles out one mechanism among the `suspects`."""

    sentence: str
    named: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    only_likely: bool = False  # of what is `named`


@dataclass(frozen=True, kw_only=True)
class Evidence:
    new_is_slower: bool
    places: list[str]  # the buckets, or "diffuse", that took the time; none if that is not known
    tier: str | None = None  # beyond the client, where one took it
    stragglers: set[str] = field(default_factory=set)  # lagging on the slower side alone
    provisional: bool
    may_be_drift: bool = False  # a change in the machine's own speed would look the same


def changed_mechanisms(changes: list[StateChange]) -> list[str]:
    return list(dict.fromkeys(key for change in changes for key in change.mechanisms))


def names_of(keys: list[str]) -> str:
    return listed([MECHANISMS[key].name for key in keys])


def running_names(state: HostState) -> str:
    running = names_of([key for key in MECHANISMS if key in state.active])
    return running or ("none" if state.vulnerabilities else "none known")


def names_and_nodes(changes: list[StateChange]) -> str:
    """Such as `KPTI on oss[1-8]`."""
    return names_of(changed_mechanisms(changes)) + _on_nodes(changes)


def _on_nodes(changes: list[StateChange]) -> str:
    nodes = dict.fromkeys(each.nodes for each in changes if each.mechanisms and each.nodes)
    return f" on {brief(','.join(nodes))}" if nodes else ""


def attribute(base: Side, new: Side, changes: list[StateChange], seen: Evidence) -> Attribution:
    if base.state is None or new.state is None:
        return Attribution("The mitigation state was not recorded, so no cause can be named.")
    for side in (base, new):
        if mixed := mixed_mitigations(side):
            return Attribution(
                f"The runs in {side.name} differ among themselves in {names_of(mixed)}, so no "
                "cause can be named; give each state a folder of its own."
            )
    if not changed_mechanisms(changes):
        if not (base.state.is_reported and new.state.is_reported):
            return Attribution(
                "The kernel does not report its mitigations, so none can be ruled out."
            )
        rest = f"; what differs is {others}" if (others := _others(changes)) else ""
        return Attribution(f"No mitigation differs, so none is to blame{rest}.")
    if KERNEL_STACKS in gaps_of(record.run for record in base.traced + new.traced):
        seen = replace(seen, places=[])  # every mitigation's own code is out of sight
    added = [change for change in changes if _is_added(change, seen)]
    if not added:
        return Attribution(
            f"The side with {names_and_nodes(changes)} is the faster one, so no mitigation is to "
            "blame."
        )
    lagging = [each for each in added if each.nodes and each.nodes == node_set(seen.stragglers)]
    if len(lagging) == len(added) and not any(map(_on_servers, added)):
        return _by_location(added, changes, seen, "the lag is on the same nodes")
    on_clients = [change for change in added if not _on_servers(change)]
    waited_for = [change for change in added if _on_servers(change) and _serves(change, seen.tier)]
    if waited_for and (seen.tier or seen.places[:1] == [frames.WAIT]):
        return _by_server(waited_for, changes, seen)
    if on_clients:
        return _by_bucket(changed_mechanisms(on_clients), changes, seen)
    doubt = "the time did not go there" if seen.places else "no ledger confirms it"
    return Attribution(
        f"All that was added is {names_and_nodes(added)}, but {doubt}, so something unrecorded, "
        "such as other load, may be the cause.",
        suspects=changed_mechanisms(added),
    )


def _others(changes: list[StateChange]) -> str:
    return listed(list(dict.fromkeys(f"the {change.name}" for change in confounders(changes))))


def _is_added(change: StateChange, seen: Evidence) -> bool:
    """Whether it may run on the slower side."""
    may_run = (change.new if seen.new_is_slower else change.base) not in IDLE
    return any(may_run or key in _WITHOUT_DIRECTION for key in change.mechanisms)


def _on_servers(change: StateChange) -> bool:
    return bool(change.roles) and CLIENT not in change.roles


def _serves(change: StateChange, tier: str | None) -> bool:
    return tier in (None, NETWORK, BACKING_STORE, UNKNOWN_TIER, *change.roles)


def _by_server(own: list[StateChange], changes: list[StateChange], seen: Evidence) -> Attribution:
    suspects = changed_mechanisms(own)
    if set(suspects) <= _PAID_BY_CROSSING:
        return Attribution(
            f"The servers gained {names_and_nodes(own)}, but that is paid on entering and leaving "
            "the kernel, which their own threads never do, so other load or the reboot itself may "
            "be the cause.",
            suspects=suspects,
        )
    own = [change for change in own if not set(change.mechanisms) <= _PAID_BY_CROSSING]
    if seen.tier in (None, NETWORK):
        doubt = "the network may have slowed instead" if seen.tier else "no timed RPC confirms it"
        return Attribution(
            f"That fits {names_and_nodes(own)}, but {doubt}.", suspects=changed_mechanisms(own)
        )
    return _by_location(own, changes, seen, "that is where the time went")


def _by_location(
    own: list[StateChange], changes: list[StateChange], seen: Evidence, why: str
) -> Attribution:
    """The evidence points at the nodes where `own` changed, but not at a mechanism."""
    suspects, what = changed_mechanisms(own), names_and_nodes(own)
    if others := _others(changes):
        return Attribution(_confounded("fits", what, others), suspects=suspects)
    if len(suspects) > 1 or suspects == ["unrecognised"]:
        return Attribution(f"That fits {what}: {why}.", suspects=suspects)
    sentence = f"The likely cause is {what}: {why}, and nothing else there explains it."
    return Attribution(sentence, named=suspects, suspects=suspects, only_likely=True)


def _confounded(verb: str, what: str, others: str) -> str:
    return (
        f"That {verb} {what}, but {others} changed too and may be the cause; {_SWEEP} changes one "
        "thing at a time."
    )


def _by_bucket(suspects: list[str], changes: list[StateChange], seen: Evidence) -> Attribution:
    places = seen.places
    fitting = [key for key in suspects if MECHANISMS[key].buckets.intersection(places)]
    if others := _others(changes):
        verb, suspects = ("fits", fitting) if fitting else ("may be", suspects)
        return Attribution(_confounded(verb, names_of(suspects), others), suspects=suspects)
    if len(suspects) == 1 and fitting and places[0] not in MECHANISMS[fitting[0]].buckets:
        return Attribution(
            f"The only mitigation added is {names_of(suspects)}, and the smaller part is where its "
            "cost lands. The larger may be its indirect cost, or something unrecorded.",
            suspects=suspects,
        )
    if len(suspects) == 1 and not (places and places[0] in MECHANISMS[suspects[0]].buckets):
        doubt = "its cost does not usually land there" if places else "no ledger confirms it"
        return Attribution(
            f"The only mitigation added is {names_of(suspects)}, but {doubt}, so something "
            "unrecorded, such as a server's state or other load, may be the cause.",
            suspects=suspects,
        )
    if len(fitting) == 1 and places[0] in MECHANISMS[fitting[0]].buckets:
        return _single_out(fitting[0], changes, seen)
    owners = [[key for key in fitting if place in MECHANISMS[key].buckets] for place in places]
    if len(fitting) > 1 and all(len(keys) == 1 for keys in owners):
        in_order = [key for (key,) in owners]
        return Attribution(
            f"Those are the marks of {names_of(in_order)}, in that order; {_SWEEP} would give "
            "each one's whole cost.",
            suspects=in_order,
        )
    suspects = fitting if len(fitting) > 1 else suspects
    return Attribution(
        f"{capitalised(names_of(suspects))} changed together and cannot be told apart "
        f"here; {_SWEEP} with one state for each would settle it.",
        suspects=suspects,
    )


def _single_out(key: str, changes: list[StateChange], seen: Evidence) -> Attribution:
    own = [each for each in changes if key in each.mechanisms and not _on_servers(each)]
    name = MECHANISMS[key].name + _on_nodes(own)
    if key == "unrecognised":
        return Attribution(f"That may be {name}; see the state changes.", suspects=[key])
    local = changed_mechanisms([each for each in changes if not _on_servers(each)])
    rivals = [MECHANISMS[each].name for each in local if each != key]
    rivals += ["the servers"] * any(each.mechanisms and _on_servers(each) for each in changes)
    # Two machines of one kind still differ a little.
    other_host = any(each.name == HOST for each in changes)
    evidence = (
        f"{listed(rivals)} changed too, but would not show there"
        if rivals
        else f"nothing else differs{' but the host' * other_host}, and that is where its cost lands"
    )
    only_likely = seen.provisional or other_host or seen.may_be_drift
    sentence = f"The {'likely ' * only_likely}cause is {name}: {evidence}."
    if seen.may_be_drift:
        sentence += (
            " Other load or a lower clock would look the same; to rule those out, let the states "
            f"take turns, as {_SWEEP} does."
        )
    return Attribution(sentence, named=[key], suspects=[key], only_likely=only_likely)
