"""The call sites, as `report` and `diff` both list them."""

from typing import Annotated, Literal

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.render.documents.declared import At, Declared, Range95, Real, Tested
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.indirect_calls import IndirectCall, compare_indirect_calls
from kptiprof.analysis.results.sites import SiteOverview


class NamedSiteDoc(Declared):
    frames: list[str]
    syscall: str
    process: str
    samples: float


class CallSiteDoc(NamedSiteDoc):
    count: Annotated[float, At("count.new")]
    count_ci: Annotated[Range95, At("count.ci")]
    share: float
    total_ns: Annotated[float, At("inside_ns")]
    crossing_ns: Annotated[float, At("crossing.new")]
    bytes_per_call: Annotated[Real, At("size.new")]


class CallSiteChangeDoc(NamedSiteDoc):
    base_count: Annotated[float, At("count.base")]
    new_count: Annotated[float, At("count.new")]
    base_bytes_per_call: Annotated[Real, At("size.base")]
    new_bytes_per_call: Annotated[Real, At("size.new")]
    base_ns: Annotated[float, At("time.base")]
    new_ns: Annotated[float, At("time.new")]
    extra_ns: Annotated[float, At("time.extra")]
    ci_ns: Annotated[Range95, At("time.ci")]
    significant: Annotated[Tested, At("time.significant")]
    crossing_extra_ns: Annotated[float, At("crossing.extra")]


class TargetDoc(Declared):
    name: str
    module: str | None
    share: float


class ConversionDoc(Declared):
    form: str
    targets: list[str]
    gain_ns: Annotated[float, At("gain.extra")]
    gain_ci_ns: Annotated[Range95, At("gain.ci")]
    gain_pct: Annotated[Real, At("gain_pct.extra")]
    gain_ci_pct: Annotated[Range95, At("gain_pct.ci")]
    role_cpu_pct: float


class IndirectSiteDoc(Declared):
    caller: str
    kind: Literal["call", "return"]
    role: str
    module: str | None
    offset: int | None
    is_tail_call: bool
    line: str | None
    inlined: str | None
    samples: float
    targets: list[TargetDoc] | None
    conversion: ConversionDoc | None
    ci_ns: Annotated[Range95, At("ci")]


class IndirectTimeDoc(IndirectSiteDoc):
    ns: Annotated[float, At("new")]


class IndirectChangeDoc(IndirectSiteDoc):
    base_ns: Annotated[float, At("base")]
    new_ns: Annotated[float, At("new")]
    extra_ns: Annotated[float, At("extra")]
    significant: Tested


def indirect_change_docs(
    comparison: Comparison, phase: PhaseLedger | None
) -> list[IndirectChangeDoc]:
    rows = compare_indirect_calls(phase, comparison.new.debuginfo).rows if phase else []
    return [IndirectChangeDoc.of(row, **_indirect_fields(row)) for row in rows]


def indirect_time_docs(sites: SiteOverview) -> list[IndirectTimeDoc]:
    return [IndirectTimeDoc.of(row, **_indirect_fields(row)) for row in sites.indirect_calls.rows]


def _indirect_fields(row: IndirectCall) -> dict[str, object]:
    source = row.source
    targets = [TargetDoc.of(each, module=each.module or None) for each in row.targets]
    return {
        "module": row.module or None,
        "line": source and str(source),
        "inlined": source.function if source and source.function != row.caller else None,
        "targets": targets or None,
    }
