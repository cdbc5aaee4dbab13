"""Profiles for `go tool pprof`: a gzipped `perftools.profiles.Profile` message."""

import gzip
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from kptiprof.analysis.render.flame.profile import Profile, check_comparable, drawable
from kptiprof.analysis.text import printable
from kptiprof.tracer.errors import KptiprofError

_LARGEST = 2**63 - 1


def pprof_work(profile: Profile) -> tuple[int, str]:
    """How much work the values are for. pprof has only whole ns, which one operation splits."""
    if profile.unit in ("run", "profile"):
        return 1, profile.unit
    if profile.unit in ("B", "byte"):
        return 10**9, f"billion {profile.unit}"
    return 10**6, f"million {profile.unit}"


def pprof(new: Profile, base: Profile | None = None) -> bytes:
    """With a `base`, its samples are negative and labelled, as `-diff_base` would make them."""
    if base:
        check_comparable(base, new)
    strings = defaultdict(count(1).__next__, {"": 0})
    functions: defaultdict[str, int] = defaultdict(count(1).__next__)

    def text(field: int, value: str) -> bytes:
        return _number(field, strings[printable(value)])

    amount, work = pprof_work(new)
    kind, unit = ("time", "nanoseconds") if new.measure == "ns" else (new.measure, "count")
    parts = [_nested(1, text(1, f"{kind}_per_{work.replace(' ', '_')}"), text(2, unit))]
    profiles = [(new, 1), (base, -1)] if base else [(new, 1)]
    for profile, sign in profiles:
        label = _nested(3, text(1, "pprof::base"), text(2, "true")) if sign < 0 else b""
        stacks = drawable(profile)
        if sum(stacks.values()) * amount > _LARGEST / 2:
            raise KptiprofError(f"The time per {work} is too long for pprof.", "Use folded stacks.")
        for stack, ns in stacks.items():
            leaf_first = _packed(1, (functions[name] for name in reversed(stack)))
            parts.append(_nested(2, leaf_first, _packed(2, [sign * round(ns * amount)]), label))
    # One mapping, which says that its functions are named already.
    parts.append(_nested(3, _number(1, 1), text(5, "kptiprof"), _number(7, 1)))
    for name, number in functions.items():
        line = _nested(4, _number(1, number))
        parts.append(_nested(4, _number(1, number), _number(2, 1), line))
        parts.append(_nested(5, _number(1, number), text(2, name)))
    comments = (line for each, _ in profiles for line in (each.title, each.subtitle, *each.notes))
    parts += [text(13, line) for line in dict.fromkeys(comments) if line]
    parts += [_nested(6, value.encode()) for value in strings]
    return gzip.compress(b"".join(parts), mtime=0)


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _nested(field: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def _packed(field: int, values: Iterable[int]) -> bytes:
    return _nested(field, *map(_varint, values))
