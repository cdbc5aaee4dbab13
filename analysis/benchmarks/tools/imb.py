"""The Intel MPI Benchmarks: one table of message sizes for each benchmark and process count."""

import math
import re
from dataclasses import dataclass, field

from kptiprof.analysis.benchmarks.base import Reader, duration, quote
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, MIB, find_date, number, size_name

_BANNER = re.compile(r"# +Intel ?\(R\) MPI Benchmark(?:s| Suite) ([^,]{1,60}),")
_TITLE = re.compile(r"# Benchmarking (\w[\w-]{0,60})(?: \(.{0,60}\))?$")
_RANKS = re.compile(rf"# #processes = ({COUNT})|# \( *({COUNT}) groups of +({COUNT}) proc")
_MODE = re.compile(r"# +MODE: ([A-Z-]{1,20})")
_HEADING = re.compile(r"(?:Group +)?#(?:bytes|repetitions) ")
_TIMES = ("t_avg[usec]", "t[usec]", "t_ovrl[usec]")
_WHOLE_NUMBERS = ("Group", "#bytes", "#repetitions")
_START, _CELLS = re.compile(r"\d"), re.compile(r"[\d. ]*")
_FAILED = re.compile(r"!!!! +\d+ BENCHMARKS? FAILED")
_COMMON = ("PingPong", "Allreduce", "Alltoall", "Barrier", "Unidir_Put", "S_Write_Indv")
_FEW_TABLES = 4
_DEFECTS = "IMB found wrong data in its messages. Its checks also spoil its times."


@dataclass
class _Table:
    name: str
    ranks: int = 0
    columns: list[str] = field(default_factory=list)
    is_indented: bool = False
    first: dict[str, float] | None = None
    last: dict[str, float] | None = None
    peak: float = 0.0

    def add(self, row: dict[str, float]) -> None:
        self.first, self.last = self.first or row, row
        self.peak = max(self.peak, row.get("Mbytes/sec", 0.0))

    def is_whole(self, row: str) -> bool:
        cells = row.split()
        return len(cells) == len(self.columns) and all(map(_fits, self.columns, cells))

    def begins_row(self, text: str) -> bool:
        """With all its counts. The rest of a broken row has fewer, or a time."""
        counts = sum(column in _WHOLE_NUMBERS for column in self.columns) or 1
        if self.is_indented and not text.startswith(" "):
            return False
        return bool(re.match(rf"(?: *\d++(?![.:/-])){{{counts}}}", text))

    def megabyte(self) -> float:
        """Old releases mean 2^20 bytes and new ones 10^6. The largest message shows which."""
        row = self.last or {}
        time, size = row.get("t_max[usec]") or row.get("t[usec]"), row.get("#bytes")
        if not (time and size and row.get("Mbytes/sec")):
            return 1e6
        # Some benchmarks count each message two or four times.
        excess = math.log2(size / time / row["Mbytes/sec"])
        return MIB if abs(excess - round(excess) - math.log2(MIB / 1e6)) < 0.01 else 1e6

    def metrics(self, name: str, headline: bool) -> list[Metric]:
        metrics = []
        if self.peak:
            rate = self.peak * self.megabyte()
            metrics.append(Metric(f"{name} bandwidth", rate, "B/s", headline=headline))
        rows = [self.first] if self.first is self.last else [self.first, self.last]
        for row in filter(None, rows):
            time = next((row[column] for column in _TIMES if column in row), None)
            size = f" {size_name(row['#bytes'])}" if "#bytes" in row else ""
            # A collective on no bytes does nothing, so its largest message stands for it.
            telling = row is (self.first if self.peak else self.last)
            if time:
                metrics.append(duration(f"{name}{size} time", time / 1e6, headline and telling))
        return metrics


class ImbReader(Reader):
    tool = "imb"
    opening = f"{_BANNER.pattern}|{_TITLE.pattern}"

    def __init__(self) -> None:
        super().__init__()
        self._tables: list[_Table] = []
        self._title = ""
        self._must_close = False  # old releases and IMB-MT print no closing line
        self._form: RowForm | None = None

    def continues(self, line: Line) -> bool:
        return not self.finished and not _BANNER.match(line.text)

    def row_form(self) -> RowForm | None:
        return None if self.finished else self._form

    def feed(self, line: Line) -> bool:
        text = line.with_decimals(2)
        if self.finished:
            return False
        if self._form and text[:1].isdigit():
            self._feed_row(text.split(), line)
        elif found := _TITLE.match(text):
            self._title, self._form = found[1], None
            self._tables.append(_Table(found[1]))
        elif found := _BANNER.match(text):
            self.version = found[1]
            self._must_close = not (found[1].startswith(("V2", "V3.0")) or "MT part" in text)
        elif text.startswith("# Date"):
            self.started = find_date(text)
        elif text.startswith("# All processes entering MPI_Finalize"):
            self.finished = True
        elif not self._tables:
            return False
        elif found := _RANKS.match(text):
            self._tables[-1].ranks = int(found[1] or 0) or int(found[2] or 0) * int(found[3] or 0)
        elif found := _MODE.match(text):
            if self._tables[-1].columns:
                self._tables.append(_Table(self._title, self._tables[-1].ranks))
            self._tables[-1].name = f"{self._title} {found[1].lower()}"
        elif _HEADING.match(text):
            table = self._tables[-1]
            table.columns, table.is_indented = text.split(), line.indent > 1
            self._form = RowForm(_START, table.is_whole, _CELLS, table.begins_row)
        elif _FAILED.match(text):
            self.warn(_DEFECTS)
        else:
            return False
        return True

    def _feed_row(self, cells: list[str], line: Line) -> None:
        table = self._tables[-1]
        values = [value for cell in cells if (value := number(cell)) is not None]
        if len(values) == len(cells) == len(table.columns):
            table.add(row := dict(zip(table.columns, values, strict=True)))
            mean = row.get("t_avg[usec]")
            if (
                mean
                and not row.get("t_min[usec]", 0) - 0.011
                <= mean
                <= row.get("t_max[usec]", mean) + 0.011
            ):
                self.contradiction(f"a mean time of {table.name} is outside its own extremes")
            if row.get("defects"):
                self.warn(_DEFECTS)
        elif any(mark in line.text for mark in ("time-out", "out-of-mem", "overflow")):
            self.warn(f'{table.name} left out a message size: "{quote(line)}".')
        elif cells[0].isdigit() and "more process" not in line.text:
            self.garbled(line)

    def result(self) -> BenchmarkResult | None:
        tables = {(table.name, table.ranks): table for table in self._tables if table.first}
        if not (self.version or any(table.columns for table in self._tables)):
            return None
        if not self.finished:
            if self._must_close:
                return self.without_figures("IMB's closing line")
            self.warn("The log has no closing line, so its last table may be cut short.")
        most = dict(sorted(tables))
        if any(most.values()):
            self.parameters["ranks"] = max(most.values())
        self.parameters["benchmarks"] = len(most)
        common = [name for name in most if name.removeprefix("Multi-").split()[0] in _COMMON]
        shown = common if common and len(most) > _FEW_TABLES else list(most)[:_FEW_TABLES]
        metrics = []
        for (name, ranks), table in tables.items():
            label = name if ranks == most[name] else f"{name} ({ranks} ranks)"
            metrics += table.metrics(label, headline=label in shown)
        return self.with_figures(metrics)


def _fits(column: str, cell: str) -> bool:
    if column in _WHOLE_NUMBERS or column == "Msg/sec":
        return cell.isdigit()
    return number(cell) is not None and len(cell.partition(".")[2]) == 2
