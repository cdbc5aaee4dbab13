"""Narrows a side's accounts to some of its nodes, chosen by name or by role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.crowds import crowds_of
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import Span
from kptiprof.analysis.state.names import brief
from kptiprof.analysis.text import first_few, listed
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.nodes import CLIENT, node_set

_MOST_NAMED = 12


@dataclass(frozen=True)
class NodeChoice:
    """A node must match one of the `names`, which are globs, and have one of the `roles`."""

    names: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.names or self.roles)

    @property
    def text(self) -> str:
        return ", ".join(filter(None, (" or ".join(self.names), " or ".join(self.roles))))

    def means_threads(self, recording: Recording) -> bool:
        """Where one machine is client and server at once, a role can only be that of threads."""
        return len(recording.manifest.nodes) < 2 and bool(set(self.roles) - {CLIENT})

    def within(self, recording: Recording) -> set[int]:
        traced = {capture.node for run in recording.manifest.runs for capture in run.captures}
        nodes = {at: node for at, node in enumerate(recording.manifest.nodes) if at in traced}
        chosen = {
            at
            for at, node in nodes.items()
            if (not self.names or any(fnmatchcase(node.name, glob) for glob in self.names))
            and (
                not self.roles
                or len(recording.manifest.nodes) < 2
                or set(self.roles) & set(node.roles)
            )
        }
        if not chosen:
            known = [f"{node.name} ({', '.join(node.roles)})" for node in nodes.values()]
            raise KptiprofError(
                f"No traced node in {recording.path or 'the recording'} matches {self.text}.",
                f"It has {listed(first_few(known, _MOST_NAMED)) or 'none'}.",
            )
        for crowd in (own for run in recording.manifest.runs for own in crowds_of(run).values()):
            if not (chosen.issuperset(crowd) or chosen.isdisjoint(crowd)):
                names = brief(node_set(nodes[at].name for at in crowd))
                raise KptiprofError(
                    f"{self.text} is only some of {names}, which were summed as they were packed.",
                    "Choose them all. To keep nodes apart, record with --raw, and pack that with "
                    "`kptiprof import --every-node`.",
                )
        return chosen


EVERY_NODE = NodeChoice()


def narrowed_spans(accounts: Sequence[WorkloadAccount], choice: NodeChoice) -> list[Span]:
    """The same stretches and the same work, as if only the chosen nodes had been traced."""
    recordings = dict.fromkeys(each.span.record.recording for each in accounts)
    narrowed = {each: _narrowed(each, choice.within(each)) for each in recordings}
    spans = (account.span for account in accounts)
    moved = [
        replace(span, record=RunRecord(narrowed[span.record.recording], span.record.index))
        for span in spans
    ]
    return [span for span in moved if span.record.capture]


def _narrowed(recording: Recording, nodes: set[int]) -> Recording:
    def own(table: pa.Table) -> pa.Table:
        has_nodes = "node" in table.column_names
        return table.filter(pc.field("node").isin(nodes)) if has_nodes else table

    runs = [
        structs.replace(run, captures=[each for each in run.captures if each.node in nodes])
        for run in recording.manifest.runs
    ]
    return replace(
        recording,
        manifest=structs.replace(recording.manifest, runs=runs),
        tables={name: own(recording.table(name)) for name in recording.tables},
    )
