"""The documents of `kptiprof report`."""

from typing import Annotated

from kptiprof.analysis.cluster.nodes import syscalls_by_node
from kptiprof.analysis.render.documents.declared import At, Declared, Document, Range95, Real
from kptiprof.analysis.render.documents.host import FigureDoc, HostDoc, host_fields
from kptiprof.analysis.render.documents.parts import (
    ExtentDoc,
    JobDoc,
    NamedDoc,
    RecordedDoc,
    SpreadDoc,
    TracingCostDoc,
    side_fields,
)
from kptiprof.analysis.render.documents.sites import (
    CallSiteDoc,
    IndirectTimeDoc,
    indirect_time_docs,
)
from kptiprof.analysis.render.prose.caveats import profile_notes
from kptiprof.analysis.render.prose.losses import describe_fallbacks
from kptiprof.analysis.render.prose.phases import OBSTACLES
from kptiprof.analysis.render.prose.probes import split_notes
from kptiprof.analysis.render.prose.results import overview_notes, overview_warning
from kptiprof.analysis.results.overview import Breakdown, Overview, shown_runs
from kptiprof.analysis.results.profiles import ProfileOverview
from kptiprof.analysis.results.sites import SiteOverview
from kptiprof.analysis.runs.gaps import gaps_of
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import metrics_of
from kptiprof.tracer.recording.gaps import FUNCTIONS, SYSCALLS
from kptiprof.tracer.recording.manifest import Calibration


class RunDoc(Declared):
    wall_s: Annotated[Real, At("run.wall_s")]
    exit_code: Annotated[int | None, At("run.exit_code")]
    traced: Annotated[bool, At("run.traced")]
    partial: Annotated[bool, At("run.partial")]
    failed: bool
    failure: str | None
    started: Annotated[str | None, At("run.started")]
    absent: list[str]
    backend: Annotated[str | None, At("capture.backend")]
    event: Annotated[str | None, At("capture.event")]
    calibration: Annotated[Calibration | None, At("capture.calibration")]
    metrics: list[FigureDoc]


class BinDoc(Declared):
    from_ns: float
    count: float


class TimedDoc(Declared):
    name: str
    count: Real
    total_ns: Real
    p50_ns: Real
    p99_ns: Real
    latency: list[BinDoc]


class SyscallDoc(TimedDoc):
    abi: str
    errors: Real
    bytes: Real
    timed: Real
    count_ci: Range95


class CallDoc(Declared):
    frames: list[str]
    role: str
    syscall: str
    count: float
    total_ns: Real
    self_ns: Real


class CallerDoc(Declared):
    name: str
    samples: int
    share: float


class FunctionDoc(TimedDoc):
    module: str
    layer: str | None
    mechanism: str
    returns: Real
    self_ns: Real
    blocked_ns: Real
    calls: list[CallDoc]
    callers: list[CallerDoc]


class CounterCheckDoc(Declared):
    function: str
    counter: str
    probed: int
    counted: int
    agrees: bool


class EventCountDoc(Declared):
    event: str
    mode: str
    count: float
    coverage: float


class ProcessDoc(Declared):
    name: str
    threads: float
    working_threads: float
    counters: dict[str, Real]


class BucketTimeDoc(Declared):
    name: str
    ns: float


class PathTimeDoc(Declared):
    frames: list[str]
    bucket: str
    ns: float
    waits_for: str | None


class TierTimeDoc(BucketTimeDoc):
    tier: str | None


class WaitTimeDoc(TierTimeDoc):
    threads: str


class LayerTimeDoc(Declared):
    name: str
    tier: str | None
    on: str | None
    cpu_ns: Annotated[float, At("ns")]


class HelperDoc(Declared):
    name: str
    tier: str | None
    on: str | None
    threads: float
    cpu_ns: float
    runnable_ns: Real
    wakeups: Real


class SelfTimeDoc(Declared):
    frames: list[str]
    self_ns: Annotated[float, At("ns")]


class RpcTimeDoc(Declared):
    name: str
    tier: str
    count: float
    matched_by: list[str]
    wait_ns: Real
    round_trip_ns: Annotated[Real, At("per_rpc.round_trip")]
    client_ns: Annotated[Real, At("per_rpc.client")]
    network_ns: Annotated[Real, At("per_rpc.network")]
    queue_ns: Annotated[Real, At("per_rpc.queue")]
    handling_ns: Annotated[Real, At("per_rpc.handling")]
    storage_ns: Annotated[Real, At("per_rpc.storage")]
    paths: list[SelfTimeDoc]


class ServerTimeDoc(Declared):
    role: str
    rpc: str | None
    count: float
    total_ns: float
    buckets: list[BucketTimeDoc]


class TierTimesDoc(Declared):
    protocols: list[str]
    parts: list[TierTimeDoc]
    after_exit_ns: float
    rpcs: list[RpcTimeDoc]
    layers: list[LayerTimeDoc]
    helpers: list[HelperDoc]
    helper_waits: list[WaitTimeDoc]
    servers: list[ServerTimeDoc]
    jobs: list[JobDoc]
    notes: list[str]


class BreakdownDoc(Declared):
    name: str
    unit: str
    total_ns: float
    probe_ns: float
    buckets: list[BucketTimeDoc]
    paths: list[PathTimeDoc]
    extent: ExtentDoc | None
    no_ledger_because: str | None
    by_tier: TierTimesDoc | None
    spread: list[SpreadDoc]


class ReportDocument(RecordedDoc, Document):
    """kptiprof report"""

    partial: bool
    state: HostDoc | None
    syscalls_by_node: dict[str, dict[str, float]]
    runs: list[RunDoc]
    syscalls: list[SyscallDoc] | None
    functions: list[FunctionDoc] | None
    counter_checks: list[CounterCheckDoc]
    event_counts: list[EventCountDoc] | None
    processes: list[ProcessDoc]
    phases: list[BreakdownDoc]
    sites_phase: str
    call_sites: list[CallSiteDoc] | None
    indirect_calls: list[IndirectTimeDoc]
    tracing_costs: list[TracingCostDoc]
    fallbacks: list[str]
    notes: list[str]


class WeightDoc(Declared):
    weight: Annotated[float, At("ns")]


class BucketWeightDoc(WeightDoc):
    name: str


class PathWeightDoc(WeightDoc):
    frames: list[str]
    bucket: str


class ProfileDoc(Declared):
    event: str | None
    unit: str
    total: WeightDoc
    buckets: list[BucketWeightDoc]
    paths: list[PathWeightDoc]


class ProfileRunDoc(Declared):
    wall_s: None
    exit_code: None
    traced: bool
    metrics: list[FigureDoc]
    samples: int | None
    weight: float


class ProfileDocument(NamedDoc, Document):
    """kptiprof report, of imported profiles"""

    runs: list[ProfileRunDoc]
    syscalls: None
    functions: None
    lost: None
    profile: ProfileDoc
    phases: None
    notes: list[str]


def _run_doc(record: RunRecord) -> RunDoc:
    return RunDoc.of(
        record,
        failed=record.failure is not None,
        absent=[record.node_name(each.node) for each in record.run.absent],
        metrics=[FigureDoc.of(each, name=name) for name, each in metrics_of(record).items()],
    )


def _breakdown_doc(phase: Breakdown) -> BreakdownDoc:
    tiers = phase.by_tier
    return BreakdownDoc.of(
        phase,
        no_ledger_because=phase.obstacle and OBSTACLES[phase.obstacle],
        by_tier=tiers and TierTimesDoc.of(tiers, notes=split_notes(tiers.doubts)),
    )


def report_document(overview: Overview, phase: str = WHOLE_RUN) -> ReportDocument:
    """The call sites are those of `phase`."""
    sites = SiteOverview(overview, phase)
    side, runs = overview.side, [record.run for record in overview.side.runs]
    lacking, state = gaps_of(runs), side.state
    return ReportDocument.of(
        overview,
        **side_fields(side) | {"unmeasured": sorted(lacking)},
        partial=any(recording.manifest.partial for recording in side.recordings),
        state=state and HostDoc.of(state, **host_fields(state), notes=[]),
        syscalls_by_node=syscalls_by_node(shown_runs(side)),
        runs=list(map(_run_doc, side.runs)),
        syscalls=None if SYSCALLS in lacking else overview.syscalls,
        functions=overview.functions or (None if FUNCTIONS in lacking else []),
        event_counts=overview.event_counts or None,
        phases=list(map(_breakdown_doc, overview.phases)),
        sites_phase=sites.phase,
        call_sites=sites.call_sites,
        indirect_calls=indirect_time_docs(sites),
        fallbacks=describe_fallbacks(runs),
        notes=[*filter(None, [overview_warning(overview)]), *overview_notes(overview)],
    )


def profile_document(overview: ProfileOverview) -> ProfileDocument:
    own, total = overview.weights, WeightDoc(overview.total)
    return ProfileDocument.of(
        name=own.side.name,
        label=own.side.label,
        runs=[
            ProfileRunDoc.of(traced=True, metrics=[], samples=samples, weight=sum(run.values()))
            for run, samples in zip(own.runs, own.samples, strict=True)
        ],
        profile=ProfileDoc.of(
            overview, event=own.sampling.event or None, unit=own.sampling.unit, total=total
        ),
        notes=profile_notes(own),
    )
