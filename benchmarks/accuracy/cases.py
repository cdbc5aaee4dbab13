"""The workloads, the causes that are planted in them, and the right answer for each."""

from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Outside the folder that guests write to, so that they keep these in their cache.
PROGRAMS = ROOT / "build/accuracy"
LOOP = str(PROGRAMS / "loop")
SIZES_PCT = (1, 2, 5, 10)

_FIO = "fio --name=io --thread --directory=/dev/shm --ioengine=psync --rw=randread --bs=4k"
WORKLOADS = {
    "loop": f"{LOOP} ops=32000",
    "ranks": f"{LOOP} ops=32000 ranks=16",
    "fio": f"{_FIO} --size=4m --io_size=320m --norandommap --invalidate=0 --disk_util=0",
    "ior": "ior -w -r -t 1k -b 32m -o /dev/shm/ior",
    "mdtest": "mdtest -F -n 11000 -d /dev/shm/mdtest",
}


@dataclass(frozen=True)
class Cause:
    bucket: str
    function: str  # a pattern for a frame of the first finding
    perf_symbol: str  # a pattern for the symbols that count as right in a flat profile
    trial_dose: float = 0.0
    least_dose: float = 0.0  # the base side has this, as the shortest filter costs 5% to 20%


_WALK = "link_path_walk|walk_component|lookup|step_into|permission|handle_dots|dotdot|choose_mount"
_FAULT = "fault|clear_page|folio|page|pte|zap|memcg|charge|lru|irqentry"
_SLEEP = "nanosleep|hrtimer"
CAUSES = {
    "syscalls": Cause("entry-exit", "getppid", "^syscall$|getppid|do_syscall|syscall_e", 0.5),
    "yield": Cause("context-switch", "sched_yield", "schedule|yield|rq_unlock|task_switch", 0.2),
    "faults": Cause("faults-interrupts", "page_fault", _FAULT, 0.05),
    "path": Cause("kernel", "fstatat", _WALK, 0.01),
    "seccomp": Cause("kernel", "seccomp|secure_computing", "seccomp|bpf_prog|^0x", 200, 1),
    "user": Cause("user", "planted_user_code", "planted_user_code", 0.05),
    "sleep": Cause("wait", "nanosleep", _SLEEP, 0.0005),
    # The wait for the lock is an echo. The cause is that its holder sleeps.
    "lock": Cause("wait", "nanosleep", f"{_SLEEP}|futex|mutex|sem_", 0.0005),
    # The dose is another process's share of the CPU.
    "compete": Cause("run-queue", "", "schedule|task_switch", 0.05),
}


def causes_for(workload: str) -> list[str]:
    """Ranks that share one CPU lose nothing while one of them sleeps."""
    return [name for name in CAUSES if workload != "ranks" or CAUSES[name].bucket != "wait"]


@dataclass(frozen=True)
class Mitigation:
    """A real one, which a guest is booted with. Its cases are a command and a frequency each."""

    parameters: tuple[str, ...]
    mechanism: str
    bucket: str
    perf_symbol: str
    cases: dict[str, tuple[str, int]]
    cpu_model: str | None = None
    accelerator: str = "icount"


FREQUENCY_HZ = 19997


def _polling_at(frequency_hz: int) -> tuple[str, int]:
    """Thunks hold 1% of it, so it runs long enough for 2,000 samples a side or more."""
    return f"{LOOP} ops={max(20_000, 40_000_000 // frequency_hz)} polls=60", frequency_hz


def _at_full_rate(*names: str) -> dict[str, tuple[str, int]]:
    return {name: (WORKLOADS[name], FREQUENCY_HZ) for name in names}


MITIGATIONS = {
    "retpolines": Mitigation(
        ("spectre_v2=retpoline,generic",),
        "retpoline",
        "thunks",
        "thunk",
        {f"polls at {hz} Hz": _polling_at(hz) for hz in (499, 997, 1999, 4999, 9999)}
        | _at_full_rate("loop", "ranks"),
    ),
    "return thunks": Mitigation(
        ("retbleed=unret",),
        "retbleed-unret",
        "thunks",
        "thunk",
        _at_full_rate("loop", "ranks", "ior"),
        cpu_model="EPYC",
    ),
    "KPTI": Mitigation(
        ("pti=on",),
        "pti",
        "entry-exit",
        "^syscall$|do_syscall|syscall_e|entry_",
        {"null syscalls": ("kptiprof-workload null --ops 4000000", FREQUENCY_HZ)},
    ),
}
# On the emulator's own clock, KPTI also empties a TLB, as it does on a CPU without PCID.
TIMED_KPTI = "KPTI, emulated time"
_BUILT_IN = {"null": 200_000, "stat": 30_000, "read": 60_000, "pingpong": 8000}
_TIMED = {kind: f"kptiprof-workload {kind} --ops {ops}" for kind, ops in _BUILT_IN.items()}
BOOTS = MITIGATIONS | {
    TIMED_KPTI: replace(
        MITIGATIONS["KPTI"],
        cases={name: (command, 251) for name, command in _TIMED.items()},
        accelerator="tcg",
    )
}
