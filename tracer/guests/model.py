"""What to boot, what comes back, and the ways in which a guest can fail."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kptiprof.tracer.errors import KptiprofError

# `icount` emulates too, on a clock that advances one nanosecond for each instruction.
# `paced` emulates a slow CPU of exact speed in real time, so that it can serve another guest.
Accelerator = Literal["kvm", "tcg", "icount", "paced"]


@dataclass(frozen=True)
class Cable:
    """Joins two guests, and nothing else. Each is given the same folder and names."""

    folder: Path  # for a pair of Unix sockets
    names: tuple[str, str]

    def address(self, name: str) -> str:
        return f"192.168.77.{self.names.index(name) + 1}"


@dataclass(frozen=True)
class Guest:
    """A guest sees this machine's files. Its changes are thrown away, except in `writable`."""

    kernel: Path
    parameters: tuple[str, ...] = ()
    # `auto` obeys $KPTIPROF_ACCEL, else takes KVM where it works, else emulates (`tcg`).
    accelerator: Literal["auto"] | Accelerator = "auto"
    # None is `host` under KVM, and under emulation Nehalem, which honours pti= and spectre_v2=.
    cpu_model: str | None = None
    cpus: int = 2
    memory_mib: int = 2048
    # A whole lib/modules/RELEASE (it has modules.dep), or a folder of .ko files to add to the
    # kernel's own.
    modules: Path | None = None
    # Runs as root before the command, and must exit 0.
    setup: Path | None = None
    writable: tuple[Path, ...] = ()
    # The sizes of blank disks, /dev/vda and on, which are thrown away with the guest.
    disks_mib: tuple[int, ...] = ()
    # For the boot, the set-up script and the command together.
    timeout_s: float = 600
    name: str = "guest"
    cable: Cable | None = None


@dataclass(frozen=True)
class GuestResult:
    status: int
    stdout: str
    stderr: str
    accelerator: Accelerator
    console: str


class GuestError(KptiprofError):
    """The guest gave no exit status for the command."""


class GuestUnavailable(GuestError):
    """This machine lacks something that the guest needs."""


class GuestSetupFailed(GuestError):
    """The set-up script failed, so the command was not run."""


class GuestPanic(GuestError):
    """The guest's kernel crashed."""


class GuestStuck(GuestPanic):
    """The guest's watchdog found a CPU stuck in the kernel."""


class GuestMisboot(GuestPanic):
    """QEMU's CPUs raced over the kernel's patches to its own code, before anything was run."""


class GuestTimeout(GuestError):
    """The guest was stopped at its time limit."""


class GuestLost(GuestError):
    """QEMU ended before the command did."""
