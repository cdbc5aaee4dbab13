"""The tables of `diff` and `report` as plain rows, for the API and for CSV and Markdown."""

from collections.abc import Iterable, Mapping
from typing import Any

from kptiprof.analysis.cluster.nodes import describe_nodes
from kptiprof.analysis.cluster.spread import Spread
from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.render.documents.tier_tables import (
    CHANGE,
    Table,
    breakdown_tables,
    function_tables,
    ledger_tables,
)
from kptiprof.analysis.render.formats.export import ExportTable
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.overview import Breakdown, Overview, describe_run
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

_LOSS = "measured_pct predicted_pct predicted_ci_pct_low predicted_ci_pct_high crossings_per_second"


def _table(title: str, columns: str, rows: Iterable[Mapping[str, Any]]) -> ExportTable:
    names = columns.split()
    return ExportTable(title, names, [[_cell(row, name) for name in names] for row in rows])


def _cell(row: Mapping[str, Any], name: str) -> Any:
    """`X_low` and `X_high` are the ends of the interval `X`; a path's frames are joined by `;`."""
    stem, _, end = name.rpartition("_")
    if end in ("low", "high"):
        return row[stem][end == "high"] if row.get(stem) else None
    value = row.get(name)
    return ";".join(value) if isinstance(value, tuple | list) else value


def _in_phase(phase: PhaseLedger, rows: Iterable[Any]) -> list[dict[str, Any]]:
    return [{"phase": phase.name, "unit": phase.unit, **vars(row)} for row in rows]


def _ledger_rows(phase: PhaseLedger) -> list[dict[str, Any]]:
    rest = {
        "name": "unexplained",
        "extra_ns": phase.unexplained_ns,
        "ci_ns": phase.unexplained_ci_ns,
    }
    return [*_in_phase(phase, phase.buckets), {"phase": phase.name, "unit": phase.unit, **rest}]


def _phase_row(comparison: Comparison, phase: PhaseLedger) -> dict[str, Any]:
    split = comparison.splits.get(phase.name)
    extent = vars(split.extents[1]) if split else {}
    return vars(phase) | vars(comparison.losses[phase.name]) | extent


def _with_points(comparison: Comparison, row: dict[str, Any]) -> dict[str, Any]:
    loss, extra_ns = comparison.losses[row["phase"]], row["extra_ns"]
    return row | {"loss_points": None if row.get("base_ns") is None else loss.points(extra_ns)}


def _over_phases(
    phases: Iterable[tuple[PhaseLedger | Breakdown, Iterable[Table]]],
) -> list[ExportTable]:
    rows: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for phase, tables in phases:
        for title, columns, own in tables:
            where = {"phase": phase.name, "unit": phase.unit}
            rows.setdefault((title, f"phase unit {columns}"), []).extend(where | row for row in own)
    return [_table(*heading, own) for heading, own in rows.items()]


def _node_tables(sides: Mapping[str, Side]) -> list[ExportTable]:
    if not any(side.fleet.is_cluster for side in sides.values()):
        return []
    rows = (
        {"side": name, **vars(row)} for name, s in sides.items() for row in describe_nodes(s).rows
    )
    columns = "side name roles pti spectre_v2 microcode kernel odd traced_runs missed_runs"
    return [_table("nodes", columns, rows)]


def _spread_tables(sides: Mapping[str, list[Spread]]) -> list[Table]:
    rows = [
        {"side": side, **vars(spread), **vars(node)}
        for side, spreads in sides.items()
        for spread in spreads
        for node in spread.nodes
    ]
    return [("spread", "side role name measure per ns lag_pct straggler", rows)] if rows else []


def diff_tables(comparison: Comparison) -> list[ExportTable]:
    phases = [phase for phase in comparison.phases if phase.buckets]
    return [
        _table(
            "throughput",
            "name unit base new change_pct ci_pct_low ci_pct_high significant "
            "change_pct_of_average p_welch p_mann_whitney base_runs new_runs runs_needed",
            map(vars, comparison.throughput),
        ),
        _table(
            "state_changes", "name base new kind nodes roles", map(vars, comparison.state_changes)
        ),
        _table(
            "phases",
            f"name unit {CHANGE} unexplained_ns {_LOSS} operations traced_operations coverage",
            (_phase_row(comparison, phase) for phase in comparison.phases),
        ),
        _table(
            "ledger",
            f"phase name unit {CHANGE} loss_points",
            (_with_points(comparison, row) for phase in phases for row in _ledger_rows(phase)),
        ),
        _table(
            "paths",
            f"phase bucket frames unit {CHANGE} self_extra_ns inclusive_extra_ns loss_points "
            "waits_for",
            (
                _with_points(comparison, row)
                for phase in phases
                for row in _in_phase(phase, phase.paths)
            ),
        ),
        _table(
            "counts",
            "phase name unit base new extra ci_low ci_high significant",
            (row for phase in phases for row in _in_phase(phase, phase.counts)),
        ),
        *comparison.events.tables(),
        *_over_phases((p, ledger_tables(p.by_tier)) for p in phases if p.by_tier),
        *_node_tables({"base": comparison.base, "new": comparison.new}),
        *_over_phases(
            (p, _spread_tables({"base": p.base_spread, "new": p.new_spread})) for p in phases
        ),
    ]


def report_tables(overview: Overview) -> list[ExportTable]:
    runs = [{"run": at, **describe_run(each)} for at, each in enumerate(overview.side.runs, 1)]
    phases = [({"phase": phase.name, "unit": phase.unit}, phase) for phase in overview.phases]
    return [
        _table("runs", "run traced wall_s exit_code failed partial started", runs),
        _table(
            "metrics",
            "run traced name value unit",
            (run | metric for run in runs for metric in run["metrics"]),
        ),
        _table(
            "syscalls",
            "name abi count errors bytes timed total_ns p50_ns p99_ns count_ci_low count_ci_high",
            map(vars, overview.syscalls),
        ),
        _table(
            "processes",
            f"name threads working_threads {' '.join(THREAD_COUNTERS)}",
            (vars(process) | process.counters for process in overview.processes),
        ),
        _table(
            "phases",
            "name unit total_ns seconds operations traced_operations coverage no_ledger_because",
            (vars(phase) | (vars(phase.extent) if phase.extent else {}) for _, phase in phases),
        ),
        _table(
            "buckets",
            "phase name unit ns",
            (where | bucket for where, phase in phases for bucket in phase.buckets),
        ),
        _table(
            "paths",
            "phase bucket frames unit ns waits_for",
            (where | path for where, phase in phases for path in phase.paths),
        ),
        *_over_phases((p, breakdown_tables(p.by_tier)) for p in overview.phases if p.by_tier),
        *_node_tables({overview.side.name: overview.side}),
        *_over_phases((p, _spread_tables({overview.side.name: p.spread})) for p in overview.phases),
        *(_table(*table) for table in function_tables(overview.functions, overview.counter_checks)),
    ]
