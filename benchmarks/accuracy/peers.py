"""What `perf diff` makes of the same states."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

WINDOWS = "perf-windows.json"
_THREADS = "loop,fio,ior,mdtest,lock-holder,kptiprof-worklo"


def profile(folder: Path, runs: Mapping[str, Callable[[], object]], frequency_hz: int) -> None:
    """One perf follows all the runs, since a guest takes long to start it."""
    if (folder / WINDOWS).exists():
        return
    options = f"-q -N -B --no-bpf-event -k monotonic -e cpu-clock -F {frequency_hz} -m 64M"
    command = ["perf", "record", *options.split(), "-o", folder / "perf.data", "-D", "-1"]
    command += ["-p", str(os.getpid()), "--control=fd:0,1"]
    windows = {}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, stderr=subprocess.DEVNULL
    ) as perf:
        perf.stdin.write(b"enable\n")
        perf.stdout.readline()
        for name, run in runs.items():
            start = time.monotonic()
            run()
            windows[name] = f"{start:.6f},{time.monotonic():.6f}"
        perf.stdin.write(b"stop\n")
        perf.wait()
    shutil.copyfile("/proc/kallsyms", folder / "kallsyms")
    (folder / WINDOWS).write_text(json.dumps(windows))


def top_symbol(base: Path, new: Path) -> str:
    """The symbol whose share of the samples grew most between two states' folders."""
    windows = [json.loads((each.parent / WINDOWS).read_text())[each.name] for each in (base, new)]
    command = ["perf", "diff", "-f", "-c", "delta", "--sort", "symbol", "--comms", _THREADS]
    command += ["--time", ":".join(windows), "--kallsyms", new.parent / "kallsyms"]
    command += [each.parent / "perf.data" for each in (base, new)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"([-+][\d.]+)%\s+\[.\] (\S+)", text)
    return max(rows, key=lambda row: float(row[0]), default=("", ""))[1]
