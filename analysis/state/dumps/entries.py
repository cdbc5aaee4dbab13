"""Finds a vulnerability's name and text in a line, however the two were joined."""

import re

from kptiprof.analysis.state.switches import MECHANISM_OF
from kptiprof.analysis.state.wording import KNOWN_FILES

Pair = tuple[str, str]

VERDICT = re.compile(
    r"(?:Not affected|Mitigation|Vulnerable|Unknown|KVM(?= ?[:;])|Processor vulnerable)"
    r" ?(?:[:;,(\"'`|]|$)",
    re.I,
)
# As a file's name, or as lscpu spells it.
_KNOWN = "|".join(name.replace("_", "[_ ]") for name in sorted(KNOWN_FILES | MECHANISM_OF.keys()))
NAME = re.compile(rf"(?<![^\W_])({_KNOWN})(?![\w*])|vulnerabilities/+([\w.-]*\w)(?![\w.*?])", re.I)
# Perhaps with grep's line number.
_JOINT = re.compile(r"(?::1:(?=.))?[\s:=|,;>\"'`*\])<-]*")
# lscpu's word before each name, in the languages that translate it.
_TITLE = re.compile(r"\./|(?:vuln.rabili|schwachst|zranit|ranjiv|podatno|вразлив)\w* +", re.I)
_LONGEST_KEY = 200


def file_name(found: re.Match[str]) -> str:
    return (found[1] or found[2]).lower().replace(" ", "_")


def is_value(name: str, text: str) -> bool:
    return text.isdecimal() if name in MECHANISM_OF else bool(VERDICT.match(text))


def entry_in(line: str) -> Pair | None:
    """The name of a vulnerability's file or a switch, and its text if that is on the same line."""
    if found := NAME.search(line, 0, _LONGEST_KEY):
        joint = _JOINT.match(line, found.end())
        assert joint
        name, text = file_name(found), line[joint.end() :]
        if joint[0].strip(": "):  # a cell of a table, or a string
            text = text.rstrip(" \"'`|,")
        is_keyed = joint[0].lstrip().startswith(":") and _is_key(line[: found.start()])
        if not text or is_value(name, text) or (is_keyed and not NAME.match(text)):
            return name, text
    key, _, text = line.partition(":")
    return (flaw, text.strip()) if (flaw := flaw_named(key.strip(), text.strip())) else None


def _is_key(start: str) -> bool:
    """Whether a name that follows this is a whole key, whatever its value."""
    start = start.lstrip()
    return not start or bool(re.fullmatch(r"\S*/", start) or _TITLE.fullmatch(start))


def flaw_named(key: str, text: str) -> str | None:
    """Also one that is newer than we are."""
    title = _TITLE.match(key)
    name = "_".join(key[title.end() if title else 0 :].lower().split())
    if not re.fullmatch(r"\w{1,60}", name) or name == "kvm":
        return None
    if name in KNOWN_FILES or (title and title[0] != "./"):
        return name
    return name if VERDICT.match(text) and not VERDICT.match(key) else None
