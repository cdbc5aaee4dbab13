"""The range in which the mitigations' CPU time is likely to lie. See docs/estimate.md.

It rests on what the patched host can measure: a null syscall, a switch, a TLB refill, the counts of
crossings and switches, and the time in thunks. What it cannot measure comes from the tables here.
"""

import math
from dataclasses import dataclass

from kptiprof.analysis.results.estimate.places import (
    SLOWEST_BARE_SYSCALL_NS,
    Places,
    lands_in,
    switches,
    why_no_excess,
)
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import MECHANISMS, HostState


@dataclass(frozen=True)
class Range:
    low: float = 0.0
    high: float = 0.0

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def times(self, factor: float) -> "Range":
        return Range(self.low * factor, self.high * factor)

    def within(self, limits: "Range") -> "Range":
        return Range(*(min(max(end, limits.low), limits.high) for end in (self.low, self.high)))


# Nanoseconds for each crossing, and for each switch: the cycles that Behrens et al. measured on
# eight CPUs (EuroSys 2022), at 2 to 4 GHz.
_CROSSING_NS = {"pti": Range(95, 210), "verw": Range(115, 305)}
_SWITCH_NS = {"rsb-fill": Range(10, 65), "ibpb": Range(85, 3700)}
# On the instruction clock a mechanism costs the instructions that the kernel runs for it.
_CROSSING_INSTRUCTIONS = {"pti": Range(7, 16), "verw": Range(1, 2), "retbleed-unret": Range(4, 10)}
_SWITCH_INSTRUCTIONS = {"rsb-fill": Range(80, 130)}
_BARE_SYSCALL_NS = Range(40, 150)
# An emulator's bare syscall, as a share of what the probes add to one.
_BARE_IN_PROBES = Range(0.1, 1.0)
# A thunk's cost over its sampled time. The branch that it replaces was not free, and neither was
# the padding around that. A misprediction is partly sampled at its target.
THUNK_FACTOR = Range(0.55, 1.6)
# The pages that are touched anew between two crossings, beyond those of a null syscall.
_REFILLED_PAGES = Range(8, 64)
_MOST_IN_REFILLS = Range(0.25, 0.85)  # of the kernel's and the user's own code
_UNMEASURED_REFILL_NS = 10.0
_LARGEST_SHARE = 0.98  # of the CPU time: some of it is the work itself
# No sample shows these. They are assumed to take this share of the kernel's time, or of all code.
_OF_KERNEL = {
    "ibrs": Range(0.05, 0.15),
    "srso-safe-ret": Range(0.1, 0.3),
    **dict.fromkeys(("eibrs", "bhi-hw", "lfence", "v1-barriers"), Range(0.0, 0.02)),
}
_OF_ALL_CODE = {"ssbd": Range(0.02, 0.25), **dict.fromkeys(("stibp", "ibrs-user"), Range(0, 0.15))}
ASSUMED = frozenset({*_OF_KERNEL, *_OF_ALL_CODE, *_SWITCH_NS})
_MODELLED = ASSUMED | {"pti", "verw", "bhi-loop", "retpoline", "retbleed-unret", "its-thunks"}
_MODELLED |= {"call-depth"}


def likely_cpu_ns(run: Places, keys: frozenset[str], running: frozenset[str]) -> Range:
    """For some of the `running` mechanisms. One that has no model here keeps its hard bound."""
    host, account = run.host, run.account
    known = keys & _MODELLED if host.arch == "x86_64" else frozenset()
    total = Range(0.0, run.at_most(keys - known) if keys - known else 0.0)
    total += _each_crossing(run, known, running).times(run.all_crossings())
    if any(_has_thunks(key) for key in known):
        cost = THUNK_FACTOR.times(account.bucket_ns(frames.THUNKS))
        total += Range(cost.low * (not any(map(_has_thunks, running - known))), cost.high)
    each_switch = _SWITCH_INSTRUCTIONS if host.counts_instructions else _SWITCH_NS
    total += _sum(each_switch, known).times(switches(account.counts))
    if host.counts_instructions:
        return total
    cpu_ns = account.bucket_ns(*frames.ON_CPU)
    kernel_ns = cpu_ns - account.bucket_ns(frames.USER, frames.ENTRY_EXIT, frames.THUNKS)
    total += _sum(_OF_KERNEL, known).times(kernel_ns) + _sum(_OF_ALL_CODE, known).times(cpu_ns)
    if "ibpb" in known and switches(account.counts):
        total += Range(0.0, min(run.aftermath_ns("ibpb"), _OF_ALL_CODE["ssbd"].high * 2 * cpu_ns))
    total += _refills(run) if "pti" in known else Range()
    return total.within(Range(0.0, _LARGEST_SHARE * cpu_ns))


def _sum(table: dict[str, Range], keys: frozenset[str]) -> Range:
    return sum((table[key] for key in keys if key in table), Range())


def _has_thunks(key: str) -> bool:
    return lands_in(key, frames.THUNKS) and MECHANISMS[key].sampled


def _each_crossing(run: Places, keys: frozenset[str], running: frozenset[str]) -> Range:
    """What the null syscall takes beyond a bare one, divided by the published costs."""
    host, null = run.host, run.null
    if host.counts_instructions:
        return _sum(_CROSSING_INSTRUCTIONS, keys)
    if not (own := _usual_crossing_ns(host, keys)).high:
        return Range()
    own = own if keys <= host.active else Range(0.0, own.high)
    if null is None or why_no_excess(host, null):
        return own.within(Range(0.0, null.plain_ns if null else 2 * SLOWEST_BARE_SYSCALL_NS))
    bare = _BARE_IN_PROBES.times(null.probes_ns) if host.emulated else _BARE_SYSCALL_NS
    # Audit and seccomp slow the null syscall, and tracing the sampled one.
    calls = run.account.counts["syscalls"]
    sampled_ns = run.account.bucket_ns(frames.ENTRY_EXIT) / calls if calls else null.plain_ns
    least_ns, most_ns = sorted((null.plain_ns, sampled_ns))
    excess = Range(max(least_ns - bare.high, 0.0), max(most_ns - bare.low, 0.0))
    others = _usual_crossing_ns(host, running - keys)
    low = max(excess.low - others.high, own.low)
    high = excess.high - others.low if others.high == 0 else min(excess.high - others.low, own.high)
    return Range(low, max(high, low)).within(Range(0.0, excess.high))


def _usual_crossing_ns(host: HostState, keys: frozenset[str]) -> Range:
    """An emulator clears no buffers, and takes its own time for anything else."""
    usual = {"verw": Range()} if host.emulated else _CROSSING_NS
    on_crossing = (key for key in keys if lands_in(key, frames.ENTRY_EXIT))
    costs = (usual.get(key, Range(0.0, math.inf)) for key in on_crossing)
    return sum(costs, Range())


def _refills(run: Places) -> Range:
    """KPTI's switch of page tables empties the TLB, unless the CPU has PCID."""
    refill_ns = run.null.refill_ns if run.null else None
    code_ns = run.account.bucket_ns(
        *frames.CODE, frames.FAULTS, frames.THUNKS, frames.CONTEXT_SWITCH
    )
    most = _MOST_IN_REFILLS.times(code_ns)
    if run.host.emulated:  # it also forgets where its translated code is, which no page touch shows
        return most
    if refill_ns is None:
        refill_ns = 0.0 if run.host.pcid else _UNMEASURED_REFILL_NS
    cost = _REFILLED_PAGES.times(refill_ns * run.all_crossings())
    return Range(min(cost.low, most.low), min(cost.high, most.high))
