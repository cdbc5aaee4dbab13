"""The state of every node in one run. Nodes in one state share one reading of it."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

from kptiprof.analysis.state import HostState, changed_during_run, interpret, run_state
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Snapshot
from kptiprof.tracer.recording.nodes import CLIENT
from kptiprof.tracer.recording.states import CPUINFO, without_clock_speeds

Roles = tuple[str, ...]

BOOT_ID = "/proc/sys/kernel/random/boot_id"
_MOUNT_IDENTITY = re.compile(r"^\d+ \d+ \d+:\d+|\b(?:shared|master):\d+|\bclientaddr=[^,\s]*")
# An IP or MAC address, or a UUID.
_ADDRESS = re.compile(
    r"(?i)\d+(\.\d+){3}|[0-9a-f]{2}([:-][0-9a-f]{2}){5}|[0-9a-f]{8}[-:][0-9a-f]{4}"
)


@dataclass(frozen=True)
class Member:
    node: int
    name: str
    roles: Roles
    likeness: HostState  # without what merely identifies the node

    @property
    def peers(self) -> Roles:
        """Nodes are compared with those that have the same value here."""
        return (CLIENT,) if CLIENT in self.roles else self.roles


@dataclass(frozen=True)
class Fleet:
    """`members` are the nodes that have a role and whose state is known."""

    members: list[Member] = field(default_factory=list)
    is_cluster: bool = False
    state: HostState | None = None  # of a typical client
    boot: str | None = None

    @cached_property
    def groups(self) -> dict[Roles, list[Member]]:
        """Peers, the clients first."""
        groups: dict[Roles, list[Member]] = {}
        for member in sorted(self.members, key=lambda member: CLIENT not in member.roles):
            groups.setdefault(member.peers, []).append(member)
        return groups

    @property
    def emulated(self) -> bool:
        return any(member.likeness.emulated for member in self.members)

    @property
    def counts_instructions(self) -> bool:
        return any(member.likeness.counts_instructions for member in self.members)


# By node, with the state that it was read from. A large cluster's runs share theirs.
_MEMBERS: WeakKeyDictionary[Recording, dict[int, tuple[Snapshot, Member]]] = WeakKeyDictionary()


def fleet_of(recording: Recording, run: int) -> Fleet:
    nodes = recording.manifest.nodes
    if len(nodes) < 2:
        state = run_state(recording, run)
        members = [Member(0, state.hostname or "", (CLIENT,), state)] if state else []
        return Fleet(members, False, state, state.boot_id if state else None)
    snapshots = {hosts.node: hosts.before or hosts.after for hosts in recording.hosts[run]}
    known = _MEMBERS.setdefault(recording, {})
    members = []
    for at, node in enumerate(nodes):
        if node.roles and (snapshot := snapshots.get(at)):
            if at not in known or known[at][0] is not snapshot:
                known[at] = snapshot, Member(at, node.name, tuple(node.roles), likeness(snapshot))
            members.append(known[at][1])
    # Per-task mitigations reach only the ranks on the node that ran the command.
    if recording.manifest.mitigate and members and members[0].node == 0:
        members[0] = replace(members[0], likeness=run_state(recording, run) or members[0].likeness)
    groups = list(Fleet(members).groups.values())
    if not groups:
        return Fleet(is_cluster=True)
    boots = [snapshots[group[0].node].get(BOOT_ID, "").strip() for group in groups]
    state = run_state(recording, run, typical(groups[0]).node)
    return Fleet(members, True, state, " ".join(boots) if all(boots) else None)


def typical(peers: list[Member]) -> Member:
    """The first one in the commonest state."""
    states = {id(member.likeness): member.likeness for member in peers}
    essences = {key: _essence(state) for key, state in states.items()}
    counts = Counter(id(member.likeness) for member in peers)
    votes: Counter[Hashable] = Counter()
    for key, count in counts.items():
        votes[essences[key]] += count
    best = max(counts, key=lambda key: (votes[essences[key]], counts[key]))
    return next(member for member in peers if id(member.likeness) == best)


def _essence(state: HostState) -> Hashable:
    return state.active, state.microcode, state.kernel, state.cpu_model, state.smt


def changes_during_runs(recording: Recording) -> dict[str, list[str]]:
    """By the name of each thing that changed during a run: the nodes where it did."""
    names = [node.name for node in recording.manifest.nodes]
    found: dict[str, list[str]] = {}
    for hosts in (hosts for run in recording.hosts for hosts in run if _may_have_changed(hosts)):
        for change in changed_during_run(hosts):
            where = names[hosts.node : hosts.node + 1] if len(names) > 1 else []
            found.setdefault(change.name, []).extend(where)
    return found


def _may_have_changed(hosts: HostSnapshots) -> bool:
    if hosts.before is hosts.after:
        return False
    before, after = (
        each | {CPUINFO: without_clock_speeds(each.get(CPUINFO, ""))}
        for each in (hosts.before, hosts.after)
    )
    return before != after


def likeness(snapshot: Snapshot) -> HostState:
    shared = dict(snapshot)
    shared.pop(BOOT_ID, None)
    for name in snapshot:
        if name[:6] == "mount:":
            shared[name] = _without_mount_ids(snapshot[name])
    system, _, rest = snapshot.get("uname", "").partition("\n")
    host, _, rest = rest.partition("\n")
    shared["uname"] = f"{system}\n\n{rest}"
    shared[CPUINFO] = without_clock_speeds(snapshot.get(CPUINFO, ""))
    if cmdline := snapshot.get("/proc/cmdline"):
        words = (word for word in cmdline.split() if not is_identity(word, host))
        shared["/proc/cmdline"] = " ".join(words)
    return _interpreted(tuple(shared.items()))


@lru_cache(maxsize=4096)
def _without_mount_ids(line: str) -> str:
    return _MOUNT_IDENTITY.sub(
        lambda found: found[0].rstrip("0123456789.") if found.start() else "0 0 0:0", line
    )


def is_identity(parameter: str, host: str) -> bool:
    """Whether a boot parameter only tells a node who or where it is."""
    value = parameter.partition("=")[2]
    return bool(value) and (value in (host, host.partition(".")[0]) or _holds_address(value))


@lru_cache(maxsize=1024)
def _holds_address(value: str) -> bool:
    return _ADDRESS.search(value) is not None


@lru_cache(maxsize=4096)
def _interpreted(snapshot: tuple[tuple[str, str], ...]) -> HostState:
    return interpret(dict(snapshot))
