"""Runs a command in one guest that is a Lustre client and its servers at once."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.open_mpi import ONE_RANK
from kptiprof.tracer.guests import Guest, run_in_guest
from kptiprof.tracer.guests.model import Accelerator

ROOT = Path(__file__).resolve().parents[1]
# The MDS destroys removed files' objects at its next commit, which would fall into a later run.
FINISH_REMOVALS = "lctl set_param -n osp.*OST*.force_sync=1"
_START = f"""
# A sender then blocks before its server runs, as it would if they had a node each.
echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features
bash {ROOT}/tests/lustre/lustre-up.sh alone wbcfs >&2
exec "$@"
"""


def supplied_guest(accelerator: Accelerator) -> Guest:
    kernel, setup = (os.environ.get(f"KPTIPROF_LUSTRE_{name}") for name in ("KERNEL", "SETUP"))
    if not (kernel and setup):
        sys.exit(
            "This needs a Lustre in KPTIPROF_LUSTRE_KERNEL and KPTIPROF_LUSTRE_SETUP; "
            "see docs/platforms.md."
        )
    return Guest(
        Path(kernel), (), accelerator, cpus=1, memory_mib=3072, setup=Path(setup), timeout_s=7200
    )


def run_on_lustre(guest: Guest, command: Sequence[str], folder: Path = ROOT) -> str:
    result = run_in_guest(guest, ["sh", "-ec", _START, "-", *command], folder, ONE_RANK)
    if result.status:
        sys.exit(result.stderr)
    return result.stdout
