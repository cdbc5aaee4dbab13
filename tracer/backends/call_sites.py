"""Finds a sample's syscall from its stack alone, for sources that do not follow syscalls."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from kptiprof.tracer.backends.perf_script import Frame

_HANDLER = re.compile(r"(?:__(?:x64|ia32|arm64|se|do)_)?(?:compat_)?(?:sys|SyS|SYSC)_(\w+)[\w.]*")
# In some builds a tail call to one of these takes the handler off the stack.
_BODY = re.compile(r"ksys_(read|write|pread64|pwrite64|lseek)(?:\.[\w.]+)?")
_SYSCALL_ENTRY = re.compile(
    r"_*entry_SYS(CALL|ENTER)\w*|system_call\w*|tracesys|do_syscall_64[\w.]*|el0_svc\w*"
    r"|__entry_(text|trampoline)_start|syscall_return_via_sysret"
)
# The kernel's names for its handlers, where they are not the syscalls' own.
_RENAMED = {f"new{name}": name for name in ("stat", "lstat", "fstat", "uname")} | {
    "sendfile64": "sendfile",
    "umount": "umount2",
}


@lru_cache(maxsize=1 << 16)
def _handled_by(function: str) -> str:
    found = _HANDLER.fullmatch(function) or _BODY.fullmatch(function)
    return _RENAMED.get(found[1], found[1]) if found else ""


def syscall_in(functions: Sequence[str]) -> str:
    return next(filter(None, map(_handled_by, functions)), "")


class CallSites:
    """The user addresses that syscalls return to.

    A timer cannot interrupt the kernel's exit code, so the samples due there arrive at such an
    address. The same address lies just above the kernel's frames in that syscall's own samples.
    """

    def __init__(self) -> None:
        self._calls: dict[Frame, Counter[str]] = defaultdict(Counter)

    def learn(self, user: Sequence[Frame], kernel: Sequence[Frame], count: int = 1) -> None:
        names = [frame.name for frame in kernel]
        if user and user[-1].address and any(map(_SYSCALL_ENTRY.fullmatch, names)):
            self._calls[user[-1]][syscall_in(names)] += count

    def syscall_at(self, site: Frame) -> str | None:
        """The commonest one there; empty if it is never named, and None for any other address."""
        calls = self._calls.get(site)
        return None if calls is None else max(calls, key=lambda name: calls[name] * bool(name))
