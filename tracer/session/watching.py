"""Records what is already running: some processes, or the whole machine for a time."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.capture.spool import RawRun, Spool
from kptiprof.tracer.cluster.nodes import Nodes
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import Run
from kptiprof.tracer.session.observing import Observation
from kptiprof.tracer.session.runs import Plan, note_stop, prepare, timestamp
from kptiprof.tracer.system.interrupts import Interrupts
from kptiprof.tracer.system.privilege import process_status
from kptiprof.tracer.system.relay import OutputLog

_POLL_S = 0.02
_MOST_PROCESSES = 1024  # MAX_ROOTS in the collector


def _is_alive(pid: int) -> bool:
    return process_status(pid).get("State", "Z")[0] not in "ZX"


def process_trees(pids: Sequence[int]) -> list[int]:
    """The processes and their descendants, but for this one. Fails if one is not running."""
    for pid in pids:
        if not _is_alive(pid):
            raise KptiprofError(f"There is no running process {pid}.", "Check --pid.")
    children: dict[str, list[int]] = defaultdict(list)
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit() and int(entry.name) != os.getpid():
            children[process_status(entry.name).get("PPid", "")].append(int(entry.name))
    found = [int(process_status(pid).get("Tgid", pid)) for pid in pids]
    for pid in found:
        found += children.pop(str(pid), [])
    if len(set(found)) > _MOST_PROCESSES:
        raise KptiprofError(
            f"--pid covers more than {_MOST_PROCESSES} processes.",
            "Leave it out: --duration alone records the whole machine.",
        )
    return list(dict.fromkeys(found))


def watch_once(
    plan: Plan, pair: int, interrupts: Interrupts, nodes: Nodes, spool: Spool
) -> RawRun | None:
    """Ends after the plan's duration, when its processes have ended, or on a signal."""
    prepare(plan)
    pids = process_trees(plan.pids) if plan.pids else []
    observation = Observation(nodes, spool)
    with ExitStack() as cleanup:
        observation.attach(cleanup, Target(pids=tuple(pids)))
        if interrupts.received:
            return None
        observation.begin()
        here = observation.here
        start_ns = here.ready.monotonic_ns if here and not nodes.has_agents else time.monotonic_ns()
        run = Run(pair=pair, traced=True, started=timestamp(), partial=True)
        interrupts.continued = False
        observation.note_start(run, start_ns)
        end_ns = start_ns + (plan.duration_s or float("inf")) * 1e9
        while time.monotonic_ns() < end_ns and not interrupts.received:
            if (here and not here.running) or (pids and not any(map(_is_alive, pids))):
                break
            time.sleep(_POLL_S)
        run.wall_s = (time.monotonic_ns() - start_ns) / 1e9
        # With no duration, a signal is the proper way to end.
        run.partial = interrupts.received is not None and plan.duration_s is not None
        note_stop(run, interrupts)
        observation.stop(calibrate=not run.partial)
    return observation.result(run, start_ns, OutputLog())
