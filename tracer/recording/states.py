"""Keeps a large cluster's host states small: each distinct one once, as a change from the last."""

import re
from collections.abc import Iterable

from msgspec import Struct

from kptiprof.tracer.recording.manifest import HostSnapshots, Snapshot

CPUINFO = "/proc/cpuinfo"
_CLOCK_SPEED = re.compile(r"\n(?:cpu MHz|bogomips|BogoMIPS|clock)\s*:.*")

# A node, and the positions of its states before and after a run.
Reference = tuple[int, int, int]


class Change(Struct, array_like=True):
    texts: Snapshot
    gone: list[str]


class States(Struct):
    changes: list[Change]
    runs: list[list[Reference]]


def without_clock_speeds(cpuinfo: str) -> str:
    """They differ from one reading to the next."""
    return _CLOCK_SPEED.sub("", cpuinfo)


class SharedStates:
    """Gives equal states one object, and equal texts too."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._known: dict[int, Snapshot] = {}

    def of(self, hosts: HostSnapshots) -> HostSnapshots:
        before, after = self._shared(hosts.before), self._shared(hosts.after)
        return HostSnapshots(node=hosts.node, before=before, after=after)

    def _shared(self, state: Snapshot) -> Snapshot:
        if CPUINFO in state:
            state = state | {CPUINFO: without_clock_speeds(state[CPUINFO])}
        key = hash(tuple(state.items()))
        if self._known.get(key) != state:
            share = self._texts.setdefault
            self._known[key] = {share(name, name): share(t, t) for name, t in state.items()}
        return self._known[key]


def as_changes(runs: Iterable[Iterable[HostSnapshots]]) -> States:
    changes: list[Change] = []
    known: dict[int, tuple[int, Snapshot]] = {}
    last: Snapshot = {}

    def position(state: Snapshot) -> int:
        nonlocal last
        key = hash(tuple(state.items()))
        if key not in known or known[key][1] != state:
            texts = {name: text for name, text in state.items() if last.get(name) != text}
            known[key] = len(changes), state
            changes.append(Change(texts, [name for name in last if name not in state]))
            last = state
        return known[key][0]

    references = [[(h.node, position(h.before), position(h.after)) for h in run] for run in runs]
    return States(changes, references)


def spelled_out(states: States) -> list[list[HostSnapshots]]:
    """Equal states are one object, so do not change any."""
    distinct: list[Snapshot] = []
    state: Snapshot = {}
    for change in states.changes:
        state = state | change.texts
        for name in change.gone:
            state.pop(name, None)
        distinct.append(state)
    if any(len({node for node, _, _ in run}) < len(run) for run in states.runs):
        raise ValueError("it gives a node two states at once")
    if any(not 0 <= at < len(distinct) for run in states.runs for each in run for at in each[1:]):
        raise ValueError("it refers to a state that it does not hold")
    return [
        [HostSnapshots(node=node, before=distinct[b], after=distinct[a]) for node, b, a in run]
        for run in states.runs
    ]
