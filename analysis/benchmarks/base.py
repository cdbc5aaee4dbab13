"""What every benchmark's reader has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar

from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Parameters, Phase

_MAX_WARNINGS = 10
_MAX_QUOTE = 160
_MAX_REPEATS = 10_000
# Where a summary only says how many iterations there were, a few bytes could ask for any number.
MAX_IMPLIED_ITERATIONS = 1000


class Reader(ABC):
    """Is fed the lines of one run, and keeps only what it needs of them."""

    tool: ClassVar[str]
    # Matches the start of any line with which a run's output, or an excerpt of it, can begin.
    opening: ClassVar[str]
    # Starts lines so particular to the benchmark that whatever precedes it is a harness's prefix.
    landmark: ClassVar[str | None] = None  # by default, `opening`

    def __init__(self) -> None:
        self.version: str | None = None
        self.started: datetime | None = None
        self.parameters: Parameters = {}
        # Once the benchmark has ended, a launcher's complaints are about something else.
        self.finished = False
        self.error: str | None = None
        self.exit_code: int | None = None
        self._warnings: list[str] = []

    def continues(self, line: Line) -> bool:
        """Whether a line that matches `opening` belongs to this run and starts no other."""
        return False

    def replaces(self, earlier: "Reader") -> bool:
        """Whether `earlier` read only an interim report of this same run."""
        return False

    def row_form(self) -> RowForm | None:
        """The rows that may come next, so that one which a message broke into can be mended."""
        return None

    def has_tabbed_cells(self, line: Line) -> bool:
        """Otherwise a tab is only spacing."""
        return False

    @abstractmethod
    def feed(self, line: Line) -> bool:
        """Takes the next line, and says whether the result depends on it."""

    @abstractmethod
    def result(self) -> BenchmarkResult | None:
        """None if the output was not this benchmark's after all."""

    def warn(self, warning: str, most: int = _MAX_WARNINGS) -> None:
        if warning not in self._warnings and len(self._warnings) < most:
            self._warnings.append(warning)

    def fail(self, line: Line, exit_code: int | None = None) -> None:
        """Notes a line which shows that the run failed. The first is likeliest to be the cause."""
        self.error = self.error or f'The run failed: "{quote(line)}".'
        self.exit_code = self.exit_code or exit_code

    def garbled(self, line: Line) -> None:
        # These leave room for graver warnings.
        warning = f'A line of figures is cut or garbled, and was left out: "{quote(line)}".'
        self.warn(warning, most=_MAX_WARNINGS // 2)

    def contradiction(self, how: str, outcome: str = "") -> None:
        self.warn(f"The log contradicts itself: {how}. {outcome}".strip())

    def warn_if_coarse(self, seconds: float, step_s: float) -> None:
        if seconds < 100 * step_s:
            self.warn(f"Times are printed in steps of {step_s} s, too coarse for so short a run.")

    def without_figures(self, missing: str) -> BenchmarkResult:
        return self.unreadable(
            f"The output lacks {missing}: the run was stopped, or its log is cut short."
        )

    def unreadable(self, cause: str) -> BenchmarkResult:
        exit_code = (self.exit_code or 1) if self.error else None
        return self._described().failed(self.error or cause, exit_code)

    def with_figures(
        self, metrics: Iterable[Metric], phases: Iterable[Phase] = (), work: float | None = None
    ) -> BenchmarkResult:
        figures = tuple(metrics)
        if self.error or not figures:
            return self.without_figures("any figure")
        return self._described(figures, tuple(phases), work)

    def _described(
        self,
        metrics: tuple[Metric, ...] = (),
        phases: tuple[Phase, ...] = (),
        work: float | None = None,
    ) -> BenchmarkResult:
        return BenchmarkResult(
            tool=self.tool,
            version=self.version,
            metrics=metrics,
            warnings=tuple(self._warnings),
            parameters=self.parameters,
            started=self.started,
            phases=phases,
            work=(work, "op") if work else None,
        )


class Samples:
    """The mean of any number of values, and the values themselves while they are few."""

    def __init__(self) -> None:
        self.count = 0
        self.sum = 0.0
        self._values: list[float] = []

    def add(self, value: float) -> None:
        self.count += 1
        self.sum += value
        if self.count <= _MAX_REPEATS:
            self._values.append(value)

    @property
    def mean(self) -> float:
        return self.sum / self.count

    @property
    def repeats(self) -> tuple[float, ...]:
        return tuple(self._values) if self.count <= _MAX_REPEATS else ()


def quote(line: Line) -> str:
    text = " ".join((line.text + line.doubtful)[: 4 * _MAX_QUOTE].split())
    return text if len(text) <= _MAX_QUOTE else f"{text[:_MAX_QUOTE]}..."


def duration(name: str, seconds: float, headline: bool = False, phase: str | None = None) -> Metric:
    return Metric(name, seconds, "s", higher_is_better=False, phase=phase, headline=headline)
