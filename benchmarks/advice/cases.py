"""The workloads and the states, and the half that records them inside a guest."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.accuracy.lab import Lab
from kptiprof.tracer.backends.collector import TraceOptions

# In memory, since a read of the host's files would put the host's delay on the guest's clock.
PROGRAM = "/dev/shm/requests"
WORKLOADS = {
    "256 B reads": {"ops": 8000, "bytes": 4096, "size": 256},
    "4 KiB reads": {"ops": 5000, "bytes": 65536, "size": 4096},
    "512 B writes": {"ops": 5000, "bytes": 8192, "size": 512, "writes": 1},
    "4 KiB appends": {"ops": 2500, "bytes": 65536, "size": 4096, "appends": 1},
    "stat": {"ops": 15000, "stats": 2},
    "getppid": {"ops": 40000, "pids": 8},
}
# A name -> QEMU's CPU, what the mitigated side adds to a boot with every mitigation off, and the
# workloads.
STATES = {
    "KPTI and retpolines": (None, ("pti=on", "spectre_v2=retpoline,generic"), list(WORKLOADS)),
    "Both kinds of thunk": (
        "EPYC",
        ("retbleed=unret", "spectre_v2=retpoline,generic"),
        ["256 B reads", "4 KiB reads", "stat"],
    ),
}
_LAB = Lab(3, TraceOptions(9973, 20), in_guest=True)


def command_of(settings: dict[str, int]) -> list[str]:
    return [PROGRAM, *(f"{name}={value}" for name, value in settings.items())]


if __name__ == "__main__":
    shutil.copy(sys.argv[1], PROGRAM)
    os.chdir("/dev/shm")
    os.nice(-19)  # the kernel's own chores then wait for the gaps between runs
    _LAB.record(command_of({"ops": 1000, "stats": 1}), Path("warm-up"), 1)
    for name in sys.argv[3:]:
        _LAB.record(command_of(WORKLOADS[name]), Path(sys.argv[2], name), _LAB.pairs)
