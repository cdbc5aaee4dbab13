"""NWChem."""

import re

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, NUMBER, find_date

_BANNER = re.compile(r"Northwest Computational Chemistry Package \(NWChem\) *(\S{0,30})")
_TOTAL = re.compile(rf"Total times +cpu: *({NUMBER})s +wall: *({NUMBER})s")
_SETTING = re.compile(rf"nproc += +({COUNT})$|input += (\S.{{0,200}})|date += ")
_ERROR = re.compile(r"For more information see the NWChem manual|.{0,200}Received an Error in Comm")


class NwchemReader(Reader):
    tool = "nwchem"
    opening = f"{_BANNER.pattern}|{_TOTAL.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._times: list[Metric] = []

    def continues(self, line: Line) -> bool:
        return not self.finished and not _BANNER.match(line.text)

    def feed(self, line: Line) -> bool:
        if self.finished:
            return False
        if found := _TOTAL.match(line.text):
            wall = duration("wall time", float(found[2]), headline=True)
            self._times, self.finished = [wall, duration("cpu time", float(found[1]))], True
        elif found := _BANNER.match(line.text):
            self.version = found[1] or None
        elif found := _SETTING.match(line.text):
            if found[1]:
                self.parameters.setdefault("ranks", int(found[1]))
            elif found[2]:
                self.parameters.setdefault("input", found[2].rpartition("/")[2])
            else:
                self.started = self.started or find_date(line.text)
        elif not self.error and _ERROR.match(line.text):
            self.error = "The run failed: NWChem stopped with an error report."
        else:
            return False
        return True

    def result(self) -> BenchmarkResult:
        if not self.finished:
            return self.without_figures('NWChem\'s "Total times" line')
        self.warn_if_coarse(self._times[0].value, step_s=0.1)
        return self.with_figures(self._times)
