"""Passes a workload's output through unchanged, and keeps a timestamped copy."""

import os
import select
import termios
import threading
import time
import tty
from collections import deque
from dataclasses import dataclass

KEPT_BYTES_AT_EACH_END = 8 << 20
_CHUNK_BYTES = 1 << 16
# How long a process that outlives the workload may hold its output open.
_GRACE_S = 0.5


class OutputLog:
    """The start and the end of the output, in whole lines, each piece with its arrival time."""

    def __init__(self, limit: int = KEPT_BYTES_AT_EACH_END) -> None:
        self.cut_bytes = 0
        self._limit = limit
        self._head: list[tuple[bytes, int]] = []
        self._tail: deque[tuple[bytes, int]] = deque()
        self._head_bytes = self._tail_bytes = 0

    def add(self, lines: bytes, time_ns: int) -> None:
        if self._head_bytes < self._limit:
            self._head.append((lines, time_ns))
            self._head_bytes += len(lines)
            return
        self._tail.append((lines, time_ns))
        self._tail_bytes += len(lines)
        while self._tail_bytes - len(self._tail[0][0]) >= self._limit:
            dropped = len(self._tail.popleft()[0])
            self._tail_bytes -= dropped
            self.cut_bytes += dropped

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
    unfinished_line: bytes = b""


def _open_channel(target: int) -> _Channel:
    """A terminal where the user has one, so that the workload buffers and draws as it would."""
    if not os.isatty(target):
        return _Channel(*os.pipe(), target)
    source, child_end = os.openpty()
    tty.setraw(child_end)
    termios.tcsetwinsize(child_end, termios.tcgetwinsize(target))
    return _Channel(source, child_end, target)


class Relay:
    """Give `stdout` and `stderr` to the child, then call `start`, and `finish` after its end."""

    def __init__(self, quiet: bool = False) -> None:
        self.log = OutputLog()
        self.warnings: list[str] = []
        self._quiet = quiet
        self._failed_targets: set[int] = set()
        # One channel keeps the order of the two where they lead to the same place.
        targets = [1] if quiet or os.path.sameopenfile(1, 2) else [1, 2]
        self._channels = [_Channel(*os.pipe(), 1) if quiet else _open_channel(t) for t in targets]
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
            chunk = os.read(channel.source, _CHUNK_BYTES)
            self._keep(channel, chunk)
            if not self._quiet and channel.target not in self._failed_targets:
                self._show(channel.target, chunk)
        except OSError:
            return False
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
        text = channel.unfinished_line + chunk
        end = text.rfind(b"\n") + 1 or (len(text) if len(text) > _CHUNK_BYTES else 0)
        channel.unfinished_line = text[end:]
        if end:
            self.log.add(text[:end], time.monotonic_ns())

    def _close(self, channel: _Channel) -> None:
        if channel.unfinished_line:
            self.log.add(channel.unfinished_line, time.monotonic_ns())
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
