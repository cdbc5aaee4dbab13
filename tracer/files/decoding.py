"""Turns the bytes of users' files into text, however an editor or a spreadsheet saved them."""

import codecs
import itertools
from collections.abc import Iterable, Iterator

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def _encoding_of(data: bytes, among: tuple[str, ...]) -> str:
    import chardet  # slow to load, and no recording needs it

    found = chardet.detect(data, include_encodings=among, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def decoded(data: bytes) -> str:
    return data.decode(_encoding_of(data, (*_UNICODE, "cp1252")), "replace")


def as_utf8(start: bytes, rest: Iterable[bytes] = ()) -> Iterator[bytes]:
    """For a stream, whose `start` cannot rule out UTF-8 further on."""
    texts = codecs.iterdecode(
        itertools.chain([start], rest), _encoding_of(start, _UNICODE), "replace"
    )
    return map(str.encode, texts)
