"""What each phrase in /sys/devices/system/cpu/vulnerabilities means.

A text is a verdict followed by fields. Fields are matched whole, so `IBRS_FW` is never taken
for `IBRS`. Case, colons and spaces are ignored, because lscpu drops colons and wraps mid-word.
"""

import re
from dataclasses import dataclass

from kptiprof.analysis.state.mechanisms import IN_ANY_FILE, PHRASES

# SUSE's early kernels add IBPB with a plus sign, and a warning about modules follows a dash.
_SEPARATOR = re.compile(r"[;,]|\+(?=ibpb)|-(?=vulnerablemodule)")
_VERDICT = re.compile("notaffected|mitigation|vulnerable|unknown|")
_FOR_GUESTS = re.compile("kvm;?(?:mitigation;?)?")


def squash(text: str) -> str:
    return re.sub(r"[\s:]", "", text).lower()


_TAGS = {
    file: {
        squash(phrase): tags.split()
        for phrases, tags in (IN_ANY_FILE | table).items()
        for phrase in phrases.split("|")
    }
    for file, table in PHRASES.items()
}
KNOWN_FILES = frozenset(_TAGS)


@dataclass(frozen=True)
class Reading:
    verdict: str  # notaffected, mitigation, vulnerable, unknown, or empty
    tags: frozenset[str] = frozenset()
    unrecognised: tuple[str, ...] = ()  # squashed fields
    costless: frozenset[str] = frozenset()  # known fields that stand for no mechanism


def read_file(file: str, text: str) -> Reading:
    squashed = squash(text)
    if file == "itlb_multihit" and (guests := _FOR_GUESTS.match(squashed)):
        # lscpu and inxi each drop a part of "KVM: Mitigation:".
        rest = squashed[guests.end() :]
        squashed = rest if rest == "vulnerable" else f"mitigation{rest}"
    verdict = _VERDICT.findall(squashed)[0]
    fields = [field for field in _SEPARATOR.split(squashed[len(verdict) :]) if field]
    known = _TAGS.get(file, {})
    unrecognised = [field for field in fields if field not in known]
    if not fields and verdict in ("", "mitigation"):
        unrecognised = ["cutshort"]
    tags = frozenset(tag for field in fields for tag in known.get(field, ()))
    costless = frozenset(field for field in fields if known.get(field) == [])
    return Reading(verdict, tags, tuple(unrecognised), costless)


def possible_tags(file: str) -> frozenset[str]:
    """Everything that `file` could have said."""
    return frozenset(tag for tags in _TAGS.get(file, {}).values() for tag in tags)
