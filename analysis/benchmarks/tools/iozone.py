"""IOzone's table of file and record sizes, and its throughput mode."""

import re
from dataclasses import replace
from math import isclose

from kptiprof.analysis.benchmarks.base import Reader
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, KIB, NUMBER, find_date, size_name

_BANNER = re.compile(r"Iozone: Performance Test of File I/O")
_HEADING = re.compile(r"[kK]B +reclen +write")
_CHILDREN = re.compile(
    rf"Children see throughput for\s+({COUNT}) ([a-z -]{{1,30}}?)\s*=\s*({NUMBER}) ([kK]B|ops)/sec"
)
_VERSION = re.compile(r"Version \$Revision: ([\d.]{1,20}) ")
_FILES = re.compile(rf"Each \w+ writes a ({COUNT}) [kK][bB]yte file in ({COUNT}) [kK]")
_ROW = re.compile(r"(\d{1,20})(?: +\d{1,120})+")
# Older releases give a figure eight places and no space, so from 10 GB/s on they run together.
_CELL = re.compile(r"\d{1,8}?(?=(?:\d{8})*(?!\d))")
_START, _CELLS = re.compile(r"\d"), re.compile(r"[\d ]*")
_SIZES = re.compile(r"( *\d+)( +\d{1,8}?)(?=(?:\d{8})*(?!\d))")
_AVERAGE = re.compile(rf"Avg throughput per \w+ *= *({NUMBER}) ")
_ERROR = re.compile(
    r"iozone: interrupted|Error [fp]?(?:reading|writing) block|Can not open temp file"
    r"|Sanity check failed|Error in file: "
)
# By -i number. The heading has two lines, and its second repeats `read` and `write`.
_TESTS = [
    ("write", "rewrite"),
    ("read", "reread"),
    ("random read", "random write"),
    ("backward read",),
    ("record rewrite",),
    ("stride read",),
    ("fwrite", "frewrite"),
    ("fread", "freread"),
]
_COLUMNS = [name for test in _TESTS for name in test]
_WORKERS = {
    "initial writers": "write",
    "re-readers": "reread",
    "reverse readers": "backward read",
    "pwrite writers": "pwrite",
    "pread readers": "pread",
    "mixed workload": "mixed",
}
_HEADLINES = ("write", "read", "random read", "random write", "mixed")
_ALIGNMENT = 3
_USUAL_WORKERS = (
    r"(?:(?:initial|random|reverse|stride|pread|pwrite) )?(?:f|re-?)?(?:writers|readers)"
    "|mixed workload"
)
_CHILDREN_FORM = RowForm(
    re.compile("Children see"),
    re.compile(
        rf" *(?=Children see throughput for +\d+ (?:{_USUAL_WORKERS})\s*=){_CHILDREN.pattern}"
    ).match,
)


class IozoneReader(Reader):
    tool = "iozone"
    opening = f"{_BANNER.pattern}|{_HEADING.pattern}|Children see throughput for"

    def __init__(self) -> None:
        super().__init__()
        self._has_banner = False
        self._unit, self._scale = "B/s", KIB
        self._selected: list[str] = []
        self._edges: dict[str, int] = {}
        self._size_edges, self._keeps_blanks = (0, 0), True
        self._children: tuple[str, float, int] | None = None
        self._form = RowForm(_START, self._is_full, _CELLS, self._begins_row, any_length=True)
        self._cases: dict[str, dict[str, Metric]] = {}

    def continues(self, line: Line) -> bool:
        if self.finished or _BANNER.match(line.text):
            return False
        if found := _CHILDREN.match(line.text):
            return _test_name(found[2]) not in self._cases.get(f"{found[1]} processes", {})
        return self._has_banner or not _HEADING.match(line.text)

    def row_form(self) -> RowForm | None:
        if self.finished:
            return None
        return self._form if self._edges else _CHILDREN_FORM

    def _is_full(self, row: str) -> bool:
        count = len(_CELL.findall(row.lstrip().partition(" ")[2])) - 1
        return bool(_ROW.fullmatch(row.strip())) and count == len(self._selected or self._edges)

    def _begins_row(self, text: str) -> bool:
        """By where its first two numbers end, or by their count where the spacing is lost."""
        sizes = _SIZES.match(text)
        return bool(sizes and (sizes.end(1), sizes.end(2)) == self._size_edges) or self._is_full(
            text
        )

    def feed(self, line: Line) -> bool:
        text = line.text
        if self.finished:
            return False
        if self._edges and (found := _ROW.fullmatch(text)):
            self._feed_row(found[1], line)
        elif found := _CHILDREN.match(text):
            unit, scale = ("ops/s", 1.0) if found[4] == "ops" else ("B/s", KIB)
            metric = Metric(_test_name(found[2]), float(found[3]) * scale, unit)
            self._cases.setdefault(f"{found[1]} processes", {})[metric.name] = metric
            self.parameters["ranks"] = int(found[1])
            self._children = metric.name, float(found[3]), int(found[1])
        elif self._children and (found := _AVERAGE.match(text)):
            (name, rate, count), self._children = self._children, None
            if not isclose(rate, count * float(found[1]), rel_tol=0.02, abs_tol=0.01 * count):
                self.contradiction(f"the total for {name} is not that of its {count} processes")
        elif text.startswith("Children see") or (self._edges and re.match(r"\d+ +\d+ +\d", text)):
            self._children = None
            self.garbled(line)
        elif _HEADING.match(text):
            size, record, *words = re.finditer(r"\S+", text)
            self._keeps_blanks = b"\t" not in line.raw.partition(b"reclen")[2]
            self._size_edges = line.indent + size.end(), line.indent + record.end()
            names = [*_COLUMNS, *(word[0] for word in words[len(_COLUMNS) :])]
            self._edges = {n: line.indent + w.end() for n, w in zip(names, words, strict=False)}
        elif text.startswith("iozone test complete"):
            self.finished = True
        elif _ERROR.match(text):
            self.fail(line)
        else:
            return self._feed_setting(text)
        return True

    def _feed_setting(self, text: str) -> bool:
        if _BANNER.match(text):
            self._has_banner = True
        elif found := _VERSION.match(text):
            self.version = found[1]
        elif found := _FILES.match(text):
            self.parameters.update(
                file_bytes=int(found[1]) * 1024, transfer_bytes=int(found[2]) * 1024
            )
        elif text.startswith("Run began:"):
            self.started = find_date(text)
        elif text.startswith("Command line used:"):
            chosen = sorted({int(test) for test in re.findall(r" -i ?([0-7])\b", text)})
            self._selected = [name for test in chosen for name in _TESTS[test]]
        elif "measurements are invalid" in text:
            self.warn(
                "IOzone calls these figures invalid, since it ran in a mode that checks data."
            )
        elif "Output is in operations per second" in text:
            self._unit, self._scale = "ops/s", 1.0
        elif "Output is in microseconds per operation" in text:
            self._unit, self._scale = "s", 1e-6
        else:
            return False
        return True

    def _feed_row(self, size: str, line: Line) -> None:
        record, *cells = _CELL.finditer(line.text, len(size))
        names = self._names([line.indent + cell.end() for cell in cells])
        if line.doubtful or not names:
            self.garbled(line)
            return
        case = f"{size_name(int(size) * KIB)} file, {size_name(int(record[0]) * KIB)} records"
        self.parameters.update(file_bytes=int(size) * 1024, transfer_bytes=int(record[0]) * 1024)
        self._cases[case] = {
            name: Metric(name, int(cell[0]) * self._scale, self._unit, self._unit != "s")
            for name, cell in zip(names, cells, strict=True)
            if int(cell[0])
        }

    def _names(self, edges: list[int]) -> list[str]:
        """Tests that did not run leave blanks, so a short row is not simply the first columns."""
        for names in (list(self._edges), self._selected):
            if len(names) == len(edges):
                return names
        nearest = [min(self._edges, key=lambda name: abs(self._edges[name] - at)) for at in edges]
        aligned = self._keeps_blanks and all(
            abs(self._edges[name] - at) <= _ALIGNMENT
            for name, at in zip(nearest, edges, strict=True)
        )
        return nearest if aligned and len(set(nearest)) == len(edges) else []

    def result(self) -> BenchmarkResult:
        if self._has_banner and not self.finished:
            return self.without_figures('the line "iozone test complete."')
        cases = list(self._cases.items())
        last = cases[-1][1].values() if cases else []
        metrics = [replace(metric, headline=metric.name in _HEADLINES) for metric in last]
        if not any(metric.headline for metric in metrics):
            metrics = list(last)
        for case, figures in cases if len(cases) > 1 else []:
            metrics += [
                replace(metric, name=f"{name} ({case})", headline=False)
                for name, metric in figures.items()
            ]
        return self.with_figures(metrics)


def _test_name(workers: str) -> str:
    name = _WORKERS.get(workers, workers)
    return name.replace("writers", "write").replace("readers", "read")
