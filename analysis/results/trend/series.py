"""Decides which runs at different node counts are one series.

Each node may do the same work, or a fixed total may be divided among them.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kptiprof.analysis.benchmarks.commands import without_numbers
from kptiprof.analysis.benchmarks.model import Parameters
from kptiprof.analysis.results.trend.groups import Group, facts
from kptiprof.analysis.results.trend.load import UNKNOWN_TOOL, Observation

_Fact = tuple[str, int | float | str]
_Series = tuple[_Fact, ...]
# By each amount that a job may divide: its name as a total.
_TOTALS = {
    "ranks_per_node": "ranks",
    "items_per_node": "total_items",
    "block_bytes": "total_block_bytes",
    "file_bytes": "total_file_bytes",
    "segments": "total_segments",
    "files": "total_files",
}
_ONLY_RECORDED = ("command", "cpu")


def sort_into_series(runs: Sequence[Observation]) -> Iterator[tuple[Observation, Parameters]]:
    """Each run, with what stays the same along its series. It comes once for each series."""
    splitting = _splitting_facts(runs)
    choices = [list(_possible_series(run, splitting)) for run in runs]
    members: dict[_Series, dict[int | None, list[Parameters]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run, possible in zip(runs, choices, strict=True):
        for series in possible:
            members[series][run.nodes].append(_per_node_facts(run))
    # A series that would take unlike runs for repeats at some node count is none.
    spans = {
        series: 0 if any(map(_differing, cells.values())) else len(cells)
        for series, cells in members.items()
    }
    chosen = {max(possible, key=spans.__getitem__) for possible in choices}
    exact: dict[_Series, Parameters] = {}
    for run, possible in zip(runs, choices, strict=True):
        for series in filter(chosen.__contains__, possible):
            yield run, exact.setdefault(series, _with_exact_totals(series, run))


def _with_exact_totals(series: _Series, run: Observation) -> Parameters:
    known = _per_node_facts(run)
    totals = {
        _TOTALS[key]: _total(run, key, value)
        for key, value in known.items()
        if key in _TOTALS and not isinstance(value, str)
    }
    return {key: round(totals[key]) if key in totals else value for key, value in series}


def _possible_series(run: Observation, splitting: set[tuple[str, str]]) -> Iterator[_Series]:
    """Those that keep each node's share come first, and so win a tie."""
    readings = [
        _readings(run, key, value)
        for key, value in _per_node_facts(run).items()
        if not _may_scale(run, key, value) or (run.tool, key) in splitting
    ]
    return itertools.product(*readings)


def _readings(run: Observation, key: str, value: int | float | str) -> list[_Fact]:
    if key == "command" and run.tool != UNKNOWN_TOOL:
        return list(dict.fromkeys([(key, value), (key, without_numbers(str(value)))]))
    if key not in _TOTALS or isinstance(value, str):
        return [(key, value)]
    # Rounded, since a total that does not divide evenly comes out a little short.
    return [(key, value), (_TOTALS[key], f"{_total(run, key, value):.3g}")]


def _total(run: Observation, key: str, share: float) -> float:
    ranks = run.parameters.get("ranks")
    is_per_rank = not key.endswith("_per_node")
    return share * (ranks if is_per_rank and isinstance(ranks, int) else run.nodes or 1)


def _per_node_facts(run: Observation) -> Parameters:
    known = facts(run)
    known.pop("nodes", None)
    for key in ("ranks", "items"):
        if isinstance(total := known.get(key), int) and run.nodes:
            del known[key]
            share = total / run.nodes
            known[f"{key}_per_node"] = int(share) if share.is_integer() else round(share, 2)
    return known


def _may_scale(run: Observation, key: str, value: int | float | str) -> bool:
    """Amounts may follow the node count, as in strong scaling. The kind of work may not."""
    if key == "command":
        return run.tool != UNKNOWN_TOOL
    return not isinstance(value, str) and key != "transfer_bytes"


def _splitting_facts(runs: Sequence[Observation]) -> set[tuple[str, str]]:
    """The (tool, fact) pairs that differ between runs which are otherwise of one node count."""
    cells = defaultdict(list)
    for run in runs:
        known = _per_node_facts(run)
        fixed = frozenset(item for item in known.items() if not _may_scale(run, *item))
        cells[run.tool, run.nodes, fixed].append(known)
    return {(cell[0], key) for cell, members in cells.items() for key in _differing(members)}


def _differing(settings: list[Parameters]) -> list[str]:
    """A log has no command, which is no difference."""
    return sorted(
        key
        for key in set().union(*settings)
        if len({one.get(key) for one in settings if key in one or key not in _ONLY_RECORDED}) > 1
    )


def scaled_with_nodes(group: Group) -> list[str]:
    """The settings that differ between a group's node counts."""
    return _differing([_per_node_facts(run) for run in group.runs])
