"""Splits a log into benchmark runs, and gives each run's lines to the right reader."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kptiprof.analysis.benchmarks.base import Reader, quote
from kptiprof.analysis.benchmarks.excerpt import Excerpt
from kptiprof.analysis.benchmarks.lines import Line, Log, LogLines
from kptiprof.analysis.benchmarks.mending import Mender
from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.patterns import Matches, MetricPattern, with_matches
from kptiprof.analysis.benchmarks.prefixes import HOST_LABEL, without_prefixes
from kptiprof.analysis.benchmarks.registry import READERS
from kptiprof.tracer.errors import KptiprofError

MAX_LOG_BYTES = 1 << 30
_OPENING = re.compile("|".join(f"(?P<r{n}>{reader.opening})" for n, reader in enumerate(READERS)))
_LANDMARK = re.compile(
    rf"(?<!\w)(?<!\w\.)(?:{'|'.join(reader.landmark or reader.opening for reader in READERS)})"
)
_LAUNCHER_FAILURE = re.compile(
    r"Application \d+ exit (?:codes: (\d{1,3})|signals: )"
    r"|srun: error: \S+ tasks? \S+ (?:Exited with exit code (\d{1,3})|[A-Z])"
    r"|(?:\[[\dT:.-]+\] |slurmstepd\S* )error: .{0,80}(?:CANCELLED AT|oom.kill)"
    r"|(?:mpirun|mpiexec|prterun|orterun)\S* (?:noticed that|detected that|has exited due to)"
    r"|MPI_ABORT was invoked|(?:Abort\(.{0,80})?application called MPI_Abort"
    r"|= +BAD TERMINATION|=>> PBS: job killed|TERM_(?:RUNLIMIT|MEMLIMIT|OWNER):"
)


@dataclass(frozen=True)
class LoggedRun:
    """`excerpt` is empty unless the text was asked for."""

    result: BenchmarkResult
    offset: int
    excerpt: Excerpt


class _Run:
    def __init__(self, patterns: Sequence[MetricPattern], offset: int) -> None:
        self.reader: Reader | None = None
        self.offset = offset
        self.excerpt = Excerpt()
        self._matches = [Matches(pattern) for pattern in patterns]
        self._stopped: tuple[Line, int | None] | None = None
        self._mender = Mender(self._note_mending)

    def feed(self, line: Line) -> bool:
        needed = any([matches.feed(line) for matches in self._matches])  # noqa: C419
        reader = self.reader
        if not reader:
            return self._take(line) or needed
        line = _spaced(line, reader)
        needed |= self._mender.is_holding
        for whole in self._mender.feed(line, reader.row_form):
            needed |= self._take(whole)
        return needed or self._mender.is_holding

    def continues(self, opened: type[Reader], line: Line) -> bool:
        self._settle()
        return type(self.reader) is opened and self.reader.continues(_spaced(line, self.reader))

    def _settle(self) -> None:
        for line in self._mender.flush():
            self._take(line)

    def _note_mending(self) -> None:
        if self.reader:
            self.reader.warn("Other output broke into rows of figures, which were pieced together.")

    def _take(self, line: Line) -> bool:
        reader = self.reader
        if stop := _LAUNCHER_FAILURE.match(line.text):
            code = int(stop[1] or stop[2] or 0) or None
            if not reader:
                self._stopped = self._stopped or (line, code)
            elif reader.finished:
                reader.warn(f'After the benchmark had ended, the log says: "{quote(line)}".')
            else:
                reader.fail(line, code)
            return True
        return reader is not None and reader.feed(line)

    def close(self, damage: str | None = None) -> Iterator[LoggedRun]:
        self._settle()
        result = with_matches(self.reader.result() if self.reader else None, self._matches)
        if not result:
            return
        if self._stopped and not self.reader:
            line, code = self._stopped
            result = result.failed(f'The run failed: "{quote(line)}".', code or 1)
        if damage:
            result = replace(result, warnings=(*result.warnings, damage))
        yield LoggedRun(result, self.offset, self.excerpt)


def split_runs(
    log: Log, patterns: Sequence[MetricPattern] = (), keep_text: bool = False, ended: bool = False
) -> Iterator[LoggedRun]:
    """Yields runs as they end. Text before the first run is its own, as is the text after each.

    Ranks or hosts that each run a benchmark of their own are told apart by their labels.
    """
    lines = LogLines(log, ended)
    latest = _Run(patterns, 0)
    current: dict[str, _Run] = {}
    # Held back for one more run, which may turn out to be its final report.
    previous: dict[str, _Run] = {}
    offset = 0
    for line in without_prefixes(lines, _LANDMARK):
        check_length(line.end)
        opened = _opened_by(line, current)
        run = current.get(line.source, latest) if line.source or opened else latest
        if opened and not (line.source in current and run.continues(opened, line)):
            if line.source in current:
                yield from _close_earlier(previous.get(line.source), run)
                previous[line.source] = run
            run = _Run(patterns, offset) if current else latest
            run.reader = opened()
            current[line.source] = latest = run
        needed = run.feed(line)
        if keep_text:
            run.excerpt.add(line.raw, line.end - offset, needed or opened is not None)
        offset = line.end
    for source, run in (current or {"": latest}).items():
        yield from _close_earlier(previous.get(source), run)
        yield from run.close(lines.damage)


def check_length(text_bytes: int) -> None:
    if text_bytes > MAX_LOG_BYTES:
        raise KptiprofError(
            f"The log holds more than {MAX_LOG_BYTES >> 30} GiB of text, which is the limit.",
            "Split it between runs, or take out the lines that repeat with `grep -v`.",
        )


def _close_earlier(earlier: _Run | None, later: _Run) -> Iterator[LoggedRun]:
    if not earlier:
        return
    if earlier.reader and later.reader and later.reader.replaces(earlier.reader):
        later.excerpt.cut_bytes += earlier.excerpt.cut_bytes + len(earlier.excerpt.text())
    else:
        yield from earlier.close()


def _opened_by(line: Line, current: dict[str, _Run]) -> type[Reader] | None:
    """The reader whose run the line can begin. Takes a host's label off the line."""
    found = _opening(line.text)
    if not line.source and (label := HOST_LABEL.match(line.text)):
        rest = line.text[label.end() :]
        after_label = _opening(rest)
        if after_label or label[1] in current:
            found = after_label
            line.source, line.text, line.indent = label[1], rest, len(label[2] or "")
    return READERS[int(found.lastgroup[1:])] if found and found.lastgroup else None


def _spaced(line: Line, reader: Reader) -> Line:
    if "\t" not in line.text or reader.has_tabbed_cells(line):
        return line
    return replace(line, text=line.indented.expandtabs().lstrip())


def _opening(text: str) -> re.Match[str] | None:
    return _OPENING.match(text) or (_OPENING.match(text.expandtabs()) if "\t" in text else None)
