"""Plants CPU time in a server's functions, in one guest on the instruction clock."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest, run_in_guest
from kptiprof.tracer.guests.kernels import kernel_release
from kptiprof.tracer.recording.archive import write_recording

BASE = "base"
PLANTED_FUNCTION = "planted_work"
_MODULE = "planted_module"
# One Python makes all the recordings, since each takes seconds to start there.
_RECORDER = """
import shlex, subprocess, sys
from kptiprof.cli.main import main
for name, before, after in zip(*[iter(sys.argv[2:])] * 3):
    subprocess.run(["sh", "-ec", before], check=True)
    assert not main(["record", "--raw", "-q", "-o", name, *shlex.split(sys.argv[1])])
    subprocess.run(["sh", "-ec", after], check=True)
"""


@dataclass(frozen=True)
class Planted:
    function: str
    instructions: int
    role: str
    rpc: str | None  # None where the function runs outside the handlers


def headers_for(kernel: Path) -> Path:
    return Path("/lib/modules") / kernel_release(kernel) / "build"


def build_modules(
    kernel: Path, source: Path, folder: Path, flags: Mapping[str, str]
) -> dict[str, Path]:
    """One module for each name in `flags`, with debug information."""
    with tempfile.TemporaryDirectory() as scratch:
        rules = ""
        for name, own in flags.items():
            shutil.copy(source, Path(scratch) / f"{name}.c")
            rules += f"obj-m += {name}.o\nCFLAGS_{name}.o := -g {own}\n"
        (Path(scratch) / "Kbuild").write_text(rules)
        make = ["make", "-s", "-C", headers_for(kernel), f"M={scratch}", "modules"]
        subprocess.run(make, check=True, capture_output=True)
        return {name: Path(shutil.copy(Path(scratch) / f"{name}.ko", folder)) for name in flags}


def module_scripts(
    guest: Guest, folder: Path, planted: Mapping[str, Planted]
) -> dict[str, tuple[str, str]]:
    """For each, a script that plants it and one that takes it out."""
    source = Path(__file__).with_name(f"{_MODULE}.c")
    module, scripts = build_modules(guest.kernel, source, folder, {_MODULE: ""})[_MODULE], {}
    for name, each in planted.items():
        address = f"0x$(awk '$3 == \"{each.function}\" {{print $1; exit}}' /proc/kallsyms)"
        settings = f"target={address} instructions={each.instructions}"
        scripts[name] = f"insmod {shlex.quote(str(module))} {settings}", f"rmmod {_MODULE}"
    return scripts


def record_planted(
    guest: Guest,
    folder: Path,
    arguments: list[str],
    planted: Mapping[str, Planted],
    others: Mapping[str, tuple[str, str]] = {},
    first: str = "",
) -> None:
    """`arguments` are those of `record`. `others` have a script to run before, and one after."""
    steps = {BASE: (first, "")} | module_scripts(guest, folder, planted)
    record_steps(guest, folder, arguments, steps | dict(others))


def record_steps(
    guest: Guest, folder: Path, arguments: list[str], steps: Mapping[str, tuple[str, str]]
) -> None:
    """A recording for each step, which has a script to run before it and one after."""
    words = [word for name, scripts in steps.items() for word in (name, *scripts)]
    guest = replace(guest, accelerator="icount", cpus=1, writable=(folder,))
    command = [sys.executable, "-c", _RECORDER, shlex.join(arguments), *words]
    result = run_in_guest(guest, command, folder)
    if result.status:
        raise RuntimeError(result.stderr + result.console[-2000:])
    for name in steps:
        write_recording(pack(Spool(folder / name)), folder / f"{name}.kprof", force=True)
        shutil.rmtree(folder / name)


def compared(folder: Path, name: str) -> Comparison:
    return compare(*(load_side(folder / f"{each}.kprof") for each in (BASE, name)))
