"""Reads what people paste about a host (lscpu, sysfs listings, cpuinfo) into a snapshot."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from kptiprof.analysis.state.host import CPU, VULNERABILITIES
from kptiprof.analysis.state.mechanisms import HYPERVISOR_FILES
from kptiprof.analysis.state.switches import MECHANISM_OF, SWITCHES
from kptiprof.analysis.state.wording import KNOWN_FILES, read_file
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.decoding import decoded
from kptiprof.tracer.recording.manifest import Snapshot

_Pair = tuple[str, str]

MAX_DUMP_BYTES = 16 << 20
_CURE = (
    "Give the output of `LC_ALL=C lscpu` (util-linux 2.34 or later) or of\n"
    "`grep . /sys/devices/system/cpu/vulnerabilities/* /proc/cpuinfo`."
)
_ONE_HOST = "Give one host at a time."
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_HEADER = re.compile(r"==> (.+) <==")
_NODE = re.compile(r"([\w.\[\],-]+): ")  # as clush and pdsh start each line
_AFTER_NODE = re.compile(r"\s*(Architecture:|Vulnerabilit|\S*vulnerabilities/|\S*/debug/x86/)")
_VERDICT = re.compile(r"Not affected|Mitigation|Vulnerable|Unknown|KVM:|Processor vulnerable", re.I)
# A path, a heading, a padded key, a key that we need, or a shell prompt.
_ENTRY = re.compile(r"^/(sys|proc)/|==>|^\S+:$|:  |  :|^\s*[Ff]lags\s*:|[$#]( |$)")
_NARROWEST_SCREEN = 60
_MAX_PIECES = 10
_CPUINFO = ("flags", "model name", "microcode", "vendor_id", "cpu", "cpu implementer", "cpu part")
_OTHER_FILES = ("/proc/cmdline", "/proc/version", CPU + "smt/active", CPU + "online")


def read_dump(data: bytes, source: str) -> Snapshot:
    if len(data) > MAX_DUMP_BYTES:
        raise KptiprofError(f"{source} is too large to be one host's state.", _CURE)
    text = _COLOUR.sub("", decoded(data))
    text = text.replace("\xa0", " ")
    is_json = re.search(r'\{\s*"lscpu"\s*:', text)
    pairs = _json_pairs(text[is_json.start() :], source) if is_json else _text_pairs(text, source)
    snapshot = _snapshot(pairs, source)
    if not any(name.startswith(VULNERABILITIES) for name in snapshot):
        nameless = any(_VERDICT.match(line) for line in text.splitlines())
        if not nameless and _is_of_an_old_host(snapshot):
            return snapshot
        why = "has values without their file names" if nameless else "lists no CPU vulnerabilities"
        raise KptiprofError(f"{source} {why}.", _CURE)
    return snapshot


def _is_of_an_old_host(snapshot: Snapshot) -> bool:
    """Its kernel or its lscpu may be older than the vulnerability files."""
    has_switch = any(name.startswith(SWITCHES) for name in snapshot)
    return has_switch or "/proc/version" in snapshot or "flags: " in snapshot["/proc/cpuinfo"]


def _json_pairs(text: str, source: str) -> list[_Pair]:
    def walk(entries: Any) -> Iterator[_Pair]:
        for entry in entries:
            yield entry["field"].strip().rstrip(":"), str(entry.get("data") or "").strip()
            yield from walk(entry.get("children") or ())

    try:
        document, end = json.JSONDecoder().raw_decode(text)
        pairs = list(walk(document["lscpu"]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise KptiprofError(
            f"{source} is not whole `lscpu --json` output ({error}).", _CURE
        ) from error
    if '"lscpu"' in text[end:]:
        raise KptiprofError(f"{source} describes more than one host.", _ONE_HOST)
    return [(key, value.encode("utf-8", "replace").decode()) for key, value in pairs]


def _text_pairs(text: str, source: str) -> Iterator[_Pair]:
    lines = [line.expandtabs().rstrip() for line in text.splitlines() if line.strip()]
    file = ""
    for line in _unwrap(_without_node_prefix(lines, source)):
        if header := _HEADER.fullmatch(line.strip()):
            file = header[1]
        elif file:
            yield file, line.strip()
            file = file if file.endswith("cpuinfo") else ""
        else:
            key, _, value = line.partition(":")
            yield key.strip(), value.strip()


def _without_node_prefix(lines: list[str], source: str) -> list[str]:
    """Drops the `node: ` that a parallel shell puts before each line."""
    nodes = {
        found[1]
        for line in lines
        if (found := _NODE.match(line)) and _AFTER_NODE.match(line, found.end())
    }
    if len(nodes) > 1:
        raise KptiprofError(f"{source} describes {len(nodes)} hosts.", _ONE_HOST)
    return [line.removeprefix(f"{node}: ") for node in nodes for line in lines] or lines


def _value_column(line: str) -> int:
    key = re.match(r"[^:]+: +(?=\S)", line)
    return key.end() if key else 0


def _starts_entry(line: str) -> bool:
    key, _, value = line.partition(":")
    return bool(_ENTRY.search(line) or (value and _flaw(key.strip(), value.strip())))


def _completes(pieces: list[str], line: str) -> bool:
    """Whether a vulnerability's entry, with `line` added, is wholly in known phrases."""
    if len(pieces) >= _MAX_PIECES:
        return False
    key, _, value = "".join(pieces).partition(":")
    flaw = _flaw(key.strip(), value.strip()) or ""
    return flaw in KNOWN_FILES - HYPERVISOR_FILES and not read_file(flaw, value + line).unrecognised


def _unwrap(lines: list[str]) -> Iterator[str]:
    """Joins lines broken by lscpu (indented to the values) or by a terminal or mail (not)."""
    width = max(map(len, lines), default=0)
    rows: list[list[str]] = []
    column, previous = 0, ""
    for line in lines:
        needed = 0 if "==>" in previous else len(previous) + 1 + len(line.split()[0])
        no_room = needed > width >= _NARROWEST_SCREEN
        gap = "" if len(previous) == width else " "
        if column and not line[:column].strip():
            rows[-1].append(gap + line[column:])
        elif rows and (_completes(rows[-1], line) or (no_room and not _starts_entry(line))):
            rows[-1].append(gap + line)
        else:
            rows.append([line])
            column = _value_column(line)
        previous = line
    for pieces in rows:
        if len(pieces) > 1 and re.search(r"(?i)\bflags\s*:", pieces[0]):
            # A break may or may not split a word. Only a few flags are looked up, so keep both.
            yield " ".join([*pieces, "".join(pieces)[_value_column(pieces[0]) :]])
        else:
            yield "".join(pieces)


def _flaw(key: str, value: str) -> str | None:
    """The vulnerability file that a line's key names, if any."""
    if found := re.search(r"(?:^|/)vulnerabilities/+([\w.-]+)$", key):
        return found[1]
    words = re.sub(r"^(\./|vulnerability\s+)", "", key.lower())
    name = "_".join(words.split())
    if name in KNOWN_FILES or key.lower().startswith("vulnerability "):
        return name
    return name if re.fullmatch(r"\w+", name) and _VERDICT.match(value) else None


def _snapshot(pairs: Iterable[_Pair], source: str) -> Snapshot:
    snapshot: Snapshot = {}
    cpu: dict[str, str] = {}
    revisions = set()
    for key, value in pairs:
        if key.endswith("cpuinfo"):
            key, _, value = (part.strip() for part in value.partition(":"))
        if flaw := _flaw(key, value):
            if snapshot.setdefault(VULNERABILITIES + flaw, value) != value:
                raise KptiprofError(
                    f"{source} gives two values for {flaw}, as if from two hosts or boots.",
                    _ONE_HOST,
                )
        elif (switch := key.rpartition("/")[2]) in MECHANISM_OF:
            if snapshot.setdefault(SWITCHES + switch, value) != value:
                raise KptiprofError(f"{source} gives two values for {switch}.", _ONE_HOST)
        elif key in _OTHER_FILES:
            snapshot[key] = value
        elif value:
            cpu.setdefault(key.lower(), value)
            if key == "microcode":
                revisions.add(value)
    snapshot["/proc/cpuinfo"] = "".join(f"{key}: {cpu[key]}\n" for key in _CPUINFO if key in cpu)
    snapshot["microcode"] = "\n".join(sorted(revisions))
    if "architecture" in cpu:
        snapshot["uname"] = "\n" * 4 + cpu["architecture"]
    if (threads := cpu.get("thread(s) per core", "")).isdecimal():
        snapshot[CPU + "smt/active"] = "0" if threads == "1" else "1"
    if "on-line cpu(s) list" in cpu:
        snapshot[CPU + "online"] = cpu["on-line cpu(s) list"]
    if "hypervisor vendor" in cpu:
        snapshot["/sys/hypervisor/type"] = cpu["hypervisor vendor"]
    return snapshot
