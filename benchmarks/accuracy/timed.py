"""The checks on this machine's own clock, with all its noise."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.accuracy.cases import CAUSES, LOOP
from benchmarks.accuracy.lab import Lab, State, base_of, doses
from benchmarks.accuracy.score import Score, score
from benchmarks.tables import print_table
from kptiprof.analysis.results.sweep.costs import load_sweep

SIZE_PCT = 3
PAIRS = 8
_COMMAND = f"{LOOP} ops=420000"
_SWEEPS = {"ssbd": "stat --path /usr/share/../share/../lib", "ibpb": "pingpong"}


def score_tries(lab: Lab, folder: Path, tries: int) -> list[Score]:
    """Each try is one cause, and a recording of its own for each side."""
    scores, names = [], list(CAUSES)
    for at in range(tries):
        cause, place = names[at % len(names)], folder / str(at)
        if not (place / "seconds").exists():
            dose = doses(f"{LOOP} ops=50000", cause, [SIZE_PCT], tries=5, boost=20)[0]
            start = time.monotonic()
            lab.interleave(
                place, {"base": base_of(_COMMAND, cause), "new": State(_COMMAND, cause, dose)}
            )
            (place / "seconds").write_text(str(time.monotonic() - start))
        scores.append(
            score(place / "base", place / "new", CAUSES[cause], ("loop", cause), SIZE_PCT)
        )
    return scores


def longest_try_s(folder: Path) -> float:
    return max(float(path.read_text()) for path in folder.glob("*/seconds"))


def print_sweeps(folder: Path, tries: int) -> None:
    """Real mitigations, where the CPU can switch them per task."""
    rows = []
    folder.mkdir(exist_ok=True)
    for name, workload in _SWEEPS.items():
        for place in (folder / f"{name}-{at}" for at in range(tries)):
            words = f"sweep -q --states off,{name} --until 1 --time-limit 60 -o {place} --"
            words += f" kptiprof-workload {workload} --pin --seconds 0.5"
            command = [sys.executable, "-m", "kptiprof.cli.main", *words.split()]
            if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                print(f"{name} is left out.", file=sys.stderr)
                break
            state = load_sweep(place).states[0]
            verdict, figure = state.verdict, state.figures[0]
            loss = f"{figure.loss_pct:.1f}% ({' to '.join(f'{e:.1f}' for e in figure.loss_ci_pct)})"
            first = verdict.findings[0].bucket if verdict.findings else "none"
            named = ", ".join(verdict.mitigations) or "none"
            rows.append([name, str(figure.new_runs), loss, first, verdict.place or "none", named])
    print_table(["State", "Rounds", "Loss", "First finding", "Place", "Named"], rows)
