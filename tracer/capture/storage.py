"""Keeps the captures of many nodes in one file, since a file each could use up the descriptors.

The file is a series of pieces, each led by its node and its length. It can be read however it ends.
"""

import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

_HEADER = struct.Struct("<II")
_PIECE_BYTES = 1 << 16
_LONGEST_LINE = 8 << 20
_FULL_FRAME_BYTES = 1000  # FRAME_BYTES in the collector


class CaptureWriter:
    """One node's. Callers take turns."""

    def __init__(self, file: IO[bytes], node: int) -> None:
        self.size = 0
        self._file, self._node = file, node
        self._unwritten = bytearray()

    def write(self, frame: bytes) -> None:
        self.size += len(frame)
        self._unwritten += frame
        # A short frame ends what the node had to say for now.
        if len(frame) < _FULL_FRAME_BYTES or len(self._unwritten) >= _PIECE_BYTES:
            self.flush()

    def flush(self) -> None:
        piece, self._unwritten = self._unwritten, bytearray()
        self._file.write(_HEADER.pack(self._node, len(piece)) + piece)
        self._file.flush()


class CaptureReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        # By node: the size and the position of each piece, in turn.
        self.places: dict[int, array[int]] = defaultdict(lambda: array("q"))
        position = 0
        while len(header := os.pread(file.fileno(), _HEADER.size, position)) == _HEADER.size:
            node, size = _HEADER.unpack(header)
            self.places[node].extend((min(size, 4 * _PIECE_BYTES), position + _HEADER.size))
            position += _HEADER.size + size

    def pieces(self, node: int) -> Iterator[bytes]:
        return read_pieces(self._file, self.places[node])

    def lines(self, node: int, longest: int = _LONGEST_LINE) -> Iterator[bytes]:
        return lines_of(self.pieces(node), longest)


def read_pieces(file: IO[bytes], places: Sequence[int]) -> Iterator[bytes]:
    return (os.pread(file.fileno(), *at) for at in zip(places[::2], places[1::2], strict=True))


def lines_of(pieces: Iterable[bytes], longest: int = _LONGEST_LINE) -> Iterator[bytes]:
    unfinished = b""
    for piece in pieces:
        *lines, unfinished = (unfinished + piece).split(b"\n")
        unfinished = unfinished[:longest]
        yield from lines
    if unfinished:
        yield unfinished
