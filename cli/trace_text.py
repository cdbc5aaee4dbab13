"""The lines of a tracer's text, without what a terminal, a mail or a parallel shell added."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kptiprof.analysis.benchmarks.lines import LogLines
from kptiprof.analysis.benchmarks.results import open_log
from kptiprof.tracer.errors import KptiprofError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_PREFIX = re.compile(
    r"(?:>(?: ?>){0,5}|\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?"
    r"\d\d:\d\d:\d\d[\d.,]{0,10}Z?\]?"
    r"| {0,4}(?P<node>(?![\w.-]{0,80}(?:cycles|clock|instructions|faults|misses))"
    r"[\w-][\w.-]{0,79}):)"
    r"(?: |$)"
)
_LINES_THAT_DECIDE = 200
_START_BYTES = 1 << 19


def first_lines(path: Path) -> list[str]:
    with open_log(path) as log:
        start = b""
        for chunk in LogLines(log).chunks():
            if len(start := start + chunk) >= _START_BYTES:
                break
    return list(itertools.islice(plain_lines([start[:_START_BYTES]]), 2000))


def text_lines(path: Path, most_bytes: int, cure: str, warnings: list[str]) -> Iterator[str]:
    too_large = KptiprofError(f"It holds more than {most_bytes >> 20:,} MiB of text.", cure)

    def bounded(chunks: Iterable[bytes], left: int) -> Iterator[bytes]:
        for chunk in chunks:
            if (left := left - len(chunk)) < 0:
                raise too_large
            yield chunk

    with open_log(path) as log:
        if path.stat().st_size > most_bytes:
            raise too_large
        text = LogLines(log)
        yield from plain_lines(bounded(text.chunks(), most_bytes))
        if text.damage:
            warnings.append(f"{path}: {text.damage}")


def plain_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    return _without_prefix(_split(chunks))


def _split(chunks: Iterable[bytes]) -> Iterator[str]:
    """No line is cut short: bpftrace prints each map on one."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        if end:
            yield from _decoded(b"".join([*unfinished, chunk[:end]]))
            unfinished = []
        unfinished.append(chunk[end:])
    yield from _decoded(b"".join(unfinished))


def _decoded(data: bytes) -> list[str]:
    text = data.decode(errors="backslashreplace").replace("\ufeff", "").replace("\xa0", " ")
    text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _without_prefix(lines: Iterator[str]) -> Iterator[str]:
    start = list(itertools.islice(lines, _LINES_THAT_DECIDE))
    found = [_PREFIX.match(line) for line in start if line.strip()]
    nodes = {each["node"] for each in found if each}
    # perf's own time looks like a rank's label, but changes from line to line.
    is_time = any(re.fullmatch(r"\d+\.\d+", node or "") for node in nodes)
    # perf pads a process's name, such as "tmux: server", to 16 columns.
    is_name = any(
        each and each["node"] and each.string[0] == " " and not each["node"].isdecimal()
        for each in found
    )
    if is_time or is_name or len(nodes) != 1 or sum(map(bool, found)) < max(0.8 * len(found), 2):
        return itertools.chain(start, lines)
    return (
        line[prefix.end() :] if (prefix := _PREFIX.match(line)) else line
        for line in itertools.chain(start, lines)
    )
