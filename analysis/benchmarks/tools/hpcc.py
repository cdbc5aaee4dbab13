"""The HPC Challenge suite, by the summary section of hpccoutf.txt."""

import re

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import find_date, number

_BANNER = re.compile(r"This is the DARPA/DOE HPC Challenge Benchmark version (\S{1,20})")
_BEGIN = "Begin of Summary section"
_FIGURE = re.compile(r"(\w{1,60}?)(_Tflops|_Gflops|_GBs|_GBytes|_GUPs|_usec)?=(.*)")
_UNITS = {
    "_Tflops": ("flop/s", 1e12),
    "_Gflops": ("flop/s", 1e9),
    "_GBs": ("B/s", 1e9),
    "_GBytes": ("B/s", 1e9),
    "_GUPs": ("ops/s", 1e9),
    "_usec": ("s", 1e-6),
}
_STREAM = ("StarSTREAM_", "SingleSTREAM_")
_PARAMETERS = {"CommWorldProcs": "ranks", "HPL_N": "hpl_n", "HPL_NB": "hpl_block"}
_HEADLINES = {
    *("HPL", "StarDGEMM", "PTRANS", "MPIRandomAccess", "StarSTREAM Triad", "MPIFFT"),
    *("RandomlyOrderedRingLatency", "RandomlyOrderedRingBandwidth"),
}


class HpccReader(Reader):
    tool = "hpcc"
    opening = f"{_BANNER.pattern}|{_BEGIN}"

    def __init__(self) -> None:
        super().__init__()
        self._in_summary = False
        self._metrics: dict[str, Metric] = {}

    def continues(self, line: Line) -> bool:
        return line.text.startswith(_BEGIN) and not self._in_summary

    def feed(self, line: Line) -> bool:
        text = line.text
        if self.finished:
            return False
        if self._in_summary and (found := _FIGURE.match(text)):
            self._feed_figure(*found.groups(""), line=line)
        elif found := _BANNER.match(text):
            self.version = found[1]
        elif text.startswith("Current time") and not self.started:
            self.started = find_date(text)
        elif text.startswith(_BEGIN):
            self._in_summary = True
        elif text.startswith("End of Summary section"):
            self.finished = True
        else:
            return False
        return True

    def _feed_figure(self, key: str, suffix: str, text: str, *, line: Line) -> None:
        value, name = number(text), key.replace("_", " ")
        if key == "Success" and text == "0":
            self.fail(line)
        elif key in _PARAMETERS and value:
            self.parameters[_PARAMETERS[key]] = round(value)
        elif key == "HPL_time" and value:
            self._metrics[name] = duration(name, value)
        elif suffix or key.startswith(_STREAM):
            unit, scale = _UNITS[suffix or "_GBs"]
            if value:
                self._metrics[name] = Metric(
                    name, value * scale, unit, unit != "s", headline=name in _HEADLINES
                )
            elif value is None and text != "-1":  # -1 marks a test that did not run
                self.garbled(line)

    def result(self) -> BenchmarkResult:
        if not self.finished:
            return self.without_figures("HPCC's whole summary section")
        return self.with_figures(self._metrics.values())
