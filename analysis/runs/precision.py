"""Decides for `--until` how many more pairs or rounds to make."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kptiprof.analysis.benchmarks import read_results
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.throughput import WALL_TIME, compare_throughput
from kptiprof.analysis.stats.stopping import half_width_pct, is_precise, next_batch
from kptiprof.tracer.recording.manifest import Run

# A figure's name, and its value in each trial of two sides.
Series = tuple[str, Sequence[float], Sequence[float]]


@dataclass
class Precision:
    pct: float
    limit_s: float
    # As of the last decision.
    widest: tuple[float, str] = (math.inf, "")
    is_reached: bool = False
    _start_s: float = field(default_factory=time.monotonic)

    def more_trials(self, trials: int, series: Sequence[Series], earlier_s: float = 0.0) -> int:
        """`earlier_s` is the least time that the trials took, where a reboot came between."""
        if not series:
            return 0
        self.widest = max((half_width_pct(base, new), name) for name, base, new in series)
        self.is_reached = all(is_precise(base, new, self.pct) for _, base, new in series)
        spent_s = max(time.monotonic() - self._start_s, earlier_s)
        affordable = int((self.limit_s - spent_s) / spent_s * trials)
        return 0 if self.is_reached else max(0, min(next_batch(trials), affordable))

    def more_rounds(self, rounds: int, base: Side, others: Iterable[Side]) -> int:
        sides = [side for side in others if side.usable]
        series = [
            (row.name, *row.tested)
            for side in sides
            for row in compare_throughput(base, side)[0]
            if row.headline
        ]
        spent_s = sum(each.run.wall_s or 0.0 for side in (base, *sides) for each in side.runs)
        return self.more_trials(rounds, series, spent_s)


@dataclass
class PairCounter:
    """Follows one recording. Its figures are held against those of another like it."""

    precision: Precision
    patterns: Sequence[str]
    _values: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    _unread: list[tuple[Run, bytes]] = field(default_factory=list)
    _has_failed: bool = False

    def note(self, run: Run, output: bytes) -> None:
        self._has_failed |= bool(run.exit_code)
        if not (run.traced or run.partial):
            self._unread.append((run, output))

    def more_pairs(self, pairs: int) -> int:
        for run, output in self._unread:
            results = read_results(output.decode(errors="surrogateescape"), self.patterns, True)
            figures = {each.name: each.value for result in results for each in result.headlines}
            for name, value in (figures or {WALL_TIME: run.wall_s or 0.0}).items():
                self._values[name].append(value)
        self._unread.clear()
        series = [(name, values, values) for name, values in self._values.items()]
        return 0 if self._has_failed else self.precision.more_trials(pairs, series)
