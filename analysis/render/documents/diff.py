"""The documents of `kptiprof diff`."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal

from kptiprof.analysis.cluster.names import CLIENT
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.functions import FunctionTable
from kptiprof.analysis.render.documents.declared import (
    At,
    Declared,
    Document,
    Range95,
    Real,
    Tested,
)
from kptiprof.analysis.render.documents.ledger import CountDoc, PhaseDoc, phase_doc
from kptiprof.analysis.render.documents.parts import (
    DeltaDoc,
    NamedDoc,
    SideDoc,
    StateChangeDoc,
    ThroughputDoc,
    TracingCostDoc,
    VerdictDoc,
    side_fields,
    verdict_doc,
)
from kptiprof.analysis.render.documents.sites import (
    CallSiteChangeDoc,
    IndirectChangeDoc,
    indirect_change_docs,
)
from kptiprof.analysis.render.prose.advice import action, confirmation, security
from kptiprof.analysis.render.prose.caveats import comparison_notes, unmeasured_thunks
from kptiprof.analysis.render.prose.probes import silence_warning
from kptiprof.analysis.render.prose.results import (
    means_notes,
    profile_comparison_notes,
    study_notes,
)
from kptiprof.analysis.render.shell import one_line
from kptiprof.analysis.results.advice import advise
from kptiprof.analysis.results.advice.model import Advice, FewerCalls, Setting
from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.call_sites import compare_call_sites
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.functions import functions_of, profile_functions
from kptiprof.analysis.results.means import MeansComparison
from kptiprof.analysis.results.profiles import ProfileComparison
from kptiprof.analysis.results.study import Study
from kptiprof.analysis.runs.throughput import timing_runs
from kptiprof.analysis.runs.trials import by_boot
from kptiprof.analysis.stats.delta import interval
from kptiprof.analysis.stats.gate import Gate
from kptiprof.analysis.verdict.model import Verdict


class EventDoc(DeltaDoc):
    event: str
    mode: str
    coverage: float


class FunctionChangeDoc(Declared):
    name: str
    module: str | None
    role: str
    base_self_ns: Annotated[float, At("own.base")]
    new_self_ns: Annotated[float, At("own.new")]
    self_extra_ns: Annotated[float, At("own.extra")]
    self_ci_ns: Annotated[Range95, At("own.ci")]
    significant: Annotated[Tested, At("own.significant")]
    inclusive_extra_ns: Annotated[float, At("inclusive.extra")]
    inclusive_ci_ns: Annotated[Range95, At("inclusive.ci")]
    only_in: Literal["base", "new"] | None
    was: str | None
    moved_ns: float


class AdviceDoc(Declared):
    kind: str
    action: str
    gain_pct: Annotated[float, At("gain.pct")]
    ci_pct: Annotated[Range95, At("gain.ci")]
    measured: Annotated[bool, At("gain.is_measured")]
    security: str | None
    confirm: str
    side: Literal["base", "new"]
    add_parameters: list[str]
    remove_parameters: list[str]
    nodes: str | None
    syscall: str | None
    frames: list[str]
    factor: int | None
    request_bytes: Real


class CrossingFitDoc(Declared):
    points: int
    ns_per_crossing: Annotated[float, At("slope.extra")]
    ci_ns: Annotated[Range95, At("slope.ci")]
    intercept_pct: float
    intercept_ci_pct: Range95
    r_squared: Real
    significant: Tested


class CostDoc(Declared):
    name: str
    io_share_pct: float
    longer_pct: Annotated[float, At("longer_pct.extra")]
    longer_ci_pct: Range95
    significant: Annotated[Tested, At("longer_pct.significant")]
    node_hours: Real
    extra_node_hours: Annotated[Real, At("extra_node_hours.extra")]
    extra_node_hours_ci: Range95


class BreachDoc(Declared):
    name: str
    change_pct: Real
    significant: Annotated[Tested, At("change.significant")]
    direction_known: bool
    runs_needed: Annotated[int | None, At("change.runs_needed")]


class GateDoc(Declared):
    limit_pct: float
    passed: bool
    figures: int
    failures: list[BreachDoc]
    within_noise: list[BreachDoc]
    undecided: list[str]
    missing: list[str]


class SidesDoc(Declared):
    verdict: VerdictDoc
    base: SideDoc
    new: SideDoc
    state_changes: list[StateChangeDoc]
    crossing_fit: CrossingFitDoc | None
    notes: list[str]


class ComparisonDoc(SidesDoc):
    tested_across: Literal["boots", "runs"]
    event_counts: list[EventDoc] | None
    unmeasured_thunks: list[str]
    advice: list[AdviceDoc]


class DiffDocument(ComparisonDoc, Document):
    """kptiprof diff, of two recordings"""

    throughput: list[ThroughputDoc]
    phases: list[PhaseDoc]
    functions_phase: str | None
    functions: list[FunctionChangeDoc]
    call_sites: list[CallSiteChangeDoc] | None
    indirect_calls: list[IndirectChangeDoc]
    tracing_costs: list[TracingCostDoc]
    application: list[CostDoc]
    gate: GateDoc | None


class ConfigurationDoc(ComparisonDoc):
    name: str
    tool: str | None
    parameters: dict[str, float | str]


class StudyFigureDoc(ThroughputDoc):
    configuration: str


class StudyPhaseDoc(PhaseDoc):
    configuration: str


class StudyDocument(SidesDoc, Document):
    """kptiprof diff, of folders with several configurations"""

    configurations: list[ConfigurationDoc]
    throughput: list[StudyFigureDoc]
    phases: list[StudyPhaseDoc]
    application: list[CostDoc]
    gate: GateDoc | None


class ProfilePathDoc(DeltaDoc):
    frames: list[str]
    bucket: str


class ProfileLedgerDoc(Declared):
    event: str | None
    unit: str
    total: DeltaDoc
    buckets: list[CountDoc]
    paths: list[ProfilePathDoc]


class ProfileDiffDocument(Document):
    """kptiprof diff, of imported profiles"""

    verdict: VerdictDoc
    base: Annotated[NamedDoc, At("base.side")]
    new: Annotated[NamedDoc, At("new.side")]
    throughput: None
    state_changes: list[StateChangeDoc]
    profile: ProfileLedgerDoc
    functions: list[FunctionChangeDoc]
    phases: None
    notes: list[str]


class MeanDoc(Declared):
    name: str
    unit: Annotated[str, At("row.unit")]
    base: Annotated[float, At("change.base")]
    new: Annotated[float, At("change.new")]
    change_pct: Real
    ci_pct: Range95
    significant: Annotated[Tested, At("change.significant")]
    verdict: Literal["worse", "better", "different", "within noise", "cannot tell"]
    higher_is_better: Annotated[bool | None, At("row.higher_is_better")]
    change_pct_of_before: Annotated[Real, At("change.change_pct")]
    change_pct_of_average: Annotated[Real, At("change.change_pct_of_average")]
    p_welch: Annotated[Real, At("change.p_welch")]
    base_runs: Annotated[int | None, At("row.base_runs")]
    new_runs: Annotated[int | None, At("row.new_runs")]
    runs_needed: Annotated[int | None, At("change.runs_needed")]
    labels: Annotated[dict[str, str], At("row.labels")]
    line: Annotated[int, At("row.line")]


class MeansDocument(Document):
    """kptiprof diff --summary"""

    relative_to: Literal["average", "before"]
    throughput: Annotated[list[MeanDoc], At("rows")]
    state_changes: list[StateChangeDoc]
    phases: list[PhaseDoc]
    notes: list[str]
    gate: GateDoc | None


def _cost_doc(cost: ApplicationCost) -> CostDoc:
    """An interval that reaches a loss of all the throughput has no upper end."""
    longer, hours = (e.ci and interval(*e.ci) for e in (cost.longer_pct, cost.extra_node_hours))
    return CostDoc.of(cost, longer_ci_pct=longer, extra_node_hours_ci=hours)


def _shared(
    result: Comparison | Study, costs: Sequence[ApplicationCost], gate: Gate | None
) -> dict[str, Any]:
    fit = result.crossing_fit
    return {
        "verdict": verdict_doc(result.verdict),
        "base": side_fields(result.base),
        "new": side_fields(result.new),
        "crossing_fit": fit
        and CrossingFitDoc.of(fit, significant=fit.slope.significant if fit.is_tested else None),
        "application": list(map(_cost_doc, costs)),
        "gate": gate,
    }


def _function_docs(table: FunctionTable) -> list[FunctionChangeDoc]:
    return [FunctionChangeDoc.of(row, role=row.role or CLIENT) for row in table.rows]


def _advice_doc(advice: Advice, comparison: Comparison) -> AdviceDoc:
    setting = advice if isinstance(advice, Setting) else None
    calls = advice if isinstance(advice, FewerCalls) else None
    return AdviceDoc.of(
        advice,
        action=action(advice),
        security=security(advice),
        confirm=one_line(confirmation(advice)),
        side="new" if advice.side is comparison.new else "base",
        add_parameters=list(setting.lever.parameters) if setting else [],
        remove_parameters=list(setting.lever.removes) if setting else [],
        nodes=(setting and setting.nodes) or None,
        syscall=calls and calls.syscall,
        frames=list(calls.frames) if calls else [],
        factor=calls and calls.factor,
        request_bytes=calls and calls.request_bytes,
    )


def diff_document(
    comparison: Comparison,
    costs: Sequence[ApplicationCost] = (),
    gate: Gate | None = None,
    chosen: PhaseLedger | None = None,
) -> DiffDocument:
    """The functions are those of the `chosen` phase, or else of the verdict's."""
    sides, chosen = (comparison.base, comparison.new), chosen or comparison.leading_phase
    return DiffDocument.of(
        comparison,
        **_shared(comparison, costs, gate),
        tested_across="boots" if by_boot(*timing_runs(*sides)) else "runs",
        phases=list(map(phase_doc, comparison.phases)),
        functions_phase=chosen and chosen.name,
        functions=_function_docs(functions_of(chosen)) if chosen else [],
        advice=[_advice_doc(each, comparison) for each in advise(comparison)],
        call_sites=chosen and compare_call_sites(chosen),
        indirect_calls=indirect_change_docs(comparison, chosen),
        event_counts=comparison.events.rows or None,
        unmeasured_thunks=unmeasured_thunks(*sides),
        notes=with_warning(comparison.verdict, comparison_notes(comparison)),
    )


def study_document(
    study: Study, costs: Sequence[ApplicationCost] = (), gate: Gate | None = None
) -> StudyDocument:
    parts = {name: diff_document(each) for name, each in study.comparisons.items()}

    def from_all(
        kind: type[Declared], rows: Callable[[DiffDocument], Sequence[Declared]]
    ) -> object:
        return [kind.copy(row, configuration=name) for name, e in parts.items() for row in rows(e)]

    return StudyDocument.of(
        study,
        **_shared(study, costs, gate),
        configurations=[
            ConfigurationDoc.copy(
                parts[e.name], name=e.name, tool=e.tool or None, parameters=e.settings
            )
            for e in study.configurations
            if e.name in parts
        ],
        throughput=from_all(StudyFigureDoc, attrgetter("throughput")),
        phases=from_all(StudyPhaseDoc, attrgetter("phases")),
        notes=with_warning(study.verdict, study_notes(study)),
    )


def with_warning(verdict: Verdict, notes: list[str]) -> list[str]:
    """A program that reads only the notes must hear of a silent probe too."""
    return [*filter(None, [silence_warning(verdict.silent)]), *notes]


def profile_diff_document(result: ProfileComparison) -> ProfileDiffDocument:
    sampling, ledger = result.base.sampling, result.ledger
    return ProfileDiffDocument.of(
        result,
        verdict=verdict_doc(result.verdict),
        profile=ProfileLedgerDoc.of(
            ledger, event=sampling.event or None, unit=sampling.unit, total=ledger
        ),
        functions=_function_docs(profile_functions(result.base, result.new)),
        throughput=None,
        phases=None,
        notes=profile_comparison_notes(result),
    )


def means_document(comparison: MeansComparison, gate: Gate | None) -> MeansDocument:
    return MeansDocument.of(
        comparison,
        relative_to="average" if comparison.of_average else "before",
        state_changes=[],
        phases=[],
        notes=means_notes(comparison),
        gate=gate,
    )
