"""Picks objects out of JSON, line by line.

A JSON library will not do: IOR and fio print warnings into the middle of their documents, IOR
prints bare `nan` and unescaped quotes, and a document can be too large to hold.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

_STRING = r'"((?:[^"\\]|\\.){0,4096}+)"'
_TOKEN = re.compile(rf"{_STRING}(?:\s*+:\s*+(?:{_STRING}|([{{\[])|([^\s,\]}}]+))?)?|([{{}}\[\]])")
_LOOKS_LIKE_JSON = re.compile(r'["{},]|\]|\[\s*(?:$|[{\]])')
_MAX_KEYS = 200
_MAX_DEPTH = 32


@dataclass
class JsonObject:
    """Scalars stay text, with their decimals. Members of an array take the array's name."""

    name: str
    is_array: bool = False
    values: dict[str, str] = field(default_factory=dict)
    children: dict[str, "JsonObject"] = field(default_factory=dict)


class JsonObjects:
    """Starts inside the outermost object, since a document is recognised by its first key."""

    def __init__(self) -> None:
        self.root = JsonObject("")
        self._open = [self.root]
        self._first = True

    @property
    def ended(self) -> bool:
        return not self._open

    def accepts(self, text: str) -> bool:
        return bool(self._open and _LOOKS_LIKE_JSON.match(text))

    def feed(self, text: str) -> Iterator[JsonObject]:
        """Yields each object that ends on this line."""
        if self._first:
            text, self._first = text.removeprefix("{"), False
        for token in _TOKEN.finditer(text):
            if not self._open:
                return
            key, string, opener, scalar, bracket = token.groups()
            parent = self._open[-1]
            if bracket in ("}", "]"):
                if parent.is_array != (bracket == "]"):
                    continue
                self._open.pop()
                if not parent.is_array:
                    yield parent
            elif (opener or bracket) and len(self._open) < _MAX_DEPTH:
                child = JsonObject(key or parent.name, is_array=(opener or bracket) == "[")
                if key and len(parent.children) < _MAX_KEYS:
                    parent.children[key] = child
                self._open.append(child)
            elif (scalar or string is not None) and len(parent.values) < _MAX_KEYS:
                parent.values[key] = scalar or _unescaped(string)


def _unescaped(text: str) -> str:
    if "\\" in text:
        with suppress(msgspec.DecodeError):  # IOR does not escape a backslash
            return msgspec.json.decode(f'"{text}"', type=str)
    return text
