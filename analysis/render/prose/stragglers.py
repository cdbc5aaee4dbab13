"""What the verdict says about nodes that lag or went missing."""

from collections.abc import Sequence

from kptiprof.analysis.cluster.spread import Spread
from kptiprof.analysis.render.prose.nodes import missing_nodes
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.state.node_names import brief
from kptiprof.analysis.text import percent
from kptiprof.tracer.recording.nodes import node_set


def straggler_sentence(spread: Spread, but: frozenset[str] = frozenset()) -> str:
    late = [node for node in spread.stragglers if node.name not in but]
    if not late:
        return ""
    low, high = (percent(end(node.lag_pct for node in late), signed=False) for end in (min, max))
    subject = brief(node_set(node.name for node in late))
    verb, whose = (
        ("is a straggler", "its") if len(late) == 1 else (f"are {len(late)} stragglers", "their")
    )
    return (
        f"{subject} {verb}{' (provisional)' * spread.provisional}, with "
        f"{low if low == high else f'{low} to {high}'} more {spread.measure} per {spread.per} "
        f"than {whose} peers."
    )


def new_stragglers(slower: Sequence[Spread], faster: Sequence[Spread]) -> tuple[set[str], str]:
    """The nodes that lag on the slower side alone, and a sentence about them."""
    before = frozenset(node.name for spread in faster for node in spread.stragglers)
    names = {node.name for spread in slower for node in spread.stragglers} - before
    return names, " ".join(filter(None, (straggler_sentence(each, before) for each in slower)))


def missing_sentence(base: Side, new: Side) -> str:
    missing = dict.fromkeys(each.nodes for each in missing_nodes(base.runs + new.runs))
    return f"Data from {brief(','.join(missing))} is missing; see the notes." if missing else ""
