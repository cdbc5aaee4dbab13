"""The controller's view of one node's collector. tracer/collector/serve.h is the other side.

All that a node sends is untrusted: it is bounded, decoded into known types, and never run.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec

from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.clocks import Offset
from kptiprof.tracer.capture.storage import CaptureWriter
from kptiprof.tracer.cluster.bootstrap import COPY, FAREWELL, GREETING

SERVE_VERSION = 1
MOST_CAPTURE_BYTES = 4 << 30
_LONGEST_REPLY = 8 << 20
_MOST_POINTS = 1 << 16
_MESSAGE_BYTES = 300


class _Reply(msgspec.Struct, array_like=True, tag=str.lower):
    pass


class Hello(_Reply):
    version: int
    token: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
    uid: stream.Number
    own_jobs_only: int
    pid_namespace: int


class Clock(_Reply):
    round: int
    monotonic_ns: stream.Number


class Ended(_Reply):
    status: int


_REPLIES: msgspec.json.Decoder[Hello | Clock | Ended | stream.State]
_REPLIES = msgspec.json.Decoder(Hello | Clock | Ended | stream.State)


class Agent:
    def __init__(self, name: str) -> None:
        self.name = name
        self.failure: str | None = None  # once set, the node stays out
        self.has_dropped = False  # its failure was that of its connection
        self.wants_copy: bool | None = None
        self.hello: Hello | None = None
        self.files: dict[str, str] | None = None
        self.unanswered = 0  # heartbeats
        self.clock_request: tuple[int, int] | None = None  # its round, and when it was sent
        self.offset: Offset | None = None
        self.capture: CaptureWriter | None = None  # while the collector traces
        self.outcome: stream.Ready | stream.Error | None = None
        self.finished = False  # the latest capture is whole
        self.points: list[stream.Point] = []
        self.messages: deque[str] = deque(maxlen=3)
        self._reply = bytearray()
        self._opening = bytearray()

    @property
    def token(self) -> str:
        assert self.hello
        return self.hello.token

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        self.close_capture()

    def drop(self, reason: str) -> None:
        self.has_dropped |= bool(self.hello and not self.failure)
        self.fail(reason)

    def close_capture(self) -> None:
        capture, self.capture = self.capture, None
        if capture:
            with self._storing():
                capture.flush()

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.fail(f"its capture could not be written here: {error.strerror}")

    def fail_with_messages(self, reason: str) -> None:
        self.fail(f"{reason}: {'; '.join(self.messages)}" if self.messages else reason)

    def expect_capture(self, capture: CaptureWriter) -> None:
        self.capture, self.outcome, self.points = capture, None, []
        self.finished = False
        self._opening.clear()
        self.messages.clear()

    def take(self, line: bytes) -> bool:
        """True if somebody who waits for this node should look again."""
        if self.failure:
            return False
        kind, content = line[:2], line[2:].replace(b"\t", b"\n")
        if kind == b"@c":
            self.unanswered = 0
            return self._take_capture(content)
        if kind == b"@r":
            self.unanswered = 0
            return self._take_replies(content)
        if line.startswith(GREETING):
            self.wants_copy = line.split()[1:2] == [COPY]
            self.messages.clear()  # a login's banner
        elif line == FAREWELL:
            self.has_dropped = bool(self.hello)
            self.fail_with_messages(self._how_it_ended())
        elif line.strip():
            self.messages.append(message_text(line))
        return True

    def _how_it_ended(self) -> str:
        if self.hello:
            return "its collector or its connection ended"
        return "cannot be reached" if self.wants_copy is None else "cannot start the collector"

    def _take_capture(self, content: bytes) -> bool:
        if self.capture is None:
            return False
        with self._storing():
            self.capture.write(content)
        if self.capture and self.capture.size > MOST_CAPTURE_BYTES:
            self.fail(f"it sent more than {MOST_CAPTURE_BYTES >> 30} GiB in one run")
        if self.outcome:
            return self.failure is not None
        for text in self._whole_lines(self._opening, content):
            match line := stream.decode_line(text):
                case stream.Ready() | stream.Error():
                    self.outcome = self.outcome or line
                case stream.Point() if len(self.points) < _MOST_POINTS:
                    self.points.append(line)
        return True

    def _whole_lines(self, unfinished: bytearray, content: bytes) -> list[bytes]:
        unfinished += content
        if len(unfinished) > _LONGEST_REPLY:
            self.fail("it sent a line that does not end")
        if b"\n" not in content:
            return []
        *lines, rest = bytes(unfinished).split(b"\n")
        unfinished[:] = rest
        return lines

    def _take_replies(self, content: bytes) -> bool:
        lines = self._whole_lines(self._reply, content)
        for text in lines:
            try:
                self._take_reply(_REPLIES.decode(text))
            except (msgspec.MsgspecError, UnicodeError):
                self.fail(f"it sent a reply that makes no sense: {message_text(text)}")
        return bool(lines or self.failure)

    def _take_reply(self, reply: Hello | Clock | Ended | stream.State) -> None:
        match reply:
            case Hello() if reply.version != SERVE_VERSION:
                self.fail("its collector is of another version; run `kptiprof install-collector`")
            case Hello():
                self.hello = self.hello or reply
            case stream.State():
                self.files = reply.readable()
            case Clock() if self.clock_request and self.clock_request[0] == reply.round:
                sent_ns, now_ns = self.clock_request[1], time.monotonic_ns()
                offset = Offset.of_round_trip(sent_ns, reply.monotonic_ns, now_ns)
                self.offset = self.offset.narrowed(offset) if self.offset else offset
                self.clock_request = None
            case Ended():
                self.close_capture()
                self.finished = not (reply.status or self.failure)
                if reply.status and not isinstance(self.outcome, stream.Error):
                    self.fail_with_messages(f"its collector ended with status {reply.status}")


def message_text(line: bytes) -> str:
    text = line[:_MESSAGE_BYTES].decode(errors="replace").strip().rstrip(".")
    return "".join(letter if letter.isprintable() else " " for letter in text)
