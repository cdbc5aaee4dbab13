"""What a benchmark said about one of its runs."""

from dataclasses import dataclass, field, replace
from datetime import datetime

Parameters = dict[str, int | float | str]


@dataclass(frozen=True)
class Metric:
    """One figure, in a base unit (`B/s`, `ops/s`, `flop/s`, `s`) where it has one.

    `work` and `seconds` are totals over all iterations. `repeats` holds the figure of each
    iteration, where the benchmark prints them.
    """

    name: str
    value: float
    unit: str
    higher_is_better: bool = True
    phase: str | None = None
    work: float | None = None
    work_unit: str = "op"
    seconds: float | None = None
    headline: bool = True
    repeats: tuple[float, ...] = ()


@dataclass(frozen=True)
class Phase:
    """One timed stretch of one iteration. Counts are totals over all ranks.

    `end_offset` is the byte just after the line that reports the phase, in the log as it is once
    unpacked and in UTF-8. That line is printed as the phase ends only if `reported_at_once`.
    `seconds_estimated` marks a time that comes from the mean of several iterations.
    """

    name: str
    iteration: int = 0
    operations: float | None = None
    bytes: float | None = None
    seconds: float | None = None
    end_offset: int = 0
    reported_at_once: bool = False
    seconds_estimated: bool = False


@dataclass(frozen=True)
class BenchmarkResult:
    """One run. A run with a `failure` has no metrics, phases or work.

    `work` is the whole run's (amount, unit), or None when the output does not settle it.
    `started` is by the log's own clock and has no time zone. `exit_code` is set only when the run
    is known to have failed, as opposed to its log being cut short.
    """

    tool: str
    version: str | None = None
    metrics: tuple[Metric, ...] = ()
    failure: str | None = None
    warnings: tuple[str, ...] = ()
    parameters: Parameters = field(default_factory=dict)
    started: datetime | None = None
    phases: tuple[Phase, ...] = ()
    work: tuple[float, str] | None = None
    exit_code: int | None = None

    @property
    def headlines(self) -> tuple[Metric, ...]:
        return tuple(metric for metric in self.metrics if metric.headline)

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    def failed(self, failure: str, exit_code: int | None) -> "BenchmarkResult":
        return replace(self, metrics=(), phases=(), work=None, failure=failure, exit_code=exit_code)
