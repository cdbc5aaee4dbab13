"""Shows this machine's folders to a guest: by 9p, or by virtiofs, since RHEL has no 9p."""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from kptiprof.tracer.guests.kernels import find_program, has_module
from kptiprof.tracer.guests.model import GuestUnavailable
from kptiprof.tracer.guests.processes import running

FileSystem = Literal["9p", "virtiofs"]
MODULES: dict[FileSystem, tuple[str, ...]] = {
    "9p": ("9pnet_virtio", "9p"),
    "virtiofs": ("virtiofs",),
}
HOST = "host"  # the tag of /, which is read-only
DAEMON_LOG = "virtiofsd-log"
_SERVED = "/run/share"


def choose_file_system(modules: Path | None, qemu_has_9p: bool) -> FileSystem:
    """9p where both sides have it, as it needs no daemon."""
    if qemu_has_9p and has_module(modules, "9p"):
        return "9p"
    if not has_module(modules, "virtiofs"):
        lacking = (
            "This kernel has neither 9p nor" if qemu_has_9p else "QEMU has no 9p, nor this kernel"
        )
        raise GuestUnavailable(
            f"{lacking} virtiofs, so the guest could not see this machine's files.",
            f"Check that {modules} holds all its modules (RHEL 9: kernel-modules-core too).",
        )
    _find_daemon()
    _find_sandbox()
    return "virtiofs"


def _find_daemon() -> str:
    return find_program("virtiofsd (Debian 12: qemu-system-common)", "virtiofsd")


def _find_sandbox() -> str:
    return find_program("bubblewrap", "bwrap")


def share_arguments(kind: FileSystem, shares: Mapping[str, Path], memory_mib: int) -> list[str]:
    """QEMU's, for the folders by their mount tags."""
    if kind == "9p":
        return [word for tag, folder in shares.items() for word in _nine_p(tag, folder)]
    # The daemons read and write the guest's memory themselves.
    memory = f"memory-backend-memfd,id=memory,size={memory_mib}M,share=on"
    words = ["-object", memory, "-machine", "memory-backend=memory"]
    for tag in shares:
        words += ["-chardev", f"socket,id={tag},path={tag}.socket"]
        words += ["-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"]
    return words


def _nine_p(tag: str, folder: Path) -> list[str]:
    options = "security_model=none,multidevs=remap" + ",readonly=on" * (tag == HOST)
    path = str(folder).replace(",", ",,")
    device = f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"
    return ["-fsdev", f"local,id={tag},{options},path={path}", "-device", device]


@contextmanager
def serving(kind: FileSystem, shares: Mapping[str, Path], folder: Path) -> Iterator[None]:
    """Runs a daemon for each share that needs one, on a socket in `folder`."""
    with ExitStack() as stack:
        for tag, shared in shares.items() if kind == "virtiofs" else ():
            with _listening(folder, f"{tag}.socket") as listener:
                command = _daemon_command(shared, tag == HOST, listener.fileno())
                stack.enter_context(running(command, folder, DAEMON_LOG, [listener.fileno()]))
        yield


def _listening(folder: Path, name: str) -> socket.socket:
    listener, handle = socket.socket(socket.AF_UNIX), os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{handle}/{name}")  # a socket's path has only 108 bytes
    finally:
        os.close(handle)
    listener.listen()
    return listener


def _daemon_command(shared: Path, read_only: bool, listener: int) -> list[str]:
    """Older daemons cannot refuse writes and insist on being root; the sandbox sees to both."""
    sandbox = [_find_sandbox(), "--die-with-parent", "--unshare-pid", "--cap-add", "ALL"]
    sandbox += ["--unshare-user", "--uid", "0", "--gid", "0"] * (os.geteuid() != 0)
    sandbox += ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run"]
    sandbox += ["--ro-bind" if read_only else "--bind", str(shared), _SERVED]
    options = [f"source={_SERVED}", "sandbox=chroot", f"cache={'always' if read_only else 'auto'}"]
    return [*sandbox, _find_daemon(), f"--fd={listener}", "-o", ",".join(options)]
