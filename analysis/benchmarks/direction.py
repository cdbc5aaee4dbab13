"""Whether more of a figure is better, judged from its unit and then from its name."""

import re
import unicodedata

_SECONDS = {
    f"{prefix}{word}": size
    for size, prefixes in (
        (1e-9, ("n", "nano")),
        (1e-6, ("u", "\u03bc", "micro")),
        (1e-3, ("m", "milli")),
        (1.0, ("",)),
    )
    for prefix in prefixes
    for word in ("s", "sec", "secs", "second", "seconds")
} | {
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("day", "days"), 86400.0),
}
_RATE = re.compile(
    r"[kmgtp]? ?(?:iops|flops|ups|i?bps|ops|teps|[ltqrf]p[sm]|pps|[dw]?mips|wips)"
    r"|score|index|points|marks"
)
_COST = re.compile(r"(?:(?:cpu|clock) )?(?:cycles|ticks|clocks)|instructions|[km]?j|joules")
# These say nothing either way, and leave it to the name.
_NEUTRAL = re.compile(r"|-|%|percent|pct|x|ratio|factor|count|1|events|n/a|none")
_STATED = re.compile(
    r"\b(?:(higher|more|bigger|larger)|lower|less|fewer|smaller)(?: is | ?= ?| )better\b"
)
_UNIT_IN_NAME = re.compile(r"[(\[]([^()\[\]]{1,30})[)\]]")
_LOWER = re.compile(
    r"(?<![a-z])(?:(?:run|wall)?time|latency|duration|elapsed|seconds|overhead|slowdown)\b"
)
_HIGHER = re.compile(r"\b(?:bandwidth|throughput|efficiency|performance|speedup|iops|score)\b")
# A benchmark of page faults wants more of them a second; any other program wants fewer.
_EITHER = re.compile(
    r"\b(?:errors?|faults?|miss(?:es)?|retries|drops?|timeouts?|loss|degradation|penalty)\b"
)


def seconds_in(unit: str) -> float | None:
    """None unless the unit is one of time. Capitals make another unit of `Ms` or `H`."""
    unit = unicodedata.normalize("NFKC", unit)
    return _SECONDS.get(unit.lower() if len(unit) > 2 else unit)


def names_a_cost(name: str) -> bool:
    return bool(_LOWER.search(_words(name)))


def may_be_a_cost(name: str) -> bool:
    return names_a_cost(name) or bool(_EITHER.search(_words(name)))


def stated_direction(text: str) -> bool | None:
    """From words such as `lower is better`."""
    stated = {bool(found[1]) for found in _STATED.finditer(_words(text))}
    return stated.pop() if len(stated) == 1 else None


def infer_higher_is_better(unit: str, name: str) -> bool | None:
    """None where it is unclear, as it is for any unit that is not known here."""
    if (stated := stated_direction(f"{unit} {name}")) is not None:
        return stated
    unit = (_UNIT_IN_NAME.sub("", unit) or unit).lower().strip(" []().") or _unit_in(name)
    top, *bottom = re.split(r" ?/ ?|(?:^| )per ", " ".join(unit.replace("_", " ").split()))
    spent, per = seconds_in(top), seconds_in(bottom[0]) if bottom else None
    if spent and per:
        # ns/day is a speed and hour/ns a cost, but s/day is either, so its name must tell.
        return spent < per if min(spent, per) < 1e-3 else _by_name(name)
    if spent or (_COST.fullmatch(top) and not per):
        return False
    is_neutral = _NEUTRAL.fullmatch(top)
    if _EITHER.search(f"{_words(name)} {top}" if is_neutral else top):
        return None
    if per or _RATE.fullmatch(top):
        return True
    # `Overhead` is also the name of tests whose figure is a rate or an index.
    if not is_neutral or (not top and "overhead" in _words(name)):
        return None
    return _by_name(name)


def _unit_in(name: str) -> str:
    """As in `write (MB/s)` or `read_iops`."""
    for text in map(str.lower, _UNIT_IN_NAME.findall(name)):
        is_time = seconds_in(text) and text != "min"  # which may be a minimum
        if is_time or text == "%" or _is_rate(text):
            return text
    last = "".join(_words(name).split()[-1:])
    return last if _is_rate(last) and last not in ("index", "points", "marks", "ops") else ""


def _is_rate(text: str) -> bool:
    return bool(_RATE.fullmatch(text) or seconds_in(re.split("/| per ", f"?{text}")[-1]))


def _by_name(name: str) -> bool | None:
    lower, higher = names_a_cost(name), bool(_HIGHER.search(_words(name)))
    return None if lower == higher else higher


def _words(name: str) -> str:
    return name.lower().replace("_", " ")
