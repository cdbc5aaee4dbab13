"""IO500's result summary, from the shell script of 2017 onwards."""

import re
from dataclasses import replace
from math import isclose, sqrt

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Phase
from kptiprof.analysis.benchmarks.values import GIB, NUMBER, number

PHASE_NAME = r"(?:ior|mdtest|find|mdw)[\w-]{0,40}"
_VERSION = re.compile(r"IO500 version\b ?(\S{0,60})")
_RESULT = re.compile(
    rf"\[(?:RESULT(?:-invalid)?| {{1,6}})\] +(?:(?:BW|IOPS) +phase \d+ +)?({PHASE_NAME})"
    rf" +({NUMBER}) (Gi?B/s|(?i:kiops)) +: time +({NUMBER}) seconds"
)
_SCORE = re.compile(
    rf"\[SCORE(X| |-invalid)?\] Bandwidth ({NUMBER}) Gi?B/s : IOPS ({NUMBER}) (?i:kiops) : TOTAL"
    rf"(?: ({NUMBER})(?: |$))?"
)
_USUAL_NAME = re.compile(
    r" (?:ior|mdtest|find|mdworkbench)"
    r"(?:[-_](?:easy|hard|rnd\w{2,3}|write|read|stat|delete|create|bench))* "
)
_INVALID = re.compile(r"\[INVALID\]|-invalid\]|ERROR INVALID")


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

    def row_form(self) -> RowForm | None:
        return _FORM

    def feed(self, line: Line) -> bool:
        text = line.with_decimals(6)
        if found := _RESULT.match(text):
            self.add_phase(_name(found), _rate(found), float(found[4]), line.end)
        elif found := _SCORE.match(text):
            self.add_score(found[1] == "X", *map(number, found.group(4, 2, 3)))
            self.finished = True
            if not found[4]:
                self.garbled(line)
        elif found := _VERSION.match(text):
            self.version = found[1] if found[1][:1].isalnum() else None
        elif text.startswith(("[RESULT", "[SCORE")):
            self.garbled(line)
        elif not text.startswith("ERROR INVALID"):
            return False
        self.note_validity(text)
        return True

    def note_validity(self, text: str) -> None:
        if _INVALID.search(text):
            self.warn(
                "IO500 marks results as invalid by its rules, as it does when a run is short."
            )

    def add_phase(self, name: str, rate: float, seconds: float | None, end: int) -> None:
        if name not in self._rates and rate:
            unit = "B/s" if name.startswith("ior") else "ops/s"
            self._rates[name] = Metric(name, rate, unit, phase=name, headline=False)
            # The time includes set-up, so rate times time is not the work done.
            self._phases.append(Phase(name, 0, None, None, seconds, end, True))

    def add_score(
        self, extended: bool, score: float | None, gib_s: float | None, kiops: float | None
    ) -> None:
        prefix = "extended " * extended
        figures = [
            ("score", score, 1, "score"),
            ("bandwidth", gib_s, GIB, "B/s"),
            ("metadata", kiops, 1e3, "ops/s"),
        ]
        self._scores += [
            Metric(prefix + name, value * scale, unit, headline=not extended)
            for name, value, scale, unit in figures
            if value
        ]
        if score and gib_s and kiops and not isclose(score, sqrt(gib_s * kiops), rel_tol=0.02):
            self.contradiction(
                f"the {prefix}score is {score:g}, but its two parts give {sqrt(gib_s * kiops):g}"
            )

    def result(self) -> BenchmarkResult | None:
        if not self.finished:
            return self.without_figures("IO500's score")
        # With phases switched off there is no score, and the phases are all there is.
        rates = [replace(rate, headline=not self._scores) for rate in self._rates.values()]
        times = [
            duration(f"{p.name} time", p.seconds, phase=p.name) for p in self._phases if p.seconds
        ]
        return self.with_figures([*self._scores, *rates, *times], self._phases)


def _name(result: re.Match[str]) -> str:
    return result[1].replace("_", "-")


def _rate(result: re.Match[str]) -> float:
    """Older releases print GB/s for GiB/s."""
    return float(result[2]) * (GIB if result[3].endswith("B/s") else 1e3)


def _is_whole(row: str) -> bool:
    text = row.lstrip().removesuffix(" [INVALID]")
    score = _SCORE.fullmatch(text)
    return bool(score[4] if score else _RESULT.fullmatch(text) and _USUAL_NAME.search(text))


_FORM = RowForm(re.compile(r"\[(?:RESULT|SCORE)"), _is_whole)
