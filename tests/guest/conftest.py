import os
import sys
from pathlib import Path

import pytest

from kptiprof.tracer.guests import Guest, run_in_guest
from tests.guest.kernels import kernel_for


@pytest.fixture
def in_guest(tmp_path):
    """Runs a bash script (a string) or an argv as root in a new guest; returns a GuestResult.

    It starts in `tmp_path`, which is writable, with this Python's programs first on its PATH.
    Further keywords are fields of Guest. Guests are emulated unless $KPTIPROF_ACCEL says otherwise,
    so that they have the same CPU and mitigations on every machine.
    """

    def run(command, series="6.1", parameters=(), env=None, **fields):
        if isinstance(command, str):
            command = ["bash", "-euo", "pipefail", "-c", command]
        if isinstance(parameters, str):
            parameters = parameters.split()
        fields.setdefault("accelerator", os.environ.get("KPTIPROF_ACCEL") or "tcg")
        fields.setdefault("timeout_s", 300)
        fields["writable"] = (tmp_path, *fields.get("writable", ()))
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        guest = Guest(kernel_for(series), tuple(parameters), **fields)
        return run_in_guest(guest, command, tmp_path, {"PATH": path, **(env or {})})

    return run
