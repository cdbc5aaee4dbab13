"""The answer to a comparison, as data. `render.prose.verdict` puts it into words."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from kptiprof.analysis.cluster.compare import RpcDelta
from kptiprof.analysis.cluster.names import BACKING_STORE, LNET, NETWORK
from kptiprof.analysis.cluster.silence import SilentProbe
from kptiprof.analysis.cluster.spread import Spread
from kptiprof.analysis.ledger.events import CounterClue
from kptiprof.analysis.ledger.findings import Finding
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.verdict.cause import Cause
from kptiprof.analysis.verdict.places import Location
from kptiprof.analysis.verdict.servers import InServers
from kptiprof.analysis.verdict.tiers import TierFinding

# With an interval that reaches further than this, no change is no answer yet.
UNCHANGED_PCT = 5.0


class Answer(Enum):
    CHANGED = auto()
    FOUND = auto()  # something grew against the rest of its run; the throughput does not show it
    UNCHANGED = auto()
    TOO_FEW_RUNS = auto()
    TOO_NOISY = auto()
    OTHER_WORK = auto()  # the time held still, and the amount of work did not
    NO_THROUGHPUT = auto()  # no command was recorded
    NO_KERNEL_FRAMES = auto()  # on one side only, so that two profiles do not compare


@dataclass(frozen=True, kw_only=True)
class HiddenCpu:
    """The CPU time of a workload that mostly waits."""

    ledger: Ledger
    waiting_share: float
    is_one_of_several: bool  # the whole run, where there are phases too


@dataclass(frozen=True, kw_only=True)
class Tally:
    """How the figures of several configurations fared."""

    figures: int
    configurations: int
    worse: int
    better: int
    untested: int
    by_chance: bool  # some moved, but no more than chance would have it
    lead: str  # the configuration that the rest of the verdict is about


@dataclass(frozen=True, kw_only=True)
class Verdict:
    answer: Answer
    provisional: bool
    # Those that moved, the largest change first; failing any, the one that came nearest.
    figures: list[Throughput] = field(default_factory=list)
    changes: list[StateChange] = field(default_factory=list)
    within_pct: float | None = None  # no figure changed by more, unless some are known to have
    findings: list[Finding] = field(default_factory=list)
    location: Location | None = None
    in_tier: TierFinding | None = None
    in_servers: InServers | None = None
    stragglers: list[Spread] = field(default_factory=list)  # on the slower side alone
    cause: Cause | None = None
    control: Delta | None = None  # its relative change, where that rules drift out
    counter_clue: CounterClue | None = None
    hidden_cpu: HiddenCpu | None = None
    syscalls: Delta | None = None  # for OTHER_WORK
    handled: list[RpcDelta] = field(default_factory=list)  # for NO_THROUGHPUT
    silent: dict[str, list[SilentProbe]] = field(default_factory=dict)  # by side
    missing_nodes: list[str] = field(default_factory=list)
    tally: Tally | None = None

    @property
    def throughput(self) -> Literal["changed", "unchanged", "unknown"]:
        """Which of the three answers the benchmark's own figures give."""
        if self.answer is Answer.CHANGED and self.figures[0].significant:
            return "changed"
        is_narrow = self.within_pct is not None and self.within_pct <= UNCHANGED_PCT
        return "unchanged" if is_narrow and self.answer is not Answer.OTHER_WORK else "unknown"

    @property
    def more_runs(self) -> int | None:
        """On each side, to settle an unknown throughput."""
        figure = self.figures[0] if self.figures and self.throughput == "unknown" else None
        if not (figure and figure.runs_needed):
            return None
        return figure.runs_needed - min(figure.base_runs, figure.new_runs)

    @property
    def sign(self) -> int:
        """-1 where it is about time that was saved."""
        if self.answer is Answer.FOUND:
            return 1 if self.findings[0].extra > 0 else -1
        return -1 if self.figures and self.figures[0].loss_pct < 0 else 1

    def mechanism_in(self, bucket: str) -> str | None:
        return next((key for key in self.mitigations if bucket in MECHANISMS[key].buckets), None)

    @property
    def slower(self) -> bool | None:
        """None where there are too few runs for a test."""
        if not self.figures or self.figures[0].significant is None:
            return None
        return self.answer is Answer.CHANGED and self.figures[0].loss_pct > 0

    @property
    def phase(self) -> str | None:
        """The one that `place` refers to."""
        return self.location.ledger.name if self.location and self.location.ledger.matrix else None

    @property
    def place(self) -> str | None:
        """A bucket, or "diffuse"."""
        return next(iter(self.location.established), None) if self.location else None

    @property
    def tier(self) -> str | None:
        if self.in_servers and not (self.in_tier and self.in_tier.tier == BACKING_STORE):
            return NETWORK if self.in_servers.ledger.role == LNET else self.in_servers.ledger.role
        return self.in_tier.tier if self.in_tier else None

    @property
    def suspects(self) -> list[str]:
        return self.cause.suspects if self.cause else []

    @property
    def mitigations(self) -> list[str]:
        """Those named as the cause."""
        return self.suspects if self.cause and self.cause.is_named else []

    @property
    def only_likely(self) -> bool:
        return bool(self.cause and self.cause.only_likely)
