"""Splits a log into benchmark runs, and gives each run's lines to the right reader."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kptiprof.analysis.benchmarks.base import Reader, quote
from kptiprof.analysis.benchmarks.excerpt import Excerpt
from kptiprof.analysis.benchmarks.lines import Line, Log, LogLines
from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.patterns import Matches, MetricPattern, with_matches
from kptiprof.analysis.benchmarks.registry import READERS

_OPENING = re.compile("|".join(f"(?P<r{n}>{reader.opening})" for n, reader in enumerate(READERS)))
_HOST_LABEL = re.compile(r"([A-Za-z0-9][\w.-]{0,79}):(?: (\s*)|$)")  # pdsh and clush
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

    def feed(self, line: Line) -> bool:
        needed = any([matches.feed(line) for matches in self._matches])  # noqa: C419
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
        return (reader is not None and reader.feed(line)) or needed

    def close(self, damage: str | None = None) -> Iterator[LoggedRun]:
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
    for line in lines:
        opened = _opened_by(line, current)
        run = current.get(line.source, latest) if line.source or opened else latest
        if opened and not (
            line.source in current and type(run.reader) is opened and run.reader.continues(line)
        ):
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


def _close_earlier(earlier: _Run | None, later: _Run) -> Iterator[LoggedRun]:
    if not earlier:
        return
    if earlier.reader and later.reader and later.reader.replaces(earlier.reader):
        later.excerpt.cut_bytes += earlier.excerpt.cut_bytes + len(earlier.excerpt.text())
    else:
        yield from earlier.close()


def _opened_by(line: Line, current: dict[str, _Run]) -> type[Reader] | None:
    """The reader whose run the line can begin. Takes a host's label off the line."""
    found = _OPENING.match(line.text)
    if not line.source and (label := _HOST_LABEL.match(line.text)):
        rest = line.text[label.end() :]
        after_label = _OPENING.match(rest)
        if after_label or label[1] in current:
            found = after_label
            line.source, line.text, line.indent = label[1], rest, len(label[2] or "")
    return READERS[int(found.lastgroup[1:])] if found and found.lastgroup else None
