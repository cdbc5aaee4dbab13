"""ENZO's standard output, with performance.out if that follows it."""

import re

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, NUMBER

_START = re.compile(rf"MPI_Init: NumberOfProcessors = ({COUNT})")
_CYCLE = "TopGrid dt = "
_END = re.compile(rf"Time += +\S+ +CycleNumber = +({COUNT}) +Wallclock += +({NUMBER})$")
_RANKS = re.compile(rf"# Starting performance log. MPI processes: ({COUNT})")
_CYCLE_TIME = re.compile(rf"Total ({NUMBER})(?: {NUMBER}){{5}}")
_ERROR = re.compile(r"Caught fatal exception|Failure reported on processor")


class EnzoReader(Reader):
    tool = "enzo"
    opening = f"{_START.pattern}|{_CYCLE}|{_END.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._evolving = False
        self._totals: list[Metric] = []
        self._last_cycle: list[Metric] = []

    def continues(self, line: Line) -> bool:
        # ENZO's tools for initial conditions print the same first line.
        return not self.finished and not (
            _START.match(line.text) and (self._evolving or self.error)
        )

    def feed(self, line: Line) -> bool:
        text = line.with_decimals(6)
        if text.startswith(_CYCLE):
            self._evolving = True
        elif found := _END.match(text):
            cycles = Metric("cycles", float(found[1]), "count", False, headline=False)
            self._totals = [duration("wall time", float(found[2]), headline=True), cycles]
            self.finished = True
        elif found := _START.match(text) or _RANKS.match(text):
            self.parameters["ranks"] = int(found[1])
        elif found := _CYCLE_TIME.match(text):
            self._last_cycle = [duration("last cycle time", float(found[1]))]
        elif not self.finished and _ERROR.match(text):
            self.fail(line)
        else:
            return False
        return True

    def result(self) -> BenchmarkResult:
        if not self.finished:
            return self.without_figures("ENZO's Wallclock line")
        return self.with_figures(self._totals + self._last_cycle)
