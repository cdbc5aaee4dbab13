"""NAMD 2 and 3."""

import re

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, NUMBER

_BANNER = re.compile(r"Info: NAMD (\S{1,40}) for ")
_BENCHMARK = re.compile(
    rf"Info: Benchmark time: \d+ CPUs ({NUMBER}) s/step ({NUMBER}) (days/ns|ns/day)"
)
_RUNNING = re.compile(rf"Info: Running on ({COUNT}) processors(?:, \d+ nodes, ({COUNT}) physical)?")
_ATOMS = re.compile(rf"Info: ({COUNT}) ATOMS$")
_WALL = re.compile(rf"WallClock: ({NUMBER}) +CPUTime: ({NUMBER}) +Memory")
_ERROR = re.compile(r"(?:Reason: )?FATAL ERROR|ERROR: Exiting prematurely")


class NamdReader(Reader):
    tool = "namd"
    opening = f"{_BANNER.pattern}|{_BENCHMARK.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._speed: list[Metric] = []
        self._times: list[Metric] = []

    def continues(self, line: Line) -> bool:
        return not self.finished and not _BANNER.match(line.text)

    def feed(self, line: Line) -> bool:
        text = line.text
        if self.finished:
            return False
        if found := _BENCHMARK.match(text):
            # The last line counts: the earlier ones come before the load is balanced.
            self._speed = [duration("step time", float(found[1]), headline=True)]
            if figure := float(found[2]):
                days = figure if found[3] == "days/ns" else 1 / figure
                self._speed.append(Metric("days per ns", days, "days/ns", False, headline=False))
        elif found := _WALL.match(text):
            wall = duration("wall time", float(found[1]), headline=True)
            self._times, self.finished = [wall, duration("cpu time", float(found[2]))], True
        elif found := _BANNER.match(text):
            self.version = found[1]
        elif found := _RUNNING.match(text):
            self.parameters["ranks"] = int(found[1])
            if found[2]:
                self.parameters["nodes"] = int(found[2])
        elif found := _ATOMS.match(text):
            self.parameters["atoms"] = int(found[1])
        elif _ERROR.match(text):
            self.fail(line)
        else:
            return False
        return True

    def result(self) -> BenchmarkResult:
        if not self.finished:
            if self.version:
                return self.without_figures("NAMD's WallClock line")
            self.warn("The log has no WallClock line, so the run may not have ended.")
        return self.with_figures(self._times + self._speed)
