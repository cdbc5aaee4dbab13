"""Times `diff` and `flamegraph`: python -m benchmarks.analysis_speed [--stacks 100000 1000000]

First on the committed recordings, by turns with a bare import of pandas and pyarrow. Then on
 the synthetic ones of many_stacks.py, both as traced
recordings and as imported folded stacks. inferno-flamegraph and flamegraph.pl draw the same folded
stacks, if they are on the PATH; the second only up to 100,000, since it needs minutes for more.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
KPTIPROF = [sys.executable, "-m", "kptiprof.cli.main"]
PAIRS = {
    "examples/kpti": [ROOT / "examples/kpti" / f"{name}.kprof" for name in ("off", "on")],
    "IOR, one node": [DATA / "ior-1m.kprof", DATA / "ior-4k.kprof"],
    "IOR, three clients": [DATA / "cluster-base.kprof", DATA / "cluster-slow-n2.kprof"],
} | {
    f"examples/lustre, {pair}": [ROOT / f"examples/lustre/{pair}-{n}.kprof" for n in ("off", "on")]
    for pair in ("ior", "mdtest", "servers")
}
IMPORTING = [sys.executable, "-c", "import pandas, pyarrow"]
RIVALS = {"inferno-flamegraph": sys.maxsize, "flamegraph.pl": 100_000}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU s, {self.mib:.0f} MiB"


def measure(*command: str | Path) -> Cost:
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read().decode()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compile_sources() -> None:
    """As installing does."""
    for folder in ("analysis", "cli", "probes", "tracer"):
        compileall.compile_dir(ROOT / folder, quiet=1)


def beside(peer: Sequence[str | Path], command: Sequence[str | Path], rounds: int) -> str:
    """Cells of a table: the median cost of each, and the median ratio of neighbouring runs."""
    pairs = [(measure(*command), measure(*peer)) for _ in range(rounds)]
    own, other = (
        Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*pairs, strict=True)
    )
    return f"{own} | {other} | {median(a.seconds / b.seconds for a, b in pairs):.1f}x"


def make_side(folder: Path, size: int, seed: int) -> None:
    from benchmarks.many_stacks import with_many_stacks, write_folded
    from kptiprof.tracer.recording.archive import read_recording, write_recording

    recording = with_many_stacks(read_recording(DATA / "ior-4k.kprof"), size, seed)
    recording.manifest.label = recording.manifest.created = f"synthetic {seed}"
    write_recording(recording, folder / f"traced-{size}-{seed}.kprof", force=True)
    write_folded(recording, folder / f"{size}-{seed}.folded")


def costs_of(folder: Path, size: int) -> dict[str, Cost]:
    # In other processes, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        list(pool.map(make_side, [folder] * 2, [size] * 2, (1, 2)))
    costs = {}
    for seed in (1, 2):
        folded, output = folder / f"{size}-{seed}.folded", folder / f"imported-{size}-{seed}.kprof"
        costs["`import` of folded stacks"] = measure(
            *KPTIPROF, "import", folded, "--force", "-o", output
        )
    for kind in ("traced", "imported"):
        sides = [folder / f"{kind}-{size}-{seed}.kprof" for seed in (1, 2)]
        costs[f"`diff`, {kind}"] = measure(*KPTIPROF, "diff", *sides)
        costs[f"`flamegraph`, {kind}"] = measure(*KPTIPROF, "flamegraph", sides[1], "-o", "-")
    for rival, most in RIVALS.items():
        if shutil.which(rival) and size <= most:
            costs[rival] = measure(rival, folded)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--stacks", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, help="a folder for the synthetic input")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    compile_sources()
    print("| `diff` of | Median | Importing pandas and pyarrow | Ratio |\n" + "| --- " * 4 + "|")
    for name, sides in PAIRS.items():
        cells = beside(IMPORTING, [*KPTIPROF, "diff", *sides], options.rounds)
        print(f"| {name} | {cells} |", flush=True)
    if not options.stacks:
        return
    with tempfile.TemporaryDirectory() as scratch:
        columns = [costs_of(options.keep or Path(scratch), size) for size in options.stacks]
    print("\n| Stacks a side | " + "".join(f"{size:,} | " for size in options.stacks).rstrip())
    print("| --- " * (len(columns) + 1) + "|")
    for name in dict.fromkeys(name for column in columns for name in column):
        print(f"| {name} | " + " | ".join(str(column.get(name, "")) for column in columns) + " |")


if __name__ == "__main__":
    main()
