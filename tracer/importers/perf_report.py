"""Reads the tables that `perf report` and `perf top` print, by their own column titles."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kptiprof.tracer.backends.perf_script import kernel_module, plain_event
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.call_graphs import CallGraph
from kptiprof.tracer.importers.spelling import folded, marked, read_frame, unnamed_in

_PERCENT = r"(\d{1,3}[.,]\d{1,2}) ?%"
_SHARES = re.compile(rf"[\s+-]{{0,200}}(?:{_PERCENT}[\s,;|]{{0,200}}){{1,20}}")
_MARKER = re.compile(r"(?<![^\s,;|])\[([k.guH])\] ")
_VERBOSE = re.compile(r"0x[0-9a-f]+ +\S *$")
_SAMPLES = re.compile(r"Samples: (\d{1,12})([KMG]?) +of events? '([^']{0,500})'")
_TOTAL = re.compile(r"Event count \(approx\.\): (\d{1,19})")
_TITLES = re.compile(
    r"Children|Self|Overhead|(?:guest )?(?:sys|usr)|Samples|Period|(?:[PT]g?id:)?Command"
    r"|(?:Source |Target )?(?:Shared O\w*(?: ?\w+)??|Symbol)|Baseline|Delta|[A-Z][\w:]*"
)
HEADING = re.compile(r"#? {0,40}(?:Overhead|Children|Baseline)(?: |,|;|\t)")
_NOT_CELLS = {"Children", "Self", "Overhead", "sys", "usr", "guest sys", "guest usr", "Symbol"}
_MULTIPLES = {"": 1, "K": 1e3, "M": 1e6, "G": 1e9}
_LONGEST_LINE = 1 << 16


@dataclass
class Section:
    """One event's table. `shares` are of all its samples, by folded stack."""

    shares: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    samples: float = 0  # as its heading rounds them
    listed_samples: int = 0  # the sum of the column, if there is one
    total: int = 0  # of the samples' periods


def is_row(line: str) -> bool:
    shares = _SHARES.match(line)
    return bool(shares and _MARKER.search(line, shares.end()))


class PerfReport:
    def __init__(self, lines: Iterable[str], source: str) -> None:
        self.sections: dict[str, Section] = defaultdict(Section)
        self.unread = 0
        self._source, self._event = source, ""
        self._titles: list[str] = []
        self._separator = r"\s{2,}|\t"
        self._is_hierarchy = False
        self._process = ""
        self._graph: CallGraph | None = None
        self._rows: list[tuple[Section, str, str, list[tuple[list[str], float]]]] = []
        self._symbols: dict[bool, set[str]] = {True: set(), False: set()}  # by being the kernel's
        self._callers_first = False
        for line in lines:
            if line.strip() and len(line) < _LONGEST_LINE:
                self._feed(line.rstrip())
        self._end_row()
        self._fold()

    def _feed(self, line: str) -> None:
        shares = _SHARES.match(line)
        marker = shares and _MARKER.search(line, shares.end())
        if shares and marker:
            self._begin_row(line, shares, marker)
        elif line.lstrip()[0] == "#" or _SAMPLES.search(line) or HEADING.match(line):
            self._note_heading(line)
        elif shares and self._is_hierarchy:
            self._note_level(line, shares)
        elif not (self._graph and self._graph.feed(line)):
            self.unread += bool(self._graph)

    def _note_heading(self, line: str) -> None:
        if found := _SAMPLES.search(line):
            self._end_row()
            # A group's first event has the first column.
            first = re.sub(r"^anon group \{ ?", "", found[3]).split(", ")[0].strip(" }")
            if self._event in self.sections and plain_event(first) in self.sections:
                raise KptiprofError(
                    f"{self._source} holds more than one report of {first}.",
                    "Give each report a file of its own.",
                )
            self._event = plain_event(first)
            self.sections[self._event].samples = int(found[1]) * _MULTIPLES[found[2]]
        if found := _TOTAL.search(line):
            self.sections[self._event].total = int(found[1])
        if HEADING.match(line):
            self._note_titles(line.lstrip("# "))

    def _note_titles(self, line: str) -> None:
        self._titles, self._is_hierarchy = _TITLES.findall(line), " / " in line
        if separator := re.search("[,;|]", line):
            self._separator = re.escape(separator[0])
        if "Baseline" in self._titles:
            raise KptiprofError(
                f"{self._source} seems to be the output of `perf diff`, already a difference.",
                "Import each side's own perf.data, and give both recordings to `kptiprof diff`.",
            )
        if "Symbol" not in self._titles:
            raise KptiprofError(
                f"{self._source} is a table from `perf report` without the column Symbol.",
                "Leave out --sort, or better, import perf.data or the output of `perf script`.",
            )

    def _note_level(self, line: str, shares: re.Match[str]) -> None:
        is_outermost = line.index("%") < len("   100.00% ")
        if is_outermost and self._titles[1:2] == ["Command"]:
            self._process = line[shares.end() :].strip()

    def _begin_row(self, line: str, shares: re.Match[str], marker: re.Match[str]) -> None:
        self._end_row()
        percents = [float(each.replace(",", ".")) for each in re.findall(_PERCENT, shares[0])]
        has_children = "Children" in self._titles if self._titles else len(percents) == 2
        inclusive, own = percents[0], percents[len(percents) // 2 if has_children else 0]
        if has_children and "sys" in self._titles:
            own = percents[min(1, len(percents) - 1)]
        before, symbol = _VERBOSE.sub("", line[shares.end() : marker.start()]), line[marker.end() :]
        after: list[str] = []
        if self._titles[-1:] not in ([], ["Symbol"]):
            symbol, *after = re.split(self._separator, symbol.strip())
        cells = self._cells([*re.split(self._separator, before), *after])
        section = self.sections[self._event]
        counts = [_count(cells.get(title, "")) for title in ("Samples", "Period")]
        section.listed_samples += counts[0]
        share = counts[1] / section.total if counts[1] and section.total else own / 100
        file = next((text for title, text in cells.items() if title.startswith("Shared")), "")
        leaf = _leaf(symbol.strip(), file, marker[1] in "kg")
        name = read_frame(symbol.strip()).name
        self._symbols[marker[1] in "kg"].add(name)
        process = cells.get("Command") or re.sub(r"^\d+:", "", cells.get("Pid:Command", ""))
        self._graph = CallGraph(name, inclusive, own, share, counts)
        self._rows.append((section, process or self._process, leaf, []))

    def _cells(self, texts: list[str]) -> dict[str, str]:
        cells = [text.strip() for text in texts if text.strip()]
        titles = [re.sub("^T.*:", "Pid:", t) for t in self._titles if t not in _NOT_CELLS]
        if self._is_hierarchy:
            return {}
        if not self._titles:
            words = " ".join(cells).split()
            titles = ["Samples"] * (len(words) > 2 and words[0].isdecimal())
            titles += ["Command"] * (len(words) > 1) + ["Shared Object"]
        if len(cells) != len(titles):
            # The spacing was lost. Only the command can be of several words.
            cells = " ".join(cells).split()
            at = next((at for at, title in enumerate(titles) if "Command" in title), len(cells))
            end = at + len(cells) - len(titles) + 1
            cells[at:end] = [" ".join(cells[at:end])] * (end > at)
        return dict(zip(titles, cells, strict=False))

    def _end_row(self) -> None:
        if graph := self._graph:
            self._callers_first = graph.has_callers_first(self._callers_first)
            self._rows[-1][3].extend(graph.callers(self._callers_first))
        self._graph = None

    def _fold(self) -> None:
        """Call graphs have no marks, but the table's rows say which functions are the kernel's."""
        kernels = self._symbols[True] - self._symbols[False] - {"[unknown]"}
        for section, process, leaf, chains in self._rows:
            in_kernel = marked(leaf) == leaf
            for callers, share in chains:
                frames = [marked(n) if in_kernel and n in kernels else n for n in callers]
                section.shares[folded(process, [*frames, leaf])] += share


def _count(cell: str) -> int:
    return int(cell) if re.fullmatch(r"[0-9]{1,19}", cell) else 0


def _leaf(symbol: str, file: str, in_kernel: bool) -> str:
    if not in_kernel:
        is_named = read_frame(symbol).name != "[unknown]"
        return f"{symbol}_[.]" if is_named else unnamed_in(file)
    module = kernel_module(file)
    return f"{symbol} [{module}]" if module else marked(symbol)
