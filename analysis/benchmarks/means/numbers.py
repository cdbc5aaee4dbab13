"""Numbers as spreadsheets write them in any country. One with two readings is never guessed."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_MISSING = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"}
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~"))}
_TO_ASCII = str.maketrans(_FULL_WIDTH | dict.fromkeys("\u2212\u2013\u2014", "-") | {"\u2019": "'"})


def _pattern(mark: str, groupers: str) -> re.Pattern[str]:
    # Indian grouping has pairs of digits before the last three.
    whole = rf"[1-9]\d{{0,2}}(?P<g>[{groupers}])(?:(?:\d{{3}}(?P=g))*|(?:\d\d(?P=g))+)\d{{3}}"
    fraction = rf"[{mark}]\d"
    return re.compile(
        rf"[-+]?(?:{whole}(?:{fraction}*)?|(?:\d+(?:{fraction}*)?|{fraction}+)(?:e[-+]?\d+)?)",
        re.ASCII | re.IGNORECASE,
    )


_PATTERNS = {".": _pattern(".", ", '_"), ",": _pattern(",", ". '_")}
_AMOUNT = r"[-+]?[.,]?\d(?:[\d.,'_]| (?=\d{3}))*+(?:[eE][-+]?\d+)?"
_UNIT = r"[^\W\d][\w/]{0,15}|%"
# Such as `12.5 ms ± 0.3 ms (+4%)`. A change in brackets is worked out again.
_MEAN = re.compile(
    rf"({_AMOUNT}) ?({_UNIT})?(?: ?\(?(?:\u00b1|\+/?-) ?({_AMOUNT}) ?({_UNIT})?\)?)?"
    r"(?: ?\([-+]?[\d.,]+ ?%\))?"
)


class Mean(NamedTuple):
    number: str
    unit: str = ""
    spread: str = ""
    spread_unit: str = ""


def split_mean(cell: str) -> Mean:
    found = _MEAN.fullmatch(_tidy(cell))
    return Mean(*found.groups("")) if found else Mean(cell)


def is_missing(cell: str) -> bool:
    return _tidy(cell).lower() in _MISSING


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it could have been written with."""
    text = _tidy(cell)
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            value = float(text.replace(match["g"] or " ", "").replace(mark, "."))
            if math.isfinite(value):
                found[mark] = value
    return found


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only be read with. A consistent file has at most one."""
    return {next(iter(found)) for found in map(readings, cells) if len(found) == 1}


def _tidy(cell: str) -> str:
    """Without the wrappers that keep a number as text: `'12` and `="12"`."""
    text = cell
    if not text.isascii():
        text = "".join(c for c in text.translate(_TO_ASCII) if unicodedata.category(c) != "Cf")
    text = " ".join(text.split())
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text.removeprefix("'")
