"""Joins the pieces of a row of figures that other output broke into."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kptiprof.analysis.benchmarks.lines import Line

_LONGEST_ROW = 400
_MOST_LINES_BETWEEN = 40
# The ways in which a message begins with a digit, which must not pass for the end of a figure.
_DATED = re.compile(
    r"(?:\d{4}[-/]\d\d[-/]|\d\d/\d\d/|\d\d:\d\d:)\d\d|\d{10}\.\d{6}|\d (?:more|total) process"
)
_MESSAGE_START = re.compile(r"[^\d\s.]")
# After a word and one space, the row's label may be only the end of a longer one.
_WORD_START = re.compile(r"(?<=\S) *(?<!\d)(?<!\d\.)(?<![A-Za-z] )(?=\S)")


@dataclass(frozen=True)
class RowForm:
    """The rows that a reader expects next. Its functions are given a row with its indent."""

    start: re.Pattern[str]
    is_whole: Callable[[str], object]
    # All that can follow the start of a row that is printed bit by bit, and so can break often.
    cells: re.Pattern[str] | None = None
    # Where the rest of a row can look like `start`: whether this is really another row.
    is_another: Callable[[str], object] | None = None
    any_length: bool = False

    def is_row(self, text: str) -> bool:
        if not self.is_another:
            return bool(self.is_whole(text))
        return bool(self.is_another(text) and (self.any_length or self.is_whole(text)))


class Mender:
    """Holds a broken row back, with the lines after it, until its rest comes or cannot come."""

    def __init__(self, on_mending: Callable[[], None]) -> None:
        self._on_mending = on_mending
        self._form: RowForm | None = None
        self._held: list[Line] = []
        self._row = ""
        self._others: list[Line] = []  # the messages, without the pieces of the row
        self._is_changed = self._ends_in_message = False

    @property
    def is_holding(self) -> bool:
        return self._form is not None

    def feed(self, line: Line, expected: Callable[[], RowForm | None]) -> Iterator[Line]:
        """`expected` is asked only once the earlier lines have been taken."""
        if self._form and (self._ends_wait(self._form, line) or line.doubtful):
            yield from self.flush()
        if self._form:
            yield from self._add(self._form, line)
            return
        form = expected()
        if not form or line.doubtful or not line.text:
            yield line
        elif not form.start.match(line.text):
            yield from self._behind_message(form, line)
        elif form.is_whole(line.indented):
            yield line
        else:
            self._form, self._held, self._others = form, [line], []
            self._row, self._is_changed, self._ends_in_message = _as_printed(line), False, False
            if form.cells and (start := form.start.match(line.text)):
                self._row = ""
                self._take_cells(form.cells, line, line.indent + start.end())
                if not form.any_length and form.is_whole(self._row):
                    yield from self._mended(self._row)

    def flush(self) -> Iterator[Line]:
        form = self._form
        if form and form.any_length and self._is_changed:
            yield from self._mended(self._row)
        elif form and not form.cells and not all(line.text for line in self._held):
            yield from self._join(form, "")  # only the row's newline was left to come
        if self._form:
            self._form = None
            yield from self._held

    def _ends_wait(self, form: RowForm, line: Line) -> bool:
        if len(self._held) > _MOST_LINES_BETWEEN or len(self._row) > _LONGEST_ROW:
            return True
        return bool(
            form.is_another(line.indented) if form.is_another else form.start.match(line.text)
        )

    def _add(self, form: RowForm, line: Line) -> Iterator[Line]:
        self._held.append(line)
        if not line.text:  # the row's own newline, or one of the message's
            self._ends_in_message = False
            if form.any_length and form.is_whole(self._row):
                yield from self.flush()
        elif not form.cells:
            yield from self._join(form, line.indented)
            self._others.append(line)
        elif form.any_length and not self._may_go_on_in(line):
            self._others.append(line)
        elif self._take_cells(form.cells, line, 0):
            may_go_on = form.any_length and self._ends_in_message
            if not may_go_on and form.is_whole(self._row):
                yield from self._mended(self._row)

    def _may_go_on_in(self, line: Line) -> bool:
        """Without a sign of a break, a bare number is more likely another program's."""
        is_spaced = line.indent or self._row.endswith(" ") or "  " in line.text
        return self._ends_in_message or bool(self._others and is_spaced)

    def _join(self, form: RowForm, rest: str) -> Iterator[Line]:
        for cut in _cuts(self._row) if len(self._row + rest) < 2 * _LONGEST_ROW else ():
            if form.is_whole(row := (self._row[:cut] + rest).rstrip()):
                self._others.insert(0, _with_text(self._held[0], self._row[cut:]))
                yield from self._mended(row)
                return

    def _take_cells(self, cells: re.Pattern[str], line: Line, position: int) -> bool:
        """Adds the line's cells to the row, and keeps what follows them as a message."""
        text = _as_printed(line)
        found = cells.match(text, position, _LONGEST_ROW)
        end = found.end() if found else position
        if (dated := _DATED.search(text, max(0, end - 17), end + 20)) and dated.start() < end:
            end = max(position, dated.start())
        if not text[:end].strip():
            self._others.append(line)
            return False
        if end < len(text):
            self._others.append(_with_text(line, text[end:]))
        self._is_changed |= bool(self._row) or end < len(text)
        self._row += text[:end]
        self._ends_in_message = end < len(text)
        return True

    def _mended(self, row: str) -> Iterator[Line]:
        self._form = None
        self._on_mending()
        yield from (_with_text(self._held[-1], row), *self._others)

    def _behind_message(self, form: RowForm, line: Line) -> Iterator[Line]:
        """A message that lacked its newline stands before the row."""
        text = line.text
        if len(text) < 2 * _LONGEST_ROW and form.start.search(text, 1):
            for gap in _WORD_START.finditer(text):
                if form.start.match(text, gap.end()) and form.is_row(text[gap.start() :]):
                    self._on_mending()
                    yield _with_text(line, text[gap.start() :])
                    line = _with_text(line, text[: gap.start()])
                    break
        yield line


def _cuts(text: str) -> list[int]:
    """Where a message may begin in the line, the latest place first."""
    dated = _DATED.search(text)
    end = dated.start() if dated else len(text)
    return [end, *reversed([found.start() for found in _MESSAGE_START.finditer(text, 0, end)])]


def _as_printed(line: Line) -> str:
    """With the spaces at its end, which tell a finished figure from a broken one."""
    raw = line.raw.rstrip(b"\r\n")
    return line.indented + " " * (len(raw) - len(raw.rstrip(b" ")))


def _with_text(line: Line, text: str) -> Line:
    copy = replace(line)
    copy.set_text(text.rstrip())
    return copy
