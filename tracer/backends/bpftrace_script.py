"""Writes the bpftrace script for some probe packs, from the templates beside this file."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kptiprof.tracer.backends.collector import DEFAULT_FREQUENCY_HZ

MAP_KEYS = 32768
ANY_TARGET = "$1 == 0 || pid == $1 || @followed[tid]"
# The instruction pointer, the test for a syscall instruction, and what a return pops.
_MACHINES = {
    "x86_64": ("ip", "*uptr((uint16 *)($ip - 2)) == 0x050f", 8),
    "arm64": ("pc", "*uptr((uint32 *)($ip - 4)) == 0xd4000001", 0),
}

# Attaching and detaching can take seconds, during which running processes must not be counted.
_WINDOW = """
tracepoint:sched:sched_process_exec /pid == cpid/ { @open = 1; }
tracepoint:sched:sched_process_exit /pid == cpid/ { @open = 0; }
"""


@dataclass(frozen=True)
class Script:
    """`followed` is the test for a thread that counts, and `seeds` are the first such threads."""

    abi: str
    packs: Sequence[str] = ()
    functions: Sequence[str] = ()
    frequency_hz: int = DEFAULT_FREQUENCY_HZ
    followed: str = ANY_TARGET
    seeds: Sequence[int] = ()
    while_command_runs: bool = False  # the one given to bpftrace with -c

    def text(self) -> str:
        ip, follows_syscall, popped = _MACHINES[self.abi]
        # A pack's name is its file's, and so could hold anything.
        packs = ",".join(name for name in self.packs if name.replace("-", "_").isidentifier())
        values: dict[str, object] = {
            "title": packs or "none",
            "packs": packs or "-",
            "abi": self.abi,
            "keys": MAP_KEYS,
            "frequency": self.frequency_hz,
            "followed": f"@open && ({self.followed})" if self.while_command_runs else self.followed,
            "seeds": "".join(f"\n    @followed[(uint64){tid}] = 1;" for tid in self.seeds),
            "ip": ip,
            "follows_syscall": follows_syscall,
            "popped": popped,
            "entries": self._probes("kprobe"),
            "returns": self._probes("kretprobe"),
        }
        values["functions"] = _template("functions.bt") % values if self.functions else ""
        return (_template("script.bt") % values).rstrip() + "\n" + _WINDOW * self.while_command_runs

    def _probes(self, kind: str) -> str:
        names = (f"{kind}:{name}" for name in dict.fromkeys(self.functions))
        return textwrap.fill(", ".join(names), 100, break_long_words=False, break_on_hyphens=False)


def _template(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def key_limit(keys: int) -> dict[str, str]:
    """The environment that sizes bpftrace's maps. Version 0.20 renamed the variable."""
    return dict.fromkeys(("BPFTRACE_MAP_KEYS_MAX", "BPFTRACE_MAX_MAP_KEYS"), str(keys))
