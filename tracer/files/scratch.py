"""Temporary folders that name their process, so that a later run knows those that a kill left."""

import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kptiprof.tracer.files.text import read_or_empty

BOOT_ID = "/proc/sys/kernel/random/boot_id"
_OWNER = r"(?P<place>[0-9a-f]{8})-(?P<pid>\d{1,9})-\w+"
_SCRATCH = re.compile(rf"\.?kptiprof-[a-z]+-{_OWNER}")
# The folder may be shared with other nodes, whose processes cannot be looked up.
_SURELY_ENDED_S = 24 * 3600


def owner_mark() -> str:
    """To stand in a folder's name, just before its random part."""
    return f"{_place()}-{os.getpid()}-"


@contextmanager
def scratch_folder(purpose: str, parent: Path | None = None) -> Iterator[Path]:
    """In $TMPDIR, or hidden in `parent`. Clears what killed runs left there."""
    prefix = f"{'.' if parent else ''}kptiprof-{purpose}-{owner_mark()}"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name:
        for folder in _abandoned(Path(name).parent, _SCRATCH):
            shutil.rmtree(folder, ignore_errors=True)
        yield Path(name).resolve()


def abandoned_with_suffix(parent: Path, suffix: str) -> list[Path]:
    return _abandoned(parent, re.compile(rf".*\.{_OWNER}{re.escape(suffix)}", re.DOTALL))


def _abandoned(parent: Path, pattern: re.Pattern[str]) -> list[Path]:
    found = []
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            with suppress(OSError):  # another run may be clearing it
                if (name := pattern.fullmatch(entry.name)) and _is_abandoned(entry, name):
                    found.append(Path(entry.path))
    return sorted(found)


def _is_abandoned(entry: os.DirEntry[str], name: re.Match[str]) -> bool:
    if not entry.is_dir(follow_symlinks=False) or entry.stat().st_uid != os.geteuid():
        return False
    if name["place"] == _place():
        return _has_ended(int(name["pid"]))
    paths = (Path(entry.path), *Path(entry.path).iterdir())
    return time.time() - max(path.lstat().st_mtime for path in paths) > _SURELY_ENDED_S


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _place() -> str:
    """Where a pid means the same process: one boot, and one pid namespace."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32((read_or_empty(BOOT_ID) + namespace).encode()):08x}"
