"""The documents' figures as flat tables, for CSV and the Python API."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any

from kptiprof.analysis.benchmarks.means.headings import FIGURE_COLUMNS
from kptiprof.analysis.cluster.summary import RPC_FIGURES
from kptiprof.analysis.render.documents.declared import as_builtins
from kptiprof.analysis.render.documents.diff import (
    CostDoc,
    DiffDocument,
    MeanDoc,
    ProfileDiffDocument,
    StudyDocument,
    StudyFigureDoc,
    diff_document,
)
from kptiprof.analysis.render.documents.ledger import LossDoc
from kptiprof.analysis.render.documents.report import ProfileDocument, ReportDocument
from kptiprof.analysis.render.documents.sweep import SweepDocument, WorkloadsDocument
from kptiprof.analysis.render.documents.trend import DatesDocument, ScaleDocument
from kptiprof.analysis.render.formats.csv import ExportTable
from kptiprof.analysis.render.prose.trend import describe_changes
from kptiprof.analysis.results.means import MeansComparison
from kptiprof.analysis.results.study import Study
from kptiprof.analysis.state.changes import StateChange
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

Row = dict[str, Any]
_CHANGE = "base_ns new_ns extra_ns ci_ns_low ci_ns_high significant"
_COUNT = "base new extra ci_low ci_high significant"
_LOSS = "measured_pct predicted_pct predicted_ci_pct_low predicted_ci_pct_high crossings_per_second"
_JOB = "job tier is_workload is_housekeeping count handling_ns"
_NODE = "side name roles pti spectre_v2 microcode kernel odd traced_runs missed_runs"
_FUNCTION = (
    "name module role base_self_ns new_self_ns self_extra_ns self_ci_ns_low self_ci_ns_high "
    "significant inclusive_extra_ns inclusive_ci_ns_low inclusive_ci_ns_high only_in was moved_ns"
)
_ADVICE = "kind action gain_pct ci_pct_low ci_pct_high measured security confirm"
_SITE = "phase process syscall frames count share total_ns crossing_ns bytes_per_call"
_SITE_CHANGE = (
    f"phase unit process syscall frames {_CHANGE} base_count new_count base_bytes_per_call "
    "new_bytes_per_call"
)
_SPREAD = "side role name measure per ns lag_pct straggler"


def _table(title: str, columns: str, rows: Iterable[Row]) -> ExportTable:
    titles = columns.split()
    return ExportTable(title, titles, [[_cell(row, name) for name in titles] for row in rows])


def _cell(row: Row, name: str) -> Any:
    """`X_low` and `X_high` are the ends of the interval `X`; a path's frames are joined by `;`."""
    stem, _, end = name.rpartition("_")
    if end in ("low", "high"):
        return row[stem][end == "high"] if row.get(stem) else None
    value = row.get(name)
    return ";".join(value) if isinstance(value, tuple | list) else value


def _within(outer: Iterable[Row], key: str) -> list[Row]:
    """The rows that each of these holds, with its keys too."""
    return [row | inner for row in outer for inner in row[key] or ()]


def _of_sides(sides: Mapping[str, list[Row]]) -> list[Row]:
    return [row | {"side": side} for side, rows in sides.items() for row in rows]


def _if_any(title: str, columns: str, rows: list[Row]) -> list[ExportTable]:
    return [_table(title, columns, rows)] if rows else []


def _node_tables(sides: Mapping[str, list[Row]]) -> list[ExportTable]:
    is_cluster = any(len(nodes) > 1 for nodes in sides.values())
    return _if_any("nodes", _NODE, _of_sides(sides) * is_cluster)


def _tier_tables(
    tiers: list[Row], tables: Mapping[str, tuple[str, list[Row]]]
) -> list[ExportTable]:
    return [_table(title, f"phase unit {own[0]}", own[1]) for title, own in tables.items() if tiers]


def _phases(document: Row) -> tuple[list[Row], list[Row]]:
    """The phases, and the tiers of those that have some."""
    phases = [each | {"phase": each["name"]} for each in document["phases"]]
    return phases, [
        p["by_tier"] | {"phase": p["phase"], "unit": p["unit"]} for p in phases if p["by_tier"]
    ]


def _spread_tables(phases: list[Row], keys: Mapping[str, str]) -> list[ExportTable]:
    spreads = [p | s | {"side": side} for p in phases for side, key in keys.items() for s in p[key]]
    return _if_any("spread", f"phase unit {_SPREAD}", _within(spreads, "nodes"))


def _of_phase(document: Row, name: str, key: str) -> list[Row]:
    phases = ({"phase": name, "unit": p["unit"]} for p in document["phases"] if p["name"] == name)
    return [phase | row for phase in phases for row in document[key] or ()]


def _indirect_tables(document: Row, phase: str, figures: str) -> list[ExportTable]:
    sites, site = _of_phase(document, phase, "indirect_calls"), "role kind caller module offset"
    rows = [each | (each["conversion"] or {}) for each in sites]
    targets = [
        each | {"target": own["name"], "target_module": own["module"], "share": own["share"]}
        for each in sites
        for own in each["targets"] or ()
    ]
    return [
        *_if_any("indirect_calls", f"phase unit {site} line {figures} form gain_ns gain_pct", rows),
        *_if_any("indirect_targets", f"{site} target target_module share", targets),
    ]


def diff_tables(document: DiffDocument) -> list[ExportTable]:
    diff = as_builtins(document)
    phases, tiers = _phases(diff)
    ledger = []
    for phase in (each for each in phases if each["buckets"]):
        rest = {
            "name": "unexplained",
            "extra_ns": phase["unexplained_ns"],
            "ci_ns": phase["unexplained_ci_ns"],
        }
        ledger += [
            {"phase": phase["name"], "unit": phase["unit"]} | row
            for row in (*phase["buckets"], rest)
        ]
    rpcs = _within(tiers, "rpcs")
    figures = [
        rpc | change | {"figure": figure}
        for rpc in rpcs
        for figure, change in ({"wait": rpc["wait"]} | rpc["per_rpc"]).items()
    ]
    jobs = [t | job | {"side": s} for t in tiers for s in ("base", "new") for job in t[f"{s}_jobs"]]
    by_tier = {
        "tiers": (f"name {_CHANGE}", _within(tiers, "tiers")),
        "tier_parts": (f"tier name {_CHANGE}", _within(tiers, "parts")),
        "wait": (f"name {_CHANGE}", _within(tiers, "wait")),
        "rpcs": (f"tier name base_per_unit new_per_unit figure {_CHANGE}", figures),
        "server_paths": (f"tier name frames {_CHANGE}", _within(rpcs, "paths")),
        "layers": (f"name tier {_CHANGE} on", _within(tiers, "layers")),
        "helpers": (f"name tier {_CHANGE} on", _within(tiers, "helpers")),
        "helper_waits": (f"name threads tier {_CHANGE}", _within(tiers, "helper_waits")),
        "jobs": (f"side {_JOB}", jobs),
    }
    functions = [
        {"phase": phase["name"], "unit": phase["unit"]} | row
        for phase in phases
        if phase["name"] == diff["functions_phase"]
        for row in diff["functions"]
    ]
    events = [row | {"unit": phases[0]["unit"]} for row in diff["event_counts"] or ()]
    return [
        _table(
            "throughput",
            "name unit base new change_pct ci_pct_low ci_pct_high significant "
            "change_pct_of_average p_welch p_mann_whitney base_runs new_runs runs_needed",
            diff["throughput"],
        ),
        _table("state_changes", "name base new kind nodes roles", diff["state_changes"]),
        _table(
            "phases",
            f"name unit {_CHANGE} unexplained_ns {_LOSS} operations traced_operations coverage",
            (p | p["loss"] | (p["extent"]["new"] if p["extent"] else {}) for p in phases),
        ),
        _table("ledger", f"phase name unit {_CHANGE} loss_points", ledger),
        _table(
            "paths",
            f"phase bucket frames unit {_CHANGE} self_extra_ns inclusive_extra_ns "
            "loss_points waits_for",
            _within(phases, "paths"),
        ),
        _table("counts", f"phase name unit {_COUNT}", _within(phases, "counts")),
        *_if_any("functions", f"phase unit {_FUNCTION}", functions),
        *_if_any("advice", _ADVICE, diff["advice"]),
        *_if_any(
            "call_sites", _SITE_CHANGE, _of_phase(diff, diff["functions_phase"], "call_sites")
        ),
        *_indirect_tables(diff, diff["functions_phase"], _CHANGE),
        *_if_any("event_counts", "event mode unit base new extra ci_low ci_high", events),
        *_tier_tables(tiers, by_tier),
        *_node_tables({side: diff[side]["nodes"] for side in ("base", "new")}),
        *_spread_tables(phases, {"base": "base_spread", "new": "new_spread"}),
        *_cost_tables(document.application),
    ]


def _cost_tables(costs: list[CostDoc]) -> list[ExportTable]:
    columns = "name io_share_pct longer_pct significant node_hours extra_node_hours"
    rows = list(map(as_builtins, costs))
    return _if_any("application", f"{columns} longer_ci_pct_low longer_ci_pct_high", rows)


def study_tables(study: Study, document: StudyDocument) -> list[ExportTable]:
    """The study's own tables, then those of `diff` with a column for the configuration."""
    joined: dict[str, ExportTable] = {}
    for name, comparison in study.comparisons.items():
        for table in diff_tables(diff_document(comparison)):
            earlier = joined[table.title].rows if table.title in joined else []
            rows = [*earlier, *([name, *row] for row in table.rows)]
            joined[table.title] = ExportTable(table.title, ["configuration", *table.columns], rows)
    figures = (
        as_builtins(StudyFigureDoc.of(row.figure, configuration=row.configuration))
        | as_builtins(LossDoc.of(row.loss))
        for row in study.rows
    )
    return [
        _table(
            "study",
            "configuration name unit base new change_pct significant ci_pct_low ci_pct_high "
            "measured_pct predicted_pct crossings_per_second largest_bucket",
            figures,
        ),
        _table(
            "crossing_fit",
            "points ns_per_crossing ci_ns_low ci_ns_high intercept_pct r_squared",
            map(as_builtins, filter(None, [document.crossing_fit])),
        ),
        *joined.values(),
        *_cost_tables(document.application),
    ]


def profile_tables(document: ProfileDocument | ProfileDiffDocument) -> list[ExportTable]:
    profile = as_builtins(document.profile)
    figures = (
        "weight" if "weight" in profile["total"] else "base new extra significant ci_low ci_high"
    )
    return [
        _table("buckets", f"name unit {figures}", _within([profile], "buckets")),
        _table("paths", f"bucket frames unit {figures}", _within([profile], "paths")),
    ]


def means_tables(comparison: MeansComparison) -> list[ExportTable]:
    """With the input's columns, so that `diff --summary` reads it again."""
    pct = "pct_of_average" if comparison.of_average else "pct"
    rows = []
    for each in comparison.rows:
        given = (
            f
            for side in (each.row.base, each.row.new)
            for f in (side.mean, side.deviation, side.count if each.row.has_counts else None)
        )
        better = {True: "higher", False: "lower", None: None}[each.row.higher_is_better]
        rows.append(
            as_builtins(MeanDoc.of(each))
            | dict(zip(FIGURE_COLUMNS, given, strict=True))
            | {"better": better, f"change_{pct}": each.change_pct, f"ci_{pct}": each.ci_pct}
        )
    results = f"change_{pct} ci_{pct}_low ci_{pct}_high p_welch verdict runs_needed"
    return [_table("Throughput", f"name unit better {' '.join(FIGURE_COLUMNS)} {results}", rows)]


def report_tables(document: ReportDocument) -> list[ExportTable]:
    report = as_builtins(document)
    runs = [{"run": at, **run} for at, run in enumerate(report["runs"], 1)]
    phases, tiers = _phases(report)
    rpcs, functions = _within(tiers, "rpcs"), report["functions"] or []
    per_rpc = " ".join(f"{name}_ns" for name in RPC_FIGURES)
    by_tier = {
        "tier_parts": ("tier name ns", _within(tiers, "parts")),
        "rpcs": (f"tier name count wait_ns {per_rpc}", rpcs),
        "server_paths": ("tier name frames self_ns", _within(rpcs, "paths")),
        "layers": ("name tier cpu_ns on", _within(tiers, "layers")),
        "helpers": ("name tier threads cpu_ns runnable_ns wakeups on", _within(tiers, "helpers")),
        "helper_waits": ("name threads tier ns", _within(tiers, "helper_waits")),
        "jobs": (_JOB, _within(tiers, "jobs")),
    }
    of_functions = [
        _table(
            "functions",
            "name module layer mechanism count returns total_ns self_ns blocked_ns p50_ns p99_ns",
            functions,
        ),
        _table(
            "function_calls",
            "name module frames role syscall count total_ns self_ns",
            _within(functions, "calls"),
        ),
        _table(
            "counter_checks", "function counter probed counted agrees", report["counter_checks"]
        ),
    ]
    return [
        _table("runs", "run traced wall_s exit_code failed partial started", runs),
        _table("metrics", "run traced name value unit", _within(runs, "metrics")),
        _table(
            "syscalls",
            "name abi count errors bytes timed total_ns p50_ns p99_ns count_ci_low count_ci_high",
            report["syscalls"] or (),
        ),
        _table(
            "processes",
            f"name threads working_threads {' '.join(THREAD_COUNTERS)}",
            (process | process["counters"] for process in report["processes"]),
        ),
        _table(
            "phases",
            "name unit total_ns seconds operations traced_operations coverage no_ledger_because",
            (phase | (phase["extent"] or {}) for phase in phases),
        ),
        _table("buckets", "phase name unit ns", _within(phases, "buckets")),
        _table("paths", "phase bucket frames unit ns waits_for", _within(phases, "paths")),
        *_tier_tables(tiers, by_tier),
        *_node_tables({report["name"]: report["nodes"]}),
        *_spread_tables(phases, {report["name"]: "spread"}),
        *(of_functions if functions else ()),
        *_if_any("call_sites", _SITE, _of_phase(report, report["sites_phase"], "call_sites")),
        *_indirect_tables(report, report["sites_phase"], "ns ci_ns_low ci_ns_high"),
    ]


def workloads_tables(document: WorkloadsDocument) -> list[ExportTable]:
    marked = {"emulated": document.emulated, "counts_instructions": document.counts_instructions}
    rows = (marked | (row["figure"] or {}) | row for row in as_builtins(document)["costs"])
    change = "name change_pct ci_pct_low ci_pct_high significant"
    columns = f"workload state {change} mitigations place tier {' '.join(marked)}"
    return [_table("costs", columns, rows)]


def sweep_tables(document: SweepDocument) -> list[ExportTable]:
    """Every row says whether it was emulated, as rows get copied without their notes."""
    sweep = as_builtins(document)
    marked = {"emulated": document.emulated, "counts_instructions": document.counts_instructions}
    marks = " ".join(marked)
    states = [
        each | marked | {"state": each["name"], "mechanisms": " ".join(each["mechanisms"])}
        for each in sweep["states"]
    ]
    sums: list[Row] = []
    if added := sweep["additivity"]:
        parts = " + ".join(added["parts"])
        sums = [
            {
                "state": parts,
                "extra_ns": added["parts_ns"],
                "ci_ns": added["parts_ci_ns"],
                "significant": None,
            },
            {
                "state": f"{added['whole']} - ({parts})",
                "extra_ns": added["gap_ns"],
                "ci_ns": added["gap_ci_ns"],
            },
        ]
    change = "unit extra_ns ci_ns_low ci_ns_high significant"
    return [
        _table("costs", f"state mechanisms {change} problem {marks}", states),
        _table("additivity", f"state {change} {marks}", (added | marked | row for row in sums)),
        _table(
            "throughput",
            f"state name unit base new change_pct ci_pct_low ci_pct_high significant {marks}",
            _within(states, "throughput"),
        ),
        _table("paths", f"state bucket frames {change} {marks}", _within(states, "top_paths")),
        ExportTable("notes", ["note"], [[note] for note in document.notes]),
    ]


def trend_tables(document: DatesDocument | ScaleDocument) -> list[ExportTable]:
    series = [each | {"configuration": each["title"]} for each in as_builtins(document)["series"]]
    subject = "configuration name unit"
    if isinstance(document, ScaleDocument):
        loss = "nodes base_runs new_runs base new loss_pct loss_ci_pct_low loss_ci_pct_high"
        return [
            *_if_any(
                "Loss by node count", f"{subject} {loss} significant", _within(series, "points")
            ),
            *_if_any(
                "Growth of the loss",
                f"{subject} loss_points ci_points_low ci_points_high significant",
                [each | each["growth"] for each in series if each["growth"]],
            ),
        ]
    shifts = [
        each
        | shift
        | {"state_changes": describe_changes([StateChange(**c) for c in shift["state_changes"]])}
        for each in series
        for shift in sorted(each["steps"] + each["drifts"], key=itemgetter("index"))
    ]
    events = [
        event
        | {"changed": StateChange(**change).title, "base": change["base"], "new": change["new"]}
        for event in _within(series, "state_changes")
        for change in event["changes"]
    ]
    shift = "kind previous_date date file before after change_pct ci_pct_low ci_pct_high"
    run = "date dated_by file runs value fitted in_control outlier"
    return [
        *_if_any("Steps and drifts", f"{subject} {shift} worse state_changes", shifts),
        *_if_any("State changes", f"{subject} date changed base new", events),
        *_if_any("Runs", f"{subject} {run}", _within(series, "points")),
    ]
