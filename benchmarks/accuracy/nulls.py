"""Comparisons with no mitigation at work, although the second side's state says that one is.

The runs are real. The state is edited in memory, so that there is a mitigation to blame wrongly.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import cycle
from pathlib import Path

from benchmarks.accuracy.cases import LOOP
from benchmarks.accuracy.lab import Lab, busy_loop
from benchmarks.tables import print_table
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.runs.sides import Side, load_side

_OPS = 100_000
_PAIRS = 4
_FLAWS = "/sys/devices/system/cpu/vulnerabilities/"
# A file of the state, and its text on each side.
_CLAIMS = (
    (_FLAWS + "meltdown", "Vulnerable", "Mitigation: PTI"),
    (_FLAWS + "spec_store_bypass", "Vulnerable", "Mitigation: Speculative Store Bypass disabled"),
    (_FLAWS + "spectre_v2", "Vulnerable", "Mitigation: Retpolines"),
    ("microcode", "0x1 2\n", "0x2 2\n"),
)
KINDS = ("identical", "drifting", "more work", "a cold run")
# The workload's command is the same in all, so the environment holds what differs.
_SCRIPT = f"""\
if [ -n "$COLD" ] && [ -s "$COLD" ]; then : >"$COLD"; REPEATS=3; fi
exec {LOOP} ops={_OPS} repeats=${{REPEATS:-1}}"""


def record_nulls(lab: Lab, folder: Path, count: int) -> None:
    """One after the other, as a user would, so that the machine's own drift counts too."""
    for index in range(count):
        for kind in ("base", *KINDS):
            if (folder / kind / f"{index}.kprof").exists():
                continue
            # A neighbour on the next CPU, which may share the core, or on the same one.
            neighbour = busy_loop(*[(0.95, 1), (0.08, 0)][index % 2])
            with (
                neighbour if kind == "drifting" else nullcontext(),
                tempfile.NamedTemporaryFile(buffering=0) as cold,
            ):
                cold.write(b"cold")
                os.environ["COLD"] = cold.name * (kind == "a cold run")
                os.environ["REPEATS"] = str((1.05, 1.15, 1.5, 4)[index % 4]) * (kind == "more work")
                lab.record(["sh", "-c", _SCRIPT], folder / kind / str(index), _PAIRS)


def _claiming(path: Path, name: str, text: str) -> Side:
    side = load_side(path)
    for run, hosts in zip(side.recordings[0].manifest.runs, side.recordings[0].hosts, strict=True):
        run.task_status = {}
        hosts[0].before[name] = hosts[0].after[name] = text
    return side


def comparisons(folder: Path, kind: str, count: int) -> Iterator[Comparison]:
    claims = cycle((*_CLAIMS, _CLAIMS[0]))  # five, so that each meets every amount of work
    for index, (name, off, on) in zip(range(count), claims, strict=False):
        base, new = (folder / each / f"{index}.kprof" for each in ("base", kind))
        yield compare(_claiming(base, name, off), _claiming(new, name, on))


def print_nulls(folder: Path, count: int) -> None:
    rows = []
    for kind in KINDS:
        verdicts = [each.verdict for each in comparisons(folder, kind, count)]
        counts = (
            sum(each.throughput == "changed" for each in verdicts),
            sum(bool(each.findings) for each in verdicts),
            sum(bool(each.mitigations) for each in verdicts),
        )
        rows.append([kind.capitalize(), *(f"{each}/{count}" for each in counts)])
    print_table(["Second side", "Throughput changed", "Has a finding", "Names a mitigation"], rows)
