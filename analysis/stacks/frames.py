"""Gives each stack its bucket and a call path that compares across boots and kernel builds."""

import re
from collections.abc import Sequence
from functools import lru_cache

from kptiprof.tracer.recording.idling import IDLE_CALLS as IDLE_CALLS
from kptiprof.tracer.recording.idling import is_mpi_progress as is_mpi_progress

Frames = tuple[str, ...]
# A bucket and a call path, whose root is the name of a process or a role.
Entry = tuple[str, Frames]

ENTRY_EXIT = "entry-exit"
THUNKS = "thunks"
CONTEXT_SWITCH = "context-switch"
FAULTS = "faults-interrupts"
KERNEL = "kernel"
USER = "user"
WAIT = "wait"
RUN_QUEUE = "run-queue"
ON_CPU = (ENTRY_EXIT, THUNKS, CONTEXT_SWITCH, FAULTS, KERNEL, USER)
# These hold mitigations' own code, so they say little about a slowdown that all code shares.
MITIGATED = (ENTRY_EXIT, THUNKS, CONTEXT_SWITCH)
CODE = (KERNEL, USER)
BUCKETS = (*ON_CPU, WAIT, RUN_QUEUE)
# The tracer's own time, which is taken out of the ledger.
SYSCALL_PROBES = "syscall-probes"
SWITCH_PROBES = "switch-probes"
FUNCTION_PROBES = "function-probes"
COLLECTOR = "collector"  # waiting for a CPU, because of it or of the probes
SAMPLER = "sampler"
PROBES = (SYSCALL_PROBES, SWITCH_PROBES, FUNCTION_PROBES, COLLECTOR, SAMPLER)

UNKNOWN = "[unknown]"
ENTRY_FRAME = "[entry-exit]"
USER_FRAME = "[user]"
MPI_FRAME = "[MPI spinning]"
UNSTAFFED_FRAME = "[start-up and tear-down]"
MERGED_FRAME = "[light callees]"
# The last close of a file runs from here, after the syscall's exit tracepoint.
AFTER_EXIT = "task_work_run"
# A thread that waits longer makes more of these.
POLLING_CALLS = (*IDLE_CALLS, "sched_yield", "nanosleep", "clock_nanosleep", "clock_gettime")


class _Names(dict[str, bool]):
    """Says whether a name is one of these, and remembers."""

    def __init__(self, *patterns: str) -> None:
        self._pattern = re.compile("|".join(patterns))

    def __missing__(self, name: str) -> bool:
        return self.setdefault(name, self._pattern.fullmatch(name) is not None)


_CLONE = re.compile(r"isra|constprop|part|cold|llvm|lto_priv|localalias|cfi(_jt)?|__uniq|\d+")
_OFFSET = re.compile(r"(?<=\w)\+(0x[0-9a-f]+|\d+)$")  # imports by 1.0.0 have these
# The linker marks where a section begins, and tracers take that for the first function in it.
_ALIASES = {
    **dict.fromkeys(("__entry_text_start", "__entry_SYSCALL_64_trampoline"), "entry_SYSCALL_64"),
    **dict.fromkeys(("__entry_trampoline_start", "_entry_trampoline"), "entry_SYSCALL_64"),
    "__entry_tramp_text_start": "tramp_vectors",
    "__noinstr_text_start": "do_syscall_64",
    "__sched_text_start": "__schedule",
    "__softirqentry_text_start": "__do_softirq",
    "__irqentry_text_start": "irq_entries_start",
    "__indirect_thunk_start": "__x86_indirect_thunk_rax",
    "__x86_indirect_thunk_array": "__x86_indirect_thunk_rax",
}
_PADDING = "__pfx_"
_BPF_TAG = re.compile(r"^bpf_prog_[0-9a-f]{16}")
# The way in and out of the kernel. A timer's samples from the code before and after it, where
# interrupts are off, arrive in whichever of these turns them back on.
_GLUE = _Names(
    r"_*entry_(SYSCALL|SYSRET|SYSENTER|INT80)\w*",
    r"(__)?do_(fast_)?syscall_(32|64)\w*|do_SYSENTER_32|(asm_|do_)?int80_emulation",
    r"do_int80_syscall_32|(x64|ia32)_sys_call|syscall_return_via_sysret",
    r"(__)?syscall_(enter|exit)_(from|to)_user_mode\w*|(arch_|__)?exit_to_user_?mode\w*",
    r"prepare_exit_to_usermode|syscall_return_slowpath|enter_from_user_mode",
    r"(entry|write)_ibpb|clear_bhb_loop|\w*untrain_ret\w*|(mds|x86)_clear_cpu_buffers",
    r"system_call\w*|sysret_check|(int_)?ret_from_sys_call|ia32_syscall|sysenter_dispatch",
    r"amd_clear_divider|fpregs_assert_state_consistent|(mds|x86)_verw_sel",
    r"(native_)?usergs_sysret64|sysret32_from_system_call|__end_entry_SYSENTER_compat",
    # With FRED, syscalls and interrupts come from user space by one way.
    r"asm_fred_(entrypoint|exit)_user|fred_(entry_from_user|other|int80_emulation)",
    r"el0t?_(64_)?sync\w*|(do_)?el0_svc\w*|invoke_syscall|ret_to_user|tramp_(vectors|exit)",
)
# The slower way, which every syscall takes while a tracepoint is attached.
_TRACED_GLUE = _Names(
    r"syscall_trace_(enter|exit)|syscall_(slow_)?exit_work|syscall_exit_to_user_mode_prepare",
    r"tracesys\w*|int_(check_syscall_exit_work|very_careful|with_check)|syscall_trace_leave",
    r"trace_syscall_(enter|exit)|syscall_get_return_value|audit_context|audit_syscall_exit",
)
_SYSCALL_PROBE = _Names(
    r"(__bpf_trace|__traceiter|perf_trace)_sys_(enter|exit)|bpf_prog_on_sys_\w+",
    r"perf_syscall_(enter|exit)|\[bpftrace\]",
)
_SWITCH_PROBE = _Names(
    r"(__bpf_trace|__traceiter|perf_trace)_sched_\w+|bpf_prog_on_(switch|wakeup|waking)",
    r"__perf_event_task_sched_(in|out)",
)
_FUNCTION_PROBE = _Names(
    r"(__)?kretprobe_(trampoline_handler|dispatcher|perf_func)|pre_handler_kretprobe",
    r"trampoline_handler|aggr_pre_handler|ftrace_(call(er)?(_op_ptr|_end)?|epilogue|regs_caller\w*)",
    r"kprobe_(ftrace_handler|dispatcher|perf_func|int3_handler)|trace_call_bpf",
    r"(arch_)?rethook_trampoline_\w+|ftrace_(regs_call\w*|trampoline|ops_\w+)",
    r"__bpf_(prog|tramp)_(enter|exit)\w*|bpf_prog_on_\w+|__fentry__",
    r"ftrace_graph_call(er)?|return_to_handler",
)
_ANY_TRACEPOINT = _Names(r"bpf_trace_run\d+")
# Return probes put these in place of a real caller; they are the probe only as the leaf.
_TRAMPOLINE = _Names(r"_*kretprobe_trampoline|arch_rethook_trampoline|bpf_trampoline_\w+")
_THUNK = _Names(
    r"__x86_indirect_\w*thunk\w*|__x86_retpoline_\w+|\w+_return_thunk|srso_\w*safe_ret",
    r"__llvm_retpoline_\w+|__x86_return_skl|warn_thunk_thunk",
    # Call depth tracking runs in the padding before each function.
    r"__pfx_\w+",
)
_THUNK_OWNERS = {
    "retpoline": _Names(r"__x86_indirect_thunk_\w+|__x86_retpoline_\w+"),
    "retbleed-unret": _Names(r"(retbleed|zen)_return_thunk"),
    "call-depth": _Names(r"call_depth_return_thunk|__x86_return_skl|__pfx_\w+"),
}
_SWITCH = _Names(
    r"__schedule|schedule_tail|finish_task_switch|context_switch|__switch_to\w*|cpu_switch_to"
)
_INTERRUPT = _Names(
    r"asm_((xenpv_)?exc|sysvec)_\w+|(asm_)?(common|spurious)_interrupt|(async_)?page_fault",
    r"(smp_)?(apic_timer|reschedule|call_function\w*|irq_work)_interrupt|ret_from_intr",
    r"(error|paranoid)_(entry|return|exit)|swapgs_restore_regs_and_return_to_usermode",
    r"common_interrupt_return|native_irq_return_iret|irq_entries_start|sync_regs",
    r"(exc|(fred_)?sysvec)_\w+|irqentry_(nmi_)?(enter|exit)\w*|spurious_entries_start",
    r"asm_fred_entry(point_kernel|_from_kvm)|(__)?fred_entry_from_(kernel|kvm)",
    r"fred_(extint|hwexc|swexc|intx|bad_type|handle_spurious_interrupt|exc_\w+)",
    r"(first|(end_)?repeat|nested)_nmi(_out)?|nmi(_(no_fsgsbase|restore|swapgs))?",
    r"native_(iret|irq_return_ldt)|xen_(error_entry|failsafe_callback)|__irqentry_text_(start|end)",
    # Before Linux 5.8, as in RHEL 8, these have no prefix.
    r"interrupt_entry|retint_(user|kernel)|common_spurious|restore_regs_and_return_to_kernel",
    r"(smp_)?(x86_platform|kvm_posted_intr\w*)_ipi|kvm_async_pf_intr|do_IRQ",
    r"(smp_)?(deferred_error|error|irq_move_cleanup|reboot|thermal|threshold|spurious)_interrupt",
    r"(hyperv_\w+|xen_hvm_callback|kvm_async_pf)_vector|spurious_interrupt_bug|machine_check",
    r"alignment_check|bounds|(simd_)?coprocessor_(error|segment_overrun)|debug|divide_error|int3",
    r"device_not_available|double_fault|general_protection|invalid_(TSS|op)|overflow",
    r"segment_not_present|stack_segment|virtualization_exception|vmm_communication",
    r"el[01]_(da|ia|interrupt|irq)|el[01][th]_64_irq\w*",
)
# With a call graph, their callers say this of them.
_IN_SWITCH = _Names(
    r"switch_mm(_irqs_off)?|cond_(ibpb|mitigation)|load_new_mm_cr3|(__)?speculation_ctrl_update"
)
_IN_FAULT = _Names(r"(__)?do_(user_addr|page)_fault|(__)?handle_mm_fault|(__)?do_softirq")
_SLEEP = _Names(
    r"(__|io_)?schedule|(io_)?schedule_timeout\w*|schedule_hrtimeout\w*|schedule_preempt_disabled",
    r"wait_woken",
)
_WAKE_UP = _Names(r"_raw_spin_unlock_irq(restore)?|try_to_wake_up|__wake_up_common_lock")
_SECCOMP = _Names(r"__seccomp_filter|seccomp_run_filters")
_JIT_CODE = _Names(r"bpf_(prog|trampoline)\w*|ftrace_trampoline", re.escape(UNKNOWN))
_THREAD_START = _Names(r"ret_from_fork(_asm)?|kthread")
_WRAPPER = _Names(r"(__(x64|ia32|arm64|do|se)_)?(compat_)?(sys|SyS|SYSC)_\w+")
_PEER_WAIT = _Names(
    r"(anon_)?pipe_(read|write|wait\w*)|futex\w*|unix_\w+|do_wait", re.escape(MPI_FRAME)
)
_MPI_POLLING = re.compile(r"(?i)progress|poll|wait")


@lru_cache(maxsize=1 << 16)
def plain_name(symbol: str) -> str:
    """Without the suffixes, tags and aliases that differ from build to build."""
    name = _OFFSET.sub("", symbol).removeprefix("__pi_")
    name = name.removeprefix(".") if name[1:].isidentifier() else name  # as on ppc64
    parts = name.split(".")
    while len(parts) > 1 and _CLONE.fullmatch(parts[-1]):
        parts.pop()
    name = _BPF_TAG.sub("bpf_prog", ".".join(parts))
    name = _ALIASES.get(name, name)
    # The sampler never sees itself: this is unnamed code, such as an ITS thunk, that follows it.
    return UNKNOWN if name == "bpf_prog_on_sample" else name or symbol


def _last(names: _Names, frames: Frames) -> int:
    found = list(map(names.__getitem__, reversed(frames)))
    return len(frames) - 1 - found.index(True) if True in found else -1


def plain_frames(symbols: Sequence[str]) -> Frames:
    names = tuple(map(plain_name, symbols))
    # A compiled seccomp filter has no symbol, so it was given that of the code before it.
    if len(names) > 1 and _SECCOMP[names[-2]] and _JIT_CODE[names[-1]]:
        return (*names[:-1], "[seccomp filter]")
    return names


def runs_unnamed_code(name: str) -> bool:
    """Whether `plain_frames` may rename a leaf that this function calls."""
    return _SECCOMP[name]


@lru_cache(maxsize=1 << 16)
def kind_of(name: str) -> tuple[bool, ...]:
    """All that `classify_kernel` asks about a frame."""
    noise = (_GLUE, _TRACED_GLUE, _THUNK, _TRAMPOLINE, _THREAD_START, _WRAPPER)
    probes = (_SYSCALL_PROBE, _SWITCH_PROBE, _FUNCTION_PROBE, _ANY_TRACEPOINT)
    kinds = [kind[name] for kind in (*noise, _SWITCH, _INTERRUPT, _IN_SWITCH, _IN_FAULT)]
    return (*kinds, *(kind[name.removeprefix(_PADDING)] for kind in probes))


def is_thunk(name: str) -> bool:
    return _THUNK[name]


def is_trampoline(name: str) -> bool:
    return _TRAMPOLINE[name]


def thunk_owner(name: str) -> str | None:
    """The key of the only mechanism that runs this thunk."""
    return next((key for key, names in _THUNK_OWNERS.items() if names[name]), None)


def call_path(frames: Frames) -> Frames:
    """Without the frames that every stack shares, or that only some builds have."""
    return tuple(filter(is_in_call_path, frames))


@lru_cache(maxsize=1 << 16)
def is_in_call_path(name: str) -> bool:
    # The syscall's name stands for its wrappers, which tail calls remove in some builds.
    noise = (_GLUE, _TRACED_GLUE, _THUNK, _TRAMPOLINE, _THREAD_START, _WRAPPER)
    return not any(kind[name] for kind in noise)


@lru_cache(maxsize=1 << 16)
def classify_kernel(frames: Frames) -> tuple[str, Frames]:
    """The bucket and call path of a sample's plain frames, root first."""
    if not frames:
        return KERNEL, (UNKNOWN,)
    if probe := _probe_of(frames):
        return probe, ()
    path = call_path(frames)
    if is_thunk(frames[-1]):
        return THUNKS, path
    switch, interrupt = _last(_SWITCH, frames), _last(_INTERRUPT, frames)
    if switch != interrupt:
        return (CONTEXT_SWITCH if switch > interrupt else FAULTS), path
    if not path and _GLUE[frames[-1]]:
        return ENTRY_EXIT, (ENTRY_FRAME,)
    return KERNEL, path


def classify_alone(name: str) -> tuple[str, Frames]:
    """For a sample without a call graph, whose function is all that there is to show."""
    bucket, _ = classify_kernel((name,))
    return CONTEXT_SWITCH if _IN_SWITCH[name] else FAULTS if _IN_FAULT[name] else bucket, (name,)


def _probe_of(frames: Frames) -> str | None:
    # An interrupt that arrives during a probe is not the probe's doing.
    frames = frames[max(_last(_INTERRUPT, frames), 0) :]
    leaf = next((name for name in reversed(frames) if not is_thunk(name)), "")
    frames = tuple(name.removeprefix(_PADDING) for name in frames)
    if _last(_SWITCH_PROBE, frames) >= 0:
        return SWITCH_PROBES
    if _last(_SYSCALL_PROBE, frames) >= 0 or _last(_ANY_TRACEPOINT, frames) >= 0:
        return SYSCALL_PROBES
    if _last(_FUNCTION_PROBE, frames) >= 0 or _TRAMPOLINE[frames[-1]]:
        return FUNCTION_PROBES
    return SYSCALL_PROBES if _TRACED_GLUE[leaf] else None


def since_interrupt(path: Frames) -> Frames:
    """Without what a fault or an interrupt broke into."""
    return path[max(_last(_INTERRUPT, path), 0) :]


def waiting_path(frames: Frames) -> Frames:
    """Ends at the function that chose to sleep. The scheduler and our probe follow it."""
    end = next((at for at, name in enumerate(frames) if _SLEEP[plain_name(name)]), None)
    return call_path(frames[:end]) if frames else (UNKNOWN,)


def ends_waiting_path(name: str) -> bool:
    return not waiting_path((name, UNKNOWN))


def before_merged(path: Frames) -> Frames:
    """Merged callees count as part of their caller."""
    return path[: path.index(MERGED_FRAME)] if MERGED_FRAME in path else path


def hides_scheduler(bucket: str, path: Frames) -> bool:
    """Where the time of a switch or a wake-up, spent with interrupts off, is sampled."""
    return bucket == CONTEXT_SWITCH or (bucket == KERNEL and _WAKE_UP[path[-1]])


def is_peer_wait(bucket: str, path: Frames) -> bool:
    """Time that grows by itself when the workload's other threads slow down."""
    return bucket == RUN_QUEUE or (bucket == WAIT and _last(_PEER_WAIT, path[1:]) >= 0)


def is_mpi_polling(function: str) -> bool:
    return bool(_MPI_POLLING.search(function))


def is_on_cpu(bucket: str, _path: Frames) -> bool:
    return bucket in ON_CPU
