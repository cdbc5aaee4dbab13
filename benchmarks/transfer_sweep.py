"""IOR from 4 KiB to 4 MiB transfers under pti=off and pti=on, in emulated guests.

    python -m benchmarks.transfer_sweep OUT [--boots 1] [--repeat 3]

Needs `ior` (with Open MPI) on PATH and the kernels of scripts/fetch-kernels. One rank writes and
reads a file in the guest's tmpfs. Boots that OUT already holds are kept, so it can be resumed.
"""

import argparse
import os
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.open_mpi import ONE_RANK
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
from kptiprof.tracer.recording.archive import write_recording

# Each size moves enough for its phases to last several slices under emulation.
BLOCKS = {"4k": "48m", "16k": "96m", "64k": "160m", "256k": "192m", "1m": "192m", "4m": "192m"}
STATES = ("off", "on")


def record_boot(target: Path, state: str, repeat: int) -> None:
    """All the sizes are tests of one IOR script, as MPI takes seconds to start under emulation."""
    tests = (f"transferSize={size}\nblockSize={block}\nRUN\n" for size, block in BLOCKS.items())
    commands = [
        # The host backs the guest's memory on first use, which would slow the first run.
        "dd if=/dev/zero of=/dev/shm/warm bs=1M count=768 status=none; rm /dev/shm/warm",
        f"kptiprof record -q --raw --repeat {repeat} --frequency 250 --slice-ms 25 "
        f"--label pti={state} -o raw -- ior -w -r -o /dev/shm/ior -f sweep.ior",
    ]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "sweep.ior").write_text(f"IOR START\n{''.join(tests)}IOR STOP\n")
        kernel = fetched_kernel("6.1")
        guest = Guest(kernel, (f"pti={state}",), "tcg", writable=(work,), timeout_s=1800)
        environment = {"PATH": os.environ["PATH"], **ONE_RANK}
        result = run_in_guest(guest, ["sh", "-ec", "\n".join(commands)], work, environment)
        if result.status:
            sys.exit(f"The guest failed with status {result.status}:\n{result.stderr}")
        target.parent.mkdir(parents=True, exist_ok=True)
        write_recording(pack(Spool(work / "raw")), target)


def print_table(out: Path) -> None:
    comparison = compare(*(load_side(out / state) for state in STATES))
    print("| Phase | Crossings/s | Measured loss | Predicted loss | Mostly |")
    print("| --- | ---: | ---: | ---: | --- |")
    for access, (test, size) in product(("write", "read"), enumerate(BLOCKS)):
        loss = comparison.phase(f"{access} (test {test})").loss
        cells = [
            f"{access} {size}",
            f"{loss.crossings_per_second or 0:,.0f}",
            with_interval(loss.measured_pct, loss.measured_ci_pct),
            with_interval(loss.predicted_pct, loss.predicted_ci_pct),
            loss.largest_bucket or "",
        ]
        print(f"| {' | '.join(cells)} |")
    if fit := comparison.crossing_fit:
        print(f"\n{fit.text}")


def with_interval(pct: float | None, ends: tuple[float, float] | None) -> str:
    if pct is None:
        return "no ledger"
    return f"{pct:.0f}%" + (f" ({ends[0]:.0f} to {ends[1]:.0f})" if ends else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--boots", type=int, default=1, help="of each state")
    parser.add_argument("--repeat", type=int, default=3, help="pairs of runs in each boot")
    parser.add_argument("--state", choices=STATES, help="record only this one, and do not compare")
    options = parser.parse_args()
    if not shutil.which("ior"):
        sys.exit("ior is not on PATH. Build IOR with Open MPI, and add its folder.")
    for boot in range(options.boots):
        for state in [options.state] if options.state else STATES[:: -1 if boot % 2 else 1]:
            target = options.out / state / f"boot-{boot + 1}.kprof"
            if not target.exists():
                print(f"boot {boot + 1} of {options.boots}, pti={state}", file=sys.stderr)
                record_boot(target, state, options.repeat)
    if not options.state:
        print_table(options.out)


if __name__ == "__main__":
    main()
