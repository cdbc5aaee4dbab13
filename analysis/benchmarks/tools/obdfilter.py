"""Lustre's obdfilter-survey: one row for each record size, object count and thread count."""

import re
from dataclasses import replace

from kptiprof.analysis.benchmarks.base import Reader, quote
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, KIB, MIB, NUMBER, find_date, size_name

_HEADER = re.compile(r".{0,60}?Obdfilter-survey for case=(\w+)")
_ROW = re.compile(rf"ost +({COUNT}) sz +({COUNT})K rsz +({COUNT})K? obj +({COUNT}) thr +({COUNT})")
_TEST = re.compile(rf" +([a-z_]{{1,20}}) +({NUMBER}) +(\[[\d., ]{{1,60}}\]|SHORT|ERROR)")
_REST = re.compile(
    r" thr +\d+ [a-z]|\d\.\d\d +(?:\[ *[\d.]+,|SHORT)"
)  # of a row that lost its start
_FORM = RowForm(
    _ROW,
    re.compile(rf" *{_ROW.pattern}(?=.* read )(?:{_TEST.pattern})+").fullmatch,
    re.compile(
        r"(?:[\d. ]|\[[\d. ]+,[\d. ]+\]|(?:re)?(?:write|read)(?:_again)?(?= |$)|SHORT|ERROR(?!:))*"
    ),
    any_length=True,
)


class ObdfilterReader(Reader):
    tool = "obdfilter-survey"
    # The header starts with a date in any locale; a host's label before it would end in ": ".
    opening = rf"(?:(?:[^:]{{0,30}}+:\d\d:[^:]{{0,30}}?)?Obdfilter-survey for )|{_ROW.pattern}"
    landmark = _ROW.pattern

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[tuple[str, ...], list[Metric]] = {}

    def continues(self, line: Line) -> bool:
        found = _ROW.match(line.text)
        return found is not None and not self.finished and found.group(3, 4, 5) not in self._rows

    def row_form(self) -> RowForm:
        return _FORM

    def feed(self, line: Line) -> bool:
        if found := _ROW.match(line.text):
            self._feed_row(found, line)
        elif "Obdfilter-survey" in line.text and (found := _HEADER.match(line.text)):
            self.started, self.parameters["case"] = find_date(line.text), found[1]
        elif line.text == "done!":
            self.finished = True
        elif line.text.startswith(("ost ", "program exited with error")) or _REST.search(line.text):
            self.garbled(line)
        else:
            return False
        return True

    def _feed_row(self, row: re.Match[str], line: Line) -> None:
        self.parameters["osts"] = int(row[1])
        metrics = self._rows[row.group(3, 4, 5)] = []
        size, record, end = int(row[2]) * KIB, int(row[3]) * KIB, row.end()
        while test := _TEST.match(line.text, end):
            end, rate = test.end(), float(test[2]) * MIB  # the script divides KiB by 1024
            if test[3] == "ERROR":
                self.warn(f'A test failed, and was left out: "{quote(line)}".')
            elif rate and record:
                metrics.append(
                    Metric(test[1], rate, "B/s", work=size / record, seconds=size / rate)
                )
        if end < len(line.text) or end == row.end():
            self.garbled(line)
        elif not line.raw.endswith((b"\n", b"\r")) and " read" not in line.text:
            self.warn("The log ends within a row, so figures may be missing.")

    def result(self) -> BenchmarkResult:
        best: dict[str, Metric] = {}
        details = []
        for (record, objects, threads), metrics in self._rows.items():
            case = f"{size_name(int(record) * KIB)}, {objects} objects, {threads} threads"
            for metric in metrics:
                if metric.name not in best or metric.value > best[metric.name].value:
                    best[metric.name] = metric
                details.append(replace(metric, name=f"{metric.name} ({case})", headline=False))
        records = {int(record) * 1024 for record, _, _ in self._rows}
        if len(records) == 1:
            self.parameters["transfer_bytes"] = records.pop()
        self.parameters["rows"] = len(self._rows)
        return self.with_figures([*best.values(), *(details if len(self._rows) > 1 else [])])
