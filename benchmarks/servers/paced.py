"""Records mdtest on an unchanged client, against servers without and with mitigations.

The servers' guest is paced: it runs an instruction every 16 ns of real time, whatever this machine
is doing. So a cost of a few percent shows in the client's throughput.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.open_mpi import SEVERAL_RANKS
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.sweep.states import make_state
from tests.guest.pair import run_pair

STATES = {"off": ["off"], "on": ["retpoline", "retbleed=unret"]}
RANKS = (1, 2, 4, 8)
_FILES = 480
LUSTRE_UP = f"bash {Path(__file__).resolve().parents[2] / 'tests/lustre/lustre-up.sh'}"
_SERVER = f"{LUSTRE_UP} network tcp eth0\n{LUSTRE_UP} servers wbcfs\n"
_CLIENT = f"""
{LUSTRE_UP} network tcp eth0
await "$SITE/serving"
{LUSTRE_UP} client "$SERVER@tcp"
mdtest -F -n 100 -d /mnt/lustre/md >/dev/null
"""
_OPTIONS = "--raw -q --frequency 251 --slice-ms 250 --node-timeout 300 --mds server --oss server"


def record_state(guest: Guest, state: str, folder: Path, ranks: Sequence[int]) -> None:
    """Writes STATE-RANKS.kprof."""
    names = {n: f"{state}-{n}" for n in ranks if not (folder / f"{state}-{n}.kprof").exists()}
    if not names:
        return
    client = replace(guest, accelerator="tcg", cpus=1)
    parameters = make_state((state, STATES[state]), boots=True).parameters
    server = replace(client, accelerator="paced", cpu_model="EPYC", parameters=parameters)
    script = _CLIENT
    for count, name in names.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        mdtest = f"mpirun -np {count} mdtest -F -u -C -T -r -n {_FILES // count} -d /mnt/lustre/md"
        label = f"'servers {state}, emulated'"
        script += f"kptiprof record {_OPTIONS} --repeat 4 --label {label} -o {name} -- {mdtest}\n"
    run_pair(client, server, script, _SERVER, folder, SEVERAL_RANKS)
    for name in names.values():
        write_recording(pack(Spool(folder / name)), folder / f"{name}.kprof")
        shutil.rmtree(folder / name)
