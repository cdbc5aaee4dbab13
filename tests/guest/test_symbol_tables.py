"""The classes of frames, against each kernel's own symbol table."""

import pytest

from kptiprof.analysis.stacks import frames
from kptiprof.tracer.guests import SERIES
from tests.guest.kernels import SUPPLIED

SECTIONS = {
    # Before Linux 5.8 it holds ftrace too.
    "entry_text": {*frames.MITIGATED, frames.FAULTS, frames.FUNCTION_PROBES},
    "irqentry_text": {frames.FAULTS, frames.ENTRY_EXIT},
    "indirect_thunk": {frames.THUNKS, frames.ENTRY_EXIT},
}
# Other code calls these, so they are part of its path.
CALLED = {
    *("asm_load_gs_index", "native_load_gs_index", "do_softirq_own_stack", "ret_from_fork"),
    *("ret_from_fork_asm", "rewind_stack_do_exit", "rewind_stack_and_make_dead"),
    *("asm_call_on_stack", "asm_call_irq_on_stack", "asm_call_sysvec_on_stack"),
    *("_paravirt_nop", "paravirt_ret0", "nop_func", "early_xen_iret_patch"),
}


def misplaced(kallsyms):
    rows = [line.split() for line in kallsyms.splitlines()]
    symbols = [(int(row[0], 16), row[2]) for row in rows if len(row) == 3 and row[1] in "tT"]
    addresses = {name: address for address, name in symbols}
    assert "__entry_text_start" in addresses
    wanted = {name: {frames.THUNKS} for _, name in symbols if name.startswith("__x86_indirect")}
    for section, buckets in SECTIONS.items():
        start, end = (addresses.get(f"__{section}_{edge}", 0) for edge in ("start", "end"))
        wanted |= {name: buckets for address, name in symbols if start <= address < end}
    return {
        name
        for name, buckets in wanted.items()
        if not name.endswith(("_start", "_end"))
        and frames.classify_kernel(frames.plain_frames([name]))[0] not in buckets
    } - CALLED


@pytest.mark.parametrize("series", SERIES[:1] if SUPPLIED else SERIES)
def test_entry_code_and_thunks_are_never_taken_for_other_kernel_code(in_guest, tmp_path, series):
    in_guest(["cp", "/proc/kallsyms", "."], series, "mitigations=off", cpus=1)
    assert misplaced((tmp_path / "kallsyms").read_text()) == set()
