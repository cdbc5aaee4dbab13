"""Writes output files whole or not at all, and never over another file unless asked."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.scratch import scratch_folder


class NameTaken(KptiprofError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} already exists.", "Choose another name, or add --force to replace it."
        )


def check_writable(path: Path, force: bool) -> None:
    """Raises now, before any long work, if `path` could not be written later."""
    if path.is_dir():
        raise KptiprofError(f"{path} is a folder.", "Give the name of a file to write.")
    if os.path.lexists(path) and not force:
        raise NameTaken(path)
    if path.exists() and not path.is_file():
        raise KptiprofError(f"{path} is not a regular file.", "Give the name of a file to write.")
    if not path.parent.is_dir():
        raise KptiprofError(f"The folder {path.parent} does not exist.", "Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise KptiprofError(
            f"You cannot write in {path.parent.resolve()}.", "Choose another folder."
        )


@contextmanager
def whole_file(path: Path, force: bool) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` once the block has ended without error."""
    check_writable(path, force)
    try:
        with scratch_folder("draft", path.parent) as folder:
            draft = folder / path.name
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            check_writable(path, force)
            if force or not _link(draft, path):
                draft.replace(path)
    except OSError as error:
        raise KptiprofError(
            f"Could not write {path}: {error.strerror or error}.",
            "Free some space or choose another folder.",
        ) from error


def _link(draft: Path, path: Path) -> bool:
    """Unlike a rename, this cannot replace a file that has just appeared. Needs hard links."""
    try:
        path.hardlink_to(draft)
    except FileExistsError:
        raise NameTaken(path) from None
    except OSError:
        return False
    return True


def numbered(path: Path) -> Iterator[Path]:
    """a.kprof, a-2.kprof, a-3.kprof and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def write_text(path: Path, text: str, force: bool) -> None:
    with whole_file(path, force) as draft:
        draft.write_text(text, encoding="utf-8")
