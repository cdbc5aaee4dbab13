"""The mechanisms that cost time, and the ledger buckets where each one's cost can land."""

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
