"""Reads the text that `perf script` prints, from Linux 3.10's perf on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

UNKNOWN = "[unknown]"
_HEADER = re.compile(
    r" *(?P<name>\S.{0,63}?|) +(?P<first>-?\d{1,10})(?:/(?P<second>-?\d{1,10}))? +"
    r"(?:\[-?\d+\] +)?(?:(?P<seconds>\d{1,10})[.,](?P<fraction>\d{1,9}): +)?"
    r"(?:(?P<period>\d{1,18}) +)?"
    r"(?:(?P<news>PERF_RECORD_[A-Z0-9_]+)|(?P<event>[A-Za-z]\S*):(?= |$))(?P<rest>.*)"
)
_FRAME = re.compile(r"\s*([0-9a-f]{1,16})(?:\s+(.*))?")
_SYMBOL_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_MODULE = re.compile(r"([^/]+)\.ko(?:\.\w+)?$|^\[([\w-]+)\]$")
_NOT_MODULES = {"unknown", "vdso", "vdso32", "vsyscall", "heap", "stack", "anon", "uprobes"}
_CORE_KERNEL = re.compile(r"^\[(?:guest\.)?kernel\.|(?:^|/)vmlinu[xz][^/]*$|^bpf_(?:prog|tramp)")
_MODIFIER_INSIDE = re.compile(r":(\w+)/$")  # as perf prints its default event on a hybrid CPU
_MODIFIERS = re.compile(r"(?:(?:cpu\w*/)([\w-]+)(?:,[^/]*)?/|([\w-]+)(?:/[^/]*/:?|:))([ukhHGpPI]*)")


class Frame(NamedTuple):
    address: int
    name: str
    object: str  # a user frame's file, or a kernel frame's module
    in_kernel: bool


@dataclass
class Record:
    """A sample, or news such as PERF_RECORD_SWITCH. `frames` are leaf first."""

    name: str
    pid: int
    tid: int
    time_ns: int | None
    period: int | None
    event: str
    detail: str
    frames: list[Frame] = field(default_factory=list)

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


def is_header(line: str) -> bool:
    return _HEADER.match(line) is not None


@lru_cache(maxsize=256)
def plain_event(event: str) -> str:
    """`cycles:ppp` and `cpu/cycles/P` are `cycles`. A limit to user or kernel code is kept."""
    if found := _MODIFIERS.fullmatch(_MODIFIER_INSIDE.sub(r"/\1", event)):
        modes = "".join(mode for mode in "uk" if mode in found[3])
        event = (found[1] or found[2]) + (f":{modes}" if len(modes) == 1 else "")
    return event.replace("cpu-cycles", "cycles")


class PerfScript:
    """Iterates over the records. Afterwards `unread` says how many lines made no sense."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self.unread = 0

    def __iter__(self) -> Iterator[Record]:
        record: Record | None = None
        for text in self._lines:
            line = text.rstrip()
            if not line or line[0] == "#":
                continue
            if line[0] != "\t" and (header := _HEADER.match(line)):
                if record:
                    yield _with_lone_frame(record)
                record = _record(header)
            elif record and (frame := _frame(line)):
                record.frames.append(frame)
            else:
                self.unread += 1
        if record:
            yield _with_lone_frame(record)


def _record(header: re.Match[str]) -> Record:
    seconds, period = header["seconds"], header["period"]
    return Record(
        name=header["name"],
        pid=int(header["first"]),
        tid=int(header["second"] or header["first"]),
        time_ns=int(seconds + header["fraction"].ljust(9, "0")) if seconds else None,
        period=int(period) if period else None,
        event=header["news"] or plain_event(header["event"]),
        detail=header["rest"].strip(),
    )


def _with_lone_frame(record: Record) -> Record:
    """Without call graphs, the sampled place follows the event's name."""
    if record.is_sample and not record.frames and (frame := _frame(record.detail)):
        record.frames.append(frame)
    return record


@lru_cache(maxsize=1 << 16)
def _frame(line: str) -> Frame | None:
    found = _FRAME.fullmatch(line)
    if not found:
        return None
    address, name, file = int(found[1], 16), found[2] or "", ""
    if name.endswith(")"):
        # Both a C++ name and a path can hold brackets.
        padded = f" {name}"
        start = max(padded.rfind(" (/"), padded.rfind(" (["))
        if (start := start if start >= 0 else padded.rfind(" (")) >= 0:
            name, file = padded[:start].strip(), padded[start + 2 : -1]
    name = _SYMBOL_OFFSET.sub("", name) or UNKNOWN
    module = _MODULE.search(file)
    if module and module[2] not in _NOT_MODULES:
        return Frame(address, name, (module[1] or module[2]).replace("-", "_"), True)
    if _CORE_KERNEL.search(file) or (address >> 63 and file != "[vsyscall]"):
        return Frame(address, name, "", True)
    return Frame(address, name, "" if file in (UNKNOWN, "inlined") else file, False)
