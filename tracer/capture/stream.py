"""The lines that the collector writes. tracer/collector/stream.h is the other side."""

from typing import Annotated

import msgspec

STREAM_VERSION = 1
# A line with any other number is unreadable, since no table could hold it.
Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Line(msgspec.Struct, array_like=True, tag=str.lower, gc=False):
    pass


class Ready(_Line):
    version: Number
    event: str
    frequency_hz: Number
    monotonic_ns: Number
    realtime_ns: Number


class Source(_Line):
    """From a back end other than the collector."""

    backend: str
    unmeasured: list[str]


class Error(_Line):
    step: str
    errno: Number
    detail: str


class State(_Line):
    """The files that describe the node, each as its path and its text."""

    when: str
    files: list[tuple[str, str]]

    def readable(self) -> dict[str, str]:
        return {readable(path): readable(text) for path, text in self.files}


class Following(_Line):
    way: str


class Fallback(_Line):
    feature: str


class Collector(_Line):
    """Its own CPU time while it traced."""

    cpu_ns: Number
    online_cpus: Number
    slice: Number | None = None  # without one, it covers the whole capture


class Lost(_Line):
    """The total so far."""

    kind: str
    count: Number


class Symbol(_Line):
    id: Number
    name: str
    module: str


class Stack(_Line):
    id: Number
    symbols: list[Number]


class Object(_Line):
    id: Number
    path: str


class Thread(_Line):
    """Sent again whenever a field changes. `end_ns` is 0 while the thread lives."""

    id: Number
    pid: Number
    tid: Number
    name: str
    kind: str
    start_ns: Number
    end_ns: Number


class Time(_Line):
    slice: Number
    thread: Number
    counters: list[Number]


class Syscall(_Line):
    slice: Number
    abi: str
    name: str
    count: Number
    errors: Number
    bytes: Number
    timed: Number
    total_ns: Number
    latency: list[Number]


class Sample(_Line):
    slice: Number
    thread: Number
    syscall: str
    place: str
    stack: Number
    object: Number
    offset: Number
    count: Number
    function: str = ""  # from a back end that names user frames itself


class Thunk(_Line):
    """Samples again: those in a thunk. `caller` and `target` are symbols, and 0 is none."""

    slice: Number
    thread: Number
    syscall: str
    stack: Number
    kind: str
    caller: Number
    offset: Number
    target: Number
    count: Number


class Build(_Line):
    module: str
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{1,128}\Z")]


class UserPath(_Line):
    """Root first, each frame is an object and an offset in it."""

    id: Number
    is_whole: Number
    frames: list[tuple[Number, Number]]


class Site(_Line):
    """The `samples` of a syscall that had this user stack, and what they stand for."""

    slice: Number
    thread: Number
    syscall: str
    path: Number
    samples: Number
    count: Number
    total_ns: Number
    bytes: Number


class Wait(_Line):
    slice: Number
    thread: Number
    syscall: str
    stack: Number
    thinned: Number
    count: Number
    blocked_ns: Number
    waker: Number = 0  # the thread that ended the longest of them, if a followed one did
    woken_ns: Number = 0  # the part that followed threads ended


class Point(_Line):
    """`function` is the id by which paths name it; its clones have the same."""

    function: Number
    request: str
    symbol: str
    module: str
    mechanism: str
    refusal: str


class Attributed(_Line):
    """The start of a row about functions or RPCs. A `latency` is bin, count, bin, count..."""

    slice: Number
    kind: str
    thread: str
    syscall: str
    protocol: str
    opcode: Number
    job: str


class Function(Attributed):
    path: list[Number]
    entries: Number
    returns: Number
    total_ns: Number
    self_ns: Number
    blocked_ns: Number
    latency: list[Number]


class Rpcs(Attributed):
    side: str
    service: Number
    count: Number
    total_ns: Number
    client_ns: Number
    waited_ns: Number
    queued: Number
    queue_ns: Number
    latency: list[Number]


class Handled(Attributed):
    """How a server's handlers spent their time, from their start to their reply."""

    side: str
    service: Number
    log2_bytes: Number
    count: Number
    total_ns: Number
    queue_ns: Number
    cpu_ns: Number
    runnable_ns: Number
    switches: Number
    kprobe_hits: Number
    fentry_hits: Number


class Rpc(Attributed):
    side: str
    service: Number
    peer: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}\Z")]
    xid: Number
    total_ns: Number
    client_ns: Number
    queue_ns: Number


class Counters(_Line):
    when: str
    path: str
    text: str


class Count(_Line):
    """An event's total in one `mode`, user, kernel or all, while it was `running` on the PMU."""

    event: str
    mode: str
    count: Number
    enabled_ns: Number
    running_ns: Number


class Slice(_Line):
    slice: Number
    start_ns: Number
    end_ns: Number


class Window(_Line):
    """Under --light or a budget: for how long this slice's syscalls were counted."""

    slice: Number
    open_ns: Number
    is_whole: Number = 0


class Polled(_Line):
    """From here on, the threads' times are the kernel's own totals."""


class Budget(_Line):
    ppm: Number


class Shed(_Line):
    """To keep to the budget. `monotonic_ns` is 0 before tracing began."""

    what: str
    monotonic_ns: Number


class Complete(_Line):
    """Every row of this slice has been sent."""

    slice: Number


class Calibration(_Line):
    syscall_plain_ps: Number
    syscall_traced_ps: Number
    switch_plain_ps: Number
    switch_traced_ps: Number
    # A syscall that hits one function probe; 0 where that kind of probe was not in use.
    kprobe_plain_ps: Number = 0
    kprobe_traced_ps: Number = 0
    fentry_plain_ps: Number = 0
    fentry_traced_ps: Number = 0
    sample_ns: Number = 0
    refill_ps: Number | None = None

    def function_probe_ns(self, plain_ps: int, traced_ps: int) -> float | None:
        added_ps = traced_ps - plain_ps - (self.syscall_traced_ps - self.syscall_plain_ps)
        return max(added_ps, 0) / 1000 if traced_ps else None


class End(_Line):
    pass


Line = (
    Ready
    | Source
    | Error
    | State
    | Following
    | Fallback
    | Collector
    | Lost
    | Symbol
    | Stack
    | Object
    | Thread
    | Time
    | Syscall
    | Sample
    | Thunk
    | Build
    | UserPath
    | Site
    | Wait
    | Point
    | Function
    | Rpcs
    | Handled
    | Rpc
    | Counters
    | Count
    | Slice
    | Window
    | Polled
    | Budget
    | Shed
    | Complete
    | Calibration
    | End
)
_DECODER: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)


def decode_line(text: bytes) -> Line | None:
    """None for a line that was cut short or garbled."""
    try:
        return _DECODER.decode(text)
    except (msgspec.MsgspecError, UnicodeError):
        return None


def raw_bytes(text: str) -> bytes:
    """The collector sends each byte of a name as one code point."""
    return text.encode("latin-1", "replace")


def readable(text: str) -> str:
    return raw_bytes(text).decode(errors="backslashreplace")
