"""The documents of `kptiprof sweep` and `kptiprof estimate`."""

from typing import Annotated

from kptiprof.analysis.render.documents.declared import (
    At,
    Declared,
    Document,
    Range95,
    Real,
    Tested,
)
from kptiprof.analysis.render.documents.ledger import (
    BucketDoc,
    NamedTimeDoc,
    PathDoc,
    bucket_docs,
    path_docs,
)
from kptiprof.analysis.render.documents.parts import (
    SideDoc,
    StateChangeDoc,
    ThroughputDoc,
    TimesDoc,
    VerdictDoc,
    side_fields,
    verdict_doc,
)
from kptiprof.analysis.render.prose.estimate import estimate_notes, estimate_sentences, unseen_costs
from kptiprof.analysis.render.prose.results import sweep_notes
from kptiprof.analysis.render.prose.sweep import sweep_sentences
from kptiprof.analysis.render.prose.workloads import workloads_notes, workloads_sentences
from kptiprof.analysis.results.estimate.bounds import Estimate
from kptiprof.analysis.results.estimate.prediction import Prediction
from kptiprof.analysis.results.sweep.checks import switched_state
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult
from kptiprof.analysis.results.sweep.workloads import WorkloadsResult
from kptiprof.tracer.recording.sweep_folder import State


class RoleCostDoc(TimesDoc):
    role: str
    buckets: list[NamedTimeDoc]


class SweptStateDoc(SideDoc):
    folder: str
    asked: Annotated[State, At("state")]
    rounds: int
    took_effect: bool | None
    problem: str | None
    active: list[str] | None
    mechanisms: list[str]
    state_changes: list[StateChangeDoc]
    verdict: VerdictDoc | None
    slower: Tested
    throughput: Annotated[list[ThroughputDoc], At("figures")]
    unit: Annotated[str | None, At("ledger.unit")]
    base_ns: Annotated[Real, At("ledger.base")]
    extra_ns: Annotated[Real, At("ledger.extra")]
    ci_ns: Annotated[Range95, At("ledger.ci")]
    significant: Annotated[Tested, At("ledger.significant")]
    unexplained_ns: Annotated[Real, At("ledger.unexplained.extra")]
    unexplained_ci_ns: Annotated[Range95, At("ledger.unexplained.ci")]
    buckets: list[BucketDoc] | None
    top_paths: list[PathDoc]
    roles: list[RoleCostDoc]


class AdditivityDoc(Declared):
    whole: str
    parts: list[str]
    only_in_whole: list[str]
    unit: str
    whole_ns: float
    parts_ns: Annotated[float, At("of_parts.extra")]
    parts_ci_ns: Annotated[Range95, At("of_parts.ci")]
    gap_ns: Annotated[float, At("gap.extra")]
    gap_ci_ns: Annotated[Range95, At("gap.ci")]
    significant: Annotated[Tested, At("gap.significant")]


class SweepDocument(Document):
    """kptiprof sweep"""

    summary: str
    folder: str
    mode: Annotated[str, At("sweep.mode")]
    command: Annotated[list[str], At("sweep.command")]
    rounds: Annotated[int, At("sweep.rounds")]
    finished: bool
    emulated: bool
    counts_instructions: bool
    baseline: SweptStateDoc
    states: list[SweptStateDoc]
    additivity: AdditivityDoc | None
    notes: list[str]


class WorkloadCostDoc(Declared):
    workload: str
    state: Annotated[str, At("result.state.name")]
    figure: ThroughputDoc | None
    slower: Tested
    mitigations: Annotated[list[str] | None, At("result.verdict.mitigations")]
    place: Annotated[str | None, At("result.verdict.place")]
    tier: Annotated[str | None, At("result.verdict.tier")]


class WorkloadDoc(Declared):
    name: str
    sweep: SweepDocument


class WorkloadsDocument(Document):
    """kptiprof sweep --workload"""

    summary: str
    finished: bool
    emulated: Annotated[bool, At("first.emulated")]
    counts_instructions: Annotated[bool, At("first.counts_instructions")]
    costs: list[WorkloadCostDoc]
    workloads: list[WorkloadDoc]
    notes: list[str]


class BoundsDoc(Declared):
    lower_ns: float
    own_code_ns: float
    upper_ns: float
    lower_pct: float
    upper_pct: float
    floor_ns: float
    ceiling_ns: float


class MechanismBoundsDoc(BoundsDoc):
    key: str
    name: str
    status: str


class PredictionDoc(Declared):
    state: str
    baseline: str
    mechanisms: list[str]
    not_covered: list[str]
    significant: Annotated[Tested, At("swept.significant")]
    extra_ns: float
    interval_ns: Range95
    loss_pct: float
    interval_pct: Range95


class RoleEstimateDoc(Declared):
    role: str
    mechanisms: list[str]
    cpu_ns: float
    lower_ns: float
    upper_ns: float
    lower_pct: float
    upper_pct: float


class ServerEstimateDoc(Declared):
    roles: list[RoleEstimateDoc]
    loss_pct: Range95


class EstimateDocument(BoundsDoc, SideDoc, Document):
    """kptiprof estimate"""

    summary: str
    unit: str
    time_ns: float
    cpu_lower_ns: float
    mechanisms: list[MechanismBoundsDoc]
    servers: ServerEstimateDoc | None
    prediction: PredictionDoc | None
    unseen: list[str]
    notes: list[str]


def _state_doc(result: StateResult) -> SweptStateDoc:
    side, ledger = result.side, result.ledger
    host = switched_state(result.state, side)
    return SweptStateDoc.of(
        result,
        **side_fields(side) | {"name": result.state.name},
        folder=side.name,
        rounds=len(side.recordings),
        took_effect=result.problem is None if side.usable else None,
        active=host and sorted(host.active),
        roles=result.roles,
        verdict=result.verdict and verdict_doc(result.verdict),
        buckets=ledger and bucket_docs(ledger),
        top_paths=path_docs(ledger, result.top_paths) if ledger else [],
    )


def sweep_document(result: SweepResult) -> SweepDocument:
    sums = result.additivity
    return SweepDocument.of(
        result,
        summary=" ".join(filter(None, sweep_sentences(result))),
        baseline=_state_doc(result.baseline),
        states=list(map(_state_doc, result.states)),
        additivity=sums and AdditivityDoc.of(sums, whole_ns=sums.of_parts.extra + sums.gap.extra),
        notes=sweep_notes(result),
    )


def workloads_document(result: WorkloadsResult) -> WorkloadsDocument:
    return WorkloadsDocument.of(
        result,
        summary=" ".join(filter(None, workloads_sentences(result))),
        workloads=[
            WorkloadDoc.of(name=n, sweep=sweep_document(each)) for n, each in result.sweeps.items()
        ],
        notes=workloads_notes(result),
    )


def estimate_document(estimate: Estimate, prediction: Prediction | None) -> EstimateDocument:
    subject = estimate.subject
    return EstimateDocument.of(
        estimate.total,
        **side_fields(subject.side),
        summary=" ".join(filter(None, estimate_sentences(estimate, prediction))),
        unit=subject.unit,
        time_ns=subject.time_ns,
        cpu_lower_ns=estimate.cpu_lower_ns,
        mechanisms=estimate.mechanisms,
        servers=estimate.servers,
        prediction=prediction,
        unseen=list(unseen_costs(estimate)),
        notes=list(estimate_notes(estimate, prediction)),
    )
