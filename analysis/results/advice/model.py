"""A piece of advice, as data. `render.prose.advice` puts it into words."""

from dataclasses import dataclass

from kptiprof.analysis.results.advice.levers import Lever
from kptiprof.analysis.results.estimate.likely import Range
from kptiprof.analysis.results.indirect_calls import Conversion, IndirectCall
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.state import HostState
from kptiprof.analysis.stats.delta import Interval

_MOST_PCT = 99.9


@dataclass(frozen=True)
class Gain:
    """In percent of the slower side's time."""

    pct: float
    ci: Interval | None  # None with too few runs
    is_measured: bool = False  # the other side is the advice, followed

    @classmethod
    def within(cls, pct: float, ends: Range, is_measured: bool = False) -> "Gain":
        ends = ends.within(Range(0.0, _MOST_PCT))
        return cls(min(max(pct, ends.low), ends.high), (ends.low, ends.high), is_measured)

    def part(self, share: Range) -> "Gain":
        pct = self.pct * (share.low + share.high) / 2
        return Gain(pct, self.ci and (self.ci[0] * share.low, self.ci[1] * share.high))


@dataclass(frozen=True, kw_only=True)
class Advice:
    kind: str
    gain: Gain
    side: Side  # the one that it is for


@dataclass(frozen=True, kw_only=True)
class Setting(Advice):
    """A change to how some nodes boot, or to what the workload asks of the kernel."""

    lever: Lever
    host: HostState
    nodes: str = ""  # in a cluster
    roles: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FewerCalls(Advice):
    syscall: str
    frames: Frames  # of the application's call site, where those were recorded
    factor: int  # by which there are to be fewer
    request_bytes: float | None = None  # the mean, where the requests are to grow by as much


@dataclass(frozen=True, kw_only=True)
class DirectCall(Advice):
    site: IndirectCall
    conversion: Conversion
