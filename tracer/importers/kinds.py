"""Tells other tracers' text by its first lines."""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

from kptiprof.tracer.backends.perf_script import PerfScript
from kptiprof.tracer.importers import folded, perf_report
from kptiprof.tracer.importers.listed_stacks import BCC_PROCESS, BCC_TITLE, MAP_START
from kptiprof.tracer.importers.spelling import Kernel, read_frame

_LINES_THAT_DECIDE = 40
_BPFTRACE_JSON = re.compile(r'\s*\{"type": ?"(attached_probes|printf|map)"')
_GREETING = re.compile(r"kptiprof-bpftrace \d")
_ADDRESS = re.compile(r"(?<!\S)[0-9a-f]{12,16}(?!\S)(?! [A-Za-z] )")  # not as in System.map


class Kind(Enum):
    LOG = "a benchmark's log"
    PERF_DATA = "perf.data"
    PERF_SCRIPT = "perf script text"
    PERF_REPORT = "perf report text"
    FOLDED = "folded stacks"
    BCC = "BCC's stacks"
    BPFTRACE_STACKS = "bpftrace's stacks"
    BPFTRACE = "bpftrace's JSON"


def kind_of_text(start: Sequence[str]) -> Kind:
    """What is none of them passes for a log, whose reader says what is wrong."""
    lines = [line.rstrip() for line in start if line.strip() and not line.startswith("#")]
    first = lines[:_LINES_THAT_DECIDE]
    if any(map(_GREETING.search, lines)):
        return Kind.BPFTRACE
    if any(map(_BPFTRACE_JSON.match, lines)) or any(map(_starts_stack_key, lines)):
        return Kind.BPFTRACE_STACKS
    if _is_perf_report(start, first):
        return Kind.PERF_REPORT
    if _is_bcc(lines):
        return Kind.BCC
    if _is_perf_script(start, lines):
        return Kind.PERF_SCRIPT
    stacks = [folded.split_line(line) for line in first]
    if _mostly(stacks) and any(";" in stack[0] for stack in stacks if stack):
        return Kind.FOLDED
    return Kind.LOG


def _mostly(matches: Sequence[object]) -> bool:
    return 3 * sum(map(bool, matches)) >= len(matches)


def _starts_stack_key(line: str) -> bool:
    return line.endswith(("[", ",")) and bool(MAP_START.match(line.strip().removeprefix("^C")))


def _is_perf_report(start: Sequence[str], first: list[str]) -> bool:
    """A table that only follows a job's output leaves that a log."""
    if any(map(perf_report.is_row, first[:12])):
        return True
    has_titles = any(map(perf_report.HEADING.match, start[:200]))
    return has_titles and any(re.match(r"\s*\d+[.,]\d\d%", line) for line in first[:12])


def _is_bcc(lines: list[str]) -> bool:
    bare = [line.strip() for line in lines[:400]]
    counted = [line for line, after in pairwise(bare) if after.isdecimal()]
    if any(BCC_TITLE.search(line[:300]) for line in bare[:10]):
        return not any(";" in line for line in bare)
    if any(line[0] == "-" and BCC_PROCESS.fullmatch(line) for line in counted):
        return True
    # stackcount's, without its title: single words, some of them the kernel's.
    words = [line for line in bare if " " not in line and ";" not in line]
    has_kernel = any(read_frame(word).kernel is Kernel.SURELY for word in words)
    return (
        bool(counted) and has_kernel and len(words) > 0.8 * len(bare) and not _has_addresses(bare)
    )


def _has_addresses(lines: list[str]) -> bool:
    return _mostly([_ADDRESS.search(line) for line in lines])


def _is_perf_script(start: Sequence[str], lines: list[str]) -> bool:
    records = [record for record in PerfScript(start) if record.frames]
    frames = [frame for record in records for frame in record.frames]
    if not frames or 4 * len(frames) < sum("PERF_RECORD_" not in line for line in lines):
        return False
    has_files = any(frame.object.startswith("/") for frame in frames)
    is_ours = any(record.is_certain and record.tid for record in records)
    is_named = any(not frame.name.replace(".", "").isdecimal() for frame in frames)
    return (is_ours and is_named) or has_files or _has_addresses(lines)
