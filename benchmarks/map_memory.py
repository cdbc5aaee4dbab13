"""Usage: python -m benchmarks.map_memory [COLLECTOR...]

The kernel memory of the collector's maps, as Linux 6.12 reports it in a guest with 256 possible
CPUs. Function probes and RPC timing are on. Other collectors may be named, to compare with.
"""

import sys

from benchmarks.tables import print_table
from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
from kptiprof.tracer.system.bundled import COLLECTOR, bundled

# Only one CPU is online, so the frequency stands in for the others' samples.
_SCRIPT = """
"$1" --everything --frequency 20000 --function vmlinux:vfs_mkdir --rpcs lustre >/run/capture &
until grep -qs '"ready"' /run/capture; do sleep 1; kill -0 $!; done
kill -STOP $!
for map in $(grep -l map_type /proc/$!/fdinfo/*); do grep memlock "$map"; done
kill -KILL $!
"""


def mebibytes(collector: str) -> float:
    guest = Guest(fetched_kernel("6.12"), ("possible_cpus=256",), "icount", cpus=1)
    result = run_in_guest(guest, ["sh", "-ec", _SCRIPT, "-", collector])
    if result.status:
        sys.exit(result.stderr)
    return sum(int(line.split()[1]) for line in result.stdout.splitlines()) / 2**20


if __name__ == "__main__":
    collectors = [str(bundled(COLLECTOR)), *sys.argv[1:]]
    print_table(["Collector", "MiB"], [[each, f"{mebibytes(each):.0f}"] for each in collectors])
