"""What a module in families/ lists in its `CASES`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

Writer = Callable[[Path, int], object]


@dataclass(frozen=True)
class Case:
    """Sizes are in bytes, unless `unit` says otherwise."""

    name: str
    write: Writer  # makes an input of at least this size at the path
    read: Callable[[Path], object]  # raises if the result is wrong
    usual: int
    limit: int | None  # None where another case of the same reader tries it
    write_too_large: Writer | None = None  # in place of `write`, where that would take long
    unit: str = "B"


def text_of(
    part: Callable[[int], str], head: str = "", tail: str = "", opener: Callable = open
) -> Writer:
    """Writes part(0), part(1) and so on between the head and the tail."""

    def parts(size: int) -> Iterator[str]:
        for number in itertools.count():
            yield (text := part(number))
            if (size := size - len(text)) <= 0:
                return

    def write(path: Path, size: int) -> None:
        texts: Iterable[str] = itertools.chain([head], parts(size), [tail])
        with opener(path, "wt") as file:
            file.writelines(texts)

    return write


def padded(write: Writer) -> Writer:
    """A small input with a hole after it, for a reader that goes by the file's size."""

    def write_padded(path: Path, size: int) -> None:
        write(path, 100_000)
        with path.open("r+b") as file:
            file.truncate(size)

    return write_padded
