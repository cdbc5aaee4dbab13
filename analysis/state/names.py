"""What nodes, their roles and mechanisms are called."""

from collections.abc import Iterable

from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.text import listed
from kptiprof.tracer.recording.nodes import CLIENT, ROUTER

_TITLES = {CLIENT: "clients", "mds": "MDS", "oss": "OSS", ROUTER: "routers", "server": "servers"}
_LONGEST_SET = 60


def roles_title(roles: Iterable[str]) -> str:
    return "+".join(_TITLES.get(role, role) for role in roles) or "nodes"


def brief(nodes: str) -> str:
    """A node set, cut to fit in a sentence."""
    if len(nodes) <= _LONGEST_SET:
        return nodes
    start = nodes[:_LONGEST_SET].rpartition(",")[0] or nodes[:_LONGEST_SET]
    return f"{start},...{']' * (start.count('[') > start.count(']'))}"


def names_of(keys: Iterable[str]) -> str:
    return listed([MECHANISMS[key].name for key in keys])
