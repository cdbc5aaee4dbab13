"""Numbers, units and dates as benchmarks print them."""

import re
from collections.abc import Iterable
from datetime import datetime

KIB, MIB, GIB = 2.0**10, 2.0**20, 2.0**30

# Bounded, so that garbage can neither overflow a float nor make a search slow.
NUMBER = r"(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?0?\d{1,2})?"
COUNT = r"\d{1,20}"
_NUMBER = re.compile(NUMBER)
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?: (?P<half>[AP]M))?"
_DAY, _YEAR, _ZONE = r"(?P<day>\d\d?)", r"(?P<year>\d{4})", r"(?: [A-Z+-][\w:+-]{1,8})?"
_DATES = [
    re.compile(rf"{_MONTH} +{_DAY} {_CLOCK}{_ZONE} {_YEAR}"),
    re.compile(rf"{_DAY} {_MONTH} {_YEAR} {_CLOCK}"),
    re.compile(rf"{_DAY} {_MONTH} {_CLOCK}{_ZONE} {_YEAR}"),
    re.compile(rf"(?P<month>\d\d)/{_DAY}/{_YEAR} {_CLOCK}"),  # mdtest, in any locale
    re.compile(rf"{_CLOCK} {_DAY}-(?i:{_MONTH})-{_YEAR}"),  # older GAMESS
    re.compile(rf"{_YEAR}-(?P<month>\d\d)-{_DAY}[T ]{_CLOCK}"),
]


def number(text: str | None) -> float | None:
    """None for anything but a plain non-negative number, such as `NA`, `-nan` or `12.5srun:`."""
    return float(text) if text and _NUMBER.fullmatch(text) else None


def rounding(text: str) -> float:
    """The most by which a printed number can differ from the true one."""
    return 0.5 * 10.0 ** -len(text.partition(".")[2])


def total(values: Iterable[float | None]) -> float | None:
    """The sum, or None if there is nothing to add or any part is unknown."""
    parts = list(values)
    return None if not parts or None in parts else sum(part or 0.0 for part in parts)


def size_name(size: float) -> str:
    for unit, scale in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= scale and size % scale == 0:
            return f"{size / scale:.0f} {unit}"
    return f"{size:.0f} B"


def find_date(text: str) -> datetime | None:
    """The first date in `text`, without its time zone: abbreviations are ambiguous."""
    found = next(filter(None, (form.search(text[:200]) for form in _DATES)), None)
    if not found:
        return None
    month, hour = found["month"].title(), int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "PM" else 0)
    try:
        return datetime(
            int(found["year"]),
            _MONTHS.index(month) + 1 if month in _MONTHS else int(month),
            int(found["day"]),
            hour,
            int(found["minute"]),
            int(found["second"]),
        )
    except ValueError:
        return None
