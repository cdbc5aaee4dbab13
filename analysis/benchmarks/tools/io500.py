"""IO500's result summary, from the shell script of 2017 onwards."""

import re
from dataclasses import replace

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Phase
from kptiprof.analysis.benchmarks.values import GIB, NUMBER

_VERSION = re.compile(r"IO500 version\b ?(\S{0,60})")
_RESULT = re.compile(
    r"\[(?:RESULT(?:-invalid)?| {1,6})\] +(?:(?:BW|IOPS) +phase \d+ +)?((?:ior|mdtest|find|mdw)\S*)"
    rf" +({NUMBER}) (Gi?B/s|(?i:kiops)) +: time +({NUMBER}) seconds"
)
_SCORE = re.compile(
    rf"\[SCORE(X| |-invalid)?\] Bandwidth ({NUMBER}) Gi?B/s : IOPS ({NUMBER}) (?i:kiops) : TOTAL"
    rf"(?: ({NUMBER})(?: |$))?"
)


class Io500Reader(Reader):
    tool = "io500"
    opening = f"{_VERSION.pattern}|{_RESULT.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._scores: list[Metric] = []
        self._rates: dict[str, Metric] = {}
        self._phases: list[Phase] = []

    def continues(self, line: Line) -> bool:
        found = _RESULT.match(line.text)
        if not found or self.finished:
            return False
        # The old script prints each result as it comes, and all of them again before the score.
        earlier = self._rates.get(_name(found))
        return earlier is None or earlier.value == _rate(found)

    def feed(self, line: Line) -> bool:
        text = line.with_decimals(6)
        if found := _RESULT.match(text):
            self._feed_result(found, line)
        elif found := _SCORE.match(text):
            self._feed_score(found, line)
        elif found := _VERSION.match(text):
            self.version = found[1] if found[1][:1].isalnum() else None
        elif text.startswith(("[RESULT", "[SCORE")):
            self.garbled(line)
        else:
            return False
        if "invalid" in text.lower():
            self.warn(
                "IO500 marks results as invalid by its rules, as it does when a run is short."
            )
        return True

    def _feed_result(self, found: re.Match[str], line: Line) -> None:
        name, rate, seconds = _name(found), _rate(found), float(found[4])
        if name not in self._rates and rate:
            unit = "B/s" if found[3].endswith("B/s") else "ops/s"
            self._rates[name] = Metric(name, rate, unit, phase=name, headline=False)
            # The time includes set-up, so rate times time is not the work done.
            self._phases.append(Phase(name, 0, None, None, seconds, line.end, True))

    def _feed_score(self, found: re.Match[str], line: Line) -> None:
        prefix = "extended " if found[1] == "X" else ""
        figures = [
            ("score", float(found[4] or 0), "score"),
            ("bandwidth", float(found[2]) * GIB, "B/s"),
            ("metadata", float(found[3]) * 1e3, "ops/s"),
        ]
        self._scores += [
            Metric(prefix + name, value, unit, headline=not prefix)
            for name, value, unit in figures
            if value
        ]
        self.finished = True
        if not found[4]:
            self.garbled(line)

    def result(self) -> BenchmarkResult:
        if not self.finished:
            return self.without_figures("IO500's score")
        # With phases switched off there is no score, and the phases are all there is.
        rates = [replace(rate, headline=not self._scores) for rate in self._rates.values()]
        times = [duration(f"{p.name} time", p.seconds or 0, phase=p.name) for p in self._phases]
        return self.with_figures([*self._scores, *rates, *times], self._phases)


def _name(result: re.Match[str]) -> str:
    return result[1].replace("_", "-")


def _rate(result: re.Match[str]) -> float:
    """Older releases print GB/s for GiB/s."""
    return float(result[2]) * (GIB if result[3].endswith("B/s") else 1e3)
