"""Makes the recordings in guests on the instruction clock. Run as a program, it is their half."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy import peers
from benchmarks.accuracy.cases import (
    BOOTS,
    CAUSES,
    FREQUENCY_HZ,
    ROOT,
    SIZES_PCT,
    TIMED_KPTI,
    WORKLOADS,
    causes_for,
)
from benchmarks.accuracy.lab import IN_GUEST, Lab, State, base_of, doses
from benchmarks.open_mpi import ONE_RANK
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.system.bundled import LAUNCHER, bundled

OFF, ON = "off", "on"
PAIRS = 3
# The collector shares the guest's one CPU, and what it spends goes with slices and map sizes.
_SLICE_MS, _MAP_ENTRIES = 20, 2048
_LIMIT_S = 4 * 3600
_LOADER = "/lib64/ld-linux-x86-64.so.2"


def base_name(cause: str) -> str:
    return f"base for {cause}" if CAUSES[cause].least_dose else "base"


def is_installed(command: str) -> bool:
    return command.startswith("kptiprof-") or bool(shutil.which(command.split()[0]))


def record_planted(folder: Path, workload: str) -> None:
    _boot(folder / workload, workload)


def record_mitigation(folder: Path, name: str) -> None:
    mitigation = BOOTS[name]
    for state, words in ((OFF, ()), (ON, mitigation.parameters)):
        _boot(folder / name / state, name, words, mitigation.cpu_model, mitigation.accelerator)


def _boot(
    folder: Path,
    job: str,
    words: tuple[str, ...] = (),
    cpu_model: str | None = None,
    accelerator: str = "icount",
) -> None:
    """The large libraries are loaded here alone, since the guest would take minutes over them."""
    from kptiprof.tracer.capture.packing import pack
    from kptiprof.tracer.capture.spool import Spool
    from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
    from kptiprof.tracer.recording.archive import write_recording
    from kptiprof.tracer.sweep.states import make_state

    folder.mkdir(parents=True, exist_ok=True)
    # At one address, one list of symbols serves perf for two boots.
    parameters = (*make_state((job, [OFF, *words]), boots=True).parameters, "nokaslr")
    kernel = fetched_kernel("6.1")
    guest = Guest(
        kernel, parameters, accelerator, cpu_model, 1, writable=(folder,), timeout_s=_LIMIT_S
    )
    command = [sys.executable, "-m", __name__, folder, job]
    settings = {**ONE_RANK, "TMPDIR": "/dev/shm", IN_GUEST: "1"}
    is_done = (folder / peers.WINDOWS).exists()
    if not is_done and run_in_guest(guest, command, ROOT, settings, follow=sys.stderr.write).status:
        sys.exit("The guest could not make its recordings.")
    for spool in list(folder.glob("*/*.raw")):
        write_recording(pack(Spool(spool)), spool.with_suffix(".kprof"), force=True)
        shutil.rmtree(spool)


def _copy_up_links(path: Path) -> None:
    """The host is asked for a link's target every time, even where the target is in memory."""
    for step in (*path.parents, path):
        if step.is_symlink():
            os.utime(step, follow_symlinks=False)
            _copy_up_links(step.parent / step.readlink())


def _bring_into_memory(command: str) -> None:
    """Each opening of one of the host's files would put the host's delay on the clock."""
    with State(command).entered() as words:
        trace = ["strace", "-fqqz", "--seccomp-bpf", "-e", "trace=openat,execve", *words]
        calls = subprocess.run(trace, capture_output=True, text=True, check=True).stderr
    names = {*re.findall(r'"(/(?:usr|lib|etc)[^"]*)", O_', calls), *words[:1], _LOADER}
    names |= {*re.findall(r'execve\("([^"]*)"', calls), str(bundled(LAUNCHER))}
    names |= set(re.findall(r'"([^"]*\.so)"', calls))
    for name in names:
        _copy_up_links(Path(name).absolute())
        path = Path(name).resolve()
        if path.is_file():
            path.touch()  # the overlay copies it up
        elif path.is_dir() and not path.is_mount():
            copy = shutil.copytree(path, tempfile.mkdtemp(dir="/dev/shm"), dirs_exist_ok=True)
            subprocess.run(["mount", "--bind", copy, path], check=True)
    # The recorder's own first pair opens more of them.
    with State(command).entered() as words, tempfile.TemporaryDirectory() as scratch:
        _lab(FREQUENCY_HZ // 10).record(words, Path(scratch) / "warm-up", 1)


def _lab(frequency_hz: int) -> Lab:
    slice_ms = _SLICE_MS if frequency_hz > 400 else 100
    trace = TraceOptions(frequency_hz, slice_ms, map_entries=_MAP_ENTRIES)
    return Lab(PAIRS, trace, in_guest=True)


def _plant(folder: Path, workload: str) -> None:
    command = WORKLOADS[workload]
    _bring_into_memory(command)
    states = {}
    for cause in causes_for(workload):
        states[base_name(cause)] = base_of(command, cause)
        for size, dose in zip(SIZES_PCT, doses(command, cause, SIZES_PCT, 1), strict=True):
            states[f"{cause}-{size}"] = State(command, cause, dose)
    _lab(FREQUENCY_HZ).record_each(folder, states)


def _record_cases(folder: Path, mitigation: str) -> None:
    cases = {n: case for n, case in BOOTS[mitigation].cases.items() if is_installed(case[0])}
    for command in dict.fromkeys(command for command, _ in cases.values()):
        _bring_into_memory(command)
    for name, (command, frequency_hz) in cases.items():
        _lab(frequency_hz).record_state(folder / name, State(command), PAIRS)
    states = {name: State(command) for name, (command, _) in cases.items()}
    if mitigation == TIMED_KPTI:
        (folder / peers.WINDOWS).write_text("{}")
        return
    _lab(FREQUENCY_HZ).profile(folder, states)


if __name__ == "__main__":
    os.chdir("/dev/shm")
    os.nice(-19)  # the kernel's own chores then wait for the gaps between runs
    (_plant if sys.argv[2] in WORKLOADS else _record_cases)(Path(sys.argv[1]), sys.argv[2])
