"""Reads spectre-meltdown-checker's report, and its `--batch` text and JSON."""

import re

from kptiprof.analysis.state.dumps.entries import VERDICT, Pair
from kptiprof.analysis.state.host import VULNERABILITIES
from kptiprof.analysis.state.switches import SWITCHES

# One CVE for each file, where the report has several.
_FILES = {
    "2017-5753": "spectre_v1",
    "2017-5715": "spectre_v2",
    "2017-5754": "meltdown",
    "2018-3639": "spec_store_bypass",
    "2018-3620": "l1tf",
    "2018-12130": "mds",
    "2019-11135": "tsx_async_abort",
    "2018-12207": "itlb_multihit",
    "2020-0543": "srbds",
    "2022-21123": "mmio_stale_data",
    **dict.fromkeys(("2022-29900", "2022-29901"), "retbleed"),
    "2022-40982": "gather_data_sampling",
    "2023-20569": "spec_rstack_overflow",
    "2023-28746": "reg_file_data_sampling",
    "2024-28956": "indirect_target_selection",
    "2024-36350": "tsa",
    "2025-40300": "vmscape",
}
_CVE = re.compile(r"\W{0,12}CVE-(\d{4}-\d{4,6})(?![\d:]\S)")
_JSON = re.compile(r'"CVE": ?"(CVE-[\d-]+)",[^{}]{0,60}"INFOS": ?"([^"]*)"')
_KERNELS_WORD = re.compile(r"/sys interface: +(?:\w+ +\((.*)\)|(.*))")
_CONCLUSION = re.compile(r"(?:STATUS|CVE-[\d-]+): +[A-Z ]+\((.*)\)")
_BY_ITSELF = re.compile(r"(.{1,60}?) (?:(?:is|are) mitigating|mitigates) the vulnerability")
# Where the kernel has no files, it looks for itself.
_SWITCHES = {
    r"PTI enabled and active: +(YES|NO)": "pti",
    r"IBRS enabled (?:and active|for Kernel space): +(YES|NO)": "ibrs",
    r"IBPB enabled(?: and active)?: +(YES|NO)": "ibpb",
    r"retpoline-aware compiler: +(YES|NO)": "retp",
}
_OWN_LINE = re.compile(r"\s*(?:[*>] |(?:Kernel|CPU) is |Checking for |Hardware check)")
_LONGEST_LINE = 1000


def is_title(line: str) -> bool:
    return "Spectre and Meltdown mitigation detection" in line


def take_pairs(lines: list[str]) -> tuple[list[Pair], list[str]]:
    """Its facts, and the lines that are not its own."""
    batch = [f"{cve}: OK ({text})" for cve, text in _JSON.findall(" ".join(lines))]
    if not batch and not any(map(_CVE.match, lines)):
        return [], lines
    if any("specified system" in line for line in lines):  # files on a disk, not a running kernel
        return [], [line for line in lines if is_title(line) or _CVE.match(line)]
    own, others = _split([] if batch else lines)
    sections: list[tuple[str, list[str]]] = []
    for line in batch or own:
        if cve := _CVE.match(line):
            sections.append((_FILES.get(cve[1], ""), []))
        if sections:
            sections[-1][1].append(line)
    pairs = [(VULNERABILITIES + name, _text(part)) for name, part in sections if name]
    return [pair for pair in pairs if pair[1]] + _other_facts(own), others


def _split(lines: list[str]) -> tuple[list[str], list[str]]:
    """Its own lines, joined again where they were wrapped, and the others."""
    own: list[str] = []
    others, is_open = [], False
    for line in lines:
        if _OWN_LINE.match(line) or _CVE.match(line):
            own.append(line.strip()[:_LONGEST_LINE])
        elif is_open or (own and own[-1].endswith(("YES", "NO")) and line.lstrip()[0] == "("):
            own[-1] = f"{own[-1]} {line.strip()}"[:_LONGEST_LINE]
        else:
            others.append(line)
        last = own[-1] if own and len(own[-1]) < _LONGEST_LINE else ""
        is_open = last.count("(") > last.count(")") or last.endswith("interface:")
    return own, others


def _text(section: list[str]) -> str:
    """What the kernel's file said, or else what the checker concluded."""
    said = [found[1] or found[2] for line in section if (found := _KERNELS_WORD.search(line))]
    concluded = [found[1] for line in section if (found := _CONCLUSION.search(line))]
    if text := next((each for each in (*said, *concluded) if each and VERDICT.match(each)), ""):
        return text
    if len(section) > 1:  # the whole report, whose other lines say more
        return ""
    if concluded and (found := _BY_ITSELF.match(concluded[0])):
        return f"Mitigation: {found[1]}" + "; details not shown" * ("5715" in section[0])
    if concluded and concluded[0].startswith("PTI is needed"):
        return "Vulnerable"
    return "Not affected" * any("reported your CPU model as not" in each for each in concluded)


def _other_facts(lines: list[str]) -> list[Pair]:
    text, pairs = "\n".join(lines), []
    has_file = any(_KERNELS_WORD.search(line) for line in lines)
    for form, name in _SWITCHES.items():
        if (found := re.search(form, text)) and (name == "pti" or not has_file):
            rest = text[found.end() :].partition("\n")[0]
            is_on = found[1] == "YES" and "firmware code only" not in rest
            everywhere = "user space" in rest or "instead of IBRS" in rest
            pairs.append((f"{SWITCHES}{name}_enabled", str(is_on * (1 + everywhere))))
    if found := re.search(r"(?m)^Kernel is Linux (\S+).*?(\w+)$", text):
        pairs += [("/proc/version", f"Linux version {found[1]}"), ("architecture", found[2])]
    return pairs + [("model name", name) for name in re.findall(r"(?m)^CPU is (.+)", text)]
