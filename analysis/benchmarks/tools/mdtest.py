"""mdtest 1.8 to 4.x."""

import re
from dataclasses import dataclass, field, replace
from math import isnan
from statistics import fmean

from kptiprof.analysis.benchmarks.base import MAX_IMPLIED_ITERATIONS, Reader, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Phase
from kptiprof.analysis.benchmarks.values import COUNT, NUMBER, find_date, number, total

_STARTED = re.compile(r"-- started at \d\d/")
_BANNER = re.compile(rf"mdtest-(\S{{1,40}}) was launched with ({COUNT}) total \S+ on ({COUNT}) ")
_TABLE = re.compile(rf"SUMMARY(?: (rate|time))?(?: \([^)]{{1,20}}\))? ?: \(of ({COUNT}) iterations")
_ITEMS = re.compile(rf"({COUNT}) tasks, ({COUNT}) (files?|directories)")
_NAME = r"(?:Directory|File|Tree) (?:creation|stat|read|rename|removal)"
_ROW = re.compile(rf"({_NAME}|File create \(stonewall\)) *:?", re.IGNORECASE)
_HEADING = re.compile(r"Operation\b.{0,200}\bMean\b", re.IGNORECASE)
_COLUMN = re.compile(r"per (?:rank|iteration)|max|min|mean|std ?dev")
_CELLS = re.compile(r"(?:[\d. :]|NA\b|-?nan\b)*")
_WHOLE_CELL = re.compile(r"\d+\.\d{3}|NA|-?nan")
_PLAIN_COLUMNS = ["max", "min", "mean", "std dev"]
# From 4.0 on, mdtest counts a failed operation as done, and goes on.
_FAILED_OPERATION = re.compile(
    r"(?:ior )?WARNING: unable to (create|mknode|open|write|verify|read|stat|rename|remove) "
    r"(?:file|dir)"
)
_ITERATION_ROW = re.compile(rf"V-1: .{{0,60}}?({_NAME}) *: +{NUMBER} sec, +({NUMBER}) ops/sec")
_STONEWALL = re.compile(rf"(?:V-\d: .{{0,40}})?Continue stonewall hit min: \d+ max: ({COUNT}) ")
_ERROR = re.compile(
    r"(?:[\d/]+ [\d:]+ )?Process \S+ FAILED in |(?:ior )?ERROR: .{1,4096}\(\S+\.c:\d+\)"
    r"|ERROR: verifying the data"
)
# As mdtest 3 and 4 parse them: flags may share a dash, and numbers take binary suffixes.
_FLAGS = "[CDEFLPRSTUXYZcgkrtuvy]{0,20}"
_AMOUNT = re.compile(r"(\d{1,18})([kKmMgGtT]?)")
_TIME_STEP_S = 0.001
_ORDER = [
    "tree creation",
    *(f"directory {step}" for step in ("creation", "stat", "read", "rename", "removal")),
    *(f"file {step}" for step in ("creation", "stat", "read", "removal")),
    "tree removal",
]


@dataclass
class _Round:
    """The iterations at one task count. There are several rounds with -f, -l and -s."""

    ranks: int = 0
    items: float | None = None
    iterations: int = 1
    tables: dict[str, dict[str, float]] = field(default_factory=dict)
    ends: dict[str, int] = field(default_factory=dict)
    # With -v: each iteration's rate, and where its line ends.
    verbose: dict[str, list[tuple[float, int]]] = field(default_factory=dict)
    stonewall_items: list[float] = field(default_factory=list)

    def mean(self, table: str, name: str) -> float:
        return self.tables.get(table, {}).get(name, 0.0)

    def ran(self, name: str) -> bool:
        return bool(self.mean("rate", name) or self.mean("time", name))

    def rates(self, name: str) -> list[float]:
        rates, mean = [rate for rate, _ in self.verbose.get(name, [])], self.mean("rate", name)
        if len(rates) != self.iterations or not (rates and all(rates) and mean):
            return []
        # From 4.0 on these lines give one rank's rate, and before it the sum.
        scale = min(1, self.ranks or 1, key=lambda by: abs(fmean(rates) * by - mean))
        return [rate * scale for rate in rates]


class MdtestReader(Reader):
    tool = "mdtest"
    opening = "|".join(form.pattern for form in (_STARTED, _BANNER, _TABLE))

    def __init__(self) -> None:
        super().__init__()
        self._rounds = [_Round()]
        self._table: str | None = None
        self._columns = _PLAIN_COLUMNS
        self._command = ""
        self._form = RowForm(_ROW, self._is_whole, _CELLS)

    def continues(self, line: Line) -> bool:
        if self.finished or _STARTED.match(line.text):
            return False
        tables = self._rounds[-1].tables
        if found := _TABLE.match(line.text):
            return (found[1] or "rate") not in tables
        return self.version is None and not tables

    def row_form(self) -> RowForm | None:
        return self._form if self._table and not self.finished else None

    def _is_whole(self, row: str) -> bool:
        name = _ROW.match(row.lstrip())
        cells = row.lstrip()[name.end() :].split() if name else []
        return len(cells) == len(self._columns_of(cells)) and all(map(_WHOLE_CELL.fullmatch, cells))

    def _columns_of(self, cells: list[str]) -> list[str]:
        """The row of the stonewall keeps the plain layout in any table."""
        return _PLAIN_COLUMNS if len(self._columns) > 4 and cells[:1] == ["NA"] else self._columns

    def feed(self, line: Line) -> bool:
        text, latest = line.with_decimals(3), self._rounds[-1]
        if self.finished:
            return False
        if self._table and (found := _ROW.match(text)):
            self._feed_row(found[1].lower(), text[found.end() :].split(), line, self._table)
        elif self._table and _HEADING.match(text):
            self._columns = _columns(text)
        elif found := _ITERATION_ROW.match(text):
            latest.verbose.setdefault(found[1].lower(), []).append((float(found[2]), line.end))
        elif found := _TABLE.match(text):
            self._table = found[1] or "rate"
            latest.tables[self._table], latest.iterations = {}, int(found[2])
        elif found := _ITEMS.match(text):
            if latest.tables:
                self._rounds.append(latest := _Round())
            latest.ranks, self._table = int(found[1]), None
            latest.items = None if found[3] == "file" else float(found[2])
        elif found := _STONEWALL.match(text):
            latest.stonewall_items.append(float(found[1]) * latest.ranks)
        elif found := _BANNER.match(text):
            self.version = found[1]
            self.parameters.update(ranks=int(found[2]), nodes=int(found[3]))
        elif _STARTED.match(text):
            self.started = find_date(text)
        elif text.startswith("Command line used:"):
            self._command = text[:8192].replace("'", "")
        elif text.startswith("-- finished at"):
            self.finished = True
        elif _ERROR.match(text):
            self.fail(line)
        elif found := _FAILED_OPERATION.match(text):
            self.warn(f"mdtest was unable to {found[1]} some items, yet its rates count them.")
        else:
            return False
        return True

    def _feed_row(self, name: str, cells: list[str], line: Line, table: str) -> None:
        if name in self._rounds[-1].tables[table]:  # these may be times, and the last ones rates
            self.warn("A table's heading is missing or garbled, so its rows were left out.")
            self._table = None
            return
        columns = self._columns_of(cells)
        row = dict(zip(columns, map(number, cells), strict=False))
        mean, least, most = row.get("mean"), row.get("min"), row.get("max")
        are_figures = all(number(c) is not None or c in ("NA", "-nan", "nan") for c in cells)
        if mean is None or len(cells) != len(columns) or not are_figures:
            self.garbled(line)
            mean = float("nan")
        elif least and most and not 0.999 * least - 0.001 <= mean <= 1.001 * most + 0.001:
            self.contradiction(f"the mean of {name} is not between its minimum and its maximum")
        self._rounds[-1].tables[table][name] = mean
        self._rounds[-1].ends.setdefault(name, line.end)

    def _argument(self, letter: str) -> str | None:
        """The rest of the command after an option, or None if that was not given."""
        found = re.search(rf" -{_FLAGS}{letter}[ =]?", self._command)
        return self._command[found.end() :] if found else None

    def _option(self, letter: str) -> int:
        found = _AMOUNT.match(self._argument(letter) or "")
        return int(found[1]) << 10 * " kmgt".index(found[2].lower() or " ") if found else 0

    def _tree_size(self) -> float | None:
        depth, branches = self._option("z"), self._option("b") or 1
        if not self._command or depth > 64 or branches**depth > 2**63:
            return None
        return float(sum(branches**level for level in range(depth + 1)))

    def _operations(self, done: _Round, name: str, index: int) -> float | None:
        """The `N tasks, M files` line is only the plan, which a time limit overrides."""
        if name.startswith("tree"):
            return self._tree_size()
        rate, seconds = done.mean("rate", name), done.mean("time", name)
        limit, hits = self._option("W"), done.stonewall_items
        if name.startswith("directory") and limit:
            # Directory creation stops at the limit, yet mdtest divides the whole plan by the time.
            creation = done.mean("rate", "directory creation")
            return done.items if done.items and done.items < 0.9 * limit * creation else None
        if hits and len(hits) == done.iterations:
            return hits[index]
        from_status_file = self._argument("x") and not done.ran("file creation")
        looped = self._option("n") and self._option("I") and self._option("z")
        if done.items and not (hits or from_status_file or looped):
            return done.items
        # Times have three decimals, so below 0.1 s the product is too rough.
        return round(rate * seconds) if done.iterations == 1 and rate and seconds >= 0.1 else None

    def _phases(self, done: _Round, suffix: str) -> list[Phase]:
        phases = []
        rates = {name: done.rates(name) for name in _ORDER if done.ran(name)}
        sizes = {"file creation": self._option("w"), "file read": self._option("e")}
        few = done.iterations * len(self._rounds) <= MAX_IMPLIED_ITERATIONS
        for index in range(done.iterations if few else 0):
            for name, each in rates.items():
                count = self._operations(done, name, index)
                rate = each[index] if each else done.mean("rate", name)
                mean_time = done.mean("time", name)
                # The mean of the times is exact in sum; the mean of the rates is not.
                by_table = done.iterations > 1 and not each and mean_time >= 0.1
                phases.append(
                    Phase(
                        name + suffix,
                        index,
                        count,
                        None if count is None else count * sizes.get(name, 0),
                        count / rate if count and rate and not by_table else mean_time or None,
                        done.verbose[name][index][1] if each else done.ends[name],
                        seconds_estimated=done.iterations > 1 and not each,
                    )
                )
        return phases

    def _metrics(self, done: _Round, suffix: str, phases: list[Phase]) -> list[Metric]:
        metrics = []
        for name in filter(done.ran, done.ends):
            own = [phase for phase in phases if phase.name == name + suffix]
            main = Metric(
                name + suffix,
                done.mean("rate", name),
                "ops/s",
                phase=name + suffix if own else None,
                work=total(phase.operations for phase in own),
                seconds=total(phase.seconds for phase in own),
                # A tree is often a single directory, so its figure is mostly noise.
                headline=name in _ORDER[1:-1] and done is self._rounds[-1],
                repeats=tuple(done.rates(name)),
            )
            if main.value:
                metrics.append(main)
            if seconds := done.mean("time", name):
                timed = duration(f"{main.name} time", seconds, phase=main.phase)
                metrics.append(replace(timed, headline=main.headline and not main.value))
                if metrics[-1].headline:
                    self.warn_if_coarse(seconds, _TIME_STEP_S)
        return metrics

    def result(self) -> BenchmarkResult:
        last = self._rounds[-1]
        settings = {
            "items": last.items,
            "iterations": last.iterations if last.tables else None,
            "time_limit_s": self._option("W"),
            "write_bytes": self._option("w"),
            "read_bytes": self._option("e"),
            "depth": self._option("z"),
        }
        self.parameters.update({key: round(value) for key, value in settings.items() if value})
        if self._command:
            self.parameters["directories"] = "shared" if self._argument("u") is None else "unique"
        tables = [table for done in self._rounds for table in done.tables.values() or [{}]]
        if not self.finished and not all("tree removal" in table for table in tables):
            return self.without_figures("mdtest's whole summary")
        if self.version and not self.finished:
            self.warn("The log ends before mdtest's last line, so figures may be missing.")
        unread = [(table, name) for table in tables for name in table if isnan(table[name])]
        for table, name in unread:
            del table[name]
        metrics: list[Metric] = []
        phases: list[Phase] = []
        for done in self._rounds:
            suffix = f" ({done.ranks} ranks)" if len(self._rounds) > 1 else ""
            timed = self._phases(done, suffix)
            metrics += self._metrics(done, suffix, timed)
            phases += timed
        work = None if unread else total(phase.operations for phase in phases)
        return self.with_figures(metrics, phases, work)


def _columns(heading: str) -> list[str]:
    """Figures per rank may stand beside those per iteration, which are the job's."""
    columns, of_rank = [], False
    for word in _COLUMN.findall(heading.lower()):
        if word.startswith("per"):
            of_rank = word == "per rank"
        else:
            columns.append(f"{word} per rank" if of_rank else word)
    return columns
