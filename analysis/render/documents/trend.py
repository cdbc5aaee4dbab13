"""The documents of `kptiprof trend`."""

from typing import Annotated, Literal

from kptiprof.analysis.render.documents.declared import (
    At,
    Declared,
    Document,
    Range95,
    Real,
    Tested,
)
from kptiprof.analysis.render.documents.parts import ChangeDoc, StateChangeDoc
from kptiprof.analysis.results.trend.dates import DateTrend, Series
from kptiprof.analysis.results.trend.detect import Shift
from kptiprof.analysis.results.trend.load import Loaded
from kptiprof.analysis.results.trend.scale import Rung, ScaleTrend


class LeftOutDoc(Declared):
    path: str
    reason: str
    detail: str


class TrendDocument(Document):
    left_out: list[LeftOutDoc]
    warnings: list[str]
    notes: list[str]


class SubjectDoc(Declared):
    name: Annotated[str, At("metric.name")]
    unit: Annotated[str, At("metric.unit")]
    higher_is_better: Annotated[bool, At("metric.higher_is_better")]
    title: Annotated[str, At("group.title")]
    configuration: Annotated[dict[str, float | str], At("group.configuration")]


class ControlDoc(Declared):
    low: float
    centre: float
    high: float
    points: int


class ShiftDoc(Declared):
    kind: Literal["step", "drift"]
    index: Annotated[int, At("end")]
    date: str
    file: str
    previous_index: Annotated[int, At("start")]
    previous_date: str
    index_range: tuple[int, int] | None
    before: float
    after: float
    change_pct: float
    ci_pct: Range95
    worse: bool
    shape_clear: bool
    state_changes: list[StateChangeDoc]


class StateEventDoc(Declared):
    index: int
    date: str
    changes: list[StateChangeDoc]
    change_pct: Real
    ci_pct: Range95
    significant: Tested


class DatedDoc(Declared):
    date: str
    dated_by: Annotated[str, At("run.dated_by")]
    file: Annotated[str, At("run.path")]
    runs: int
    value: float
    fitted: Real
    in_control: bool | None
    outlier: bool | None


class SeriesDoc(SubjectDoc):
    verdict: str
    noise_pct: Annotated[Real, At("detection.noise_pct")]
    detectable_pct: Annotated[Real, At("detection.detectable_pct")]
    control: Annotated[ControlDoc | None, At("detection.control")]
    steps: list[ShiftDoc]
    drifts: list[ShiftDoc]
    state_changes: list[StateEventDoc]
    points: list[DatedDoc]


class DatesDocument(TrendDocument):
    """kptiprof trend"""

    by: Literal["date"]
    series: list[SeriesDoc]


class RungDoc(ChangeDoc):
    nodes: int
    loss_pct: float
    loss_ci_pct: Range95
    across_boots: bool


class GrowthDoc(Declared):
    loss_points: Annotated[float, At("extra")]
    ci_points: Annotated[Range95, At("ci")]
    significant: Tested


class LineDoc(Declared):
    slope: float
    intercept: float
    points: int
    slope_ci: Range95
    intercept_ci: Range95
    r_squared: Real
    p: Real


class LadderDoc(SubjectDoc):
    points: list[RungDoc]
    growth: GrowthDoc | None
    per_doubling: LineDoc | None


class ScaleDocument(TrendDocument):
    """kptiprof trend --by nodes"""

    by: Literal["nodes"]
    paired_by: str
    base: str
    new: str
    state_changes: list[StateChangeDoc]
    series: list[LadderDoc]


def dates_document(trend: DateTrend, loaded: Loaded, notes: list[str]) -> DatesDocument:
    return DatesDocument.of(loaded, by="date", series=list(map(_series, trend.series)), notes=notes)


def scale_document(trend: ScaleTrend, loaded: Loaded, notes: list[str]) -> ScaleDocument:
    return ScaleDocument.of(
        loaded,
        by="nodes",
        paired_by=trend.sides.paired_by,
        base=trend.sides.base_name,
        new=trend.sides.new_name,
        state_changes=trend.changes,
        series=[LadderDoc.of(each, points=list(map(_rung, each.rungs))) for each in trend.ladders],
        notes=notes,
    )


def _rung(rung: Rung) -> RungDoc:
    loss = {"loss_pct": rung.loss_pct, "loss_ci_pct": rung.loss_ci_pct}
    return RungDoc.of(rung.change, **loss, nodes=rung.nodes, across_boots=rung.across_boots)


def _series(series: Series) -> SeriesDoc:
    found = series.detection
    kinds = " and ".join(sorted({shift.kind for shift in series.shifts}, reverse=True))
    return SeriesDoc.of(
        series,
        verdict=(kinds or "flat") if found else "too few runs",
        steps=[_shift(series, shift) for shift in series.shifts if shift.kind == "step"],
        drifts=[_shift(series, shift) for shift in series.shifts if shift.kind == "drift"],
        state_changes=[
            StateEventDoc.of(
                series.across(each),
                index=each.position,
                date=_date(series, each.position),
                changes=each.changes,
            )
            for each in series.events
        ],
        points=[
            DatedDoc.of(
                point,
                date=_date(series, position),
                fitted=found and found.fitted[position],
                in_control=found and found.control.low <= point.value <= found.control.high,
                outlier=found and position in found.outliers,
            )
            for position, point in enumerate(series.points)
        ],
    )


def _shift(series: Series, shift: Shift) -> ShiftDoc:
    return ShiftDoc.of(
        shift,
        date=_date(series, shift.end),
        file=series.points[shift.end].run.path,
        previous_date=_date(series, shift.start),
        index_range=(shift.earliest, shift.latest) if shift.kind == "step" else None,
        worse=series.is_worse(shift),
        state_changes=[c for event in series.events if event.meets(shift) for c in event.changes],
    )


def _date(series: Series, position: int) -> str:
    return series.points[position].when.isoformat(timespec="seconds")
