"""The mechanisms that cost time: where each one's cost can land, and how kernels report it."""

from dataclasses import dataclass

ENTRY = "entry-exit"
THUNKS = "thunks"
SWITCH = "context-switch"
FAULTS = "faults-interrupts"
DIFFUSE = "diffuse"
BUCKETS = (ENTRY, THUNKS, SWITCH, FAULTS, DIFFUSE)


@dataclass(frozen=True)
class Mechanism:
    key: str
    name: str
    buckets: frozenset[str]
    paid: str  # when the cost is paid
    sampled: bool = True  # False where samples never show the mechanism's own code

    @property
    def places(self) -> list[str]:
        return [bucket for bucket in BUCKETS if bucket in self.buckets]


def _row(key: str, name: str, paid: str, *buckets: str, sampled: bool = True) -> Mechanism:
    return Mechanism(key, name, frozenset(buckets), paid, sampled)


_CROSSING = "each kernel entry and exit"
_ENTRY = "each kernel entry"
_RETURN = "each return to user space"
_CALL = "each indirect call in the kernel"
_KERNEL_RETURN = "each kernel function return and entry"

MECHANISMS = {
    mechanism.key: mechanism
    for mechanism in (
        _row("pti", "KPTI", f"{_CROSSING}, then TLB refills", ENTRY, FAULTS, DIFFUSE),
        _row("retpoline", "retpolines", _CALL, THUNKS),
        _row("lfence", "LFENCE branches", _CALL, THUNKS, DIFFUSE),
        _row("ibrs", "IBRS", f"{_CROSSING}, and indirect calls", ENTRY, FAULTS, DIFFUSE),
        _row("ibrs-user", "IBRS in user space", "all indirect branches", ENTRY, FAULTS, DIFFUSE),
        _row("eibrs", "enhanced IBRS", "a little, by the CPU itself", ENTRY, DIFFUSE),
        _row("verw", "VERW buffer clearing", _RETURN, ENTRY, FAULTS),
        _row("ibpb", "IBPB", "each switch between processes, then retraining", SWITCH, DIFFUSE),
        _row("ibpb-entry", "IBPB on entry", f"{_ENTRY}, then retraining", ENTRY, FAULTS, DIFFUSE),
        _row("stibp", "STIBP", "indirect branches, and switches", SWITCH, DIFFUSE),
        _row("ssbd", "SSBD", "all of the task's code, and switches", SWITCH, DIFFUSE),
        _row("rsb-fill", "RSB filling", "each context switch", SWITCH),
        _row("bhi-loop", "BHI clearing loop", "each syscall entry", ENTRY),
        _row("bhi-hw", "BHI_DIS_S", _CALL, DIFFUSE),
        _row("retbleed-unret", "untrained return thunk", _KERNEL_RETURN, THUNKS, ENTRY, FAULTS),
        # An interrupted Safe RET is moved on to its target, so its time shows in the callers.
        _row("srso-safe-ret", "Safe RET", _KERNEL_RETURN, THUNKS, ENTRY, DIFFUSE, sampled=False),
        _row("call-depth", "call depth tracking", "each kernel call and return", THUNKS, DIFFUSE),
        _row("its-thunks", "ITS thunks", "some kernel branches and returns", THUNKS, DIFFUSE),
        _row("v1-barriers", "Spectre v1 barriers", "user copies and interrupts", FAULTS, DIFFUSE),
        _row("gds-microcode", "GDS microcode", "AVX gather instructions", DIFFUSE),
        _row("srbds-microcode", "SRBDS microcode", "RDRAND and RDSEED", DIFFUSE),
        _row("tsx-off", "TSX disabled", "code that would use TSX", DIFFUSE),
        _row("avx-off", "AVX disabled", "code that would use AVX", DIFFUSE),
        _row("bp-hardening", "branch predictor hardening", "switches, some faults", SWITCH, FAULTS),
        _row("bhb", "BHB clearing", _ENTRY, ENTRY, FAULTS),
        _row("rfi-flush", "RFI flush", f"{_RETURN}, then cache refills", ENTRY, FAULTS, DIFFUSE),
        _row("stf-barrier", "store forwarding barrier", _CROSSING, ENTRY, FAULTS),
        _row("count-cache-flush", "count cache flush", "each context switch", SWITCH),
        _row("count-cache-disabled", "count cache disabled", "each indirect branch", DIFFUSE),
        _row("branch-serialisation", "branch serialisation", _CALL, DIFFUSE),
        _row("link-stack-flush", "link stack flush", "each context switch", SWITCH),
        _row("expoline", "expolines", _CALL, THUNKS),
        # These appear only in changes between two states.
        _row("microcode", "microcode", "any instruction, barriers included", *BUCKETS),
        _row("smt", "SMT", "all code that shares a core", DIFFUSE),
        _row("pcid", "PCID", "TLB refills after page table switches", ENTRY, SWITCH, DIFFUSE),
        _row("unrecognised", "an unrecognised mitigation", "unknown", *BUCKETS),
    )
}


_NO_COST = ""


_SMT = (
    "SMT vulnerable|SMT disabled|SMT mitigated|SMT Host state unknown"
    "|SMT enabled with STIBP protection"
)


_VERW = {"Clear CPU buffers": "verw", "Clear CPU buffers attempted": "verw-no-microcode"}


_RFI = {"RFI Flush": "rfi-flush", "L1D private per thread": _NO_COST}


_L1TF_MODES = ("vulnerable", "conditional cache flushes", "cache flushes", "EPT disabled")


# A file in /sys/devices/system/cpu/vulnerabilities -> its phrases (alternatives joined by |) ->
# the tags that they stand for. A tag is a mechanism's key, or one of the modes in status.py.
PHRASES: dict[str, dict[str, str]] = {
    "meltdown": {"PTI": "pti", "(XEN PV detected|hypervisor mitigation required)": "", **_RFI},
    "spectre_v1": {
        "usercopy/swapgs barriers and __user pointer sanitization|Load fences"
        "|OSB (observable speculation barrier|Intel v6)"
        "|ori31 speculation barrier enabled": "v1-barriers",
        "__user pointer sanitization|no swapgs barriers"
        "|__user pointer sanitization and usercopy barriers only": _NO_COST,
    },
    "spectre_v2": {
        "Retpolines|Full generic retpoline|Full retpoline|Minimal generic ASM retpoline"
        "|Minimal ASM retpoline|Retpoline without IBPB|Retpoline on Skylake+"
        "|Retpoline with unsafe module(s)": "retpoline",
        "Full retpoline and IBRS (user space)": "retpoline ibrs-user",
        "Full AMD retpoline|LFENCE|Minimal AMD ASM retpoline|AMD retpoline (LFENCE/JMP)": "lfence",
        "IBRS|IBRS (kernel)|Basic IBRS|Indirect Branch Restricted Speculation": "ibrs",
        "IBRS (kernel and user space)|IBP disabled": "ibrs ibrs-user",
        "Enhanced IBRS|Enhanced / Automatic IBRS": "eibrs",
        "Enhanced IBRS + LFENCE|Enhanced / Automatic IBRS + LFENCE": "eibrs lfence",
        "Enhanced IBRS + Retpolines|Enhanced / Automatic IBRS + Retpolines": "eibrs retpoline",
        "eIBRS with unprivileged eBPF": "eibrs fields-hidden",
        "eIBRS+LFENCE with unprivileged eBPF and SMT": "eibrs lfence fields-hidden",
        "details not shown": "fields-hidden",  # ours, for a tool that gives only its conclusion
        "Unprivileged eBPF enabled": "mechanism-hidden",
        "IBPB|IBPB (Intel v4)": "ibpb",
        "IBPB: conditional": "ibpb-cond",
        "IBPB: always-on": "ibpb-always",
        "STIBP: conditional": "stibp-cond",
        "STIBP|STIBP: always-on|STIBP: forced": "stibp-always",
        "RSB filling": "rsb-fill",
        "BHI: SW loop": "bhi-loop",
        "BHI: BHI_DIS_S": "bhi-hw",
        "IBPB: disabled|STIBP: disabled|IBRS_FW|PBRSB-eIBRS: SW sequence|PBRSB-eIBRS: Vulnerable"
        "|PBRSB-eIBRS: Not affected|BHI: Retpoline|BHI: Not affected|BHI: Vulnerable"
        "|BHI: Syscall hardening|BHI: Vulnerable (Syscall hardening enabled)|KVM: SW loop"
        "|vulnerable module loaded|but not BHB|None": _NO_COST,
        "CSV2": "csv2",
        "Branch predictor hardening": "bp-hardening",
        "BHB": "bhb",
        "execute trampolines": "expoline",
        "Indirect branch serialisation (kernel only)": "branch-serialisation",
        "Indirect branch cache disabled": "count-cache-disabled",
        "Software count cache flush|Branch predictor state flush"
        "|Software count cache flush (hardware accelerated)": "count-cache-flush",
        "Software link stack flush"
        "|Software link stack flush (hardware accelerated)": "link-stack-flush",
    },
    "spec_store_bypass": {
        "Speculative Store Bypass disabled": "ssbd-always",
        "Speculative Store Bypass disabled via prctl": "ssbd-prctl",
        "Speculative Store Bypass disabled via prctl and seccomp": "ssbd-seccomp",
        "|".join(
            f"Kernel entry/exit barrier ({kind})"
            for kind in ("eieio", "hwsync", "fallback", "unknown")
        ): "stf-barrier",
    },
    "mds": _VERW,
    "tsx_async_abort": {**_VERW, "TSX disabled": "tsx-off"},
    # Alone, MMIO clears buffers for guests and idle CPUs, not on the return to user space.
    "mmio_stale_data": {"|".join([*_VERW, "No mitigations"]): _NO_COST},
    "reg_file_data_sampling": {"Clear Register File": "verw"},
    "tsa": {
        **_VERW,
        "Clear CPU buffers: user/kernel boundary": "verw",
        "Clear CPU buffers: VM": _NO_COST,
    },
    "retbleed": {
        "untrained return thunk": "retbleed-unret",
        "untrained return thunk / IBPB on non-AMD based uarch"
        "|untrained return thunk on non-Zen uarch": "retbleed-unret",
        "IBPB": "ibpb-entry",
        "IBRS": "ibrs",
        "Enhanced IBRS": "eibrs",
        "Stuffing": "call-depth",
    },
    "spec_rstack_overflow": {
        "Safe RET": "srso-safe-ret",
        "IBPB": "ibpb-entry",
        "IBPB on VMEXIT only|Reduced Speculation|Microcode|no safe RET": _NO_COST,
    },
    "indirect_target_selection": {
        "Aligned branch/return thunks": "its-thunks",
        "Retpolines": "retpoline",
        "Stuffing RSB": "call-depth",
        "Vulnerable|KVM: Not affected": _NO_COST,
    },
    "gather_data_sampling": {
        "Microcode|Microcode (locked)": "gds-microcode",
        "AVX disabled": "avx-off",
    },
    "srbds": {"Microcode": "srbds-microcode", "TSX disabled": "tsx-off"},
    "l1tf": {
        "|".join(
            f"{prefix} {mode}"
            for prefix in ("VMX", "L1D")
            for mode in (*_L1TF_MODES, "flush not necessary", "SMT vulnerable", "SMT disabled")
        ): _NO_COST,
        "PTE Inversion|Page Table Inversion": _NO_COST,
        **_RFI,
    },
    "old_microcode": {"running under hypervisor": _NO_COST},
    "ghostwrite": {},
    # These cost something only while the host runs a guest.
    "itlb_multihit": {
        "Split huge pages|VMX disabled|VMX unsupported|Processor vulnerable|Vulnerable": _NO_COST
    },
    "vmscape": {"IBPB before exit to userspace|IBPB on VMEXIT": _NO_COST},
}


IN_ANY_FILE = {f"{_SMT}|no microcode|Dependent on hypervisor status": _NO_COST}
