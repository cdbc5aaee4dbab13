"""What both recording and reading call a cluster's nodes."""

import re
from collections.abc import Iterable
from functools import lru_cache

CLIENT, ROUTER = "client", "lnet"
# With more nodes than this, a recording sums those that are alike.
MOST_WHOLE_NODES = 32
# ClusterShell would read any other name as a pattern, or as a group to look up. ssh would take a
# leading dash for an option, and a ProxyCommand puts the name in a shell.
PLAIN_NAME = re.compile(r"\w[\w.:@-]{0,252}", re.ASCII)


def node_set(names: Iterable[str]) -> str:
    """Such as `c[01-64],mds1`."""
    return _folded(tuple(sorted(set(names))))


@lru_cache(maxsize=256)
def _folded(names: tuple[str, ...]) -> str:
    if len(names) < 2 or not all(map(PLAIN_NAME.fullmatch, names)):
        return ",".join(names)
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    except NodeSetException:
        return ",".join(names)
