"""Usage: python -m benchmarks.map_memory [COLLECTOR...]

The kernel memory that the collector holds, nearly all of it in maps, as its cgroup counts that in a
guest with 256 possible CPUs. Function probes and RPC timing are on. Other collectors may be named,
to compare with.
"""

import sys

from benchmarks.tables import print_table
from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
from kptiprof.tracer.system.bundled import COLLECTOR, bundled

# Only one CPU is online, so the frequency stands in for the others' samples.
_SCRIPT = """
grep -qx 0-255 /sys/devices/system/cpu/possible
cp "$1" /run/collector
mkdir /run/groups
mount -t cgroup2 none /run/groups
echo +memory >/run/groups/cgroup.subtree_control
mkdir /run/groups/own
sh -c 'echo $$ >/run/groups/own/cgroup.procs; exec "$@"' - /run/collector --everything \\
    --frequency 20000 --slice-ms 1000 --function vmlinux:vfs_mkdir --rpcs lustre >/run/capture &
until grep -qs '"ready"' /run/capture; do sleep 1; kill -0 $!; done
grep '^kernel ' /run/groups/own/memory.stat
kill -KILL $!
"""


def mebibytes(collector: str) -> float:
    guest = Guest(fetched_kernel("6.1"), ("possible_cpus=256",), "icount", cpus=1)
    result = run_in_guest(guest, ["sh", "-ec", _SCRIPT, "-", collector])
    if result.status:
        sys.exit(result.stderr)
    return int(result.stdout.split()[1]) / 2**20


if __name__ == "__main__":
    collectors = [str(bundled(COLLECTOR)), *sys.argv[1:]]
    print_table(["Collector", "MiB"], [[each, f"{mebibytes(each):.0f}"] for each in collectors])
