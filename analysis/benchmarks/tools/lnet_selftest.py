"""LNet selftest's `lst stat`, which samples each group of nodes every few seconds."""

import re

from kptiprof.analysis.benchmarks.base import Reader, Samples, quote
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import MIB, NUMBER

_SESSION = re.compile(r"SESSION: \S+ (?:FEATURES|TIMEOUT): ")
_HEADING = re.compile(r"\[LNet (?:Rates|Bandwidth) of ([^\]]{1,100})\]")
_SAMPLE = re.compile(rf"\[([RW])\] +Avg: +({NUMBER}) *(RPC/s|MiB/s|MB/s)")
_FORM = RowForm(re.compile(r"\[[RW]\]"), _SAMPLE.search)
_TROUBLE = re.compile(r"Failed to stat on|Total [1-9]\d* error nodes")
_SCALES = {"RPC/s": 1.0, "MiB/s": MIB, "MB/s": 1e6}


class LnetSelftestReader(Reader):
    tool = "lnet-selftest"
    opening = f"{_SESSION.pattern}|{_HEADING.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._group = ""
        self._samples: dict[tuple[str, bool], Samples] = {}

    def continues(self, line: Line) -> bool:
        return not self.finished and not _SESSION.match(line.text)

    def row_form(self) -> RowForm:
        return _FORM

    def feed(self, line: Line) -> bool:
        if found := _HEADING.match(line.text):
            self._group = found[1]
        elif self._group and (found := _SAMPLE.match(line.text)):
            name = f"{self._group} {'read' if found[1] == 'R' else 'write'}"
            samples = self._samples.setdefault((name, found[3] == "RPC/s"), Samples())
            samples.add(float(found[2]) * _SCALES[found[3]])
            if found[3] == "MB/s":
                self.warn("MB/s is taken as 10^6 bytes, as with --mbs. Until 2016 it meant MiB/s.")
        elif line.text.startswith(("[R", "[W", "[LNet")) or "/s Max: " in line.text:
            self.garbled(line)
        elif _TROUBLE.match(line.text):
            self.warn(f'lst said: "{quote(line)}".')
        elif line.text == "session is ended":
            self.finished = True
        else:
            return False
        return True

    def result(self) -> BenchmarkResult:
        moved_data = any(each.sum for (_, rpcs), each in self._samples.items() if not rpcs)
        metrics = [
            Metric(
                f"{name} rpcs" if rpcs else name,
                samples.mean,
                "RPC/s" if rpcs else "B/s",
                headline=rpcs != moved_data,
                repeats=samples.repeats,
            )
            for (name, rpcs), samples in self._samples.items()
            if samples.sum
        ]
        if any(metric.unit == "RPC/s" and 0 in metric.repeats for metric in metrics):
            self.warn("Some samples were taken while no test ran, and they lower the means.")
        return self.with_figures(sorted(metrics, key=lambda metric: not metric.headline))
