"""IO500's result.txt, which has a section for each phase and one for the score."""

import re

from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.tools.io500 import PHASE_NAME, Io500Reader
from kptiprof.analysis.benchmarks.values import GIB, find_date, number

_SECTION = re.compile(r"\[([\w-]{1,40})\]$")
_PAIR = re.compile(r"([\w-]{1,30}) *= *(.*)")
_VERSION = re.compile(r"version *= *io500")
_SCORES = ("score", "scorex")


class Io500FileReader(Io500Reader):
    opening = rf"\[(?:run|{PHASE_NAME}|SCOREX?)\]$|{_VERSION.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._sections: dict[str, dict[str, str]] = {"run": {}}
        self._current = self._sections["run"]
        self._ends: dict[str, int] = {}

    def continues(self, line: Line) -> bool:
        if found := _SECTION.match(line.text):
            name = found[1].lower()
            return name not in self._sections and (name == "scorex" or not self.finished)
        return len(self._sections) == 1 and "version" not in self._current

    def row_form(self) -> None:
        return None

    def feed(self, line: Line) -> bool:
        text = line.with_decimals(6)
        if found := _SECTION.match(text):
            self._current = self._sections.setdefault(found[1].lower(), {})
            self._ends[found[1].lower()] = line.end
        elif found := _PAIR.match(text):
            self._current.setdefault(found[1].lower(), found[2])
            self.finished = {"md", "bw", "score"} <= self._sections.get("score", {}).keys()
        elif not text.startswith("; ERROR"):
            return False
        self.note_validity(text)
        return True

    def result(self) -> BenchmarkResult | None:
        run = self._sections["run"]
        has_scores = any("score" in pairs for pairs in self._sections.values())
        if not (has_scores or run.get("version", "").startswith("io500")):
            return None  # a file of settings has the same sections
        self.version = run.get("version") or None
        if ranks := number(run.get("procs")):
            self.parameters["ranks"] = round(ranks)
        for name, pairs in self._sections.items():
            self.started = self.started or find_date(pairs.get("t_start", ""))
            figures = {key: number(text.partition(" ")[0]) for key, text in pairs.items()}
            if name in _SCORES:
                self.add_score(name == "scorex", *map(figures.get, ("score", "bw", "md")))
                self.finished &= name == "scorex" or figures.get("score") is not None
            elif re.fullmatch(PHASE_NAME, name) and (rate := figures.get("score")):
                rate *= GIB if name.startswith("ior") else 1e3
                self.add_phase(_spelt(name), rate, figures.get("t_delta"), self._ends[name])
        return super().result()


def _spelt(name: str) -> str:
    """As the summary has it."""
    return name.replace("4k", "4K").replace("1mb", "1MB")
