"""Turns an unwound user stack into the application's part of it."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from kptiprof.tracer.recording.tables import CUT_FRAME, FRAME_SEPARATOR, LOADER_FRAME

_RUNTIME = re.compile(r"(libc|libpthread|ld)(-[\w.-]+)?\.so[.\d]*")
# A function, the name of its file, and the offset there.
UserFrame = tuple[str, str, int]


def application_path(frames: Sequence[UserFrame], is_whole: bool) -> str:
    """Root first, without the C library's start-up code or its insides."""
    if frames and frames[0][1].startswith("ld-") and all(map(_is_runtime, frames)):
        return LOADER_FRAME
    own = list(dropwhile(_is_runtime, frames[1:])) if is_whole else list(frames)
    while len(own) > 1 and _is_runtime(own[-2]) and _is_runtime(own[-1]):
        own.pop()
    names = [function or f"[{file}+{offset:#x}]" for function, file, offset in own or frames[-1:]]
    names = [CUT_FRAME] * (not is_whole) + names
    return FRAME_SEPARATOR.join(name.replace(FRAME_SEPARATOR, ":") for name in names)


def _is_runtime(frame: UserFrame) -> bool:
    return bool(_RUNTIME.fullmatch(frame[1]))
