"""What a module in families/ lists in its `TARGETS`."""

import importlib
import os
import pkgutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import click

from kptiprof.tracer.errors import KptiprofError

FAMILIES = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent / "families")])]


@dataclass(frozen=True)
class Target:
    """`parse` may assert what must hold of its result. It must accept each of the `seeds`."""

    name: str
    parse: Callable[[bytes], object]
    seeds: Sequence[bytes | str]
    words: Sequence[str] = ()  # that the parser looks for, and no seed holds
    most_bytes: int = 4096
    is_text: bool = True
    refusals: tuple[type[Exception], ...] = (KptiprofError, click.UsageError)

    @property
    def seed_bytes(self) -> list[bytes]:
        return [seed.encode() if isinstance(seed, str) else seed for seed in self.seeds]

    def run(self, data: bytes) -> None:
        """Any exception but a refusal is a crash."""
        with suppress(*self.refusals):
            self.parse(data)


def targets_of(family: str) -> list[Target]:
    return importlib.import_module(f"tests.fuzz.families.{family}").TARGETS


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="fuzz-")


def as_file(data: bytes, name: str = "input") -> Path:
    path = Path(_scratch().name, name)
    path.unlink(missing_ok=True)  # ext4 flushes a file that is written over
    path.write_bytes(data)
    return path


def as_argument(data: bytes) -> str:
    """As Python hands over a word of the command line."""
    return data.replace(b"\0", b"").decode(errors="surrogateescape")


@cache
def _memory_file() -> int:
    return os.memfd_create("input")


def in_memory(data: bytes) -> Path:
    """Quicker than `as_file`, for a reader that does not care about the file's name."""
    os.pwrite(_memory_file(), data, 0)
    os.ftruncate(_memory_file(), len(data))
    return Path(f"/proc/self/fd/{_memory_file()}")
