"""What tracers print for a place in the code, beside its function's name."""

import re

UNKNOWN = "[unknown]"
# Early KPTI kernels enter through a copy of this in each CPU's entry area, which has no symbols.
TRAMPOLINE = "entry_SYSCALL_64_trampoline"
_CPU_ENTRY_AREA = range(0xFFFFFE0000000000, 0xFFFFFE8000000000)
_OFFSET = re.compile(r"(?<=[^\s+])\+(?:0x[0-9a-f]{1,16}|\d{1,20})(?:/0x[0-9a-f]{1,16})?$", re.I)


def without_offset(symbol: str) -> str:
    """perf's `+0x1c`, bpftrace's `+28` or the kernel's `+0x1c/0x80`."""
    return _OFFSET.sub("", symbol) if "+" in symbol else symbol


def name_at(address: int) -> str:
    """For an address that its tracer could not name."""
    return TRAMPOLINE if address in _CPU_ENTRY_AREA else UNKNOWN
