"""Which nodes to record, in which roles, and how to reach them."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kptiprof.tracer.backends.probing import AUTOMATIC
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.nodes import CLIENT, PLAIN_NAME, ROUTER

DEFAULT_TIMEOUT_S = 15
MOST_NODES = 10_000
_RANGE = re.compile(r"[\[,] *(\d+) *- *(\d+)(?=[^\[\]]*\])")


@dataclass(frozen=True)
class ClusterPlan:
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by node name
    through_slurm: frozenset[str] = frozenset()
    collector: str | None = None  # its path on the nodes, in place of a copy or the installed one
    allow_missing: bool = False
    timeout_s: int = DEFAULT_TIMEOUT_S
    # As the user gave them, since each node's own modules and mounts decide what they mean.
    probes: str = AUTOMATIC
    kernel_threads: bool | None = None

    @property
    def clients(self) -> list[str]:
        return [name for name, roles in self.roles.items() if CLIENT in roles]


def expand(text: str) -> list[str]:
    """The names in a ClusterShell node set, such as `c[01-64]` or `@oss`."""
    from ClusterShell.NodeSet import NodeSet

    # ClusterShell would fill the memory with the numbers before they could be counted.
    for first, last in _RANGE.findall(text):
        if not float(last) - float(first) < MOST_NODES:
            raise KptiprofError(
                f"The range {first}-{last} is too long.", f"Name up to {MOST_NODES:,} nodes."
            )
    try:
        nodes = NodeSet(text)
    except Exception as error:  # those of its parser, ranges and group sources share no base
        raise KptiprofError(
            f"Cannot read the node set {text!r}: {error}.",
            "Give names such as mds1,oss[1-8], or a group that `nodeset -l` lists.",
        ) from error
    if not 0 < len(nodes) <= MOST_NODES:
        raise KptiprofError(
            f"The node set {text!r} has {len(nodes):,} nodes.",
            f"Name from 1 to {MOST_NODES:,}. `nodeset -f` shows what a set holds.",
        )
    names = list(nodes)
    for name in names:
        if not PLAIN_NAME.fullmatch(name):
            raise KptiprofError(
                f"{name!r} cannot name a node.", "Use letters, digits, dots and dashes."
            )
    return names


def roles_by_name(names_by_role: Mapping[str, Iterable[str]]) -> dict[str, tuple[str, ...]]:
    roles: dict[str, tuple[str, ...]] = {}
    for role, names in names_by_role.items():
        for name in dict.fromkeys(names):
            roles[name] = (*roles.get(name, ()), role)
    return roles


def with_detected(given: Sequence[str], detected: Sequence[str]) -> list[str]:
    """A server that mounts the users' homes is none of the job's clients, and though every Lustre
    node runs LNet, only one that does nothing else is a router."""
    roles = [*given, *(role for role in detected if role not in (CLIENT, ROUTER))]
    return list(dict.fromkeys(roles)) or [ROUTER] * (ROUTER in detected)


def allocated_nodes() -> list[str]:
    """Those of our Slurm allocation. None in a step of many tasks, where each records itself."""
    nodes = os.environ.get("SLURM_JOB_NODELIST")
    if not (nodes and os.environ.get("SLURM_JOB_ID")):
        return []
    return expand(nodes) if os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1" else []


def steps_wait_for_ours() -> bool:
    """Before Slurm 22.05 a step holds its CPUs against any that was not also told to overlap."""
    try:
        said = subprocess.run(["srun", "--version"], capture_output=True, text=True).stdout
    except OSError:
        return False  # connecting will say what is wrong
    version = re.search(r"(\d+)\.\d+", said)
    return bool(version and int(version[1]) < 22)


def names_this_node(name: str) -> bool:
    own = os.uname().nodename
    return name in ("localhost", own, own.partition(".")[0])
