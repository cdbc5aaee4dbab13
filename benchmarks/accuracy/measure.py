"""Makes the recordings. Each state has a folder, and a finished one is not recorded again."""

import ctypes
import os
import random
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.accuracy.cases import CAUSES, REAL_KINDS, Kind
from kptiprof.tracer.backends.collector import LIGHT_FREQUENCY_HZ, LIGHT_SLICE_MS, TraceOptions
from kptiprof.tracer.session.recorder import record
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.system.workload import resolve_command

ROOT = Path(__file__).resolve().parents[2]
RUN_SECONDS = 0.4
UNPLANTED_OPS = 100_000
LIGHT = TraceOptions(LIGHT_FREQUENCY_HZ, LIGHT_SLICE_MS, light=True)
PR_SET_SPECULATION_CTRL = 53
PR_SPEC_DISABLE = 4


@dataclass(frozen=True)
class State:
    command: tuple[str, ...]
    competitor_share: float = 0.0
    mitigate: tuple[str, ...] = ()


def build_program(folder: Path) -> str:
    source, program = ROOT / "benchmarks/accuracy/planted.c", str(folder / "planted")
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread", "-static"]
    subprocess.run(["cc", *flags, f"-I{ROOT}/tracer/programs", source, "-o", program], check=True)
    return program


@dataclass(frozen=True)
class Lab:
    folder: Path
    pairs: int
    program: str
    trace: TraceOptions = field(default_factory=TraceOptions)
    raw: bool = False  # leaves spools, for a faster machine to pack

    def _record(self, plan: Plan, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        path = stem.with_suffix(".raw" if self.raw else ".kprof")
        record(plan, path, False, lambda *_: None, self.raw)

    def record_unplanted(self, stem: Path, frequency_hz: int) -> None:
        command = self.program, f"ops={UNPLANTED_OPS}"
        self._record(Plan(command, self.pairs, quiet=True, trace=TraceOptions(frequency_hz)), stem)

    def _op_seconds(self, *settings: str) -> float:
        """The best of a few short untraced runs."""
        times = []
        for _ in range(5):
            output = subprocess.check_output([self.program, "seconds=0.05", *settings], text=True)
            fields = dict(word.split("=") for word in output.split()[1:])
            times.append(float(fields["seconds"]) / int(fields["ops"]))
        return min(times)

    def _baseline(self, seconds: float, time_limited: bool = False) -> tuple[str, ...]:
        limit = f"seconds={seconds}" if time_limited else f"ops={int(seconds / self._op_seconds())}"
        return self.program, limit

    def record_kind(self, kind: Kind, sizes: Sequence[int]) -> None:
        if self._done(kind.name):
            return
        base = self._baseline(RUN_SECONDS, kind.time_limited)
        doubling = {name: self._doubling_dose(name) for name in kind.shares if name != "compete"}
        states = {"0": State(base)}
        for size in sizes:
            doses = [
                f"{n}={dose * kind.shares[n] * size / 100:.6g}" for n, dose in doubling.items()
            ]
            share = size / (100 + size) if "compete" in kind.shares else 0.0
            states[str(size)] = State((*base, *doses), share)
        self._interleave(kind.name, states)

    def _doubling_dose(self, name: str) -> float:
        base, trial = self._op_seconds(), CAUSES[name].trial_dose
        return trial * base / (self._op_seconds(f"{name}={trial}") - base)

    def record_real(self, mitigation: str) -> None:
        command = ("kptiprof-workload", *REAL_KINDS[mitigation])
        if not self._done(mitigation):
            states = {"off": State(command), "on": State(command, mitigate=(mitigation,))}
            self._interleave(mitigation, states)

    def record_identical(self, count: int) -> None:
        """One after the other, as a user would, so that drift between recordings counts."""
        folder = self.folder / "identical"
        folder.mkdir(exist_ok=True)
        saved = folder / "command"
        if not saved.exists():
            saved.write_text("\n".join(self._baseline(RUN_SECONDS / 2)))
        plan = Plan(
            tuple(saved.read_text().split("\n")), repeat=self.pairs, quiet=True, trace=self.trace
        )
        for index in range(count + 1):
            if not (path := folder / f"{index:03}.kprof").exists():
                record(plan, path, False, lambda *_: None)

    def _done(self, name: str) -> bool:
        return (self.folder / name / "done").exists()

    def _interleave(self, name: str, states: dict[str, State]) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        for pair in range(self.pairs):
            for label, state in random.sample(list(states.items()), len(states)):
                folder = self.folder / name / label
                with self._competitor(state.competitor_share):
                    plan = Plan(
                        state.command,
                        repeat=1,
                        mitigate=state.mitigate,
                        quiet=True,
                        trace=self.trace,
                    )
                    self._record(plan, folder / str(pair))
                    if pair == 0 and not self.raw:  # a guest's symbols are gone when it is scored
                        _perf_record(state, folder / "perf.data")
        (self.folder / name / "done").touch()

    @contextmanager
    def _competitor(self, share: float) -> Iterator[None]:
        if not share:
            yield
            return
        # With a higher priority it gets the share that it asks for.
        with subprocess.Popen([self.program, f"compete={share}"]) as process:
            try:
                os.setpriority(os.PRIO_PROCESS, process.pid, -15)
                yield
            finally:
                process.kill()


def _perf_record(state: State, output: Path) -> None:
    """At perf's default of 4 kHz, one run has nearly the samples of five of ours."""
    if shutil.which("perf"):
        command = ["perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-o", str(output), "--"]
        subprocess.run(
            [*command, *resolve_command(state.command)],
            capture_output=True,
            check=True,
            preexec_fn=lambda: _mitigate(state.mitigate),
        )


def _mitigate(names: tuple[str, ...]) -> None:
    for name in names:
        kind = {"ssbd": 0, "ibpb": 1}[name]
        ctypes.CDLL(None).prctl(PR_SET_SPECULATION_CTRL, kind, PR_SPEC_DISABLE, 0, 0)
