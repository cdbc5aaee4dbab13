"""What tracing cost each kind of node, from its events and their calibrated costs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.cpu import node_kinds
from kptiprof.analysis.ledger.probe_cost import sample_ns, switch_probe_ns
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.tracer.recording.manifest import Capture

_SUMMED = {
    "thread_time": ("cpu_ns", "syscalls", "voluntary_switches", "involuntary_switches"),
    "function_hits": ("kprobe_hits", "fentry_hits"),
    "samples": ("count",),
    "collector_time": ("cpu_ns",),
}


@dataclass(frozen=True, kw_only=True)
class TracingCost:
    """Over the traced runs, and the nodes of one kind."""

    role: str  # as in "mds+oss"
    cost_pct: float  # of the followed threads' own CPU time, or of one core if that is more
    collector_pct: float | None  # of one core, on a mean node; older recordings lack it
    budget_pct: float | None
    shed: list[str]

    @property
    def is_over_budget(self) -> bool:
        return self.budget_pct is not None and self.cost_pct > self.budget_pct


def tracing_costs(records: Iterable[RunRecord]) -> list[TracingCost]:
    """None for nodes whose probes were not calibrated."""
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    captures: dict[str, list[Capture]] = defaultdict(list)
    for record in records:
        kinds, totals = node_kinds(record), _totals_by_node(record)
        for capture in record.run.captures:
            role = kinds[capture.node] or _lone_role(record, capture)
            captures[role].append(capture)
            if capture.calibration and capture.node in totals and capture.has_rows:
                sums[role].update(_times(record, capture, totals[capture.node]))
    return [
        TracingCost(
            role=role,
            cost_pct=100 * own["cost"] / max(own["work"], own["traced"]),
            collector_pct=100 * own["collector"] / own["traced"] or None,
            budget_pct=next(filter(None, (each.budget_pct for each in captures[role])), None),
            shed=list(dict.fromkeys(what for each in captures[role] for what in each.shed)),
        )
        for role, own in sums.items()
        if own["traced"]
    ]


def _lone_role(record: RunRecord, capture: Capture) -> str:
    nodes = record.recording.manifest.nodes
    roles: Sequence[str] = nodes[capture.node].roles if capture.node < len(nodes) else ()
    serves = [role for role in names.SERVER_ROLES if role in roles]
    return "+".join([names.CLIENT] * (capture.scope == "job") + serves) or names.CLIENT


def _totals_by_node(record: RunRecord) -> dict[int, Counter[str]]:
    """As recorded: syscalls that no probe saw cost nothing."""
    totals: dict[int, Counter[str]] = defaultdict(Counter)
    tables = {name: record.recording.rows_of_run(name, record.index) for name in _SUMMED}
    slices = record.recording.rows_of_run("slices", record.index)
    tables["slices"] = slices.append_column("ns", pc.subtract(slices["end_ns"], slices["start_ns"]))
    for name, columns in (_SUMMED | {"slices": ("ns",)}).items():
        sums = tables[name].group_by("node").aggregate([(each, "sum") for each in columns])
        for row in sums.to_pylist():
            totals[row["node"]].update({f"{name}.{each}": row[f"{each}_sum"] for each in columns})
    return totals


def _times(record: RunRecord, capture: Capture, totals: Counter[str]) -> dict[str, float]:
    each = capture.calibration
    assert each
    switches = sum(totals[f"thread_time.{kind}voluntary_switches"] for kind in ("", "in"))
    probes_ns = (
        totals["thread_time.syscalls"] * max(each.syscall_traced_ns - each.syscall_plain_ns, 0)
        + switches * (0 if capture.polled else switch_probe_ns(each))
        + totals["function_hits.kprobe_hits"] * (each.kprobe_call_ns or 0) / 2
        + totals["function_hits.fentry_hits"] * (each.fentry_call_ns or 0) / 2
        + totals["samples.count"] * (sample_ns(record, capture) or 0)
    )
    collector_ns = totals["collector_time.cpu_ns"]
    # Where the whole machine is traced, the collector is among the followed threads.
    own_ns = probes_ns + collector_ns * (capture.scope == "machine")
    return {
        "cost": probes_ns + collector_ns,
        "collector": collector_ns,
        "work": totals["thread_time.cpu_ns"] - own_ns,
        "traced": totals["slices.ns"] * len(record.pool.nodes_in(capture.node)),
    }
