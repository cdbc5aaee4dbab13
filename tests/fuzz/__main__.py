"""Fuzzes each parser on its own, one after another, under caps on time and memory.

Run from the project's root, after `pip install atheris`:
python -m tests.fuzz [FAMILY | FAMILY/TARGET ...]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz.target import FAMILIES, Target, targets_of
from tests.support import ROOT

SECONDS_AN_INPUT = 10
MOST_MIB = 1024
# Holds the inputs that reached new code, for the next time, and those that failed.
KEPT = ROOT / "build/fuzz"


def chosen(names: list[str]) -> list[tuple[str, Target]]:
    found = []
    for name in names or FAMILIES:
        family, _, only = name.partition("/")
        known = targets_of(family) if family in FAMILIES else []
        targets = [(family, each) for each in known if only in ("", each.name)]
        if not targets:
            sys.exit(f"There is no target {name}. --list names them.")
        found += targets
    return found


def fuzz(family: str, target: Target, runs: int, seed: int) -> bool:
    folder = KEPT / family / target.name
    (folder / "inputs").mkdir(parents=True, exist_ok=True)
    command = [
        *(sys.executable, "-m", "tests.fuzz.engine", family, target.name, folder / "inputs"),
        *(f"-runs={runs}", f"-seed={seed}", f"-timeout={SECONDS_AN_INPUT}"),
        *(f"-rss_limit_mb={MOST_MIB}", f"-artifact_prefix={folder}/", "-print_final_stats=1"),
    ]
    with (folder / "log").open("wb") as log, tempfile.TemporaryDirectory() as scratch:
        child = subprocess.Popen(
            command, stdout=log, stderr=log, env=os.environ | {"TMPDIR": scratch}
        )
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    said = (folder / "log").read_text(errors="replace")
    done, edges = (
        int([0, *re.findall(form, said)][-1]) for form in (r"executed_units: (\d+)", r"cov: (\d+)")
    )
    passed = not child.returncode and done >= runs
    print(
        f"{f'{family}/{target.name}':<32}{done:>11,}{edges:>7}"
        f"{usage.ru_utime + usage.ru_stime:>7.0f}{usage.ru_maxrss / 1024:>6.0f}  "
        f"{'passed' if passed else f'FAILED: see {folder}/log'}",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAMILY[/TARGET]")
    parser.add_argument("--runs", type=int, default=100_000, help="executions of each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--list", action="store_true", help="only name the targets")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="only parse this input")
    options = parser.parse_args()
    targets = chosen(options.names)
    if options.list:
        print(*(f"{family}/{target.name}" for family, target in targets), sep="\n")
        return 0
    if options.replay:
        for _, target in targets:
            target.run(options.replay.read_bytes())
        return 0
    os.nice(10)
    print(f"{'target':<32}{'executions':>11}{'edges':>7}{'CPU s':>7}{'MiB':>6}", flush=True)
    outcomes = [fuzz(family, target, options.runs, options.seed) for family, target in targets]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
