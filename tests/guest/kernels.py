"""Which kernel a guest test boots: one of Debian's, or the one in $KPTIPROF_GUEST_KERNEL."""

import os
import re
from pathlib import Path

import pytest

from kptiprof.tracer.guests import Guest, GuestUnavailable, check_guest, fetched_kernel
from kptiprof.tracer.guests.kernels import kernel_release, modules_folder
from tests.support import require

SUPPLIED = os.environ.get("KPTIPROF_GUEST_KERNEL")


def kernel_for(series="6.1"):
    """Its image, once it is known that this machine can boot it."""
    kernel = Path(SUPPLIED) if SUPPLIED else fetched_kernel(series)
    try:
        check_guest(Guest(kernel))
    except GuestUnavailable as error:
        require(False, str(error))
    return kernel


def version_of(series="6.1"):
    return tuple(map(int, re.match(r"(\d+)\.(\d+)", kernel_release(kernel_for(series))).groups()))


def needs_version(least, what, series="6.1"):
    """Only a supplied kernel may be too old for a test."""
    if SUPPLIED and version_of(series) < least:
        pytest.skip(f"the supplied kernel has no {what}")


def unpacked_like_rhels(folder):
    """As RHEL's package is: the image lies among the modules, which have no index and no 9p."""
    kernel = kernel_for()
    release = kernel_release(kernel)
    own, copy = modules_folder(Guest(kernel), release, folder / "index"), folder / release
    wanted = re.compile(r"virtio.*|fuse|overlay")
    for module in (path for path in (own / "kernel").rglob("*.ko*") if path.is_file()):
        if wanted.fullmatch(module.name.partition(".")[0]):
            (copy / "kernel").mkdir(parents=True, exist_ok=True)
            (copy / "kernel" / module.name).write_bytes(module.read_bytes())
    (copy / "vmlinuz").write_bytes(kernel.read_bytes())
    return copy / "vmlinuz"
