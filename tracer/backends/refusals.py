"""Explains why the kernel would not let the collector trace, and what cures it."""

import errno
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kptiprof.tracer.capture.stream import Error
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.text import read_or_empty

CAPABILITIES = "cap_bpf,cap_perfmon,cap_syslog,cap_ipc_lock"
_LOCKDOWN = "/sys/kernel/security/lockdown"
_MOST_ERRNO = 4095
_DENIED = (errno.EPERM, errno.EACCES)
_DOCTOR = "`kptiprof doctor` shows what this machine allows."


@dataclass(frozen=True)
class Conditions:
    """What decides between the causes of a bare EPERM."""

    is_root: bool
    lockdown: str
    kptr_restrict: str
    perf_event_paranoid: str

    @classmethod
    def here(cls, through_sudo: bool = False) -> "Conditions":
        return cls(
            is_root=through_sudo or os.geteuid() == 0,
            lockdown=_lockdown_mode(read_or_empty(_LOCKDOWN)),
            kptr_restrict=read_or_empty("/proc/sys/kernel/kptr_restrict").strip(),
            perf_event_paranoid=read_or_empty("/proc/sys/kernel/perf_event_paranoid").strip(),
        )

    @classmethod
    def of(cls, files: Mapping[str, str]) -> "Conditions":
        """Another node's. Its collector ran, so it had whatever privilege it was given."""
        return cls(True, _lockdown_mode(files.get(_LOCKDOWN, "")), "", "")


def _lockdown_mode(text: str) -> str:
    chosen = re.search(r"\[(\w+)\]", text)
    return chosen[1] if chosen else "none"


def explain(error: Error, conditions: Conditions) -> KptiprofError:
    reason = os.strerror(min(error.errno, _MOST_ERRNO))
    if error.step == "rights":
        return KptiprofError(
            f"This user may trace only their own jobs, and not {error.detail}.",
            "An administrator can grant more; see docs/clusters.md.",
        )
    # Lockdown hides helpers from the verifier, which then reports an invalid program.
    if conditions.lockdown == "confidentiality" and error.step != "btf":
        return KptiprofError(
            "The kernel is locked down in confidentiality mode, where even root cannot trace it.",
            "Boot with lockdown=integrity, which allows tracing, or turn Secure Boot off.",
        )
    if error.step == "btf":
        return KptiprofError(
            f"This kernel has no BTF type information ({error.detail}: {reason}).",
            "Boot a kernel built with CONFIG_DEBUG_INFO_BTF: RHEL 8.2, Debian 11 or later.",
        )
    if error.step == "bpf" and error.errno == errno.ENOSYS:
        return KptiprofError(
            "This kernel has no BPF.", "Boot a kernel built with CONFIG_BPF_SYSCALL."
        )
    if error.step == "symbols" and conditions.kptr_restrict == "2":
        return KptiprofError(
            "kernel.kptr_restrict=2 hides the kernel's symbols, even from root.",
            "Run `sysctl kernel.kptr_restrict=1` for the time of the recording.",
        )
    if error.errno in _DENIED and "LOAD LOG" not in error.detail:
        return _denied(error, conditions)
    return KptiprofError(
        f"The collector failed at the step '{error.step}': {reason}.",
        "\n".join([*error.detail.splitlines()[-6:], _DOCTOR]),
    )


def _denied(error: Error, conditions: Conditions) -> KptiprofError:
    if conditions.is_root and conditions.lockdown != "none":
        return KptiprofError(
            f"The kernel refused to trace; it is locked down ({conditions.lockdown} mode).",
            "Some vendors' kernels forbid BPF under any lockdown. Turn Secure Boot off.",
        )
    if conditions.is_root:
        return KptiprofError(
            f"The kernel refused root at the step '{error.step}'. A container's limits, seccomp "
            "or a security module can do that.",
            f"Record on the host, or give the container {CAPABILITIES}.",
        )
    if error.step == "sampler" and conditions.perf_event_paranoid in ("3", "4"):
        return KptiprofError(
            f"kernel.perf_event_paranoid={conditions.perf_event_paranoid} forbids sampling "
            "without cap_sys_admin.",
            "Run `sysctl kernel.perf_event_paranoid=2`, or record through sudo.",
        )
    return KptiprofError(
        "Tracing needs privilege, which this user lacks.",
        "Run `sudo -v` and try again: only the collector then runs as root.\n"
        "Without sudo, an administrator can grant capabilities; see `kptiprof doctor`.",
    )
