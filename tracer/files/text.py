"""Reads files as text."""

from pathlib import Path


def read_or_empty(path: Path | str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
