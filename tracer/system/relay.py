"""Passes a workload's output through unchanged, and keeps a timestamped copy."""

import fcntl
import os
import select
import termios
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

KEPT_BYTES_AT_EACH_END = 8 << 20
# Each line is read again for benchmarks' figures, so short ones must not be kept by the million.
KEPT_LINES_AT_EACH_END = 100_000
_CHUNK_BYTES = 1 << 16
# On busy CPUs, a workload waits for our turn each time that it has filled the pipe.
_PIPE_BYTES = 1 << 20
# A workload that writes little and often would otherwise have to wake us for each write.
_SMALL_BYTES = 2048
_REST_S = 0.001
# How long a process that outlives the workload may hold its output open.
_GRACE_S = 0.5


class OutputLog:
    """The start and the end of the output, in whole lines, each piece with its arrival time."""

    def __init__(self, limit: int = KEPT_BYTES_AT_EACH_END, any_lines: bool = False) -> None:
        """With `any_lines` only the bytes are limited, since any line may hold a figure."""
        self.cut_bytes = 0
        self._limit = limit
        self._least_per_line = 0 if any_lines else limit // KEPT_LINES_AT_EACH_END
        self._head: list[tuple[bytes, int]] = []
        self._tail: deque[tuple[bytes, int]] = deque()
        self._tail_sizes: deque[int] = deque()
        self._head_size = self._tail_size = 0

    def add(self, lines: bytes, time_ns: int) -> None:
        sample = lines[:_SMALL_BYTES]
        count = sample.count(b"\n") * len(lines) // max(len(sample), 1)
        size = max(len(lines), self._least_per_line * count)
        if self._head_size < self._limit:
            self._head.append((lines, time_ns))
            self._head_size += size
            return
        self._tail.append((lines, time_ns))
        self._tail_sizes.append(size)
        self._tail_size += size
        while self._tail_size - self._tail_sizes[0] >= self._limit:
            self._tail_size -= self._tail_sizes.popleft()
            self.cut_bytes += len(self._tail.popleft()[0])

    def add_file(self, text: bytes, time_ns: int) -> None:
        """In pieces, so that a large one is cut as output is."""
        start = 0
        while start < len(text):
            end = text.rfind(b"\n", start, start + _CHUNK_BYTES) + 1 or start + _CHUNK_BYTES
            self.add(text[start:end], time_ns)
            start = end

    def pieces(self) -> list[tuple[bytes, int]]:
        return [*self._head, *self._tail]


@dataclass
class _Channel:
    source: int
    child_end: int
    target: int
    unfinished_line: bytearray = field(default_factory=bytearray)
    last_read_s: float = 0.0


def _open_pipe(target: int) -> _Channel:
    source, child_end = os.pipe()
    with suppress(OSError):  # beyond the user's allowance
        fcntl.fcntl(source, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return _Channel(source, child_end, target)


def _open_channel(target: int) -> _Channel:
    """A terminal where the user has one, so that the workload buffers and draws as it would."""
    if not os.isatty(target):
        return _open_pipe(target)
    source, child_end = os.openpty()
    tty.setraw(child_end)
    termios.tcsetwinsize(child_end, termios.tcgetwinsize(target))
    return _Channel(source, child_end, target)


class Relay:
    """Give `stdout` and `stderr` to the child, then call `start`, and `finish` after its end."""

    def __init__(self, quiet: bool = False, any_lines: bool = False) -> None:
        self.log = OutputLog(any_lines=any_lines)
        self.warnings: list[str] = []
        self._quiet = quiet
        self._failed_targets: set[int] = set()
        # One channel keeps the order of the two where they lead to the same place.
        targets = [1] if quiet or os.path.sameopenfile(1, 2) else [1, 2]
        self._channels = [_open_pipe(1) if quiet else _open_channel(t) for t in targets]
        self.stdout, self.stderr = self._channels[0].child_end, self._channels[-1].child_end
        self._deadline = float("inf")
        self._thread = threading.Thread(target=self._pump, daemon=True)

    def start(self) -> None:
        for channel in self._channels:
            os.close(channel.child_end)
        self._thread.start()

    def finish(self) -> None:
        self._deadline = time.monotonic() + _GRACE_S
        self._thread.join()

    def _pump(self) -> None:
        channels = {channel.source: channel for channel in self._channels}
        while channels and time.monotonic() < self._deadline:
            for source in select.select(list(channels), [], [], _GRACE_S)[0]:
                if not self._pass_on(channels[source]):
                    self._close(channels.pop(source))
        if any(map(_has_writer, channels)):
            self.warnings.append(
                "The command left a process running in the background. Its time after the command "
                "is not counted, and its stdout and stderr were closed; redirect them to keep it."
            )
        for channel in channels.values():
            # A slow reader of our output may have used up the grace; what is buffered still counts.
            if select.select([channel.source], [], [], 0)[0]:
                self._pass_on(channel)
            self._close(channel)

    def _pass_on(self, channel: _Channel) -> bool:
        """False when either end has gone. The workload then sees a broken pipe, as it would."""
        try:
            chunk = os.read(channel.source, _PIPE_BYTES)
            self._keep(channel, chunk)
            if not self._quiet and channel.target not in self._failed_targets:
                self._show(channel.target, chunk)
        except OSError:
            return False
        if 0 < len(chunk) < _SMALL_BYTES and time.monotonic() - channel.last_read_s < _REST_S:
            time.sleep(_REST_S)
        channel.last_read_s = time.monotonic()
        return bool(chunk)

    def _show(self, target: int, chunk: bytes) -> None:
        """The workload cannot be given an error such as a full disk's, so it goes on unseen."""
        try:
            _write_all(target, chunk)
        except BrokenPipeError:
            raise
        except OSError as error:
            self._failed_targets.add(target)
            self.warnings.append(
                f"The command's {('stdout', 'stderr')[target - 1]} could not be passed on "
                f"({error.strerror}). The recording has it."
            )

    def _keep(self, channel: _Channel, chunk: bytes) -> None:
        text, start = channel.unfinished_line, len(channel.unfinished_line)
        text += chunk
        end = text.rfind(b"\n", start) + 1 or (len(text) if len(text) > _CHUNK_BYTES else 0)
        if end:
            self.log.add_file(bytes(memoryview(text)[:end]), time.monotonic_ns())
            del text[:end]

    def _close(self, channel: _Channel) -> None:
        if channel.unfinished_line:
            self.log.add(bytes(channel.unfinished_line), time.monotonic_ns())
        os.close(channel.source)


def _has_writer(source: int) -> bool:
    hang_up = select.poll()
    hang_up.register(source, select.POLLHUP)
    return not hang_up.poll(0)


def _write_all(target: int, chunk: bytes) -> None:
    while chunk:
        try:
            chunk = chunk[os.write(target, chunk) :]
        except BlockingIOError:
            select.select([], [target], [])
