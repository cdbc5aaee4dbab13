"""GAMESS (US)."""

import re

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.values import COUNT, NUMBER, find_date

_BANNER = re.compile(r"\* +GAMESS VERSION = +(\w[\w ().]{0,40}?) *\*")
_BEGUN = "EXECUTION OF GAMESS BEGUN"
_RUNNING = re.compile(rf"PARALLEL VERSION RUNNING ON +({COUNT}) PROCESSORS? IN +({COUNT}) NODE")
_WALL = re.compile(rf"TOTAL WALL CLOCK TIME *= *({NUMBER}) SECONDS")
_ERROR = re.compile(r"EXECUTION OF GAMESS TERMINATED -ABNORMALLY|ddikick.x: Fatal error")


class GamessReader(Reader):
    tool = "gamess"
    opening = f"{_BANNER.pattern}|{_BEGUN}"

    def __init__(self) -> None:
        super().__init__()
        self._wall: float | None = None

    def continues(self, line: Line) -> bool:
        return line.text.startswith(_BEGUN) and self._wall is None and not self.started

    def feed(self, line: Line) -> bool:
        text = line.text
        if self.finished:
            return False
        if text.startswith("TOTAL WALL CLOCK TIME"):
            # Each of these lines is a running total, so only the last will do.
            found = _WALL.match(text)
            self._wall = float(found[1]) if found else None
        elif found := _BANNER.match(text):
            self.version = found[1]
        elif found := _RUNNING.match(text):
            self.parameters.update(ranks=int(found[1]), nodes=int(found[2]))
        elif text.startswith(_BEGUN):
            self.started = find_date(text)
        elif text.startswith("EXECUTION OF GAMESS TERMINATED NORMALLY"):
            self.finished = True
        elif _ERROR.match(text):
            self.fail(line)
        else:
            return False
        return True

    def result(self) -> BenchmarkResult:
        if not self.finished or self._wall is None:
            return self.without_figures("GAMESS's last wall clock time or its normal end")
        self.warn_if_coarse(self._wall, step_s=0.1)
        return self.with_figures([duration("wall time", self._wall, headline=True)])
