"""Makes the recordings. Each state has a folder, and a finished one is not recorded again."""

import os
import random
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.accuracy import peers
from benchmarks.accuracy.cases import CAUSES, LOOP, PROGRAMS, ROOT
from kptiprof.analysis.benchmarks import read_results
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.session.recorder import record
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.system.workload import resolve_command

IN_GUEST = "ACCURACY_IN_GUEST"
# On one CPU, what the kernel has left to do after a run would fall into the next.
_SETTLE = "sleep 0.2"
_LIBRARY = PROGRAMS / "planted.so"


def build_programs() -> None:
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", f"-I{ROOT}/tracer/programs"]
    for target, own in ((Path(LOOP), []), (_LIBRARY, ["-shared", "-fPIC", "-pthread"])):
        source = Path(__file__).with_name(f"{target.stem}.c")
        if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
            subprocess.run(["cc", *flags, *own, source, "-o", target], check=True)


@contextmanager
def busy_loop(share: float, cpu: int = 0, idle: bool = False) -> Iterator[None]:
    """With a higher priority it gets the share that it asks for."""
    with subprocess.Popen([LOOP, f"busy={share}", f"cpu={cpu}"]) as process:
        try:
            os.setpriority(os.PRIO_PROCESS, process.pid, -20)
            if idle:
                os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
            yield
        finally:
            process.kill()


@dataclass(frozen=True)
class State:
    """The dose is in the environment, so that the command gives nothing away."""

    command: str
    cause: str = ""
    dose: float = 0.0

    @contextmanager
    def entered(self) -> Iterator[list[str]]:
        command = ["env", f"LD_PRELOAD={_LIBRARY}", *resolve_command(shlex.split(self.command))]
        if self.cause == "compete":
            with busy_loop(self.dose):
                yield command
            return
        os.environ[f"planted_{self.cause}"] = f"{self.dose:.9f}"
        # While a guest idles, its clock follows the host's, and a sleep is no longer exact.
        stays_busy = os.environ.get(IN_GUEST) and self.cause in ("sleep", "lock")
        try:
            with busy_loop(1, idle=True) if stays_busy else nullcontext():
                yield command
        finally:
            del os.environ[f"planted_{self.cause}"]

    def seconds(self, tries: int) -> float:
        """Those that the benchmark timed itself, where it says."""
        times = []
        with self.entered() as command:
            for _ in range(tries):
                start = time.monotonic()
                output = subprocess.check_output(command, text=True)
                wall_s = time.monotonic() - start
                phases = [each for result in read_results(output) for each in result.phases]
                times.append(sum(phase.seconds or 0.0 for phase in phases) or wall_s)
        return min(times)


def doses(
    command: str, cause: str, sizes_pct: Sequence[float], tries: int, boost: int = 1
) -> list[float]:
    """Those that slow the command by so much. `boost` lifts the trial dose out of the noise."""
    least, trial = CAUSES[cause].least_dose, CAUSES[cause].trial_dose * boost
    if cause == "compete":
        return [size / (100 + size) for size in sizes_pct]
    base_s = base_of(command, cause).seconds(tries)
    per_s = (trial - least) / (State(command, cause, trial).seconds(tries) - base_s)
    return [least + base_s * size / 100 * per_s for size in sizes_pct]


def base_of(command: str, cause: str) -> State:
    least = CAUSES[cause].least_dose
    return State(command, cause, least) if least else State(command)


@dataclass(frozen=True)
class Lab:
    pairs: int
    trace: TraceOptions = field(default_factory=TraceOptions)
    in_guest: bool = False  # leaves spools, for the faster host to pack

    def record(self, command: Sequence[str], stem: Path, pairs: int) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        prepare = _SETTLE if self.in_guest else None
        plan = Plan(tuple(command), pairs, prepare, quiet=True, trace=self.trace)
        path = stem.with_suffix(".raw" if self.in_guest else ".kprof")
        record(plan, path, False, lambda *_: None, self.in_guest)

    def record_state(self, folder: Path, state: State, pairs: int) -> None:
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            with state.entered() as command:
                self.record(command, folder / "runs", pairs)
            (folder / "done").touch()

    def record_each(self, folder: Path, states: dict[str, State]) -> None:
        """One state after another, which suits only a clock that does not drift.

        Most of the others are compared with the one that has no cause, so it gets twice the runs.
        """
        for name, state in states.items():
            self.record_state(folder / name, state, self.pairs * (1 if state.cause else 2))
        self.profile(folder, states)

    def interleave(self, folder: Path, states: dict[str, State]) -> None:
        if not (folder / peers.WINDOWS).exists():
            shutil.rmtree(folder, ignore_errors=True)
            for pair in range(self.pairs):
                for name, state in random.sample(list(states.items()), len(states)):
                    with state.entered() as command:
                        self.record(command, folder / name / str(pair), 1)
            self.profile(folder, states)

    def profile(self, folder: Path, states: dict[str, State]) -> None:
        """In one run, perf takes as many samples as there are in all of ours."""
        runs = {name: partial(state.seconds, 1) for name, state in states.items()}
        peers.profile(folder, runs, self.trace.frequency_hz * self.pairs)
