"""Hadoop's TestDFSIO, from the console or from its results file."""

import re

from kptiprof.analysis.benchmarks.base import Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import MIB, find_date, number

_LOGGER = r"(?:(?:[\d/-]{8,10} [\d:,]{8,12} )?INFO (?:\[\w+\] )?[\w.]{0,40}TestDFSIO ?[:-] +)?"
_VERSION = re.compile(rf"{_LOGGER}Test(?:DFS|FDS)IO\.(\d[\d.]{{0,10}})$")
_TITLE = re.compile(rf"{_LOGGER}-+ TestDFSIO -+ : ([a-z ]{{1,30}})")
_FIELD = re.compile(
    rf"{_LOGGER}(Date & time|Number of files|Total MBytes processed|Throughput mb/sec"
    r"|Average IO rate mb/sec|Test exec time sec): *(.*)"
)
_ERROR = re.compile(r".{0,80}(?:Job \S+ failed with state|IOException: Job failed)")


class DfsioReader(Reader):
    tool = "testdfsio"
    opening = f"{_VERSION.pattern}|{_TITLE.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._test = ""
        self._fields: dict[str, str] = {}

    def continues(self, line: Line) -> bool:
        return not (self._test or self.error or _VERSION.match(line.text))

    def feed(self, line: Line) -> bool:
        if self._test and (found := _FIELD.match(line.text)):
            self._fields.setdefault(
                found[1], "" if line.doubtful and ":" not in found[2] else found[2]
            )
            self.finished = True
        elif found := _TITLE.match(line.text):
            self._test = found[1]
        elif found := _VERSION.match(line.text):
            self.version = found[1]
        elif not self._test and _ERROR.match(line.text):
            self.fail(line)
        else:
            return False
        return True

    def _number(self, field: str) -> float | None:
        # Java prints these in the user's locale, and never groups their digits.
        return number(self._fields.get(field, "").replace(",", "."))

    def result(self) -> BenchmarkResult:
        test, rate = self._test, self._number("Throughput mb/sec")
        files, size = self._number("Number of files"), self._number("Total MBytes processed")
        self.started = find_date(self._fields.get("Date & time", ""))
        if not rate:
            return self.without_figures("TestDFSIO's throughput")
        self.parameters["phases"] = test
        if files and size:
            self.parameters.update(files=round(files), total_bytes=round(size * MIB))
        seconds = self._number("Test exec time sec")
        work = size * MIB if size else None
        metrics = [Metric(test, rate * MIB, "B/s", work=work, work_unit="B", seconds=seconds)]
        if average := self._number("Average IO rate mb/sec"):
            metrics.append(Metric(f"{test} average rate", average * MIB, "B/s", headline=False))
        if seconds:
            metrics.append(duration(f"{test} time", seconds, headline=True))
        else:
            self.warn("The execution time is missing, or ends the log and may be cut short.")
        return self.with_figures(metrics)
