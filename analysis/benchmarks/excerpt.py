"""One run's raw text, shortened if it is long, but never by a line that its figures need."""

from collections import deque

HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 18


class Excerpt:
    def __init__(self) -> None:
        self.cut_bytes = 0
        self._kept = bytearray()
        self._tail: deque[tuple[bytes, bool]] = deque()
        self._tail_bytes = 0

    def add(self, raw: bytes, size: int, needed: bool) -> None:
        """`size` is more than `len(raw)` for a line that was too long to hold."""
        if size > len(raw):
            # Without its last digits, so that no part of a number comes to look whole.
            raw = raw.rstrip(b"0123456789.,eE+-")[:-1] + b"\n"
            self.cut_bytes += size - len(raw)
        if not self._tail and len(self._kept) + len(raw) <= HEAD_BYTES:
            self._kept += raw
            return
        self._tail.append((raw, needed))
        self._tail_bytes += len(raw)
        while self._tail_bytes > TAIL_BYTES and len(self._tail) > 1:
            oldest, keep = self._tail.popleft()
            self._tail_bytes -= len(oldest)
            if keep:
                self._kept += oldest
            else:
                self.cut_bytes += len(oldest)

    def text(self) -> bytes:
        return b"".join([self._kept, *(raw for raw, _ in self._tail)])
