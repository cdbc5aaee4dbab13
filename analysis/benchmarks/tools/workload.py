"""kptiprof's own built-in workload, which prints one line."""

import re

from kptiprof.analysis.benchmarks.base import Reader
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Phase
from kptiprof.analysis.benchmarks.values import number

_FIELD = re.compile(r"\b(\w{1,20})=(\S+)")


class WorkloadReader(Reader):
    tool = "kptiprof-workload"
    opening = r"kptiprof-workload: kind="

    def __init__(self) -> None:
        super().__init__()
        self._fields: dict[str, str] = {}
        self._end = 0

    def feed(self, line: Line) -> bool:
        if self.finished:
            return False
        self._fields = dict(_FIELD.findall(line.with_decimals(6)))
        self._end, self.finished = line.end, True
        return True

    def result(self) -> BenchmarkResult:
        kind = self._fields.get("kind")
        ops, size, seconds = (number(self._fields.get(key)) for key in ("ops", "bytes", "seconds"))
        if not (kind and ops and seconds) or size is None:
            return self.without_figures("the workload's operations and seconds")
        self.parameters["kind"] = kind
        if size:
            self.parameters["transfer_bytes"] = round(size / ops)
        metric = Metric(kind, ops / seconds, "ops/s", phase=kind, work=ops, seconds=seconds)
        phase = Phase(kind, 0, ops, size, seconds, self._end, reported_at_once=True)
        return self.with_figures([metric], [phase], ops)
