"""Reads the part of `inxi -Ca` that is about the CPU."""

import re

from kptiprof.analysis.state.dumps.entries import Pair
from kptiprof.analysis.state.host import CPU, VULNERABILITIES

_FLAW = re.compile(r"Type: (\w+) (status|mitigation): ", re.IGNORECASE)
_SECTION = re.compile(r"(?:CPU|System|Machine|Graphics|Memory|Battery|Audio|Network|Info):")
_FACTS = {
    "model name": r"\bmodel: (.{1,80}?)(?= [\w-]+:|$)",
    "microcode": r"\bmicrocode: (?:0x)?([0-9A-Fa-f]+)\b",
    "smt": r"\bsmt: (enabled|disabled)",
    # Without -f, only a few flags are shown, and a missing one proves nothing.
    "flags": r"\bFlags: ([\w ]+?)(?= [\w-]+:|$)",
}
_LONGEST_PART = 1 << 16


def take_pairs(lines: list[str]) -> tuple[list[Pair], list[str]]:
    """Its facts, and the lines that are not its own."""
    typed = [at for at, line in enumerate(lines) if re.search(r"(?i)\bType: \w+( |$)", line)]
    starts = [at for at in typed if _FLAW.search(_words(lines[at : at + 2]))]
    if not starts:
        return [], lines
    first, last = starts[0], starts[-1]
    while last + 1 < len(lines) and (
        lines[last].endswith((";", ",")) or _continues(lines[last + 1], lines[first][0] == " ")
    ):
        last += 1
    parts = _FLAW.split(_words(lines[first : last + 1]))
    pairs = [
        (VULNERABILITIES + name.lower(), "Mitigation: " * (kind != "status") + _own(text))
        for name, kind, text in zip(
            parts[1::3], map(str.lower, parts[2::3]), parts[3::3], strict=True
        )
    ]
    top = next((at for at in range(first, -1, -1) if lines[at].lstrip()[:4] == "CPU:"), first)
    facts = _cpu_facts(_words(lines[top:first])[:_LONGEST_PART])
    if kernel := re.search(r"\bKernel: (\d\S+)", _words(lines[:first])):
        facts.append(("kernel.osrelease", kernel[1]))
    # Its other sections have keys such as "Flags" too, with other meanings.
    others = [line for line in (*lines[:top], *lines[last + 1 :]) if not _is_its_own(line)]
    return pairs + facts, others


def _words(lines: list[str]) -> str:
    return " ".join(word for line in lines for word in line.split())


def _continues(line: str, is_indented: bool) -> bool:
    is_other = _SECTION.match(line.lstrip()) or re.search(r"[$#]( |$)|^/|:  ", line)
    return not is_other and (line[0] == " " or not (is_indented or re.match(r"[\w ()-]+:", line)))


def _is_its_own(line: str) -> bool:
    return bool(_SECTION.match(line)) or (line[0] == " " and ":  " not in line)


def _own(text: str) -> str:
    """Without the heading of a second report."""
    return re.split(r" (?:CPU|System):", text)[0].strip()


def _cpu_facts(text: str) -> list[Pair]:
    found = {key: each[1] for key, form in _FACTS.items() if (each := re.search(form, text))}
    if "fpu" not in found.get("flags", "").split():
        found.pop("flags", "")
    if "microcode" in found:
        found["microcode"] = f"0x{found['microcode'].lower()}"
    if smt := found.pop("smt", ""):
        found[CPU + "smt/active"] = str(int(smt == "enabled"))
    return list(found.items())
