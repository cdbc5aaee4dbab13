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
_RATE = re.compile(r"[kmgtp]?(?:iops|flops|ups|i?bps|ops|teps)")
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


def infer_higher_is_better(unit: str, name: str) -> bool | None:
    top, *bottom = re.split(r"\s*/\s*|\s+per\s+", unit.lower().strip(" []()."))
    spent, per = seconds_in(top), seconds_in(bottom[0]) if bottom else None
    if spent and per:
        # ns/day is a speed and hour/ns a cost, but s/day is either, so its name must tell.
        return spent < per if min(spent, per) < 1e-3 else _by_name(name)
    if spent:
        return False
    if _EITHER.search(f"{_words(name)} {top}"):
        return None
    return True if per or _RATE.fullmatch(top) else _by_name(name)


def _by_name(name: str) -> bool | None:
    lower, higher = names_a_cost(name), bool(_HIGHER.search(_words(name)))
    return None if lower == higher else higher


def _words(name: str) -> str:
    return name.lower().replace("_", " ")
