"""One side's nodes, as `report` and `diff` give them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.state.fleet_changes import OddNodes, odd_nodes
from kptiprof.tracer.recording.nodes import node_set


@dataclass(frozen=True, kw_only=True)
class NodeRow:
    """The state is None where it could not be read."""

    name: str
    roles: list[str]
    pti: str | None
    spectre_v2: str | None
    microcode: str | None
    kernel: str | None
    active: list[str] | None
    odd: bool
    traced_runs: int
    missed_runs: int


@dataclass(frozen=True, kw_only=True)
class MissingNodes:
    nodes: str
    reason: str
    during_run: bool  # if not, absent from its start
    runs: int


@dataclass(frozen=True, kw_only=True)
class Nodes:
    rows: list[NodeRow]
    odd: list[OddNodes]
    missing: list[MissingNodes]


def missing_nodes(records: Sequence[RunRecord]) -> list[MissingNodes]:
    runs: dict[tuple[str, str, bool], int] = {}
    for record in records:
        traced = {capture.node for capture in record.run.captures} if record.run.absent else ()
        for absence in record.run.absent:
            key = record.node_name(absence.node), absence.reason, absence.node in traced
            runs[key] = runs.get(key, 0) + 1
    alike: dict[tuple[str, bool, int], list[str]] = {}
    for (name, reason, lost), count in runs.items():
        alike.setdefault((reason, lost, count), []).append(name)
    return [
        MissingNodes(nodes=node_set(names), reason=reason, during_run=lost, runs=count)
        for (reason, lost, count), names in alike.items()
    ]


def describe_nodes(side: Side) -> Nodes:
    roles = {node.name: node.roles for each in side.recordings for node in each.manifest.nodes}
    states = {m.name: m.likeness for record in reversed(side.runs) for m in record.fleet.members}
    if len(roles) == 1 and side.state:
        states = dict.fromkeys(roles, side.state)
    odd = odd_nodes(side.fleet)
    odd_names = {name for each in odd for name in each.names}
    traced = _traced_runs(side.runs)
    missed = Counter(each.node_name(a.node) for each in side.runs for a in each.run.absent)
    rows = []
    for name, own in roles.items():
        state = states.get(name)
        rows.append(
            NodeRow(
                name=name,
                roles=own,
                pti=state.pti if state else None,
                spectre_v2=state.spectre_v2 if state else None,
                microcode=state.microcode if state else None,
                kernel=state.kernel if state else None,
                active=sorted(state.active) if state else None,
                odd=name in odd_names,
                traced_runs=traced[name],
                missed_runs=missed[name],
            )
        )
    return Nodes(rows=rows, odd=odd, missing=missing_nodes(side.runs))


def syscalls_by_node(records: Sequence[RunRecord]) -> dict[str, dict[str, float]]:
    """Each node's count of each syscall, as a mean over those of the runs that traced it."""
    totals: dict[str, dict[str, int]] = {}
    for record in records:
        for node, call, count in _syscall_counts(record):
            own = totals.setdefault(record.node_name(node), {})
            own[call] = own.get(call, 0) + count
    runs = _traced_runs(records)
    return {
        name: {call: _mean(count, runs[name] or len(records)) for call, count in own.items()}
        for name, own in totals.items()
    }


def _syscall_counts(record: RunRecord) -> Iterator[tuple[int, str, int]]:
    """A crowd's are shared out as its nodes counted them, since --light only estimates them."""
    pool = record.pool
    crowd_of = {node: first for first, nodes in pool.crowds.items() for node in nodes}
    counts = {(node, call): count for node, call, count in _sums(pool.rows("syscalls"))}
    yield from ((*key, count) for key, count in counts.items() if key[0] not in crowd_of)
    own = [row for row in _sums(pool.rows("node_syscalls")) if row[0] in crowd_of and row[2]]
    counted: Counter[tuple[int, str]] = Counter()
    for node, call, count in own:
        counted[crowd_of[node], call] += count
    for node, call, count in own:
        key = crowd_of[node], call
        yield node, call, round(count * counts.get(key, 0) / counted[key])


def _sums(rows: pa.Table) -> Iterator[tuple[int, str, int]]:
    sums = rows.group_by(["node", "name"]).aggregate([("count", "sum")]).to_pydict()
    return zip(sums["node"], sums["name"], sums["count_sum"], strict=True)


def _mean(count: int, runs: int) -> float:
    return count / runs if count % runs else count // runs


def _traced_runs(records: Sequence[RunRecord]) -> Counter[str]:
    return Counter(each.node_name(c.node) for each in records for c in each.run.captures)
