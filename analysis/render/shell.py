"""Writes commands for a shell in ASCII, so that users' words stay words when they are pasted."""

import shlex
from collections.abc import Iterator, Sequence

_THEN, _GOES_ON, _HANG = "&&", " \\", 2


def one_line(steps: Sequence[Sequence[str]]) -> str:
    return f" {_THEN} ".join(" ".join(map(_quoted, words)) for words in steps)


def command_lines(steps: Sequence[Sequence[str]], width: int, indent: int = 0) -> list[str]:
    lines: list[str] = []
    room, hang = width - len(_GOES_ON), " " * (indent + _HANG)
    for number, words in enumerate(steps, 1):
        pieces = [list(_pieces(word, room - len(hang))) for word in words]
        for at, (first, *rest) in enumerate(pieces + [[_THEN]] * (number < len(steps))):
            # An option stays with its value.
            value = pieces[at + 1][0] if first.startswith("--") and pieces[at + 1 :] else ""
            if at and len(f"{lines[-1]} {first} {value}".rstrip()) <= room:
                lines[-1] += f" {first}"
            else:
                lines[-1:] = [line + _GOES_ON for line in lines[-1:]]
                lines.append((hang if lines else " " * indent) + first)
            # With no space on either side of the break, the shell joins the pieces into one word.
            for piece in rest:
                lines[-1] += "\\"
                lines.append(piece)
    return lines


def _pieces(word: str, room: int) -> Iterator[str]:
    piece = ""
    for letter in word:
        if piece and len(_quoted(piece + letter)) > room:
            yield _quoted(piece)
            piece = ""
        piece += letter
    yield _quoted(piece)


def _quoted(word: str) -> str:
    if word.isascii() and word.isprintable():
        return shlex.quote(word)
    escaped = repr(word.encode(errors="backslashreplace") + b'"')[2:-2]  # always in single quotes
    return f"$'{escaped}'"
