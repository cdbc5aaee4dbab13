"""Makes the recordings beside it: python -m examples.lustre.make NAME. See README.md."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.one_guest_lustre import FINISH_REMOVALS, run_on_lustre, supplied_guest
from benchmarks.servers.paced import Load, record_loads
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.sweep.states import make_state

_IOR = "ior -k -t 4k -b 48m -o /mnt/lustre/ior"
# Giving up its locks empties the client's cache, so that the reads reach the OSS.
_UNCACHE = 'lctl set_param -n "ldlm.namespaces.*osc*.lru_size=clear"'
_IOR_BOTH = f"sh -c '{_IOR} -w -e && {_UNCACHE} && {_IOR} -r'"
_MDTEST = "mdtest -F -n 1000 -d /mnt/lustre/mdtest"
SERVERS = {"servers-off": ["off"], "servers-on": ["retpoline", "retbleed=unret"]}


def record_servers(name: str, guest: Guest) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        loads = {name: Load(clients=6, rounds=200, pairs=4)}
        record_loads(guest, SERVERS[name], Path(scratch), loads)
        shutil.copy(Path(scratch) / f"{name}.kprof", Path(__file__).parent)


def record_ior(name: str, guest: Guest) -> None:
    word = name.replace("ior-", "pti=")
    guest = replace(guest, parameters=(word,))
    _record_alone(name, guest, f"--repeat 5 --frequency 397 --label '{word}, emulated'", _IOR_BOTH)


def record_mdtest(name: str, guest: Guest) -> None:
    words = ["off", *["retbleed=unret"] * name.endswith("on")]
    parameters = make_state((name, words), boots=True).parameters
    guest = replace(guest, parameters=parameters, accelerator="icount", cpu_model="EPYC")
    options = "--repeat 4 --frequency 4999 --slice-ms 20 --map-entries 1024 --probes lustre:calls"
    options += f" --prepare 'set -f; {FINISH_REMOVALS}'"
    _record_alone(name, guest, f"{options} --label '{words[-1]}, emulated'", _MDTEST)


def _record_alone(name: str, guest: Guest, options: str, benchmark: str) -> None:
    commands = [f"{benchmark} >/dev/null"]
    # On the instruction clock, each write to the host would add the host's delay.
    commands.append(f"kptiprof record --raw -q {options} -o /dev/shm/{name} -- {benchmark}")
    commands.append(f"cp -r /dev/shm/{name} .")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        run_on_lustre(replace(guest, writable=(work,)), ["sh", "-ec", "\n".join(commands)], work)
        target = Path(__file__).with_name(f"{name}.kprof")
        write_recording(pack(Spool(work / name)), target, force=True)


if __name__ == "__main__":
    kinds = {"ior": record_ior, "mdtest": record_mdtest, "servers": record_servers}
    makers = {f"{kind}-{state}": kinds[kind] for kind in kinds for state in ("off", "on")}
    if len(sys.argv) != 2 or sys.argv[1] not in makers:
        sys.exit(f"usage: python -m examples.lustre.make {'|'.join(makers)}")
    makers[sys.argv[1]](sys.argv[1], supplied_guest("tcg"))
