"""The Intel MPI Benchmarks: one table of message sizes for each benchmark and process count."""

import math
import re
from dataclasses import dataclass, field

from kptiprof.analysis.benchmarks.base import Reader, duration, quote
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.analysis.benchmarks.values import COUNT, MIB, find_date, number, size_name

_BANNER = re.compile(r"# +Intel ?\(R\) MPI Benchmark(?:s| Suite) ([^,]{1,60}),")
_TITLE = re.compile(r"# Benchmarking (\w[\w-]{0,60})$")
_RANKS = re.compile(rf"# #processes = ({COUNT})|# \( *({COUNT}) groups of +({COUNT}) proc")
_MODE = re.compile(r"# +MODE: ([A-Z-]{1,20})")
_HEADING = re.compile(r"(?:Group +)?#(?:bytes|repetitions) ")
_TIMES = ("t_avg[usec]", "t[usec]", "t_ovrl[usec]")
_COMMON = ("PingPong", "Allreduce", "Alltoall", "Barrier", "Unidir_Put", "S_Write_Indv")
_FEW_TABLES = 4


@dataclass
class _Table:
    name: str
    ranks: int = 0
    columns: list[str] = field(default_factory=list)
    first: dict[str, float] | None = None
    last: dict[str, float] | None = None
    peak: float = 0.0

    def add(self, row: dict[str, float]) -> None:
        self.first, self.last = self.first or row, row
        self.peak = max(self.peak, row.get("Mbytes/sec", 0.0))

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
        self._in_rows = False

    def continues(self, line: Line) -> bool:
        return not self.finished and not _BANNER.match(line.text)

    def feed(self, line: Line) -> bool:
        text = line.with_decimals(2)
        if self.finished:
            return False
        if self._in_rows and text[:1].isdigit():
            self._feed_row(text.split(), line)
        elif found := _TITLE.match(text):
            self._title, self._in_rows = found[1], False
            self._tables.append(_Table(found[1]))
        elif found := _BANNER.match(text):
            self.version = found[1]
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
            self._tables[-1].columns, self._in_rows = text.split(), True
        else:
            return False
        return True

    def _feed_row(self, cells: list[str], line: Line) -> None:
        table = self._tables[-1]
        values = [value for cell in cells if (value := number(cell)) is not None]
        if len(values) == len(cells) == len(table.columns):
            table.add(dict(zip(table.columns, values, strict=True)))
        elif any(mark in line.text for mark in ("time-out", "out-of-mem", "overflow")):
            self.warn(f'{table.name} left out a message size: "{quote(line)}".')
        elif cells[0].isdigit() and "more process" not in line.text:
            self.garbled(line)

    def result(self) -> BenchmarkResult | None:
        tables = {(table.name, table.ranks): table for table in self._tables if table.first}
        if not (self.version or any(table.columns for table in self._tables)):
            return None
        if not self.finished:
            if self.version and not self.version.startswith(("V2", "V3.0")):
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
