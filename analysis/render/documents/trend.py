"""Both kinds of trend as JSON, and as tables to export."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.render.formats.export import Cell, ExportTable
from kptiprof.analysis.render.views.trend import describe_changes
from kptiprof.analysis.results.trend.dates import DateTrend, Event, Series
from kptiprof.analysis.results.trend.detect import Shift
from kptiprof.analysis.results.trend.groups import Group
from kptiprof.analysis.results.trend.scale import Ladder, ScaleTrend

_Json = dict[str, Any]
_SHIFT_COLUMNS = ("kind", "previous_date", "date", "file", "before", "after", "change_pct")
_RUNG_COLUMNS = ("nodes", "base_runs", "new_runs", "base", "new", "loss_pct")


def dates_document(trend: DateTrend) -> _Json:
    return {"by": "date", "series": [_series(series) for series in trend.series]}


def scale_document(trend: ScaleTrend) -> _Json:
    return {
        "by": "nodes",
        "paired_by": trend.sides.paired_by,
        "base": trend.sides.base_name,
        "new": trend.sides.new_name,
        "state_changes": trend.changes,
        "series": [_ladder(ladder) for ladder in trend.ladders],
    }


def dates_tables(document: _Json) -> list[ExportTable]:
    shifts, events, runs = [], [], []
    for series in document["series"]:
        for shift in sorted(series["steps"] + series["drifts"], key=lambda shift: shift["index"]):
            shifts.append(
                _naming(series)
                | {column: shift[column] for column in _SHIFT_COLUMNS}
                | _bounds("ci_pct", shift["ci_pct"])
                | {
                    "worse": shift["worse"],
                    "state_changes": describe_changes(shift["state_changes"]),
                }
            )
        events += [
            _naming(series)
            | {
                "date": event["date"],
                "changed": change.title,
                "base": change.base,
                "new": change.new,
            }
            for event in series["state_changes"]
            for change in event["changes"]
        ]
        runs += [_naming(series) | point for point in series["points"]]
    tables = {"Steps and drifts": shifts, "State changes": events, "Runs": runs}
    return [_table(title, rows) for title, rows in tables.items()]


def scale_tables(document: _Json) -> list[ExportTable]:
    losses = [
        _naming(series)
        | {column: point[column] for column in _RUNG_COLUMNS}
        | _bounds("loss_ci_pct", point["loss_ci_pct"])
        | {"significant": point["significant"]}
        for series in document["series"]
        for point in series["points"]
    ]
    growths = [
        _naming(series)
        | {"loss_points": growth.loss_points}
        | _bounds("ci_points", growth.ci_points)
        | {"significant": growth.significant}
        for series in document["series"]
        if (growth := series["growth"])
    ]
    return [_table("Loss by node count", losses), _table("Growth of the loss", growths)]


def _table(title: str, rows: Sequence[Mapping[str, Cell]]) -> ExportTable:
    return ExportTable(title, list(rows[0]) if rows else [], [list(row.values()) for row in rows])


def _naming(series: _Json) -> dict[str, Cell]:
    return {"configuration": series["title"], "name": series["name"], "unit": series["unit"]}


def _bounds(name: str, interval: tuple[float, float] | None) -> dict[str, Cell]:
    return dict(zip((f"{name}_low", f"{name}_high"), interval or (None, None), strict=True))


def _subject(group: Group, metric: Metric) -> _Json:
    return {
        "name": metric.name,
        "unit": metric.unit,
        "higher_is_better": metric.higher_is_better,
        "title": group.title,
        "configuration": group.configuration,
    }


def _series(series: Series) -> _Json:
    found = series.detection
    verdict = " and ".join(sorted({shift.kind for shift in series.shifts}, reverse=True))
    return {
        **_subject(series.group, series.metric),
        "verdict": (verdict or "flat") if found else "too few runs",
        "noise_pct": found and found.noise_pct,
        "detectable_pct": found and found.detectable_pct,
        "control": found and found.control,
        "steps": [_shift(series, shift) for shift in series.shifts if shift.kind == "step"],
        "drifts": [_shift(series, shift) for shift in series.shifts if shift.kind == "drift"],
        "state_changes": [_event(series, event) for event in series.events],
        "points": [
            {
                "date": _date(series, position),
                "dated_by": point.run.dated_by,
                "file": str(point.run.path),
                "runs": point.runs,
                "value": point.value,
                "fitted": found and found.fitted[position],
                "in_control": found and found.control.low <= point.value <= found.control.high,
                "outlier": found and position in found.outliers,
            }
            for position, point in enumerate(series.points)
        ],
    }


def _shift(series: Series, shift: Shift) -> _Json:
    return {
        "kind": shift.kind,
        "index": shift.end,
        "date": _date(series, shift.end),
        "file": str(series.points[shift.end].run.path),
        "previous_index": shift.start,
        "previous_date": _date(series, shift.start),
        "index_range": (shift.earliest, shift.latest) if shift.kind == "step" else None,
        "before": shift.before,
        "after": shift.after,
        "change_pct": shift.change_pct,
        "ci_pct": shift.ci_pct,
        "worse": series.is_worse(shift),
        "shape_clear": shift.shape_clear,
        "state_changes": [
            c for event in series.events if event.meets(shift) for c in event.changes
        ],
    }


def _event(series: Series, event: Event) -> _Json:
    change = series.across(event)
    return {
        "index": event.position,
        "date": _date(series, event.position),
        "changes": event.changes,
        "change_pct": change and change.change_pct,
        "ci_pct": change and change.ci_pct,
        "significant": change and change.significant,
    }


def _date(series: Series, position: int) -> str:
    return series.points[position].when.isoformat(timespec="seconds")


def _ladder(ladder: Ladder) -> _Json:
    return {
        **_subject(ladder.group, ladder.metric),
        "points": [
            {
                "nodes": rung.nodes,
                "loss_pct": rung.loss_pct,
                "loss_ci_pct": rung.loss_ci_pct,
                "across_boots": rung.across_boots,
                **asdict(rung.change),
            }
            for rung in ladder.rungs
        ],
        "growth": ladder.growth,
        "per_doubling": ladder.per_doubling,
    }
