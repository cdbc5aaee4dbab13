"""Reads a host's state as raw text. `analysis.state` gives it meaning."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from kptiprof.tracer.files.text import read_or_empty
from kptiprof.tracer.recording.manifest import Snapshot

GUEST_VARIABLE = "KPTIPROF_GUEST"
MOUNTS = "/proc/self/mountinfo"
_ACCELERATORS = ("tcg", "kvm", "icount", "paced")
_CPU = "sys/devices/system/cpu"
_FLAWS, _POLICIES = f"{_CPU}/vulnerabilities", f"{_CPU}/cpufreq"
_SUMMARISED = ("proc/cpuinfo", "proc/modules", "run/kptiprof-guest/accelerator")
# tracer/collector/host_state.c has the same list.
_FILES = (
    "proc/version",
    "proc/cmdline",
    "proc/sys/kernel/random/boot_id",
    f"{_CPU}/online",
    f"{_CPU}/smt/active",
    f"{_CPU}/smt/control",
    "sys/devices/system/clocksource/clocksource0/current_clocksource",
    "sys/kernel/mm/transparent_hugepage/enabled",
    "sys/kernel/security/lockdown",
    "sys/fs/lustre/version",
    "proc/fs/lustre/version",
    "sys/hypervisor/type",
    "sys/class/dmi/id/sys_vendor",
    "sys/class/dmi/id/product_name",
    "etc/os-release",
    *(f"sys/kernel/debug/x86/{name}_enabled" for name in ("pti", "ibrs", "retp", "ibpb", "ssbd")),
)


def read_snapshot(folders: Sequence[Path] = ()) -> Snapshot:
    """This host's state, and the mount of each folder. What cannot be read is left out."""
    snapshot = read_kernel_files(Path("/"))
    system = os.uname()
    snapshot["uname"] = "\n".join(
        (system.sysname, system.nodename, system.release, system.version, system.machine)
    )
    if os.environ.get(GUEST_VARIABLE) in _ACCELERATORS:
        snapshot[GUEST_VARIABLE] = os.environ[GUEST_VARIABLE]
    for folder in folders:
        if mount := _mount_line(folder):
            snapshot[f"mount:{folder}"] = mount
    return {storable(name): storable(text) for name, text in snapshot.items()}


def read_kernel_files(root: Path) -> Snapshot:
    """The part of a snapshot that comes from the files under `root`."""
    names = [
        *_FILES,
        *_SUMMARISED,
        *(f"{_FLAWS}/{name}" for name in _names(root / _FLAWS)),
        *(f"{_POLICIES}/{name}/scaling_governor" for name in _names(root / _POLICIES)),
    ]
    return snapshot_of({f"/{name}": read_or_empty(root / name) for name in names})


def snapshot_of(files: Mapping[str, str], folders: Sequence[Path] = ()) -> Snapshot:
    """From the texts of a node's files, by path, such as its collector sends."""
    flaws = [path for path in files if path.startswith(f"/{_FLAWS}/")]
    kept = (*flaws, *(f"/{name}" for name in _FILES), "uname")
    snapshot = {path: files.get(path, "") for path in kept}
    # What follows "--" is for init. It says nothing about the kernel, and recordings get shared.
    snapshot["/proc/cmdline"] = snapshot["/proc/cmdline"].partition(" -- ")[0]
    cpuinfo, modules, accelerator = (files.get(f"/{name}", "") for name in _SUMMARISED)
    snapshot["/proc/cpuinfo"] = _first_cpu(cpuinfo)
    snapshot["microcode"] = _tally(
        [line.partition(":")[2] for line in cpuinfo.splitlines() if line.startswith("microcode")]
    )
    snapshot["governors"] = _tally(
        [text for path, text in files.items() if path.endswith("/scaling_governor")]
    )
    snapshot["modules"] = _module_names(modules)
    if accelerator.strip() in _ACCELERATORS:
        snapshot[GUEST_VARIABLE] = accelerator.strip()
    for folder in folders:
        snapshot[storable(f"mount:{folder}")] = _covering_mount(files.get(MOUNTS, ""), folder)
    return {name: text for name, text in snapshot.items() if text}


def _covering_mount(mountinfo: str, folder: Path) -> str:
    """The latest one over `folder`, which hides those before it. The root may come last."""
    found = {}
    for line in mountinfo.splitlines():
        point = "".join(line.split()[4:5]).replace("\\040", " ")
        if point and folder.is_relative_to(point):
            found[point == "/"] = line
    return found.get(False) or found.get(True, "")


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def storable(text: str) -> str:
    """Paths and arguments need not be UTF-8, but a recording's JSON must be."""
    return os.fsencode(text).decode("utf-8", "backslashreplace")


def _first_cpu(cpuinfo: str) -> str:
    """The first block, and the machine's own block, which ppc64 prints last."""
    blocks = cpuinfo.strip().split("\n\n")
    return "\n\n".join(blocks[:1] + [b for b in blocks[1:][-1:] if b.startswith("timebase")])


def _tally(values: list[str]) -> str:
    """One `VALUE COUNT` line for each distinct value."""
    counts = Counter(filter(None, map(str.strip, values)))
    return "".join(f"{value} {count}\n" for value, count in sorted(counts.items()))


def _module_names(modules: str) -> str:
    """Names and taint marks, such as `lustre (OE)`. The addresses would give away KASLR."""
    rows = [line.split() for line in modules.splitlines()]
    return "\n".join(
        sorted(f"{row[0]} {row[-1]}" if row[-1].startswith("(") else row[0] for row in rows if row)
    )


def _mount_line(folder: Path) -> str:
    """The mountinfo line of `folder`, or of its nearest parent that exists.

    The kernel is asked for the mount's id, as paths mislead where one mount hides another.
    """
    for candidate in (folder, *folder.parents):
        try:
            handle = os.open(candidate, os.O_PATH)
        except (OSError, ValueError):
            continue
        details = read_or_empty(f"/proc/self/fdinfo/{handle}")
        os.close(handle)
        mount_id = details.partition("mnt_id:")[2].split()[:1]
        mounts = read_or_empty(MOUNTS).split("\n")
        return next((line for line in mounts if line.split()[:1] == mount_id), "")
    return ""
