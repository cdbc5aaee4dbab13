"""Numbers and users' strings as they are shown to people."""

import re
from itertools import takewhile

# Control characters drive terminals, and XML forbids them, lone surrogates and U+FFFE/F.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_TIME_UNITS = (("s", 1e9), ("ms", 1e6), ("us", 1e3))
_BINARY_PREFIXES = (("Ti", 2.0**40), ("Gi", 2.0**30), ("Mi", 2.0**20), ("Ki", 2.0**10))
_DECIMAL_PREFIXES = (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))


def printable(text: str) -> str:
    """One line of `text` that cannot move a cursor or break an XML document."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def number(value: float, signed: bool = False) -> str:
    """About three significant digits, never in exponent form."""
    size = abs(value)
    decimals = 0 if size >= 99.95 or size == 0 else 1 if size >= 9.995 else 2
    if 0 < size < 0.1:
        decimals = 4 if size < 0.01 else 3
    return f"{value:{'+' if signed and value else ''},.{decimals}f}"


def time_unit(ns: float) -> tuple[str, float]:
    """The unit that suits a duration, and its size in ns."""
    return next((unit for unit in _TIME_UNITS if abs(ns) >= unit[1]), ("ns", 1.0))


def duration(ns: float, signed: bool = False) -> str:
    name, size = time_unit(ns)
    return f"{number(ns / size, signed)} {name}"


def scaled_unit(value: float, unit: str) -> tuple[str, float]:
    """The multiple of a metric's base unit that suits this value, and its size."""
    if unit == "s":
        name, ns = time_unit(value * 1e9)
        return name, ns / 1e9
    if unit in ("B", "B/s", "ops/s", "flop/s"):
        for prefix, size in _BINARY_PREFIXES if unit.startswith("B") else _DECIMAL_PREFIXES:
            if abs(value) >= size:
                return prefix + unit, size
    return unit, 1.0


def quantity(value: float, unit: str) -> str:
    """A metric in its base unit, scaled to read well: `1.21 GiB/s`, `532 kops/s`."""
    name, size = scaled_unit(value, unit)
    return f"{number(value / size)} {name}".strip()


def amount(value: float, unit: str, signed: bool = False) -> str:
    """A profile's weight: a time, or a count that keeps all its digits."""
    if unit == "ns":
        return duration(value, signed)
    return f"{number(value, signed).removesuffix('.00').removesuffix('.0')} {unit}".strip()


def percent(value: float, signed: bool = True) -> str:
    return f"{value:{'+' if signed else ''},.{0 if abs(value) >= 99.95 else 1}f}%"


def factor_text(factor: float) -> str:
    """The size of a change by this factor: `30%`, or `20x` where a percentage would be unwieldy."""
    return f"{factor:.1f}x" if factor >= 3 else f"{abs(factor - 1):.0%}"


def share_text(share: float) -> str:
    return "all" if share > 0.995 else f"{share:.0%}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: list[str], most: int, rest: str = "{} more") -> list[str]:
    """The first `most`, and one that counts any others."""
    return items[:most] + [rest.format(len(items) - most)] * (len(items) > most)


def abridged(text: str, most: int = 300) -> str:
    """Without its middle, if it is far longer than anyone reads."""
    if len(text) <= most + 50:
        return text
    end = most // 3
    return f"{text[: most - end]} [... {len(text) - most:,} characters ...] {text[-end:]}"


def abridged_pair(base: str, new: str, most: int = 120) -> tuple[str, str]:
    """Two long texts, each from shortly before the place where they first differ."""
    if max(len(base), len(new)) <= 3 * most:
        return base, new
    shared = sum(1 for _ in takewhile(bool, map(str.__eq__, base, new)))
    if (start := shared - most // 4) > 0:
        base, new = f"...{base[start:]}", f"...{new[start:]}"
    return abridged(base, most), abridged(new, most)


def listed(items: list[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def percent_interval(ends: tuple[float, float] | None) -> str:
    return " to ".join(map(percent, ends or ()))
