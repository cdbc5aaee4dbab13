"""Makes the recordings beside it: python -m examples.lustre.make NAME. See README.md."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.open_mpi import ONE_RANK
from benchmarks.servers.paced import Load, record_loads
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest, run_in_guest
from kptiprof.tracer.recording.archive import write_recording

LUSTRE_UP = Path(__file__).resolve().parents[2] / "tests/lustre/lustre-up.sh"
_IOR = "ior -k -t 4k -b 24m -o /mnt/lustre/ior"
# Giving up its locks empties the client's cache, so that the reads reach the OSS.
_UNCACHE = 'lctl set_param -n "ldlm.namespaces.*osc*.lru_size=clear"'
BENCHMARKS = {
    "ior": f"sh -c '{_IOR} -w -e && {_UNCACHE} && {_IOR} -r'",
    "mdtest": "mdtest -F -n 250 -d /mnt/lustre/mdtest",
}
SERVERS = {"servers-off": ["off"], "servers-on": ["retpoline", "retbleed=unret"]}


def record_servers(name: str, kernel: Path, setup: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        loads = {name: Load(clients=6, rounds=200, pairs=4)}
        record_loads(Guest(kernel, setup=setup), SERVERS[name], Path(scratch), loads)
        shutil.copy(Path(scratch) / f"{name}.kprof", Path(__file__).parent)


def record_boot(state: str, kernel: Path, setup: Path) -> None:
    # A sender then blocks before its server runs, as it would if they had a node each.
    commands = ["echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features"]
    commands.append(f"bash {LUSTRE_UP} alone wbcfs")
    for name, benchmark in BENCHMARKS.items():
        options = f"--raw -q --repeat 5 --frequency 199 --label 'pti={state}, emulated' -o {name}"
        commands += [f"{benchmark} >/dev/null", f"kptiprof record {options} -- {benchmark}"]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        guest = Guest(
            kernel, (f"pti={state}",), "tcg", cpus=1, memory_mib=3072, setup=setup, writable=(work,)
        )
        result = run_in_guest(guest, ["sh", "-ec", "\n".join(commands)], work, ONE_RANK)
        if result.status:
            sys.exit(result.stderr)
        for name in BENCHMARKS:
            target = Path(__file__).with_name(f"{name}-{state}.kprof")
            write_recording(pack(Spool(work / name)), target, force=True)


if __name__ == "__main__":
    supplied = [os.environ.get(f"KPTIPROF_LUSTRE_{name}", "") for name in ("KERNEL", "SETUP")]
    makers = {"off": record_boot, "on": record_boot} | dict.fromkeys(SERVERS, record_servers)
    if len(sys.argv) != 2 or sys.argv[1] not in makers or not all(supplied):
        sys.exit(
            f"usage: python -m examples.lustre.make {'|'.join(makers)}\n"
            "It needs a Lustre in KPTIPROF_LUSTRE_KERNEL and KPTIPROF_LUSTRE_SETUP; "
            "see docs/platforms.md."
        )
    makers[sys.argv[1]](sys.argv[1], *map(Path, supplied))
