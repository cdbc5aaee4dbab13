"""Records IOR and mdtest on a real Lustre, whose client and servers are two emulated guests.

`python -m tests.lustre.platform --help` gives the options, and docs/platforms.md what to supply.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.open_mpi import ONE_RANK
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.archive import write_recording
from tests.guest.pair import run_pair

HERE = Path(__file__).resolve().parent
PARTS = ("benchmarks", "delay", "small-reads")


def record_platform(client, server, back_end, network, parts, folder):
    """Leaves one spool in `folder` for each recording that the parts of platform.sh make."""
    up = f"bash {HERE / 'lustre-up.sh'}"
    serving = f"{up} network {network} eth0\n{up} servers {back_end}\n"
    using = f"""
        {up} network {network} eth0
        await "$SITE/serving"
        {up} client "$SERVER@{network}"
        bash {HERE / "platform.sh"} {" ".join(parts)}
    """
    run_pair(client, server, using, serving, folder, ONE_RANK)
    return sorted(path for path in folder.iterdir() if path.is_dir())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="the recordings are written to PREFIX-NAME.kprof")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--server-kernel", type=Path, required=True)
    parser.add_argument("--client-kernel", type=Path, help="the default is the servers'")
    parser.add_argument("--client-parameters", default="mitigations=off")
    parser.add_argument("--setup", type=Path, help="puts Lustre's tools, ior and mdtest on PATH")
    parser.add_argument("--back-end", choices=("ldiskfs", "zfs"), default="ldiskfs")
    parser.add_argument("--network", choices=("tcp", "o2ib"), default="tcp")
    given = parser.parse_args()

    common = {"accelerator": "tcg", "cpus": 1, "setup": given.setup, "timeout_s": 1800}
    client = Guest(
        given.client_kernel or given.server_kernel, tuple(given.client_parameters.split()), **common
    )
    server = Guest(
        given.server_kernel, ("mitigations=off",), memory_mib=3072, disks_mib=(1024, 1024), **common
    )
    with tempfile.TemporaryDirectory() as folder:
        spools = record_platform(
            client, server, given.back_end, given.network, given.parts, Path(folder)
        )
        for spool in spools:
            write_recording(pack(Spool(spool)), Path(f"{given.prefix}-{spool.name}.kprof"))


if __name__ == "__main__":
    main()
