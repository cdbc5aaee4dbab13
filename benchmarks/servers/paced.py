"""Records an unchanged client against a paced guest that holds the servers.

That guest runs an instruction every 32 ns of real time, whatever this machine is doing. It is so
much slower than the client that a cost of a few percent there shows in the client's throughput.
It must never wait for a CPU of this machine, so run it on a quiet one, or under `chrt -r 1`.
"""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.sweep.states import make_state
from tests.guest.pair import run_pair

LUSTRE_UP = f"bash {Path(__file__).resolve().parents[2] / 'tests/lustre/lustre-up.sh'}"
_SERVER = f"{LUSTRE_UP} network tcp eth0\n{LUSTRE_UP} servers wbcfs\n"
_CLIENT = f"""
{LUSTRE_UP} network tcp eth0
await "$SITE/serving"
{LUSTRE_UP} client "$SERVER@tcp"
cp {Path(__file__).with_name("attributes.pl")} /run
perl /run/attributes.pl /mnt/lustre 12 20 >/dev/null
"""
_OPTIONS = "--raw -q --frequency 251 --slice-ms 2000 --map-entries 2048 --node-timeout 600"
# So slow a server takes seconds to free the probes, which would fall into the next run.
_OPTIONS += " --prepare 'sleep 8'"


@dataclass(frozen=True)
class Load:
    clients: int
    rounds: int
    pause_ms: int = 0
    pairs: int = 3
    on_server: str = ""  # a script to run there first


def record_loads(
    guest: Guest, state: Sequence[str], folder: Path, loads: Mapping[str, Load]
) -> None:
    """Writes NAME.kprof for each. `state` has the words of a sweep's state, for the servers."""
    client = replace(guest, accelerator="tcg", cpus=1, memory_mib=1536, timeout_s=3 * 3600)
    parameters = make_state(("servers", list(state)), boots=True).parameters
    server = replace(client, accelerator="paced", cpu_model="EPYC", parameters=parameters)
    script, label = _CLIENT, shlex.quote(f"servers with {' '.join(state)}, emulated")
    for name, load in loads.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        remote = shlex.quote(f"PATH=$PATH:/usr/sbin; {load.on_server}")
        script += f"ssh server {remote}\n" * bool(load.on_server)
        script += f"kptiprof record {_OPTIONS} --mds server --oss server --repeat {load.pairs}"
        script += f" --label {label} -o {name} -- perl /run/attributes.pl /mnt/lustre"
        script += f" {load.clients} {load.rounds} {load.pause_ms}\n"
    run_pair(client, server, script, _SERVER, folder)
    for name in loads:
        write_recording(pack(Spool(folder / name)), folder / f"{name}.kprof", force=True)
        shutil.rmtree(folder / name)
