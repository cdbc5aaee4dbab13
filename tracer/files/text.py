"""Reads small files whole."""

from pathlib import Path

from kptiprof.tracer.errors import KptiprofError


def read_bounded(path: Path, most_bytes: int, cure: str) -> bytes:
    """A larger file gives one byte more than `most_bytes`, by which the caller knows it."""
    try:
        with path.open("rb") as file:
            return file.read(most_bytes + 1)
    except OSError as error:
        raise KptiprofError(f"Cannot read {path}: {error.strerror}.", cure) from error


def read_or_empty(path: Path | str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
