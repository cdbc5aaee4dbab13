"""What a recording says about itself and about each run. See docs/format.md."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

FORMAT_NAME = "kptiprof-recording"
FORMAT_VERSION = 1
SHARES = "percent"  # the unit of a profile that does not give its total
_ENDED_BY_SIGNAL = range(129, 193)

# Raw text by source: a file's path, or a plain name such as "uname".
Snapshot = dict[str, str]
# What a capture followed: the job's processes, or every task on its node.
Scope = Literal["job", "machine"]


class Calibration(Struct, kw_only=True):
    """Short loops timed just after a traced run, with the probes attached and without."""

    syscall_plain_ns: float
    syscall_traced_ns: float
    switch_plain_ns: float
    switch_traced_ns: float
    # What a function probe adds to a call, for its entry and return together.
    kprobe_call_ns: float | None = None
    fentry_call_ns: float | None = None
    sample_ns: float | None = None  # what a sample takes from the thread that it interrupts
    refill_ns: float | None = None  # what a syscall adds to the next touch of each page


class ProbePoint(Struct, kw_only=True, omit_defaults=True):
    """A symbol that a request for a function probe stood for, or a request that matched none."""

    request: str  # MODULE:FUNCTION, either of which may be a glob
    symbol: str
    module: str
    mechanism: str = ""  # "kprobe" or "fentry"; empty if it was not attached
    refusal: str = ""

    @property
    def function(self) -> str:
        """Without a clone's suffix."""
        return self.symbol.partition(".")[0]


class Capture(Struct, kw_only=True):
    """How one node was traced during one run."""

    node: int = 0
    scope: Scope = "job"
    # How far its times may be from the controller's. None: unknown, as for a merged capture.
    clock_error_ns: int | None = 0
    # How a job was told from the rest: "descendants", "user", "cgroup-v1" or "cgroup-v2".
    followed: str = "descendants"
    event: str
    frequency_hz: int
    light: bool = False  # syscalls were counted only for the time in the table `windows`
    polled: bool = False  # its threads' times are the kernel's totals, and its waits are sampled
    budget_pct: float | None = None
    # What was given up to keep to the budget, and how many nanoseconds into the run.
    shed: dict[str, int] = {}
    lost: dict[str, int] = {}
    fallbacks: list[str] = []
    calibration: Calibration | None = None
    collector_ns_per_cpu: int = 0  # in place of the table `collector_time`, in older recordings
    points: list[ProbePoint] = []
    builds: dict[str, str] = {}  # the build id of each module in `thunks`; the kernel is ""
    backend: str = "libbpf"
    unmeasured: list[str] = []  # the tables hold no true figure for these; see gaps.py
    merged_slice_ns: int = 0  # the length to which its slices were merged, to keep it small
    rpc_thinning: int = 1  # of the RPCs that the collector sampled, one in so many was kept
    # In a large cluster: the first of the like nodes whose rows were summed, which may be this one.
    # That one's capture has the rows, the `points`, the `builds` and the median `calibration`.
    summed_into: int | None = None

    @property
    def has_rows(self) -> bool:
        return self.summed_into is None or self.summed_into == self.node


class Absence(Struct):
    """A node that missed a run, or the end of it. Then it has a capture of what came before."""

    node: int
    reason: str


class Turns(Struct):
    """Of a run that was stopped while others ran. Its `wall_s` holds only its own turns."""

    group: int  # the same for all that took turns together
    elapsed_s: Annotated[float, Meta(gt=0, le=1e9)]


class Run(Struct, kw_only=True):
    """One execution of the command. Tables refer to it by its position in `Manifest.runs`."""

    pair: int = 0
    traced: bool = False
    started: str | None = None  # ISO 8601
    wall_s: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    exit_code: int | None = None  # 128+N after signal N; None when unknown, as in an import
    partial: bool = False
    cpu_s: float | None = None
    # The Speculation* and Seccomp lines of the workload's /proc/PID/status.
    task_status: dict[str, str] = {}
    output_cut_bytes: int = 0
    # The start of each one's SHA-256, by its name in the command.
    settings_files: dict[str, str] = {}
    # A step of the control, just before and after a plain run.
    control_ps: list[Annotated[float, Meta(gt=0, le=1e12)]] = []
    turns: Turns | None = None
    captures: list[Capture] = []  # in the order of their nodes
    absent: list[Absence] = []
    warnings: list[str] = []  # what a reader of its figures must know
    # In a redacted recording, what was read from the output before that was blanked.
    results: list[dict[str, Any]] | None = None

    @property
    def cut_short(self) -> bool:
        return self.partial or self.exit_code in _ENDED_BY_SIGNAL


class Node(Struct, kw_only=True):
    """`Manifest.nodes[0]` is the controller, where the command ran. It may have no capture."""

    name: str
    roles: list[str] = []  # client, mds, oss, lnet, or a pack's own, such as NFS's server


class Sampling(Struct, kw_only=True):
    """What the weights of imported profiles stand for."""

    event: str  # empty where the files do not say
    unit: str  # "ns", "cycles", "events", "samples", SHARES, or for folded stacks "counts"
    has_addresses: bool = True  # False for samples whose file names only their functions

    def __str__(self) -> str:
        event = self.event or "an unknown event"
        text = event if event == self.unit else f"{event} (in {self.unit})"
        return text + " without addresses" * (not self.has_addresses)


class Manifest(Struct, kw_only=True):
    format: str = FORMAT_NAME
    version: int = FORMAT_VERSION
    written_by: str
    created: str  # ISO 8601
    source: str  # a back end, or "import"
    label: str = ""
    users: list[str] = []  # who made it, so that anyone can redact their names
    command: list[str] = []
    prepare: str | None = None
    mitigate: list[str] = []
    packs: list[str] = []  # the probe packs in use
    own_packs: list[tuple[str, str]] = []  # the name and text of each pack file that is not ours
    metric_patterns: list[str] = []  # as given to --metric
    sampling: Sampling | None = None  # only for imported profiles
    partial: bool = False
    nodes: list[Node] = []
    runs: list[Run] = []


class HostSnapshots(Struct, kw_only=True):
    """One node's raw state on both sides of one run. A side that could not be read is empty."""

    node: int = 0
    before: Snapshot
    after: Snapshot
