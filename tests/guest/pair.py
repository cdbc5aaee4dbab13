"""Boots two guests on one cable, `client` and `server`, with root's ssh from one to the other."""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from kptiprof.tracer.guests import Cable, run_in_guest
from tests.hosts import write_etc

NAMES = ("client", "server")
_BOTH = """
cp -r --remove-destination "$SITE"/etc/. /etc
mkdir -p /run/sshd /run/tmp
await() { until [ -e "$1" ]; do [ ! -e "$SITE/over" ] || exit 1; sleep 0.5; done; }
"""
_SERVER = """
/usr/sbin/sshd
touch "$SITE/serving"
exec 9<> <(:)  # a timed read of this waits without starting a process
until [ -e "$SITE/over" ] || [ -e /run/reboot ]; do read -rt 1 -u 9 || true; done
"""


def run_pair(client, server, client_script, server_script, folder, env=None):
    """The scripts run in `folder`. The client's may `await "$SITE/serving"`, which is when the
    server's has ended and its sshd is up. $CLIENT and $SERVER are their addresses.

    The server reboots once it has /run/reboot, with the parameters in $SITE/entry.
    """
    site = Path(tempfile.mkdtemp(prefix="kptiprof-pair-"))  # short, for the sockets' sake
    cable = Cable(site, NAMES)
    addresses = {name: cable.address(name) for name in NAMES}
    write_etc(site, addresses)
    path = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin"])
    environment = {name.upper(): address for name, address in addresses.items()}
    environment |= {"SITE": str(site), "PATH": f"{path}:/usr/sbin", **(env or {})}

    def run(name, guest, script):
        guest = replace(guest, name=name, cable=cable, writable=(folder, site))
        result = run_in_guest(guest, ["bash", "-euc", _BOTH + script], folder, environment)
        assert result.status == 0, f"{name}: {result.stdout}{result.stderr}"
        return result

    def serve():
        (entry := site / "entry").write_text(" ".join(server.parameters))
        while not (site / "over").exists():
            parameters = tuple(entry.read_text().split())
            run("server", replace(server, parameters=parameters), server_script + _SERVER)

    try:
        with ThreadPoolExecutor() as pool:
            serving = pool.submit(serve)
            using = pool.submit(run, "client", client, client_script)
            for each in (serving, using):
                each.add_done_callback(lambda _: (site / "over").touch())
            serving.result()  # first, since its failure would be the cause of the other's
            return using.result()
    finally:
        shutil.rmtree(site)
