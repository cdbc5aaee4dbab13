"""How much of one run's time the mitigations can have taken, and must have. See docs/estimate.md.

The constants are limits of real CPUs, each set on the side that widens the bounds.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median

from kptiprof.analysis.ledger.ledger import crossings
from kptiprof.analysis.ledger.probe_cost import calibration_of
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import MECHANISMS, HostState

# An unmitigated null syscall: 1,000 cycles at 2 GHz, several times what it usually takes.
SLOWEST_BARE_SYSCALL_NS = 500.0
# KPTI's two writes to CR3, which serialise the CPU: 100 cycles each at 5 GHz.
FASTEST_KPTI_NS = 40.0
# 2,048 TLB entries, each fetched from memory again in 100 ns.
FULL_TLB_REFILL_NS = 2048 * 100.0
# 16,384 branches, each mispredicted once at 20 ns. Refilling a level 1 cache takes less.
FULL_RETRAINING_NS = 16384 * 20.0
TICKS_PER_NS = 1000 / 1e9

# Who can be slowed after a mechanism's own code has run. Any other diffuse one can slow all code.
_KERNEL_CODE = frozenset(
    {"retpoline", "lfence", "ibrs", "eibrs", "bhi-hw", "retbleed-unret", "srso-safe-ret"}
    | {"call-depth", "its-thunks", "v1-barriers", "branch-serialisation", "expoline"}
)
_AFTER_SWITCH = frozenset(
    {"ibpb", "rsb-fill", "bp-hardening", "count-cache-flush", "link-stack-flush"}
)
_AFTER_CROSSING = frozenset({"ibpb-entry", "rfi-flush"})
# These act inside the CPU on particular instructions, which a recording does not count.
UNBOUNDED = frozenset({"gds-microcode", "srbds-microcode", "tsx-off", "avx-off"})
# Refilling the return stack costs each switch at most its 32 entries.
_RETURN_STACK_NS = 32 * 20.0


@dataclass(frozen=True)
class NullSyscall:
    """From the calibration that follows each traced run."""

    plain_ns: float
    probes_ns: float
    refill_ns: float | None  # for each page that is touched after it


def null_syscall(accounts: Iterable[WorkloadAccount]) -> NullSyscall | None:
    known = [each for each in map(calibration_of, accounts) if each]
    if not known:
        return None
    refills = [each.refill_ns for each in known if each.refill_ns is not None]
    return NullSyscall(
        plain_ns=median(each.syscall_plain_ns for each in known),
        probes_ns=max(median(each.syscall_traced_ns - each.syscall_plain_ns for each in known), 0),
        refill_ns=median(refills) if refills else None,
    )


def switches(counts: dict[str, float]) -> float:
    return counts["voluntary_switches"] + counts["involuntary_switches"]


def lands_in(key: str, bucket: str) -> bool:
    return bucket in MECHANISMS[key].buckets


class NoExcess(Enum):
    """Why a slow null syscall cannot be laid to the mitigations."""

    OTHER_ARCHITECTURE = auto()
    NO_CALIBRATION = auto()
    NOHZ_FULL = auto()
    XEN = auto()
    UNKNOWN_MITIGATIONS = auto()


def why_no_excess(host: HostState, null: NullSyscall | None) -> NoExcess | None:
    if host.arch != "x86_64":
        return NoExcess.OTHER_ARCHITECTURE
    if null is None:
        return NoExcess.NO_CALIBRATION
    if "nohz_full=" in (host.cmdline or ""):
        return NoExcess.NOHZ_FULL
    if host.raw.get("/sys/hypervisor/type", "").strip() == "xen":
        return NoExcess.XEN
    if host.undetermined.intersection(
        key for key in MECHANISMS if lands_in(key, frames.ENTRY_EXIT)
    ):
        return NoExcess.UNKNOWN_MITIGATIONS
    return None


@dataclass(frozen=True)
class Places:
    """CPU time per unit of work, as a mean over working threads."""

    account: WorkloadAccount
    host: HostState
    null: NullSyscall | None
    crosses: bool = True  # a server's threads never leave the kernel

    def at_least(self, keys: frozenset[str], alone: bool) -> float:
        """`alone` says that no other mechanism acts on a crossing."""
        counts = self.account.counts
        floor = 0.0
        if "pti" in keys & self.host.active and self.host.arch == "x86_64":
            # On the instruction clock, a write to CR3 takes no longer than any other instruction.
            floor = FASTEST_KPTI_NS * counts["syscalls"] * (not self.host.counts_instructions)
        on_crossing = any(lands_in(key, frames.ENTRY_EXIT) for key in keys)
        if not (alone and on_crossing and self.null) or why_no_excess(self.host, self.null):
            return floor
        # Audit and seccomp slow the null syscall, and tracing the sampled one: trust the less.
        paid = min(
            self.account.bucket_ns(frames.ENTRY_EXIT), self.null.plain_ns * counts["syscalls"]
        )
        # On a slow machine, the probes' two programs are the yardstick for a bare way in and out.
        bare_ns = max(SLOWEST_BARE_SYSCALL_NS, self.null.probes_ns)
        return max(paid - bare_ns * counts["syscalls"], floor)

    def own_code(self, keys: frozenset[str]) -> float:
        """All the time in the places where these mechanisms' own instructions run."""
        account, total = self.account, 0.0
        if any(lands_in(key, frames.ENTRY_EXIT) for key in keys):
            total += self._crossing_ns()
        for bucket in (frames.THUNKS, frames.CONTEXT_SWITCH):
            if any(lands_in(key, bucket) for key in keys):
                total += account.bucket_ns(bucket)
        return min(total, account.bucket_ns(*frames.ON_CPU))

    def at_most(self, keys: frozenset[str]) -> float:
        """Their own code, and all the other code that they can have slowed."""
        account = self.account
        cpu_ns = account.bucket_ns(*frames.ON_CPU)
        direct_ns = self.own_code(keys)
        if keys & _KERNEL_CODE:
            direct_ns = max(direct_ns, cpu_ns - account.bucket_ns(frames.USER))
        return min(direct_ns + sum(map(self.aftermath_ns, keys)), cpu_ns)

    def _crossing_ns(self) -> float:
        """A fault or a tick pays no more for mitigations than a whole null syscall takes."""
        counts, sampled = self.account.counts, self.account.bucket_ns(frames.ENTRY_EXIT)
        if self.null is None:
            return sampled + self.account.bucket_ns(frames.FAULTS)
        others = self.all_crossings() - counts["syscalls"]
        return max(sampled, counts["syscalls"] * self.null.plain_ns) + others * self.null.plain_ns

    def all_crossings(self) -> float:
        counts = self.account.counts
        return (crossings(counts) + TICKS_PER_NS * counts["cpu_ns"]) * self.crosses

    def aftermath_ns(self, key: str) -> float:
        switched = switches(self.account.counts)
        if key == "pti":
            # With PCID a crossing keeps the TLB, but a switch now loses the kernel's entries.
            return FULL_TLB_REFILL_NS * (switched if self.host.pcid else self.all_crossings())
        if key in ("rsb-fill", "link-stack-flush"):
            return _RETURN_STACK_NS * switched
        if key in _AFTER_SWITCH:
            return FULL_RETRAINING_NS * switched
        if key in _AFTER_CROSSING:
            return FULL_RETRAINING_NS * self.all_crossings()
        slows_all = lands_in(key, "diffuse") and key not in _KERNEL_CODE
        return self.account.bucket_ns(*frames.ON_CPU) if slows_all else 0.0
