"""Finds the table in a file: CSV as any spreadsheet saves it, Markdown, or aligned text."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.decoding import decoded
from kptiprof.tracer.files.text import read_bounded

MAX_TABLE_BYTES = 16 << 20
_MAX_TITLE_ROWS = 200
_MOST_HEADINGS = 500
SPACES = "  "
_DELIMITERS = (",", ";", "\t", "|", SPACES)
_BARS = str.maketrans(dict.fromkeys("\u2502\u2503\u2551", "|"))
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_BAR = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r"[-=:+|\s\u2500-\u257f]*|```.*")
_WRAPPED = re.compile(r'(\*|__?|")(.*)\1')
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a recording",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed",
    b"%PDF": "a PDF document",
}


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    delimiter: str
    title: str  # whatever stands above the header
    header: Row
    rows: list[Row]  # below the header, without the empty ones


def read_sheet(path: Path, text: str, header_score: Callable[[list[str]], int]) -> Sheet | None:
    """The header is the first row with the best score, under any delimiter. None if all score 0."""
    candidates = [
        (header_score(row.cells[:_MOST_HEADINGS]), delimiter, row)
        for delimiter in _DELIMITERS
        for row in _leading_rows(text, delimiter)
    ]
    score, delimiter, header = max(candidates, key=lambda found: found[0], default=(0, "", None))
    if not score or header is None:
        return None
    rows, title = [], []
    try:
        for row in _rows(text, delimiter):
            if row.line > header.line:
                rows.append(row)
            elif row.line < header.line:
                title += row.cells
            if any(
                cell.count("\n") and cell.count(delimiter) >= max(2, score // 2)
                for cell in row.cells
            ):
                raise csv.Error("a quotation mark is not closed")
    except csv.Error as error:
        raise KptiprofError(
            f"{path} is not valid CSV near line {(rows or [header])[-1].line}: {error}.",
            "Check the quotation marks there, or save the file as CSV again.",
        ) from error
    return Sheet(delimiter, " ".join(title), header, rows)


def read_text(path: Path) -> str:
    data = read_bounded(path, MAX_TABLE_BYTES, "Give the path of a CSV file.")
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise KptiprofError(f"{path} is {kind}, not CSV text.", "Save the table as CSV.")
    if len(data) > MAX_TABLE_BYTES:
        raise KptiprofError(
            f"{path} is larger than {MAX_TABLE_BYTES >> 20} MiB, which is the limit.",
            "A summary has one row for each figure, not for each run.",
        )
    return _COLOUR.sub("", decoded(data)).replace("\ufeff", "").rstrip("\x1a\0")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    return (
        _drawn_rows(text, delimiter) if delimiter in ("|", SPACES) else _csv_rows(text, delimiter)
    )


def _drawn_rows(text: str, delimiter: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, None), 1):
        if not _RULE.fullmatch(bare := line.translate(_BARS).strip()):
            cells = re.split(r"\s{2,}", bare) if delimiter == SPACES else _between_bars(bare)
            if any(cells := [_plain(cell) for cell in cells]):
                yield Row(number, cells)


def _between_bars(line: str) -> list[str]:
    if line.startswith("||") and line.endswith("||"):  # Jira's header
        line = line.replace("||", "|")
    cells = _BAR.split(line)
    return cells[1:] if line.startswith("|") else cells


def _plain(cell: str) -> str:
    text = cell.replace("**", "").replace("`", "").replace("\\|", "|").replace("\\_", "_").strip()
    found = _WRAPPED.fullmatch(text)
    return found[2] if found else text


def _csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield Row(line, [cell.strip() for cell in cells])
        line = reader.line_num + 1


def _leading_rows(text: str, delimiter: str) -> Iterator[Row]:
    try:
        yield from itertools.islice(_rows(text, delimiter), _MAX_TITLE_ROWS)
    except csv.Error:
        return  # the wrong delimiter, or a fault that the full reading will report
