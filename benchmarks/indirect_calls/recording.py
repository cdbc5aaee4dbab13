"""Records the forms of dispatch.c in a guest with retpolines, on the instruction clock."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from benchmarks.servers.planting import build_modules, record_steps
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.sweep.states import make_state

SOURCE = Path(__file__).with_name("dispatch.c")
INDIRECT = "indirect"


def record_forms(kernel: Path, folder: Path, forms: Sequence[str], reads: int, repeat: int) -> None:
    """Each form leaves FORM.kprof and FORM.ko."""
    modules = build_modules(kernel, SOURCE, folder, {form: f"-D{form.upper()}" for form in forms})
    steps = {
        form: (f"insmod {shlex.quote(str(module))}", f"rmmod {form}")
        for form, module in modules.items()
    }
    arguments = [f"--repeat={repeat}", "--frequency=19997", "--slice-ms=1000", "--"]
    arguments += [
        "dd",
        "if=/proc/dispatch",
        "of=/dev/null",
        "bs=1",
        f"count={reads}",
        "status=none",
    ]
    guest = Guest(kernel, make_state(("", ["retpoline"]), boots=True).parameters)
    record_steps(guest, folder, arguments, steps)


def line_of(site: str) -> str:
    lines = SOURCE.read_text().splitlines()
    return str(next(at for at, text in enumerate(lines, 1) if f"/* site: {site} */" in text))
