"""Builds a guest's initramfs with virtme-ng's module resolver and archive writer.

The init is our own. virtme-ng's waits for udev, reads the host's files uncached, and passes
paths and the command on the kernel command line, which limits their length and characters.
"""

import gzip
import lzma
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

from kptiprof.tracer.guests.kernels import find_program
from kptiprof.tracer.guests.model import GuestError, GuestUnavailable

INIT = Path(__file__).with_name("init.sh")
BOOT_MODULES = ("virtio_pci", "overlay")


def check_virtme() -> None:
    if find_spec("virtme") is None:
        raise GuestUnavailable(
            "Guests need the Python package virtme-ng, which is not installed.",
            "Install it with: pip install 'virtme-ng>=1.42' (kptiprof's extra `vm`).",
        )


def static_busybox() -> str:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    busybox = find_program("busybox-static", "busybox-static", "busybox.static", "busybox")
    try:
        with open(busybox, "rb") as file:
            static = not any(ELFFile(file).iter_segments("PT_INTERP"))
    except (OSError, ELFError):
        static = False
    if not static:
        raise GuestUnavailable(
            f"Guests need a statically linked busybox, and {busybox} is not one.",
            "Install the package busybox-static.",
        )
    return busybox


def write_initramfs(path: Path, modules: Path | None, release: str, wanted: Sequence[str]) -> None:
    from virtme import cpiowriter, mkinitramfs, modfinder

    needed: list[Path] = []
    if modules:
        with modfinder.get_mod_path(str(modules), release) as root:
            found = modfinder.find_modules_from_install(
                (*BOOT_MODULES, *wanted), root=root, kver=release
            )
            needed = [Path(module).resolve() for module in found]
    with path.open("wb") as file:
        archive = cpiowriter.CpioWriter(file)
        mkinitramfs.make_base_layout(archive)
        mkinitramfs.make_dev_nodes(archive)
        mkinitramfs.install_busybox(archive, SimpleNamespace(busybox=static_busybox()))
        archive.mkdir(b"modules", 0o755)
        for order, module in enumerate(needed):
            archive.write_file(b"modules/%02d.ko" % order, body=_unpacked(module), mode=0o644)
        archive.write_file(b"init", body=INIT.read_bytes(), mode=0o755)
        archive.write_trailer()


def _unpacked(module: Path) -> bytes:
    try:
        if module.suffix == ".zst":
            return subprocess.check_output([find_program("zstd", "zstd"), "-dcq", module])
        if module.suffix == ".xz":
            return lzma.decompress(module.read_bytes())
        if module.suffix == ".gz":
            return gzip.decompress(module.read_bytes())
        return module.read_bytes()
    except (OSError, EOFError, lzma.LZMAError, subprocess.CalledProcessError) as error:
        raise GuestError(
            f"Could not read the module {module}: {error}.", "Unpack the kernel's package again."
        ) from error
