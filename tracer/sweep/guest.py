"""Records one round in a guest. Run as a program, this is the half that runs inside it.

That half imports neither the command line nor pyarrow, which are slow to load under emulation.
"""

import pickle
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kptiprof.tracer.cluster.plan import ClusterPlan
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.scratch import scratch_folder
from kptiprof.tracer.session.recorder import record
from kptiprof.tracer.session.runs import Plan, run_once
from kptiprof.tracer.system.interrupts import catching_interrupts

if TYPE_CHECKING:
    from kptiprof.tracer.guests import Guest

# An emulated interrupt is so slow that the usual rate would distort the workload. A prime.
EMULATED_FREQUENCY_HZ = 251
_PLAN = "plan.pickle"
_SPOOL = "spool"
_ERROR = "error"


def warm_up(plan: Plan, runs: int) -> None:
    with catching_interrupts() as interrupts:
        for _ in range(runs):
            run_once(replace(plan, cluster=ClusterPlan()), 0, False, interrupts)
            if interrupts.received:
                raise KptiprofError("Interrupted.", exit_code=128 + interrupts.received)


def record_in_guest(guest: "Guest", plans: Mapping[Path, Plan], warm_ups: int) -> None:
    """In one boot. Writes each path if any of its runs ended, even when the guest then failed."""
    from kptiprof.tracer.capture.packing import pack
    from kptiprof.tracer.capture.spool import Spool
    from kptiprof.tracer.guests import run_in_guest
    from kptiprof.tracer.recording.archive import write_recording

    with scratch_folder("round") as folder:
        (folder / _PLAN).write_bytes(pickle.dumps((list(plans.values()), warm_ups)))
        try:
            result = run_in_guest(
                replace(guest, writable=(*guest.writable, folder)),
                [sys.executable, "-P", "-m", __name__, folder],
                follow=sys.stderr.write,
            )
        finally:
            for at, path in enumerate(plans):
                spool = Spool(folder / f"{_SPOOL}-{at}")
                if Spool.is_at(spool.folder) and next(spool.read_runs(), None):
                    write_recording(pack(spool), path)
        if (folder / _ERROR).exists():
            problem, _, cure = (folder / _ERROR).read_text(errors="replace").partition("\0")
            raise KptiprofError(f"In the guest: {problem}", cure, result.status)
        if result.status:
            raise KptiprofError(
                f"Recording in the guest ended with status {result.status}.",
                "Its messages are above. If it was killed, raise --vm-memory.",
            )


def _main(folder: Path) -> int:
    plans, warm_ups = pickle.loads((folder / _PLAN).read_bytes())
    try:
        for at, plan in enumerate(plans):
            warm_up(plan, warm_ups)
            record(plan, folder / f"{_SPOOL}-{at}", force=False, progress=lambda *_: None, raw=True)
    except KptiprofError as error:
        cure = error.cure.partition("\nThe runs so far")[0]  # that folder is about to go
        (folder / _ERROR).write_text(f"{error.problem}\0{cure}", errors="backslashreplace")
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(_main(Path(sys.argv[1])))
