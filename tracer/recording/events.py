"""The counters that show a mitigation, under the names that perf gives them on each kind of CPU."""

CYCLES, INSTRUCTIONS = "cycles", "instructions"
# These count the cycles for which a page walk was under way, where the others count misses.
DATA_WALK_CYCLES = tuple(f"dtlb_load_misses.walk_{end}" for end in ("active", "duration", "cycles"))
CODE_WALK_CYCLES = tuple(f"itlb_misses.walk_{end}" for end in ("active", "duration", "cycles"))
# In each of these the best comes first: Intel's, AMD's, Arm's, then the kernel's own.
DATA_TLB = (*DATA_WALK_CYCLES, "l2_dtlb_misses", "dtlb_walk", "dTLB-load-misses")
CODE_TLB = (*CODE_WALK_CYCLES, "l2_itlb_misses", "itlb_walk", "iTLB-load-misses")
RETURNS = (
    *("br_misp_retired.ret", "br_misp_exec.taken_return_near", "br_misp_exec.return_near"),
    "ex_ret_near_ret_mispred",
)
INDIRECT_BRANCHES = ("br_misp_retired.indirect", "br_misp_exec.indirect", "ex_ret_brn_ind_misp")
BRANCHES = ("branch-misses",)
MITIGATION_EVENTS = (
    *((CYCLES,), (INSTRUCTIONS,)),
    *(DATA_TLB, CODE_TLB, BRANCHES, RETURNS, INDIRECT_BRANCHES),
)
