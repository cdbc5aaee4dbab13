"""A phase's ledger, as `diff` and `sweep` give it."""

from collections.abc import Iterable
from typing import Annotated

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.paths import PathDelta
from kptiprof.analysis.render.documents.declared import At, Declared, Range95, Real
from kptiprof.analysis.render.documents.parts import (
    DeltaDoc,
    ExtentDoc,
    ExtraTimeDoc,
    JobDoc,
    SpreadDoc,
    TimesDoc,
)
from kptiprof.analysis.render.prose import servers
from kptiprof.analysis.render.prose.phases import OBSTACLES
from kptiprof.analysis.render.prose.probes import split_notes


class BucketDoc(TimesDoc):
    name: str
    even_ns: float
    loss_points: Real


class PathDoc(TimesDoc):
    frames: list[str]
    bucket: str
    self_extra_ns: float
    inclusive_extra_ns: float
    waits_for: str | None
    loss_points: Real


class DiffuseDoc(ExtraTimeDoc):
    factor: float
    functions: int
    functions_agreeing: int


class CrossingDoc(Declared):
    crossings_per_unit: float
    crossings_per_second: float
    entry_exit_ns: DeltaDoc
    on_cpu_ns: DeltaDoc


class CountDoc(DeltaDoc):
    name: str


class LossDoc(Declared):
    measured_pct: float
    measured_ci_pct: Range95
    predicted_pct: Real
    predicted_ci_pct: Range95
    independent: bool
    points_per_ns: Real
    largest_bucket: str | None
    crossings_per_second: Real


class ExtentsDoc(Declared):
    base: ExtentDoc
    new: ExtentDoc


class TierDoc(TimesDoc):
    name: str
    tier: str | None


class NodeTierDoc(TierDoc):
    on: str | None


class WaitDoc(TierDoc):
    threads: str


class ServerPathDoc(TimesDoc):
    frames: list[str]


class PerRpcDoc(Declared):
    round_trip: TimesDoc
    client: TimesDoc
    network: TimesDoc
    queue: TimesDoc
    handling: TimesDoc
    storage: TimesDoc


class RpcDoc(Declared):
    name: str
    tier: str
    base_per_unit: Annotated[float, At("per_unit.base")]
    new_per_unit: Annotated[float, At("per_unit.new")]
    matched_by: list[str]
    wait: TimesDoc
    per_rpc: PerRpcDoc
    paths: list[ServerPathDoc]


class TiersDoc(Declared):
    protocols: list[str]
    tiers: list[TierDoc]
    parts: list[TierDoc]
    wait: list[TierDoc]
    rpcs: list[RpcDoc]
    layers: list[NodeTierDoc]
    helpers: list[NodeTierDoc]
    helper_waits: list[WaitDoc]
    base_jobs: list[JobDoc]
    new_jobs: list[JobDoc]
    notes: list[str]


class NamedTimeDoc(TimesDoc):
    name: str


class SizeDoc(TimesDoc):
    bytes: int
    count: float


class StandoutDoc(Declared):
    kind: str
    name: str
    ns: float
    others_ns: float


class ServerDoc(TimesDoc):
    role: str
    rpc: str | None
    count: float
    per_unit: float
    buckets: list[BucketDoc]
    paths: list[PathDoc]
    diffuse: DiffuseDoc | None
    waits: list[NamedTimeDoc]
    sizes: list[SizeDoc]
    standouts: list[StandoutDoc]


class DemandDoc(TimesDoc):
    on: str
    cpus: int
    utilisation: float


class CurveDoc(Declared):
    clients: float
    loss_pct: float
    extrapolated: Annotated[bool, At("is_extrapolated")]


class CapacityDoc(Declared):
    clients: float
    nodes: list[DemandDoc]
    bottleneck: Annotated[str | None, At("bottleneck.on")]
    predicted_pct: Real
    predicted_ci_pct: Range95
    no_prediction_because: str | None
    curve: list[CurveDoc]


class PhaseDoc(TimesDoc):
    name: str
    unit: str
    provisional: bool
    traced_ns: Annotated[DeltaDoc | None, At("traced")]
    unexplained_ns: Annotated[Real, At("unexplained.extra")]
    unexplained_ci_ns: Annotated[Range95, At("unexplained.ci")]
    buckets: list[BucketDoc]
    paths: list[PathDoc]
    diffuse: DiffuseDoc | None
    probe_ns: DeltaDoc | None
    cpu_ns: DeltaDoc | None
    peer_wait_ns: DeltaDoc | None
    crossing: CrossingDoc | None
    counts: list[CountDoc]
    working_threads: tuple[float, float] | None
    only_launchers: bool
    by_tier: TiersDoc | None
    servers: list[ServerDoc]
    capacity: CapacityDoc | None
    base_spread: list[SpreadDoc]
    new_spread: list[SpreadDoc]
    loss: LossDoc
    extent: ExtentsDoc | None
    no_ledger_because: str | None


def bucket_docs(ledger: PhaseLedger) -> list[BucketDoc]:
    return [BucketDoc.of(b, loss_points=ledger.loss.points(b.extra)) for b in ledger.buckets]


def path_docs(ledger: PhaseLedger, paths: Iterable[PathDelta]) -> list[PathDoc]:
    return [PathDoc.of(path, loss_points=ledger.loss.points(path.extra)) for path in paths]


def server_docs(ledger: PhaseLedger) -> list[ServerDoc]:
    return [
        ServerDoc.of(
            each,
            buckets=[BucketDoc.of(bucket, loss_points=None) for bucket in each.buckets],
            paths=[PathDoc.of(path, loss_points=None) for path in each.paths],
        )
        for each in ledger.servers
    ]


def phase_doc(ledger: PhaseLedger) -> PhaseDoc:
    split, tiers, capacity = ledger.split, ledger.by_tier, ledger.capacity
    obstacle = capacity and capacity.obstacle and servers.OBSTACLES[capacity.obstacle]
    return PhaseDoc.of(
        ledger,
        buckets=bucket_docs(ledger),
        paths=path_docs(ledger, ledger.paths),
        by_tier=tiers and TiersDoc.of(tiers, notes=split_notes(tiers.doubts)),
        servers=server_docs(ledger),
        capacity=capacity and CapacityDoc.of(capacity, no_prediction_because=obstacle),
        extent=split and ExtentsDoc.of(base=split.extents[0], new=split.extents[1]),
        no_ledger_because=split and split.obstacle and OBSTACLES[split.obstacle],
    )
