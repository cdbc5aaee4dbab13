"""The documents that need no recording: of `state`, `doctor`, `probes` and `import`."""

from typing import Annotated, Literal

from kptiprof.analysis.render.documents.declared import At, Declared, Document, Real
from kptiprof.analysis.state.host import HostState
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.status import Status


class MechanismDoc(Declared):
    key: str
    name: str
    status: str
    buckets: Annotated[list[str], At("places")]
    sampled: bool


class FileSystemDoc(Declared):
    folder: str
    mount_point: str
    type: str
    source: str
    options: str


class HostDoc(Declared):
    pti: str
    spectre_v2: str
    other: list[str]
    microcode: str | None
    hostname: str | None
    kernel: str | None
    os: str | None
    cpu_model: str | None
    arch: str | None
    cmdline: str | None
    smt: str | None
    online_cpus: str | None
    governor: str | None
    clocksource: str | None
    thp: str | None
    lockdown: str | None
    lustre: str | None
    boot_id: str | None
    virtual: bool | None
    emulated: bool
    counts_instructions: bool
    pcid: bool | None
    file_systems: list[FileSystemDoc]
    vulnerabilities: dict[str, str]
    unrecognised: dict[str, str]
    active: list[str]
    mechanisms: list[MechanismDoc]
    notes: list[str]


class StateDocument(HostDoc, Document):
    """kptiprof state"""


def host_fields(state: HostState) -> dict[str, object]:
    shown = {key: each for key, each in state.mechanisms.items() if each is not Status.OFF}
    mechanisms = [
        MechanismDoc.of(MECHANISMS[key], status=each.value) for key, each in shown.items()
    ]
    return {"active": sorted(state.active), "mechanisms": mechanisms}


class CheckDoc(Declared):
    name: str
    status: Literal["yes", "limited", "no"]
    detail: str
    cure: str


class DoctorDocument(Document):
    """kptiprof doctor"""

    can_record: bool
    backend: str | None
    kernel: str
    checks: list[CheckDoc]


class PackDoc(Declared):
    name: str
    description: str
    roles_here: list[str]
    automatic: bool


class PointDoc(Declared):
    pack: str
    function: str
    module: str
    layer: str
    role: str
    set: str
    available: bool
    reason: str | None
    note: str | None


class ProbesDocument(Document):
    """kptiprof probes"""

    packs: list[PackDoc]
    points: list[PointDoc]


class FigureDoc(Declared):
    name: str
    value: Real
    unit: str
    headline: bool


class LoggedFigureDoc(FigureDoc):
    higher_is_better: bool
    phase: str | None
    work: Real
    work_unit: str
    seconds: Real
    repeats: list[Real]


class LoggedPhaseDoc(Declared):
    name: str
    iteration: int
    operations: Real
    bytes: Real
    seconds: Real
    end_offset: int
    reported_at_once: bool
    seconds_estimated: bool


class LoggedRunDoc(Declared):
    file: str
    tool: str
    version: str | None
    metrics: list[LoggedFigureDoc]
    failure: str | None
    warnings: list[str]
    parameters: dict[str, float | str]
    started: str | None
    phases: list[LoggedPhaseDoc]
    work: tuple[float, str] | None
    exit_code: int | None


class TraceFileDoc(Declared):
    file: str
    format: str


class BpftraceFileDoc(TraceFileDoc):
    wall_s: Real


class ProfileFileDoc(TraceFileDoc):
    event: str | None
    samples: dict[str, int] | None
    stacks: int
    weight: float
    unit: Annotated[str, At("sampling.unit")]


class PackedDocument(Document):
    """kptiprof import, of raw captures"""

    output: str
    run_count: int
    warnings: list[str]


class LogsDocument(PackedDocument):
    """kptiprof import, of logs"""

    runs: list[LoggedRunDoc]


class BpftraceDocument(PackedDocument):
    """kptiprof import, of bpftrace's output"""

    runs: list[BpftraceFileDoc]


class ProfilesDocument(PackedDocument):
    """kptiprof import, of profiles"""

    runs: list[ProfileFileDoc]
