"""The folders and the settings files that a command names."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from kptiprof.tracer.system.host import storable

_MOST_FOLDERS = 8
_MOST_WORDS = 200
_LARGEST_SETTINGS = 256 << 10
# What lies under these is the kernel's, or a device, and reading it may have effects.
_NOT_FILES = ("/proc/", "/sys/", "/dev/")


def folders_named_by(command: tuple[str, ...]) -> list[Path]:
    """The working folder, then the folder of each path among the arguments."""
    folders = []
    with suppress(FileNotFoundError):
        folders.append(Path.cwd())
    for argument in command[1:]:
        text = argument.rpartition("=")[2] if argument.startswith("-") else argument
        with suppress(OSError, ValueError):
            path = Path(text)
            folder = path if path.is_dir() else path.parent
            is_program = path.is_file() and os.access(path, os.X_OK)
            if "/" in text and folder.is_dir() and not is_program:
                folders.append(folder.resolve())
    return list(dict.fromkeys(folders))[:_MOST_FOLDERS]


class SettingsFiles:
    """Small text files that the command names and its run leaves alone, such as a fio job file.

    They are read only after the run, so that a run which wants cold caches finds them cold.
    """

    def __init__(self, command: tuple[str, ...]) -> None:
        words = (word for argument in command for word in (argument, *argument.split()))
        names = list(dict.fromkeys(word.rpartition("=")[2].strip("'\";") for word in words))
        self._before = {name: stamp for name in names[:_MOST_WORDS] if (stamp := _stamp(name))}

    def digests(self) -> dict[str, str]:
        found = {}
        for name, stamp in self._before.items():
            with suppress(OSError):
                if _stamp(name) == stamp and b"\0" not in (text := Path(name).read_bytes()):
                    found[storable(name)] = hashlib.sha256(text).hexdigest()[:12]
        return found


def _stamp(name: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(name).resolve()
        is_stored = str(path).startswith("/dev/shm/") or not str(path).startswith(_NOT_FILES)
        if is_stored and path.is_file() and (seen := path.stat()).st_size <= _LARGEST_SETTINGS:
            return seen.st_size, seen.st_mtime_ns
    return None
