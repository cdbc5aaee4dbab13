"""Finds a guest's kernel image, its release and its modules."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from kptiprof.tracer.guests.model import Guest, GuestError, GuestUnavailable

SERIES = ("5.10", "6.1", "6.12")
KERNEL_CURE = (
    "Run scripts/fetch-kernels from kptiprof's source, or install the package linux-image-amd64 "
    "(RHEL: kernel) and give its /boot/vmlinuz-* file."
)

# Offsets in a bzImage, from the kernel's x86 boot protocol.
SETUP_HEADER = 0x200
MAGIC = slice(0x202, 0x206)
VERSION_POINTER = slice(0x20E, 0x210)


def fetched_kernel(series: str) -> Path:
    """Where scripts/fetch-kernels puts the image of a series; it may not be there yet."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    kernels = Path(os.environ.get("KPTIPROF_KERNELS") or cache / "kptiprof" / "kernels")
    return kernels / series / "vmlinuz"


def find_program(package: str, *names: str) -> str:
    path = os.pathsep.join(
        [*os.get_exec_path(), "/usr/sbin", "/sbin", "/usr/libexec", "/usr/lib/qemu"]
    )
    for name in names:
        if found := shutil.which(name, path=path):
            return os.path.abspath(found)
    raise GuestUnavailable(
        f"Guests need {names[0]}, which is not installed.", f"Install the package {package}."
    )


def kernel_release(image: Path) -> str:
    """What `uname -r` will print in the guest."""
    try:
        with image.open("rb") as file:
            head = file.read(SETUP_HEADER + 0x10000)
    except OSError as error:
        raise GuestUnavailable(
            f"Could not read the kernel {image}: {error.strerror}.", KERNEL_CURE
        ) from error
    start = SETUP_HEADER + int.from_bytes(head[VERSION_POINTER], "little")
    release = head[start:].partition(b"\0")[0].partition(b" ")[0].decode("ascii", "replace")
    if head[MAGIC] != b"HdrS" or not release[:1].isdigit() or "/" in release:
        raise GuestError(
            f"{image} is not a bootable x86 kernel.", "Give a vmlinuz or bzImage file."
        )
    return release


def modules_folder(guest: Guest, release: str, scratch: Path) -> Path | None:
    """The guest's /lib/modules/RELEASE, or None for a kernel that comes without modules."""
    if guest.modules and (guest.modules / "modules.dep").is_file():
        return guest.modules.resolve()
    own = _own_modules(guest.kernel.resolve(), release)
    if guest.modules and not any(guest.modules.rglob("*.ko*")):
        raise GuestError(
            f"There are no kernel modules in {guest.modules}.",
            "Give a folder that holds .ko files.",
        )
    # A package that was only unpacked has no index: installing it would have made one.
    if guest.modules or (own and not (own / "modules.dep").is_file()):
        return _indexed(own, guest.modules, release, scratch)
    return own


def has_module(modules: Path | None, name: str) -> bool:
    """Built in or not. A kernel that comes without modules is trusted to have what it needs."""
    if modules is None:
        return True
    listed = re.compile(rf"(^|/){re.escape(name)}\.ko\b".encode(), re.MULTILINE)
    indexes = (modules / "modules.dep", modules / "modules.builtin")
    return any(index.is_file() and listed.search(index.read_bytes()) for index in indexes)


def _own_modules(image: Path, release: str) -> Path | None:
    roots = (image.parent, image.parent.parent, Path("/"))
    places = [
        root / place / release for root in roots for place in ("lib/modules", "usr/lib/modules")
    ]
    # RHEL's package keeps the image among its modules.
    for folder in [image.parent] * (image.parent.name == release) + places:
        if (folder / "modules.dep").is_file() or (folder / "kernel").is_dir():
            return folder.resolve()
    return None


def _indexed(own: Path | None, extra: Path | None, release: str, scratch: Path) -> Path:
    combined = scratch / "lib/modules" / release
    (combined / "updates").mkdir(parents=True)
    if extra:
        (combined / "updates/supplied").symlink_to(extra.resolve())
    for entry in own.iterdir() if own else ():
        if entry.name == "updates":
            (combined / "updates/installed").symlink_to(entry)
        elif entry.is_dir():
            (combined / entry.name).symlink_to(entry)
        elif entry.is_file() and entry.name.startswith("modules."):
            shutil.copyfile(entry, combined / entry.name)  # depmod rewrites these.
    depmod = [find_program("kmod", "depmod"), "--basedir", str(scratch), release]
    done = subprocess.run(depmod, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise GuestError(
            f"depmod could not index the modules in {extra or own}: {done.stderr.strip()}",
            f"Check that they were built for Linux {release}.",
        )
    return combined
