"""python -m benchmarks.advice FOLDER

Records six workloads without and with mitigations, in guests on the instruction clock. Then it
follows each piece of advice that `diff` gives, in a new boot, and prints a table of the gains.
What FOLDER holds already is not measured again. Exits with 1 if a gain is outside its interval.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.accuracy.cases import ROOT
from benchmarks.advice import cases
from benchmarks.advice.cases import PROGRAM, STATES, WORKLOADS, command_of
from kptiprof.analysis.render.documents.diff import AdviceDoc, diff_document
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.sweep.states import OFF, make_state

_BUILT = ROOT / "build/advice/requests"
_REPEATS = 3
_COUNTS = {"newfstatat": "stats", "getppid": "pids"}


def build() -> None:
    _BUILT.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-O2", "-static", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE"]
    flags += [f"-I{ROOT}/{folder}" for folder in ("tracer/programs", "benchmarks/accuracy")]
    subprocess.run(["cc", *flags, Path(__file__).with_name("requests.c"), "-o", _BUILT], check=True)


def guest_of(cpu_model: str | None, words: Sequence[str]) -> Guest:
    parameters = make_state(("state", [OFF, *words]), boots=True).parameters
    return Guest(fetched_kernel("6.1"), parameters, "icount", cpu_model, 1, timeout_s=3600)


def run(guest: Guest, command: Sequence[str | Path]) -> str:
    result = run_in_guest(guest, command, ROOT, {"TMPDIR": "/dev/shm"})
    if result.status:
        sys.exit(result.stderr)
    return result.stdout


def record(guest: Guest, folder: Path, names: Sequence[str]) -> None:
    if names := [name for name in names if not (folder / f"{name}.kprof").exists()]:
        for spool in folder.glob("*.raw"):
            shutil.rmtree(spool)
        folder.mkdir(parents=True, exist_ok=True)
        run(
            replace(guest, writable=(folder,)),
            [sys.executable, "-m", cases.__name__, _BUILT, folder, *names],
        )
        for spool in list(folder.glob("*.raw")):
            write_recording(pack(Spool(spool)), spool.with_suffix(".kprof"))
            shutil.rmtree(spool)


def seconds(guest: Guest, commands: list[list[str]], folder: Path) -> list[float]:
    """Of each command, in a new boot with nothing traced."""
    path = folder / "followed.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    keys = {shlex.join([*guest.parameters, "--", *each]): each for each in commands}
    if missing := [key for key in keys if key not in known]:
        lines = [f"nice -n -19 {shlex.join(keys[key])}" for key in missing for _ in range(_REPEATS)]
        script = " && ".join([shlex.join(["cp", str(_BUILT), PROGRAM]), *lines])
        times = map(float, re.findall(r"seconds=(\S+)", run(guest, ["sh", "-c", script])))
        known |= {key: median(islice(times, _REPEATS)) for key in missing}
        path.write_text(json.dumps(known))
    return [known[key] for key in keys]


def followed(advice: AdviceDoc, guest: Guest, settings: dict[str, int]) -> tuple[Guest, list[str]]:
    kept = (word for word in guest.parameters if word not in advice.remove_parameters)
    if advice.factor and advice.request_bytes:
        settings = settings | {"size": round(advice.request_bytes) * advice.factor}
    elif advice.factor and advice.syscall:
        count = _COUNTS[advice.syscall]
        settings = settings | {count: settings[count] // advice.factor}
    parameters = tuple(sorted([*kept, *advice.add_parameters]))
    return replace(guest, parameters=parameters), command_of(settings)


def trials(state: str, folder: Path) -> Iterator[tuple[str, AdviceDoc, float]]:
    """Each workload's advice, with the percentage of the time that it saved."""
    cpu_model, words, names = STATES[state]
    guest = guest_of(cpu_model, words)
    record(guest_of(cpu_model, ()), folder / "off", names)
    record(guest, folder / "on", names)
    boots = defaultdict(list)
    for name in names:
        off, on = (load_side(folder / side / f"{name}.kprof") for side in ("off", "on"))
        before_s = median(each.results[0].phases[0].seconds for each in on.plain)
        for advice in diff_document(compare(off, on)).advice:
            boot, command = followed(advice, guest, WORKLOADS[name])
            boots[boot].append((command, name, advice, before_s))
    for boot, own in boots.items():
        after = seconds(boot, [command for command, *_ in own], folder)
        for (_, name, advice, before_s), after_s in zip(own, after, strict=True):
            yield name, advice, 100 * (1 - after_s / before_s)


def main(folder: Path) -> int:
    build()
    print(
        "| Mitigations | Workload | Advice | Expected | Interval | Saved |\n" + "| --- " * 6 + "|"
    )
    inside = []
    for state in STATES:
        for name, advice, saved_pct in trials(state, folder.resolve() / state):
            low, high = advice.ci_pct or (0.0, 0.0)
            inside.append(low <= saved_pct <= high)
            what = " ".join(advice.add_parameters) or advice.kind
            print(
                f"| {state} | {name} | {what} | {advice.gain_pct:.2f}% | {low:.2f}% to {high:.2f}% "
                f"| {saved_pct:.2f}%{'' if inside[-1] else ', outside'} |",
                flush=True,
            )
    print(f"\n{sum(inside)} of {len(inside)} gains were inside their intervals.")
    return 0 if inside and all(inside) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
