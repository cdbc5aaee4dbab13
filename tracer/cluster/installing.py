"""Puts the collector where a site can grant it privilege, or in a kit for a server."""

import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.backends.refusals import CAPABILITIES
from kptiprof.tracer.cluster.agent import message_text
from kptiprof.tracer.cluster.plan import DEFAULT_TIMEOUT_S
from kptiprof.tracer.cluster.transports import Ssh
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.system.bundled import COLLECTOR, bundled

KIT_SCRIPT = "collect"
_DONE = "@installed"
_MOST_SECONDS = 300
# Like the script in bootstrap.py, it reads all that varies from its stdin.
_SCRIPT = """
refuse() { echo "$1"; exit 1; };
read -r size machine group && read -r path || exit;
PATH=$PATH:/usr/sbin:/sbin;
[ "$(id -u)" = 0 ] || refuse "only root can install it";
[ "$(uname -m)" = "$machine" ] || refuse "its CPU is $(uname -m), not $machine";
umask 022;
folder=$(dirname "$path");
mkdir -p "$folder" && cd -P "$folder" || exit;
for above in "$folder" "$PWD"; do
    while :; do
        [ -n "$(find -H "$above" -maxdepth 0 -user root -not -perm /022)" ] ||
            refuse "others than root can change $above, and so could replace the collector";
        [ "$above" = / ] && break;
        above=$(dirname "$above");
    done;
done;
draft=$(mktemp .kptiprof.XXXXXXXX) || exit;
trap "rm -f $draft" EXIT;
head -c "$size" >"$draft" && [ "$(wc -c <"$draft")" = "$size" ] || refuse "the copy was cut short";
if [ -n "$group" ]; then
    chgrp -- "$group" "$draft" && chmod 750 "$draft" && setcap CAPABILITIES=ep "$draft" || exit;
else
    chmod 755 "$draft" || exit;
fi;
mv -fT "$draft" "$path" && echo DONE
"""


@dataclass(frozen=True)
class Installation:
    path: Path
    group: str = ""  # whose members may run it, with file capabilities

    @property
    def script(self) -> str:
        return (
            " ".join(_SCRIPT.split()).replace("CAPABILITIES", CAPABILITIES).replace("DONE", _DONE)
        )

    def delivery(self) -> bytes:
        program = bundled(COLLECTOR).read_bytes()
        head = f"{len(program)} {os.uname().machine} {self.group}\n{self.path}\n"
        return os.fsencode(head) + program


def install_here(installation: Installation) -> str | None:
    """Why it failed, if it did."""
    done = subprocess.run(
        ["sh", "-c", installation.script],
        input=installation.delivery(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return _failure([message_text(line) for line in done.stdout.splitlines()])


def install_on(names: Sequence[str], installation: Installation) -> dict[str, str | None]:
    said: dict[str | None, list[str]] = {name: [] for name in (*names, None)}
    ended = threading.Event()

    def listen(name: str | None, line: bytes) -> None:
        said[name][:] = [*said[name][-3:], message_text(line)]

    transport = Ssh(names, installation.script, DEFAULT_TIMEOUT_S, None)
    transport.start(listen, ended.set)
    try:
        transport.send(installation.delivery())
        ended.wait(_MOST_SECONDS)
    finally:
        transport.hang_up()
        transport.wait()
    return {name: _failure(said[name] or said[None]) for name in names}


def _failure(lines: list[str]) -> str | None:
    if _DONE in lines:
        return None
    return "; ".join(line for line in lines if line and line != "@x") or "it did not answer"


def write_kit(folder: Path, trace: TraceOptions) -> None:
    """The collector, and a script that runs it with the probes of `trace`."""
    arguments = " \\\n    ".join(map(shlex.quote, ["--everything", *trace.arguments()]))
    script = (
        "#!/bin/sh\n"
        "# Traces this machine until Ctrl-C. As root: ./collect [--duration-ms N] > NAME.capture\n"
        '[ -t 1 ] && { echo "usage: $0 [--duration-ms N] > NAME.capture" >&2; exit 2; }\n'
        f'exec "$(dirname "$0")/{COLLECTOR}" {arguments} "$@"\n'
    )
    try:
        folder.mkdir()
        shutil.copy(bundled(COLLECTOR), folder)
        (folder / KIT_SCRIPT).write_text(script)
        (folder / KIT_SCRIPT).chmod(0o755)
    except OSError as error:
        raise KptiprofError(
            f"Could not make {folder}: {error.strerror}.", "Give the name of a new folder."
        ) from error
