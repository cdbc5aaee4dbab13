"""What --user-stacks costs, against `perf record --call-graph dwarf` at the same rate.

python -m benchmarks.user_stacks [ROUNDS [REPEAT]]

The program does nothing but write to a file in /dev/shm. All times are CPU time, and medians of
interleaved runs.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

SOURCE = Path(__file__).parents[1] / "tests/programs/writers.c"
FREQUENCY_HZ = 997
KPTIPROF = "kptiprof", "record", "-q", "--force", f"--frequency={FREQUENCY_HZ}"
PERF = "perf", "record", "-q", "--no-buildid-cache", f"--freq={FREQUENCY_HZ}", "--call-graph=dwarf"
REPORT = "kptiprof", "report", "--json"
# How each records, and how it then names the callers.
TOOLS = {
    "record": (KPTIPROF, REPORT),
    "record --user-stacks": ((*KPTIPROF, "--user-stacks"), REPORT),
    "perf record --call-graph dwarf": (PERF, ("perf", "report", "--stdio", "--no-inline", "-i")),
}
# The shell's `times` gives the program's own CPU time, whatever has started it.
_TIMED = "bash", "-c", '"$@"; times > "$0"'


def cpu_of(*command):
    """Its seconds with all its descendants', and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def seconds_in(times):
    parts = (each.rstrip("s").split("m") for each in times.read_text().split()[2:])
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in parts)


def main(folder, rounds=100_000, repeat=3):
    program, times, output = folder / "writers", folder / "times", folder / "output"
    subprocess.run(["cc", "-O2", "-fomit-frame-pointer", SOURCE, "-o", program], check=True)
    command = *_TIMED, times, program, folder / "data", str(rounds)
    figures, alone = {name: [] for name in TOOLS}, []
    for _ in range(repeat):
        cpu_of(*command)
        alone.append(seconds_in(times))
        for name, (record, report) in TOOLS.items():
            output.unlink(missing_ok=True)
            all_s, _ = cpu_of(*record, "-o", output, "--", *command)
            own_s, (report_s, text) = seconds_in(times), cpu_of(*report, output)
            figures[name].append((own_s, all_s - own_s, report_s, output.stat().st_size / 1e6))
            if "--user-stacks" in record:
                sites = [each for each in json.loads(text)["call_sites"] if "put" in each["frames"]]
                shares = (f"{s['frames'][1]} {s['share']:.1%} ({s['samples']:.0f})" for s in sites)
                print("Shares of the writes, and stacks:", ", ".join(shares), flush=True)
    print(f"\n{'':32}{'program s':>10}{'tracer s':>10}{'report s':>10}{'file MB':>10}")
    print(f"{'alone':32}{median(alone):10.2f}")
    for name, rows in figures.items():
        print(f"{name:32}" + "".join(f"{median(each):10.2f}" for each in zip(*rows, strict=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
