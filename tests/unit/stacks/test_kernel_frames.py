"""Each kernel has its own names for the same code. tests/guest checks whole symbol tables."""

import pytest

from kptiprof.analysis.stacks import frames

READ = "entry_SYSCALL_64_after_hwframe do_syscall_64 ksys_read"
FRED = "asm_fred_entrypoint_user fred_entry_from_user"


@pytest.mark.parametrize(
    ("stack", "bucket", "path"),
    [
        (f"{READ} __pfx_vfs_read", "thunks", "ksys_read"),
        ("__pfx___bpf_trace_sys_exit", "syscall-probes", ""),
        (f"{READ} __x86_return_skl", "thunks", "ksys_read"),
        ("interrupt_entry", "faults-interrupts", "interrupt_entry"),
        ("retint_user prepare_exit_to_usermode", "faults-interrupts", "retint_user"),
        ("asm_fred_exit_user", "entry-exit", "[entry-exit]"),
        (f"{FRED} do_syscall_64", "entry-exit", "[entry-exit]"),
        (f"{FRED} do_syscall_64 ksys_read", "kernel", "ksys_read"),
        (f"{FRED} exc_page_fault", "faults-interrupts", "exc_page_fault"),
        (f"{FRED} fred_extint", "faults-interrupts", "fred_extint"),
        (f"{READ} kretprobe_trampoline trampoline_handler", "function-probes", ""),
        ("bpf_prog_on_switch", "switch-probes", ""),
    ],
)
def test_bucket_and_path(stack, bucket, path):
    plain = frames.plain_frames(stack.split())
    assert frames.classify_kernel(plain) == (bucket, tuple(path.split()))
