"""What each phrase in /sys/devices/system/cpu/vulnerabilities means.

A text is a verdict followed by fields. Fields are matched whole, so `IBRS_FW` is never taken
for `IBRS`. Case, colons and spaces are ignored, because lscpu drops colons and wraps mid-word.
"""

import re
from dataclasses import dataclass

# These describe only what happens while the host runs a guest.
HYPERVISOR_FILES = frozenset({"itlb_multihit", "vmscape"})

_NO_COST = ""
_SMT = (
    "SMT vulnerable|SMT disabled|SMT mitigated|SMT Host state unknown"
    "|SMT enabled with STIBP protection"
)
_VERW = {"Clear CPU buffers": "verw", "Clear CPU buffers attempted": "verw-no-microcode"}
_RFI = {"RFI Flush": "rfi-flush", "L1D private per thread": _NO_COST}
_L1TF_MODES = ("vulnerable", "conditional cache flushes", "cache flushes", "EPT disabled")

# File -> phrases (alternatives joined by |) -> the tags that they stand for.
_PHRASES: dict[str, dict[str, str]] = {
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
}
_ANYWHERE = {f"{_SMT}|no microcode|Dependent on hypervisor status": _NO_COST}
# SUSE's early kernels add IBPB with a plus sign, and a warning about modules follows a dash.
_SEPARATOR = re.compile(r"[;,]|\+(?=ibpb)|-(?=vulnerablemodule)")
_VERDICT = re.compile("notaffected|mitigation|vulnerable|unknown|")


def squash(text: str) -> str:
    return re.sub(r"[\s:]", "", text).lower()


_TAGS = {
    file: {
        squash(phrase): tags.split()
        for phrases, tags in (_ANYWHERE | table).items()
        for phrase in phrases.split("|")
    }
    for file, table in _PHRASES.items()
}
KNOWN_FILES = frozenset(_TAGS) | HYPERVISOR_FILES


@dataclass(frozen=True)
class Reading:
    verdict: str  # notaffected, mitigation, vulnerable, unknown, or empty
    tags: frozenset[str] = frozenset()
    unrecognised: tuple[str, ...] = ()  # squashed fields


def read_file(file: str, text: str) -> Reading:
    if file in HYPERVISOR_FILES:
        return Reading("")
    squashed = squash(text)
    verdict = _VERDICT.findall(squashed)[0]
    fields = [field for field in _SEPARATOR.split(squashed[len(verdict) :]) if field]
    known = _TAGS.get(file, {})
    unrecognised = [field for field in fields if field not in known]
    if not fields and verdict in ("", "mitigation"):
        unrecognised = ["cutshort"]
    tags = frozenset(tag for field in fields for tag in known.get(field, ()))
    return Reading(verdict, tags, tuple(unrecognised))


def possible_tags(file: str) -> frozenset[str]:
    """Everything that `file` could have said."""
    return frozenset(tag for tags in _TAGS.get(file, {}).values() for tag in tags)
