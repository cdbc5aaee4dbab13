"""Reads the stacks that BCC's tools and bpftrace's maps print: a frame on each line, leaf first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from kptiprof.tracer.backends.symbol_names import UNKNOWN
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.spelling import Kernel, folded, marked, read_frame

# `profile` and `offcputime` print "-  NAME (PID)", and `stackcount -P` "NAME [PID]".
BCC_PROCESS = re.compile(r"- +(\S.{0,63}?|) ?\(\d+\)|(\S.{0,63}?) \[\d+\]")
BCC_TITLE = re.compile(
    r"Sampling (?:at (?P<rate>\d+) Hertz|at every (?P<every>\d+) events)"
    r'|Tracing \d+ functions? for "(?P<counted>.{1,200})"|(?P<off>Tracing (?:off-CPU|blocked) time)'
)
MAP_START = re.compile(r"(@\w*)\[(.*)")
_MAP_END = re.compile(r"\]: +(\d{1,18})$")
_COUNT = re.compile(r"\d{1,18}")
_CHATTER = re.compile(
    r"\^C|Detaching|Attach(?:ing|ed) \d+ probe|\d\d:\d\d:\d\d$|.{0,80}[$#] |@\w*: "
    r"|(?:WARN|ERROR)\w*:"
)
_LOST = re.compile(r"WARNING: (\d{1,18}) stack traces")
_MOST_KEY_LINES = 5000

Weights = dict[str, float]


@dataclass
class Listing:
    """The weights of folded stacks, by the name of their map."""

    maps: dict[str, Weights] = field(default_factory=dict)
    event: str = ""
    unit: str = "samples"
    unread: int = 0
    lost: int = 0

    def add(self, name: str, stack: str, weight: float) -> None:
        self.maps.setdefault(name, defaultdict(float))[stack] += weight


def read_bcc(lines: Iterable[str], source: str) -> Listing:
    listing, frames, process = Listing(), list[str](), ""
    for line in filter(None, map(str.strip, lines)):
        if title := BCC_TITLE.search(line[:300]):
            _note_title(title, listing, source)
            frames = []
        elif lost := _LOST.match(line):
            listing.lost += int(lost[1])
        elif _COUNT.fullmatch(line) and (frames or process):
            listing.add("", folded(process, _root_first(frames)), int(line))
            frames, process = [], ""
        elif found := BCC_PROCESS.fullmatch(line):
            process = found[1] or found[2] or UNKNOWN
        elif not _CHATTER.match(line):
            # Under Python 3, some releases print their bytes as such.
            frames.append(line[2:-1] if line.startswith("b'") and line[-1] == "'" else line)
    listing.unread = len(frames)
    return listing


def _note_title(title: re.Match[str], listing: Listing, source: str) -> None:
    if title["off"]:
        raise KptiprofError(
            f"{source} seems to be the output of BCC's offcputime, which is time spent waiting.",
            "Import the output of BCC's `profile`. `kptiprof record` measures waits as well.",
        )
    # Counts compare only at one rate, so that is a part of the event.
    if title["rate"]:
        listing.event = f"cpu-clock at {title['rate']} Hz"
    elif title["every"]:
        listing.event = f"cpu-clock every {title['every']}"
    else:
        listing.event, listing.unit = f"calls of {title['counted']}", "events"


def _root_first(frames: list[str]) -> list[str]:
    if "--" not in frames:
        return frames[::-1]
    at = frames.index("--")
    return [*frames[:at:-1], *map(marked, reversed(frames[:at]))]


class _JsonLine(msgspec.Struct):
    type: str
    data: dict[str, dict[str, int]]


def read_bpftrace(lines: Iterable[str]) -> Listing:
    """Any script's maps of counts whose keys hold a stack, as text or from `-f json`."""
    listing = Listing()
    rows: dict[tuple[str, tuple[str, ...]], int] = defaultdict(int)
    for name, key, count in _map_entries(lines, listing):
        rows[name, tuple(_key_parts(key))] += count
    # An empty stack takes no line. It is `kstack` in user code.
    with_stacks = {name for name, parts in rows if any("\n" in part for part in parts)}
    rows = {key: count for key, count in rows.items() if key[0] in with_stacks}
    # `kstack` has the same place in each key of a map, even where its frames do not show it.
    kernel_places = {
        (name, at)
        for name, parts in rows
        for at, part in enumerate(parts)
        if part[:1] == "\n" and any(read_frame(f).kernel > Kernel.NO for f in part.split("\n")[1:])
    }
    for (name, parts), count in rows.items():
        user, kernel, names = list[str](), list[str](), list[str]()
        for at, part in enumerate(parts):
            frames = part.split("\n")[:0:-1]
            (kernel if (name, at) in kernel_places else user).extend(frames)
            names += [part] * bool(part and not frames and not part.isdecimal())
        stack = [*user, *map(marked, kernel)] or [UNKNOWN]
        listing.add(name, folded("".join(names[:1]), stack), count)
    return listing


def _map_entries(lines: Iterable[str], listing: Listing) -> Iterator[tuple[str, str, int]]:
    name, key = "", list[str]()
    for line in filter(None, map(str.strip, lines)):
        if line.startswith("{") and not name:
            yield from _json_entries(line, listing)
            continue
        if start := MAP_START.match(line.removeprefix("^C")):
            listing.unread += len(key)
            name, key, line = start[1], [], start[2]
        if not name:
            continue
        if end := _MAP_END.search(line, max(len(line) - 100, 0)):
            yield name, "\n".join([*key, line[: end.start()]]), int(end[1])
            name, key = "", []
        elif line.endswith("]:") or len(key) > _MOST_KEY_LINES:  # a histogram follows
            name, key = "", []
        else:
            key.append(line)
    listing.unread += len(key)


def _json_entries(line: str, listing: Listing) -> Iterator[tuple[str, str, int]]:
    try:
        maps = msgspec.json.decode(line, type=_JsonLine).data
    except msgspec.ValidationError:
        return  # a message, a histogram or a plain number
    except (msgspec.MsgspecError, RecursionError):
        listing.unread += 1
        return
    for name, entries in maps.items():
        for key, count in entries.items():
            if 0 <= count < 1 << 62:
                yield name, key.replace("\\n", "\n"), count


def _key_parts(key: str) -> list[str]:
    """Each is a plain value, or a stack with a newline before each of its frames."""
    parts = [""]
    for number, text in enumerate(key.split("\n")):
        line = text.strip()
        if number and line and line[0] != ",":
            parts[-1] += f"\n{line}"
        elif line:
            first, *others = (value.strip() for value in line.split(","))
            parts[-1] += first
            parts += others
    return parts
