"""Writes what another tracer found as the collector's stream, so that it is packed alike."""

from collections.abc import Iterable, Mapping
from typing import IO

import msgspec

from kptiprof.tracer.capture import stream
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

Symbol = tuple[str, str]  # a function and its module


def as_sent(text: str) -> str:
    """The inverse of `stream.readable`."""
    return text.encode(errors="backslashreplace").decode("latin-1")


class StreamWriter:
    def __init__(self, capture: IO[bytes]) -> None:
        self._capture, self._full = capture, False
        self._encoder = msgspec.json.Encoder()
        self._symbols: dict[Symbol, int] = {}
        self._stacks: dict[tuple[Symbol, ...], int] = {(): 0}
        self._objects = {"": 0}

    def write(self, *lines: stream.Line) -> None:
        # On a full disk the capture lacks its end, and its run is marked partial.
        if not self._full:
            try:
                self._capture.write(self._encoder.encode_lines(lines))
            except OSError:
                self._full = True

    def stack(self, frames: Iterable[Symbol]) -> int:
        """The id of these frames, root first."""
        key = tuple(frames)
        if key not in self._stacks:
            self._stacks[key] = len(self._stacks)
            self.write(stream.Stack(self._stacks[key], [self._symbol(each) for each in key]))
        return self._stacks[key]

    def _symbol(self, symbol: Symbol) -> int:
        if symbol not in self._symbols:
            self._symbols[symbol] = len(self._symbols) + 1
            self.write(stream.Symbol(self._symbols[symbol], *map(as_sent, symbol)))
        return self._symbols[symbol]

    def object(self, path: str) -> int:
        if path not in self._objects:
            self._objects[path] = len(self._objects)
            self.write(stream.Object(self._objects[path], as_sent(path)))
        return self._objects[path]

    def time(self, slice_: int, thread: int, counters: Mapping[str, int]) -> None:
        self.write(stream.Time(slice_, thread, [counters.get(name, 0) for name in THREAD_COUNTERS]))

    def finish(self, bounds: list[int], lost: Mapping[str, int]) -> None:
        """`bounds` are the first slice's start and each slice's end."""
        for number in range(len(bounds) - 1):
            self.write(stream.Slice(number, *bounds[number : number + 2]), stream.Complete(number))
        self.write(*(stream.Lost(kind, count) for kind, count in lost.items()), stream.End())
