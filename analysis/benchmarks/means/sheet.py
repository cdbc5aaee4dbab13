"""Finds the table in a CSV file, whichever way a spreadsheet saved it."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.decoding import decoded
from kptiprof.tracer.files.text import read_bounded

MAX_TABLE_BYTES = 16 << 20
_MAX_TITLE_ROWS = 200
_DELIMITERS = ",;\t|"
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
    header: Row
    rows: list[Row]  # below the header, without the empty ones


def read_sheet(path: Path, header_score: Callable[[list[str]], int]) -> Sheet | None:
    """The header is the first row with the best score, under any delimiter. None if all score 0."""
    text = _read_text(path)
    candidates = [
        (header_score(row.cells), delimiter, row)
        for delimiter in _DELIMITERS
        for row in _leading_rows(text, delimiter)
    ]
    score, delimiter, header = max(candidates, key=lambda found: found[0], default=(0, "", None))
    if not score or header is None:
        return None
    rows = []
    try:
        for row in _rows(text, delimiter):
            if row.line > header.line:
                rows.append(row)
            if any(cell.count("\n") and cell.count(delimiter) >= score for cell in row.cells):
                raise csv.Error("a quotation mark is not closed")
    except csv.Error as error:
        raise KptiprofError(
            f"{path} is not valid CSV near line {(rows or [header])[-1].line}: {error}.",
            "Check the quotation marks there, or save the file as CSV again.",
        ) from error
    return Sheet(delimiter, header, rows)


def _read_text(path: Path) -> str:
    data = read_bounded(path, MAX_TABLE_BYTES, "Give the path of a CSV file.")
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise KptiprofError(f"{path} is {kind}, not CSV text.", "Save the table as CSV.")
    if len(data) > MAX_TABLE_BYTES:
        raise KptiprofError(
            f"{path} is larger than {MAX_TABLE_BYTES >> 20} MiB.",
            "A summary has one row for each figure, not for each run.",
        )
    return decoded(data).replace("\ufeff", "").rstrip("\x1a\0")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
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
