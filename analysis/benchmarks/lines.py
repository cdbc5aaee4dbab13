"""Turns a log, as people keep it, into clean lines, in bounded memory."""

import bz2
import gzip
import itertools
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BufferedReader, RawIOBase
from typing import IO, Any

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.decoding import as_utf8

Log = bytes | str | IO[bytes] | Iterable[bytes] | Iterable[str]

MAX_LINE_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 18
_PACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip,
    b"\xfd7zXZ": lzma,
    **{b"BZh%d" % level: bz2 for level in range(1, 10)},
}
_UNSUPPORTED = {b"PK\x03\x04": "zip archive or a recording", b"\x28\xb5\x2f\xfd": "zstd archive"}
_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b]*\x07|\([A-Z])")
# Open MPI tags each write, so its tag can also stand in the middle of a line.
_MPI_TAG = re.compile(r"(?:\[[\w.@-]{1,80},(\d+)\](?:\[[^\]]{1,80}\])?)?<std(?:out|err|diag)>:")
_MPI_TIME = re.compile(r"\[?\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\]?(?=\[|<std)")
_PREFIX = re.compile(
    r"(?:\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[\d.,]*"
    r"(?:Z|[+-]\d\d:?\d\d)?\]?(?: |$))?"  # ts(1), CI and container logs
    r"(?:(?: *(\d+):|\[(\d+)\])(?: (?!\(g(?:roupid)?=)|$))?"  # srun -l, mpiexec -l; no fio job
)
_LAST_NUMBER = re.compile(r"\d[\d.,]{0,40}(?:[eE][-+]?\d{0,4})?$")


@dataclass(slots=True)
class Line:
    """`text` has no colour, rank prefix or surrounding space; `indent` is the space it lost.

    A number that ends an unfinished line may have lost digits, so it is moved to `doubtful`.
    """

    raw: bytes
    text: str
    end: int
    source: str = ""
    indent: int = 0
    doubtful: str = ""

    @property
    def indented(self) -> str:
        return " " * self.indent + self.text

    def set_text(self, text: str) -> None:
        self.text = text.lstrip()
        self.indent = len(text[: len(text) - len(self.text)].expandtabs())

    def with_decimals(self, count: int) -> str:
        """The text, with its last number if that has all the decimals that the format prints."""
        whole = len(self.doubtful.partition(".")[2]) == count
        return self.text + self.doubtful if whole else self.text


class LogLines:
    """Iterates over a log's lines. Afterwards `damage` says why it ended early, if it did."""

    def __init__(self, log: Log, ended: bool = False) -> None:
        """`ended` promises that the log is whole even if it lacks a last newline."""
        self._log = log
        self._ended = ended
        self.damage: str | None = None

    def __iter__(self) -> Iterator[Line]:
        offset = 0
        for raw, size in _split(self.chunks()):
            offset += size
            line = _clean(raw, offset)
            if not raw.endswith((b"\n", b"\r")) and (size > len(raw) or not self._ended):
                _doubt_last_number(line)
            yield line

    def chunks(self) -> Iterator[bytes]:
        """The whole text as UTF-8, with no line cut or cleaned."""
        chunks = self.unpacked()
        if isinstance(self._log, str):
            return chunks
        return as_utf8(b"".join(itertools.islice(chunks, 2)), chunks)

    def unpacked(self) -> Iterator[bytes]:
        stream = BufferedReader(_Chunks(_chunks(self._log)))
        start = stream.read(8)
        for magic, name in _UNSUPPORTED.items():
            if start.startswith(magic):
                raise KptiprofError(
                    f"This is a {name}.", "Give a log as text, or packed with gzip, bzip2 or xz."
                )
        chunks = itertools.chain([start], iter(lambda: stream.read(_CHUNK_BYTES), b""))
        packer = packer_of(start)
        if packer is None:
            yield from chunks
            return
        try:
            with packer.open(BufferedReader(_Chunks(chunks))) as unpacked:
                yield from iter(lambda: unpacked.read1(_CHUNK_BYTES), b"")
        except EOFError:
            self.damage = "The compressed file is cut short."
        except (OSError, zlib.error, lzma.LZMAError) as error:
            # What came out before the checksum failed may hold wrong digits.
            raise KptiprofError(
                f"The compressed log is damaged ({error}).", "Copy it again."
            ) from error


def packer_of(start: bytes) -> Any:
    """The module that unpacks a file which starts like this, or None."""
    return next((tool for magic, tool in _PACKERS.items() if start.startswith(magic)), None)


class _Chunks(RawIOBase):
    """A stream over an iterator, so that pipes and lists of lines read as files do."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def _encoded(text: bytes | str) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def _chunks(log: Log) -> Iterator[bytes]:
    if isinstance(log, bytes | str):
        yield _encoded(log)
    elif hasattr(log, "read"):
        while chunk := log.read(_CHUNK_BYTES):
            yield _encoded(chunk)
    else:
        # Lines come with their endings or, from splitlines(), all without.
        bare = True
        for line in map(_encoded, log):
            bare = bare and not line.endswith((b"\n", b"\r"))
            yield line + b"\n" if bare else line


def _split(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each line and its true size, which is larger when the line was too long to keep."""
    rest, dropped = b"", 0
    for chunk in chunks:
        lines = (rest + chunk).splitlines(keepends=True)
        # A last CR may be the first half of CRLF.
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        for line in lines:
            yield (line[:MAX_LINE_BYTES] if dropped else line), len(line) + dropped
            dropped = 0
        if len(rest) > MAX_LINE_BYTES + 1:
            dropped += len(rest) - MAX_LINE_BYTES - 1
            rest = rest[:MAX_LINE_BYTES] + rest[-1:]
    if rest:
        yield (rest[:MAX_LINE_BYTES] if dropped else rest), len(rest) + dropped


def _clean(raw: bytes, end: int) -> Line:
    text = raw.decode(errors="replace").rstrip("\r\n").lstrip("\ufeff\0")
    text = text.replace("\xa0", " ")  # as left by a web page or a mail
    source = ""
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    if "<std" in text and (tag := _MPI_TAG.search(text)):
        source = tag[1] or ""
        time = _MPI_TIME.match(text)
        text = _MPI_TAG.sub("", text[time.end() if time else 0 :])
    elif (prefix := _PREFIX.match(text)) and prefix.end():
        source = (prefix[1] or prefix[2] or "").lstrip("0") or ("0" if prefix.lastindex else "")
        text = text[prefix.end() :]
    line = Line(raw, "", end, source)
    line.set_text(text.rstrip())
    return line


def _doubt_last_number(line: Line) -> None:
    found = _LAST_NUMBER.search(line.text, max(0, len(line.text) - 50))
    if found and not line.raw.endswith((b" ", b"\t")):
        line.text, line.doubtful = line.text[: found.start()], found[0]
