"""Chooses the accelerator, and builds QEMU's command line."""

import os
import subprocess
from functools import cache
from pathlib import Path

from kptiprof.tracer.guests.initramfs import check_virtme, static_busybox
from kptiprof.tracer.guests.kernels import find_program, kernel_release
from kptiprof.tracer.guests.model import Accelerator, Cable, Guest, GuestError, GuestUnavailable
from kptiprof.tracer.guests.shares import FileSystem, share_arguments

MOST_DISKS = 16
MAX_COMMAND_LINE = 2047
DEFAULT_CPU = {"kvm": "host", "tcg": "Nehalem", "icount": "Nehalem", "paced": "Nehalem"}
_ACCELERATION = {
    "icount": ("tcg", "-icount", "shift=0"),
    "paced": ("tcg", "-icount", "shift=5,align=on"),
}
_COUNTING: dict[str, Accelerator] = {"icount": "icount", "paced": "paced"}
BARE_MACHINE = ("-machine", "q35,sata=off,smbus=off", "-nodefaults", "-display", "none")
# A crash resets the guest, which ends QEMU. The crypto self-tests only slow the boot.
BASE_PARAMETERS = ("console=ttyS0", "quiet", "panic=-1", "oops=panic", "cryptomgr.notests")
# So does a CPU that is stuck for a minute, which would otherwise last until the time limit.
WATCHDOG_PARAMETERS = ("softlockup_panic=1", "watchdog_thresh=30")
# A busy host makes emulated timers look broken. The kernel would then panic, or change to a
# slower clock in the middle of a measurement.
EMULATION_PARAMETERS = ("no_timer_check", "tsc=reliable")


def find_qemu() -> str:
    return find_program("qemu-system-x86", "qemu-system-x86_64", "qemu-kvm")


@cache
def has_9p(qemu: str) -> bool:
    """RHEL's build has none."""
    devices = subprocess.run(
        [qemu, "-device", "help"], stdin=subprocess.DEVNULL, capture_output=True
    )
    return b"virtio-9p-pci" in devices.stdout


def check_guest(guest: Guest) -> None:
    """Raises now, before any long work, if `guest` could not be booted."""
    find_qemu()
    check_virtme()
    static_busybox()
    find_program("kmod", "modprobe")
    kernel_release(guest.kernel)
    if guest.cpus < 1 or guest.memory_mib < 256 or not guest.timeout_s > 0:
        raise GuestError(
            "The guest is too small to boot.",
            "Give it at least one CPU, 256 MiB of memory and a positive time limit.",
        )
    if guest.accelerator == "icount" and (guest.cpus > 1 or guest.cable):
        raise GuestError(
            "The instruction clock is exact for one guest with one CPU alone.",
            "Give it one CPU, or use the real clock.",
        )
    if guest.accelerator == "paced" and guest.cpus > 1:
        raise GuestError("A paced guest can have only one CPU.", "Give it one.")
    if len(guest.disks_mib) > MOST_DISKS or min(guest.disks_mib, default=1) < 1:
        raise GuestError(
            "The guest cannot have these disks.", f"Give at most {MOST_DISKS}, of 1 MiB or more."
        )
    for folder in (*guest.writable, *filter(None, [guest.modules])):
        if not folder.is_dir():
            raise GuestError(f"The folder {folder} does not exist.", "Check its name.")
    if any(folder.resolve() == Path("/") for folder in guest.writable):
        raise GuestError("A guest cannot write to all of /.", "Name the folders that it needs.")
    if guest.setup and not guest.setup.is_file():
        raise GuestError(f"The set-up script {guest.setup} does not exist.", "Check its name.")
    line = kernel_command_line(guest, "tcg")
    if not line.isprintable() or len(line.encode()) > MAX_COMMAND_LINE:
        raise GuestError(
            "The kernel would not read these boot parameters in full.",
            f"Keep them to one line of at most {MAX_COMMAND_LINE} bytes, kptiprof's own included.",
        )


def kvm_works() -> bool:
    """Asks QEMU itself: /dev/kvm can be there and still refuse, as in some nested guests."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    trial = [find_qemu(), *BARE_MACHINE, "-accel", "kvm", "-cpu", "host", "-S", "-monitor", "stdio"]
    try:
        done = subprocess.run(trial, input=b"quit\n", capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def choose_accelerator(wanted: str) -> Accelerator:
    if wanted in _COUNTING:
        return _COUNTING[wanted]
    if wanted == "auto":
        wanted = os.environ.get("KPTIPROF_ACCEL") or "auto"
    if wanted not in ("auto", "kvm", "tcg"):
        raise GuestError(
            f"There is no accelerator called {wanted!r}.",
            "Choose auto, kvm or tcg, and check $KPTIPROF_ACCEL.",
        )
    if wanted != "tcg" and kvm_works():
        return "kvm"
    if wanted == "kvm":
        raise GuestUnavailable(
            "KVM does not work here.",
            "Get access to /dev/kvm (the group kvm), or choose tcg to emulate the CPU.",
        )
    return "tcg"


def kernel_command_line(guest: Guest, accelerator: Accelerator) -> str:
    timers = EMULATION_PARAMETERS if accelerator != "kvm" else ()
    return " ".join([*BASE_PARAMETERS, *WATCHDOG_PARAMETERS, *timers, *guest.parameters])


def qemu_command(
    guest: Guest, accelerator: Accelerator, kind: FileSystem, shares: dict[str, Path]
) -> list[str]:
    """To be run in the folder that holds the boot files; `shares` maps mount tags to folders."""
    command = [find_qemu(), *BARE_MACHINE, "-no-user-config", "-no-reboot", "-nic", "none"]
    command += ["-accel", *_ACCELERATION.get(accelerator, (accelerator,))]
    command += ["-cpu", guest.cpu_model or DEFAULT_CPU[accelerator]]
    command += ["-smp", str(guest.cpus), "-m", f"{guest.memory_mib}M", "-serial", "file:console"]
    command += ["-kernel", str(guest.kernel.resolve()), "-initrd", "initramfs"]
    command += ["-append", kernel_command_line(guest, accelerator)]
    command += share_arguments(kind, shares, guest.memory_mib)
    for number in range(len(guest.disks_mib)):
        # Nothing on it outlasts the guest, so a flush need not reach this machine's disk.
        command += ["-drive", f"if=virtio,format=raw,cache=unsafe,file=disk{number}"]
    return command + (_network_card(guest.cable, guest.name) if guest.cable else [])


def _network_card(cable: Cable, name: str) -> list[str]:
    end = cable.names.index(name)
    folder = str(cable.folder.resolve()).replace(",", ",,")
    ours = f"local.type=unix,local.path={folder}/{end}"
    theirs = f"remote.type=unix,remote.path={folder}/{1 - end}"
    card = f"virtio-net-pci,netdev=cable,mac=52:54:00:00:00:0{end + 1},romfile="
    return ["-netdev", f"dgram,id=cable,{ours},{theirs}", "-device", card]
