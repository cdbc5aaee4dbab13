"""Reads what `perf script` prints, with any choice of fields, from Linux 3.10's perf on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from kptiprof.tracer.backends.symbol_names import UNKNOWN, name_at, without_offset

# perf prints its fields in one order, whichever are chosen:
#   comm pid/tid [cpu] misc tod time: period event: ... ip sym+symoff (dso) ...
_EVENT = r"(?:(?P<news>PERF_RECORD_[A-Z0-9_]+)|(?P<event>[A-Za-z]\S{0,200}):(?= |$))"
_TIMED = re.compile(
    r"(?P<who>.{0,140}?)(?<!\S)(?P<seconds>\d{1,10})[.,](?P<fraction>\d{1,9}):(?= |$)"
    r"(?: +(?P<period>\d{1,18})(?=$| +(?:[0-9a-f]{4,16}|\d+)(?: |$)"
    r"| +[A-Za-z]\S{0,200}:(?: |$)))?"
    rf"(?: +{_EVENT})?(?P<rest>.*)"
)
_UNTIMED = re.compile(rf"(?<!\S){_EVENT}")
_WHO = re.compile(
    r"(?P<name>.*?)(?P<ids>(?:^| +)(?P<first>-?\d{1,10})(?:/(?P<second>-?\d{1,10}))?)?"
    r"(?P<cpu>(?:^| +)\[-?\d{1,6}\])?(?P<misc>(?:^| +)[KUHGgMESp]{1,3})?"
    r"(?: +\d{4}-\d\d-\d\d [\d:.]{8,18})?"
)
_LAST_NUMBER = re.compile(r"(.*?)((?:^| +)\d{1,18})")
# `addr`, `data_src` and `weight`, each at the right of 16 columns.
_WIDE_FIELDS = re.compile(
    r"(?<=\S)(?: +[0-9a-f]{1,10}(?<= {6}.{10})| +[0-9a-f]{12,16}){1,3}"
    r"(?: \|OP .*)?$"
)
_PERIOD_WIDTH, _TID_WIDTH, _LARGEST_TID = 10, 5, 1 << 22
# An address, and then what is no number, CPU or `misc`: a symbol.
_PLACE = re.compile(
    r"(?<!\S)[0-9a-f]{4,16}(?= +(?!(?:[a-f]{0,15}\d[0-9a-f/]{0,20}|\[-?\d+\]|[KUHGg])(?: |$))\S)"
    r"|(?<!\S)(?:ffff[0-9a-f]{12}|[57][0-9a-f]{11})$"
)
_NEXT_PLACE = re.compile(r"\) {1,20}(?=[0-9a-f]{4,16} )")  # after the field `addr`
_LATER_FIELD = re.compile(r"(?:^| )(?:insn:|ilen:|ABI:\d|IPC:|0x[0-9a-f]+/0x)")
_SOURCE = re.compile(r" {1,3}(?:\S.{0,500}:\d+|\S+\[[0-9a-f]+\])(?: \(inlined\))?|\|\d+ .*|\|\d+")
_FRAME = re.compile(r"\s*([0-9a-f]{1,16})(?:\s+(.*))?")
_CHAIN_COLUMN = 24  # where an address ends in a call graph whose tabs were expanded
_LONGEST_LINE = 1 << 16
_MODULE = re.compile(r"/?([^/]{1,255})\.ko(?:\.\w+)?|\[([\w-]+)\]")
_NOT_MODULES = {"unknown", "vdso", "vdso32", "vsyscall", "heap", "stack", "anon", "uprobes"}
_CORE_KERNEL = re.compile(r"\[(?:guest\.)?kernel[.\]]|vmlinu[xz]|bpf_(?:prog|tramp)|kcore$")
_MODIFIER_INSIDE = re.compile(r":(\w+)/$")  # as perf prints its default event on a hybrid CPU
_MODIFIERS = re.compile(r"(?:(?:cpu\w*/)([\w-]+)(?:,[^/]*)?/|([\w-]+)(?:/[^/]*/:?|:))([ukhHGpPI]*)")


class Frame(NamedTuple):
    address: int
    name: str
    object: str  # a user frame's file, or a kernel frame's module
    in_kernel: bool


@dataclass
class Record:
    """A sample, or news such as PERF_RECORD_SWITCH. `frames` are leaf first.

    A field that was not printed is empty, 0 or None.
    """

    name: str = ""
    pid: int = 0
    tid: int = 0
    time_ns: int | None = None
    period: int | None = None
    event: str = ""
    detail: str = ""
    frames: list[Frame] = field(default_factory=list)
    is_certain: bool = False  # its first line can be nothing but a record's

    @property
    def is_sample(self) -> bool:
        return not self.event.startswith("PERF_RECORD_")

    def split(self) -> tuple[list[Frame], list[Frame]]:
        """The user's frames and the kernel's, each root first."""
        depth = 0
        for at, frame in enumerate(self.frames, 1):
            if frame.in_kernel:
                depth = at
            elif frame.object:  # beyond it, a high address is the unwinder's garbage
                break
        return self.frames[depth:][::-1], self.frames[:depth][::-1]


@lru_cache(maxsize=256)
def plain_event(event: str) -> str:
    """`cycles:ppp` and `cpu/cycles/P` are `cycles`. A limit to user or kernel code is kept."""
    if len(event) < 256 and (found := _MODIFIERS.fullmatch(_MODIFIER_INSIDE.sub(r"/\1", event))):
        modes = "".join(mode for mode in "uk" if mode in found[3])
        event = (found[1] or found[2]) + (f":{modes}" if len(modes) == 1 else "")
    return event.replace("cpu-cycles", "cycles")


class PerfScript:
    """Iterates over the records. Afterwards `unread` says how many lines made no sense."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self.unread = 0

    def __iter__(self) -> Iterator[Record]:
        for record in self._records():
            if record.is_sample and not record.frames and (frame := _lone_frame(record.detail)):
                record.frames.append(frame)
            if record.is_certain or record.frames:
                yield record
            else:
                self.unread += 1

    def _records(self) -> Iterator[Record]:
        record, after_blank = None, True
        for text in self._lines:
            line = text.rstrip()
            if not line or line[0] == "#":
                after_blank = True
                continue
            begun = None if line[0] == "\t" else _certain_header(line)
            if not begun and len(line) > _LONGEST_LINE:
                self.unread += 1
            elif not begun and (frame := _frame(line)) and _is_in_chain(line, record, after_blank):
                if record and (record.is_certain or not (after_blank and record.frames)):
                    record.frames.append(frame)
                else:
                    begun = Record(frames=[frame])
            elif not begun and _LATER_FIELD.match(line.lstrip()):
                after_blank = True  # these stand in place of the empty line after a call graph
                continue
            elif not begun and not _SOURCE.fullmatch(line):
                if record and record.is_certain:
                    self.unread += 1
                else:
                    begun = _header(line)
            if begun:
                if record:
                    yield record
                record = begun
            after_blank = False
        if record:
            yield record


def _is_in_chain(line: str, record: Record | None, after_blank: bool) -> bool:
    """Without the time and the event, a sample's first line can look like a frame."""
    if line[0] == "\t" or (record and record.is_certain):
        return True
    address = line.split(None, 1)[0]
    if line.index(address) + len(address) >= _CHAIN_COLUMN:
        return True
    return bool(record) and not after_blank and not (record and _lone_frame(record.detail))


def _certain_header(line: str) -> Record | None:
    if ":" not in line and "PERF_RECORD_" not in line:
        return None
    if found := _TIMED.match(line):
        name, pid, tid = _who(found["who"].rstrip())
        period, event = found["period"], found["news"] or plain_event(found["event"] or "")
        time_ns = int(found["seconds"] + found["fraction"].ljust(9, "0"))
        detail = found["rest"].strip()
        return Record(
            name, pid, tid, time_ns, int(period) if period else None, event, detail, [], True
        )
    record = _header(line)
    return record if record.is_certain else None


def _header(line: str) -> Record:
    """Of a sample without its time."""
    found = next(filter(_is_event, _UNTIMED.finditer(line, 0, 400)), None)
    first = found or _PLACE.search(line)
    end = first.start() if first else len(line)
    who, period = _without_period(_WIDE_FIELDS.sub("", line[:end][:300].rstrip())[:140])
    name, pid, tid = _who(who)
    if not found:
        return Record(name, pid, tid, None, period, "", line[end:])
    event = found["news"] or plain_event(found["event"])
    return Record(name, pid, tid, None, period, event, line[found.end() :].strip(), [], bool(tid))


def _is_event(found: re.Match[str]) -> bool:
    """Not a later field, or a word of a name such as "tmux: server"."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    if _LATER_FIELD.match(found[0]) or "(" in before[16:]:
        return False
    return (
        bool(before.strip())
        or not re.match(r" [^\s\d]", after[:2])
        or bool(_PLACE.match(after[1:]))
    )


@lru_cache(maxsize=1 << 12)
def _without_period(who: str) -> tuple[str, int | None]:
    """A number alone is a period or a tid, which perf pads to different widths."""
    found = _LAST_NUMBER.fullmatch(who)
    if not found:
        return who, None
    before = _WHO.fullmatch(found[1])
    assert before
    is_period = len(found[2]) >= _PERIOD_WIDTH or int(found[2]) > _LARGEST_TID
    follows_id = len(before["ids"] or "") >= _TID_WIDTH or before["second"] or before["cpu"]
    return (found[1], int(found[2])) if is_period or follows_id else (who, None)


@lru_cache(maxsize=1 << 12)
def _who(text: str) -> tuple[str, int, int]:
    found = _WHO.fullmatch(text)
    assert found
    name = found["name"]
    if found["misc"] and not (found["ids"] or found["cpu"]) and found["misc"].strip() not in "KU":
        name += found["misc"]
    return name.strip(), int(found["first"] or 0), int(found["second"] or found["first"] or 0)


@lru_cache(maxsize=1 << 16)
def _lone_frame(detail: str) -> Frame | None:
    """Without call graphs, the sampled place is on the sample's first line."""
    if len(detail) > _LONGEST_LINE:
        return None
    detail = _NEXT_PLACE.split(_LATER_FIELD.split(detail, maxsplit=1)[0])[-1].strip()
    place = _PLACE.search(detail)
    if place and (detail.endswith(")") or _FRAME.fullmatch(detail)):
        return _frame(detail[place.start() :])
    # `addr` and `weight` print a number alone, with a call graph or without.
    return _frame(detail) if " " in detail and not detail.replace(" ", "").isdecimal() else None


@lru_cache(maxsize=1 << 16)
def _frame(line: str) -> Frame | None:
    found = _FRAME.fullmatch(line)
    if not found and line[0] == "\t" and line.endswith(")") and (" (/" in line or " ([" in line):
        found = _FRAME.fullmatch(f"0 {line}")  # the addresses were cut out before it was shared
    if not found:
        return None
    address, name, file = int(found[1], 16), found[2] or "", ""
    # Both a C++ name and a path can hold brackets.
    padded = f" {name}"
    start = max(padded.rfind(" (/"), padded.rfind(" (["))
    if start < 0 and name.endswith(")"):
        start = padded.rfind(" (")
    if 0 <= start < (end := padded.rfind(")")):
        name, file = padded[:start].strip(), padded[start + 2 : end]
    name = without_offset(name)
    name = name_at(address) if name in ("", UNKNOWN) else name
    if (module := kernel_module(file)) is not None:
        return Frame(address, name, module, True)
    if address >> 63 and file != "[vsyscall]":
        return Frame(address, name, "", True)
    return Frame(address, name, "" if file in (UNKNOWN, "inlined") else file, False)


def kernel_module(file: str) -> str | None:
    """Empty for the kernel itself, and None for a file that is not the kernel's."""
    name = file.rpartition("/")[2]
    if (module := _MODULE.fullmatch(name)) and module[2] not in (*_NOT_MODULES, "kernel"):
        return (module[1] or module[2]).replace("-", "_")
    return "" if _CORE_KERNEL.match(name) else None
