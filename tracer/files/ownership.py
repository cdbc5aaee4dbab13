"""Hands what root wrote on a user's behalf to that user."""

import os
from contextlib import suppress
from pathlib import Path


def hand_over(path: Path, uid: int, gid: int) -> None:
    """A file, or a folder and all in it. No link is followed, since the user may have made it."""
    with suppress(OSError):  # root may be squashed on a network file system
        for _, folders, files, handle in os.fwalk(path, topdown=False) if path.is_dir() else ():
            for name in (*folders, *files):
                seen = os.lstat(name, dir_fd=handle)
                if name in folders or seen.st_nlink == 1:
                    os.chown(name, uid, gid, dir_fd=handle, follow_symlinks=False)
        os.chown(path, uid, gid, follow_symlinks=False)
