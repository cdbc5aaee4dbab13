"""What a frame stands for, however a tracer or a folding script spelled it."""

import re
from enum import IntEnum
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from kptiprof.tracer.backends.perf_script import kernel_module
from kptiprof.tracer.backends.symbol_names import UNKNOWN, name_at, without_offset

KERNEL_MARK = "_[k]"
# BCC's `profile -d` puts this between the user's frames and the kernel's.
DELIMITER = "-"

_MARK = re.compile(r"[_ ]\[([kjiw.])\]|^\[([k.])\] ")
_ADDRESSED = re.compile(
    r"(?:#\d+ +)?(?:0x)?([0-9a-f]{12,16}|\d[0-9a-f]{5,10}) +(?=[^\s(\[]|\[unknown)"
    r"|\[<([0-9a-f]{16})>\] +"
)
_ADDRESS = re.compile(
    r"(?:0x|(?=[0-9a-f]{12}))([0-9a-f]{1,16})|0|\[(?:unknown|\S+) <([0-9a-f]{1,16})>\]", re.I
)
_IN_FILE = re.compile(r"([^\s`]{1,255})`(.+)")  # as DTrace and its folding script have it
_FILE_AFTER = re.compile(r" (?:\((/[^()]{0,4096}(?:\(deleted\))?|\[[\w.-]+\])\)|(\[[\w-]+\]))$")
_UNNAMED_KERNEL = re.compile(
    r"\[+(?:kernel[\w.]*|vmlinu[xz][^\]]*|(?:Missed|Lost) Kernel Stack)\]+"
)
_UNNAMED = re.compile(r"\[?unknown\]?|\[(?:Missed|Lost) User Stack\]|\?\?", re.IGNORECASE)
# The outermost frames of the kernel's stacks, under each of their names.
_KERNEL_ROOT = re.compile(
    r"_*entry_(SYS|INT80)\w*|system_call(_\w+)?|tracesys|do_(fast_)?syscall_(32|64)"
    r"|el0t?_(64_)?(sync|irq)\w*|(do_)?el0_svc\w*|ret_to_user|tramp_(vectors|exit)"
    r"|asm_(exc|sysvec|common|fred|int80)_\w+|(async_)?page_fault|(apic_timer|common)_interrupt"
    r"|ret_from_(fork|intr|sys_call)\w*|(secondary|common)_startup_64\w*|start_(secondary|kernel)"
    r"|__(entry|entry_tramp|irqentry|softirqentry|noinstr|sched|cpuidle|lock)_text_(start|end)"
    r"|_+entry_trampoline\w*|syscall_return_via_sysret|(native_)?usergs_sysret64|sysret_check"
    r"|(error|paranoid)_(entry|exit|return)|native_irq_return_\w+|native_iret|retint_(user|kernel)"
    r"|swapgs_restore_regs_and_return_to_usermode|restore_regs_and_return_to_kernel|sync_regs"
    r"|common_interrupt_return|irq_entries_start|interrupt_entry|int_ret_from_sys_call"
    r"|(reschedule|call_function(_single)?|irq_work)_interrupt|(end_)?repeat_nmi|nmi_restore"
    r"|(entry|write)_ibpb|clear_bhb_loop|\w{0,20}untrain_ret|__(x64|ia32|arm64|se|do)_sys_\w+"
)
# Where a stack was cut short or has one frame. A program could have a function of such a name.
_KERNEL_LIKE = re.compile(
    r"(__pi_)?(__x86_(indirect|return|retpoline)_\w+|__indirect_thunk_start|srso_\w+|__pfx_\w+)"
    r"|(retbleed|zen|its|call_depth)_return_thunk|(__)?syscall_(enter|exit)_(from|to)_user_mode\w*"
    r"|\w{0,8}exit_to_user_?mode\w*|(x64|ia32)_sys_call|(mds|x86)_clear_cpu_buffers|irqentry_\w+"
    r"|__schedule|finish_task_switch|__switch_to\w*|switch_mm_irqs_off|try_to_wake_up|ksys_\w+"
    r"|SyS_\w+|_raw_(spin|read|write)_\w+|native_(queued|write|read|safe|flush|load|sched)_\w+"
    r"|(__|new_sync_)?vfs_(read|write)|new_sync_(read|write)|copy_user_\w+|_copy_(to|from)_\w+"
    r"|rep_(movs|stos)_alternative|clear_page_\w+|exc_page_fault|do_(user_addr|page)_fault"
    r"|(__)?handle_mm_fault|__do_softirq|do_idle|cpuidle_\w+|intel_idle\w*|cpu_startup_entry"
    r"|kthread|ll_file_(read|write)_iter|ptlrpcd?_main|generic_perform_write|kmem_cache_\w+"
)


class Kernel(IntEnum):
    """How sure it is that a frame is the kernel's."""

    NO = 0
    LIKELY = 1
    SURELY = 2


class Spelled(NamedTuple):
    name: str
    module: str
    kernel: Kernel


@lru_cache(maxsize=1 << 16)
def read_frame(text: str) -> Spelled:
    marks = {"".join(each) for each in _MARK.findall(text)}
    name, address, file = _MARK.sub("", text).strip(), 0, ""
    if found := _ADDRESSED.match(name):
        name, address = name[found.end() :], int(found[1] or found[2], 16)
    if found := _IN_FILE.fullmatch(name):
        file, name = "[kernel]" if found[1] == "kernel" else found[1], found[2]
    elif (found := _FILE_AFTER.search(name)) and found[2] not in ("[inlined]", "[jit]"):
        file, name = found[1] or found[2], name[: found.start()]
    name, module = without_offset(name), kernel_module(file)
    if found := _ADDRESS.fullmatch(name):
        address = int(found[1] or found[2] or "0", 16)
    in_kernel = "k" in marks or module is not None or address >> 56 == 0xFF
    if found or not name or _UNNAMED.fullmatch(name):
        name = name_at(address) if in_kernel else unnamed_in(file)
    elif _UNNAMED_KERNEL.fullmatch(name):
        name, in_kernel = UNKNOWN, True
    function = name.removeprefix(".").partition(".")[0]
    if in_kernel or _KERNEL_ROOT.fullmatch(function):
        return Spelled(name, module or "", Kernel.SURELY)
    is_likely = not (marks or file) and _KERNEL_LIKE.fullmatch(function)
    return Spelled(name, "", Kernel.LIKELY if is_likely else Kernel.NO)


def unnamed_in(file: str) -> str:
    """A user function without a name goes by that of its file."""
    name = PurePosixPath(file).name.strip("[]")
    return f"[{name}]" if name else UNKNOWN


def marked(frame: str) -> str:
    return frame if read_frame(frame).kernel is Kernel.SURELY else frame + KERNEL_MARK


def folded(process: str, frames: list[str]) -> str:
    """Root first."""
    return ";".join(name.replace(";", ":") for name in (process or UNKNOWN, *frames))
