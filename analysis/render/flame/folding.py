"""Folded stacks, as FlameGraph and inferno read them."""

import re
from collections import defaultdict
from functools import cache

from kptiprof.analysis.render.flame.profile import Profile, check_comparable, drawable
from kptiprof.analysis.text import printable

_PER_NS = {"ps": 1e3, "fs": 1e6}
# A name that ends in a number would be read as a weight, and a leading # as a comment.
_MISREAD = re.compile(r"\s(?=[-+.\d]+$)|^#")


def folded_unit(profile: Profile) -> str:
    """The time that a weight of 1 stands for. It never depends on the data, so files compare."""
    if profile.unit == "profile":
        return profile.measure
    return "fs" if profile.unit in ("B", "byte") else "ps"


def folded(profile: Profile) -> str:
    weights = _weights(profile)
    return "".join(f"{line} {weights[line]}\n" for line in _in_order(weights))


def folded_diff(base: Profile, new: Profile) -> str:
    check_comparable(base, new)
    was, now = _weights(base), _weights(new)
    return "".join(
        f"{line} {was.get(line, 0)} {now.get(line, 0)}\n" for line in _in_order(was | now)
    )


def _in_order(weights: dict[str, int]) -> list[str]:
    """Frame by frame, as inferno requires: `a;b` comes before `a.cold`."""
    return sorted(weights, key=lambda line: line.replace(";", "\0"))


def _harmless(name: str) -> str:
    return _MISREAD.sub("_", printable(name).replace(";", ":").strip()) or "[unknown]"


def _weights(profile: Profile) -> dict[str, int]:
    harmless = cache(_harmless)
    times: defaultdict[str, float] = defaultdict(float)
    for stack, ns in drawable(profile).items():
        times[";".join(map(harmless, stack or ("",)))] += ns
    scale = _PER_NS.get(folded_unit(profile), 1)
    return {line: max(1, round(ns * scale)) for line, ns in times.items()}
