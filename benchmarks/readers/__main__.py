"""Shows that each reader's time and memory grow in proportion to its input, at ten times the usual
size, and that it refuses quickly past its limit.

Run from the project's root: python -m benchmarks.readers [FAMILY | FAMILY/CASE ...]
"""

import importlib
import multiprocessing
import pkgutil
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.readers.case import Case
from kptiprof.tracer.errors import KptiprofError

FAMILIES = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent / "families")])]
# Ten times the input may cost this many times as much. A quadratic reader would take 100.
TARGET = 20
# Less than these is noise.
LEAST_SECONDS, LEAST_MIB = 0.02, 4
# A refusal may take this share of the time that reading so much would, or this long.
REFUSAL_SHARE, REFUSAL_SECONDS = 0.1, 1.0


def cases_of(family: str) -> dict[str, Case]:
    module = importlib.import_module(f"benchmarks.readers.families.{family}")
    return {case.name: case for case in module.CASES}


def apart(work: Callable, *arguments):
    """In a process of its own, whose peak memory owes nothing to earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def write(family: str, name: str, path: Path, size: int) -> None:
    case = cases_of(family)[name]
    is_too_large = case.limit and size > case.limit
    ((is_too_large and case.write_too_large) or case.write)(path, size)


def read(family: str, name: str, path: Path, small: Path) -> tuple[float, float, str]:
    """The CPU seconds, the growth of the peak in MiB, and the refusal if there is one."""
    case, refusal = cases_of(family)[name], ""
    case.read(small)  # loads the libraries
    peak, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    try:
        case.read(path)
    except KptiprofError as error:
        refusal = error.problem
    seconds = time.process_time() - began
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024, refusal


def measure(family: str, case: Case, size: int) -> tuple[float, float, str]:
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "input"), Path(folder, "small")
        apart(write, family, case.name, small, max(1, case.usual // 100))
        apart(write, family, case.name, path, size)
        return apart(read, family, case.name, path, small)


def report(family: str, case: Case) -> bool:
    usual, large = (measure(family, case, size) for size in (case.usual, 10 * case.usual))
    slower, larger = large[0] / max(usual[0], LEAST_SECONDS), large[1] / max(usual[1], LEAST_MIB)
    faults = [f"refused: {each[2]}" for each in (usual, large) if each[2]]
    faults += ["out of proportion"] * (max(slower, larger) > TARGET)
    row = (
        f"{f'{family}/{case.name}':<32}{f'{case.usual:,} {case.unit}':>15}"
        f"{usual[0]:>7.2f}{large[0]:>7.2f}{slower:>6.1f}{usual[1]:>7.0f}{large[1]:>7.0f}{larger:>6.1f}"
    )
    if case.limit:
        seconds, _, refusal = measure(family, case, case.limit + 1)
        reading = large[0] * case.limit / (10 * case.usual)
        faults += ["not refused"] * (not refusal)
        faults += ["refused slowly"] * (seconds > max(REFUSAL_SHARE * reading, REFUSAL_SECONDS))
        row += f"{case.limit:>15,}{seconds:>10.2f}"
    print(row, *faults, sep="  ", flush=True)
    return not faults


def main() -> int:
    print(
        f"{'input':<32}{'usual size':>15}{'CPU s':>7}{'x10':>7}{'ratio':>6}"
        f"{'MiB':>7}{'x10':>7}{'ratio':>6}{'limit':>15}{'refusal s':>10}"
    )
    outcomes = []
    for wanted in sys.argv[1:] or FAMILIES:
        family, _, only = wanted.partition("/")
        cases = cases_of(family).values() if family in FAMILIES else []
        chosen = [case for case in cases if only in ("", case.name)]
        if not chosen:
            sys.exit(f"There is no case {wanted}. The families are {', '.join(FAMILIES)}.")
        outcomes += [report(family, case) for case in chosen]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
