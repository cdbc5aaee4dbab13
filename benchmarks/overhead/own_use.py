"""What kptiprof itself takes: the time to start, and the collector's memory and CPU."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.overhead.tracers import KPTIPROF
from kptiprof.tracer.system.bundled import COLLECTOR, bundled

_TRIES = 7
_STRETCHES = 3


def seconds_to_help() -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([*KPTIPROF, "--help"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    return median(once() for _ in range(_TRIES))


def seconds_to_start() -> float:
    def once() -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = [*KPTIPROF, "record", "-o", f"{folder}/a.kprof", "--", "date", "+%s.%N"]
            started = time.time()
            return float(subprocess.check_output(command, stderr=subprocess.DEVNULL)) - started

    return median(once() for _ in range(_TRIES))


def collector_use(loops: str, seconds: float) -> list[tuple[float, float]]:
    """Peak resident MB so far, and the share of a core, for each third of a run of 64 threads."""
    with subprocess.Popen([loops, "threads", str(seconds + 1)], stdout=subprocess.DEVNULL) as crowd:
        command = [bundled(COLLECTOR), "--watch-stdin", f"--pid={crowd.pid}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as own:
            time.sleep(1)
            readings = []
            for _ in range(_STRETCHES):
                before = _cpu_seconds(own.pid)
                time.sleep(seconds / _STRETCHES)
                peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{own.pid}/status").read_text())
                share = (_cpu_seconds(own.pid) - before) / (seconds / _STRETCHES)
                readings.append((int(peak[1]) / 1000, share))
    return readings


def _cpu_seconds(pid: int) -> float:
    tasks = os.scandir(f"/proc/{pid}/task")
    return sum(int(Path(task.path, "schedstat").read_text().split()[0]) for task in tasks) / 1e9
