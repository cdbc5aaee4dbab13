"""Records the forms of dispatch.c in a guest with retpolines, on the instruction clock."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from benchmarks.servers.planting import build_modules, record_steps
from kptiprof.analysis.cluster.thunk_sites import CALL
from kptiprof.analysis.results.indirect_calls import IndirectCall, indirect_calls_in
from kptiprof.analysis.results.overview import accounts_of
from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.stacks.source_lines import DebugInfo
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
    state = make_state(("", ["retpoline"]), boots=True)
    guest = Guest(kernel, state.parameters, timeout_s=1800)
    record_steps(guest, folder, arguments, steps)


def line_of(site: str) -> str:
    lines = SOURCE.read_text().splitlines()
    return str(next(at for at, text in enumerate(lines, 1) if f"/* site: {site} */" in text))


def calls_of(folder: Path, form: str) -> list[IndirectCall]:
    _, accounts = accounts_of(load_side(folder / f"{form}.kprof"))
    return indirect_calls_in(accounts, DebugInfo([folder])).of_kind(CALL)


def plain_cpu_ns(folder: Path, form: str) -> float:
    """The least, since a first run also reads its program from the host."""
    return min(each.run.cpu_s for each in load_side(folder / f"{form}.kprof").plain) * 1e9
