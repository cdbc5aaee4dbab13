"""What differs from node to node, and between two sides on each node."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from kptiprof.analysis.state import HostState, StateChange, state_changes
from kptiprof.analysis.state.fleet import Fleet, Member, typical
from kptiprof.analysis.state.names import roles_title
from kptiprof.tracer.recording.nodes import CLIENT, node_set

HOST = "host"
RECORDED_NODES = "recorded nodes"
# Modules load on demand, so peers differ in them for no reason that matters.
_NOT_ODD = frozenset({"out-of-tree modules"})


@dataclass(frozen=True)
class OddNodes:
    """In each of `differences`, `base` is their peers' value and `new` their own."""

    nodes: str
    names: list[str]
    roles: tuple[str, ...]
    differences: list[StateChange]


def odd_nodes(fleet: Fleet) -> list[OddNodes]:
    found = []
    for roles, peers in fleet.groups.items():
        usual = typical(peers).likeness
        by_difference: dict[tuple[StateChange, ...], list[str]] = {}
        for changes, members in _compared((usual, each.likeness, each) for each in peers):
            if own := tuple(change for change in changes if change.name not in _NOT_ODD):
                by_difference.setdefault(own, []).extend(each.name for each in members)
        found += [
            OddNodes(node_set(names), names, roles, list(own))
            for own, names in by_difference.items()
        ]
    return found


def fleet_changes(base: Fleet, new: Fleet) -> list[StateChange]:
    if not (base.state and new.state):
        return []
    if not (base.is_cluster or new.is_cluster):
        return state_changes(base.state, new.state)
    pairs = [
        pair
        for roles in base.groups
        if roles in new.groups
        for pair in _counterparts(base.groups[roles], new.groups[roles])
    ]
    concerned: dict[tuple[StateChange, bool], list[Member]] = {}
    for changes, members in _compared(pairs):
        for member in members if changes else ():
            for change in changes:
                concerned.setdefault((change, CLIENT in member.roles), []).append(member)
    changes = [_placed(change, members) for (change, _), members in concerned.items()]
    changes.sort(key=lambda change: change.kind == "unrelated")
    return changes + list(_membership_changes(base, new))


def _counterparts(
    base: list[Member], new: list[Member]
) -> Iterator[tuple[HostState, HostState, Member]]:
    """A node that only one side has is compared with a typical node of the other."""
    before, after = ({each.name: each.likeness for each in side} for side in (base, new))
    usual_before, usual_after = typical(base).likeness, typical(new).likeness
    for member in new:
        yield before.get(member.name, usual_before), member.likeness, member
    for member in base:
        if member.name not in after and member.likeness is not usual_before:
            yield member.likeness, usual_after, member


def _compared(
    pairs: Iterable[tuple[HostState, HostState, Member]],
) -> Iterator[tuple[list[StateChange], list[Member]]]:
    """Compares each pair of states once, however many nodes have it."""
    alike: dict[tuple[int, int], tuple[HostState, HostState, list[Member]]] = {}
    for was, now, member in pairs:
        alike.setdefault((id(was), id(now)), (was, now, []))[2].append(member)
    for was, now, members in alike.values():
        yield [change for change in state_changes(was, now) if change.name != HOST], members


def _placed(change: StateChange, members: list[Member]) -> StateChange:
    roles = dict.fromkeys(role for member in members for role in member.roles)
    return replace(change, nodes=node_set(each.name for each in members), roles=tuple(roles))


def _membership_changes(base: Fleet, new: Fleet) -> Iterator[StateChange]:
    for roles in base.groups | new.groups:
        sides = [[each.name for each in side.groups.get(roles, [])] for side in (base, new)]
        if set(sides[0]) == set(sides[1]):
            continue
        was, now = (node_set(names) or "(none)" for names in sides)
        if len(sides[0]) == len(sides[1]):
            name = HOST
        elif roles == (CLIENT,):
            name = f"number of {roles_title(roles)}"
        else:
            name = RECORDED_NODES  # the file system has its servers, recorded or not
        yield StateChange(name, was, now, "unrelated", roles=roles)
