"""What several documents share: changes, sides and verdicts."""

from typing import Annotated, Any, Literal

from kptiprof.analysis.cluster.nodes import describe_nodes
from kptiprof.analysis.cluster.silence import silent_probes
from kptiprof.analysis.render.documents.declared import At, Declared, Range95, Real, Tested
from kptiprof.analysis.render.prose.losses import lost_counts
from kptiprof.analysis.render.prose.verdict import headline, verdict_text
from kptiprof.analysis.runs.gaps import backends_of, gaps_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.tracer.recording.nodes import CLIENT, ROUTER

# The role that a wait is for, by the tier that explains it.
_ROLES = {"mds": "mds", "oss": "oss", "network": ROUTER}


class DeltaDoc(Declared):
    base: Real
    new: Real
    extra: Real
    ci: Range95
    significant: Tested


class ExtraTimeDoc(Declared):
    extra_ns: Annotated[Real, At("extra")]
    ci_ns: Annotated[Range95, At("ci")]
    significant: Tested


class TimesDoc(ExtraTimeDoc):
    base_ns: Annotated[Real, At("base")]
    new_ns: Annotated[Real, At("new")]


class ChangeDoc(Declared):
    base: float
    new: float
    base_runs: int
    new_runs: int
    change_pct: Real
    ci_pct: Range95
    significant: Tested
    change_pct_of_average: Real
    ci_pct_of_average: Range95
    p_welch: Real
    p_mann_whitney: Real
    base_outliers: list[int]
    new_outliers: list[int]
    runs_needed: int | None


class ThroughputDoc(ChangeDoc):
    name: str
    unit: str
    higher_is_better: bool
    headline: bool
    phase: str | None
    base_values: list[float]
    new_values: list[float]


class StateChangeDoc(Declared):
    name: str
    base: str
    new: str
    kind: Literal["mitigation", "microcode", "unrelated"]
    mechanisms: list[str]
    nodes: str
    roles: list[str]


class FindingDoc(TimesDoc):
    bucket: str
    frames: list[str]
    role: str
    rpc: str | None
    cost_pct: float
    mechanism: str | None
    waits_for: str | None
    is_echo: bool


class VerdictDoc(Declared):
    headline: str
    text: str
    throughput: Literal["changed", "unchanged", "unknown"]
    within_pct: Real
    more_runs: int | None
    findings: list[FindingDoc]
    provisional: bool
    phase: str | None
    place: str | None
    tier: str | None
    mitigations: list[str]
    only_likely: bool
    suspects: list[str]


def verdict_doc(verdict: Verdict) -> VerdictDoc:
    findings = [
        FindingDoc.of(
            each,
            role=each.role
            or _ROLES.get((verdict.tier or "") * (each.bucket == frames.WAIT), CLIENT),
            mechanism=verdict.mechanism_in(each.bucket),
        )
        for each in verdict.findings
    ]
    return VerdictDoc.of(
        verdict, findings=findings, headline=headline(verdict), text=verdict_text(verdict)
    )


class NodeDoc(Declared):
    name: str
    roles: list[str]
    pti: str | None
    spectre_v2: str | None
    microcode: str | None
    kernel: str | None
    active: list[str] | None
    odd: bool
    traced_runs: int
    missed_runs: int


class OddNodesDoc(Declared):
    nodes: str
    names: list[str]
    roles: list[str]
    differences: list[StateChangeDoc]


class MissingNodesDoc(Declared):
    nodes: str
    reason: str
    during_run: bool
    runs: int


class SilentProbeDoc(Declared):
    probe: str
    node: str
    counted: int | None
    withholds: str


class NamedDoc(Declared):
    name: str
    label: str


class RecordedDoc(NamedDoc):
    commands: list[str]
    nodes: list[NodeDoc]
    odd_nodes: list[OddNodesDoc]
    missing_nodes: list[MissingNodesDoc]
    unmeasured: list[str]
    silent_probes: list[SilentProbeDoc]
    lost: dict[str, int]


class SideDoc(RecordedDoc):
    plain_runs: int
    traced_runs: int
    excluded_runs: int
    boots: int
    emulated: bool
    counts_instructions: bool
    backends: list[str]


def side_fields(side: Side) -> dict[str, Any]:
    nodes, traced = describe_nodes(side), [record.run for record in side.traced]
    return {
        "name": side.name,
        "label": side.label,
        "commands": side.commands,
        "nodes": nodes.rows,
        "odd_nodes": nodes.odd,
        "missing_nodes": nodes.missing,
        "unmeasured": sorted(gaps_of(traced)),
        "silent_probes": silent_probes(side.traced),
        "lost": lost_counts(record.run for record in side.runs),
        "plain_runs": len(side.plain),
        "traced_runs": len(side.traced),
        "excluded_runs": len(side.runs) - len(side.usable),
        "boots": len({record.boot for record in side.usable} - {None}),
        "emulated": side.emulated,
        "counts_instructions": side.counts_instructions,
        "backends": backends_of(traced),
    }


class ExtentDoc(Declared):
    operations: Real
    traced_operations: Real
    count_is_apportioned: bool
    nodes: int
    all_nodes_traced: bool
    seconds: float
    coverage: Real


class JobDoc(Declared):
    job: str
    tier: str
    is_workload: bool
    is_housekeeping: bool
    count: float
    handling_ns: float


class RangeDoc(Declared):
    count: int
    min_ns: float
    median_ns: float
    max_ns: float
    slowest: str


class PaceDoc(Declared):
    name: str
    ns: float
    lag_pct: float
    straggler: bool


class SpreadDoc(Declared):
    role: str
    measure: str
    per: str
    provisional: bool
    over_nodes: RangeDoc
    over_ranks: RangeDoc | None
    nodes: list[PaceDoc]


class TracingCostDoc(Declared):
    role: str
    cost_pct: float
    collector_pct: Real
    budget_pct: float | None
    shed: list[str]
