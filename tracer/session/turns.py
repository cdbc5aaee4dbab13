"""Runs the workload in several states at once, each for a few milliseconds in turn.

All of them then meet the same drift. Only one runs at a time, so they do not compete.
"""

import os
import random
import signal
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from kptiprof.tracer.capture.spool import RawRun
from kptiprof.tracer.recording.manifest import Run, Turns
from kptiprof.tracer.session.named_files import SettingsFiles, folders_named_by
from kptiprof.tracer.session.observing import Observation
from kptiprof.tracer.session.runs import Plan, note_stop, prepare, timestamp
from kptiprof.tracer.system.interrupts import Interrupts
from kptiprof.tracer.system.workload import Ending, Workload, resolve_command

_TURN_NS = 5_000_000
_LEAST_BUSY = 0.7


def _family(pid: int) -> list[int]:
    """A launcher such as mpirun gives its children process groups of their own."""
    pids = [pid]
    for parent in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                pids += map(
                    int, Path(f"/proc/{parent}/task/{thread}/children").read_bytes().split()
                )
    return pids


class _Player:
    def __init__(self, plan: Plan, interrupts: Interrupts, cleanup: ExitStack) -> None:
        nodes = cleanup.enter_context(closing(plan.nodes(interrupts)))
        self._observation = Observation(nodes, None, folders_named_by(plan.command))
        self._settings, self._relay = SettingsFiles(plan.command), plan.relay()
        cleanup.callback(self._relay.finish)
        command = resolve_command(plan.command)
        self._workload = Workload(command, plan.mitigate, plan.user, self._relay, plan.label)
        waiter = cleanup.enter_context(ThreadPoolExecutor(1))
        cleanup.callback(self._workload.close)
        cleanup.callback(self.send_signal, signal.SIGKILL)
        self.ending: Future[Ending] = waiter.submit(self._workload.wait)
        self.run = Run(task_status=self._workload.task_status)
        self._start_ns = self._own_ns = self._turns = 0
        self._stopped: list[int] = []

    def take_turn(self) -> None:
        """One that has ended lets its turn pass, so that the others' share stays the same."""
        if self.ending.done():
            time.sleep(_TURN_NS / 1e9)
            return
        self._turns += 1
        from_ns = time.monotonic_ns()
        if self._start_ns:
            _signal(self._stopped, signal.SIGCONT)
        else:
            self.run.started = timestamp()
            self._start_ns = from_ns = self._workload.release()
        until_ns = from_ns + self._turns * _TURN_NS - self._own_ns
        if wait([self.ending], max(until_ns - time.monotonic_ns(), 0) / 1e9).done:
            self._own_ns += max(self.ending.result().time_ns - from_ns, 0)
            return
        self._stopped = _family(self._workload.pid)
        _signal(self._stopped, signal.SIGSTOP)
        self._own_ns += time.monotonic_ns() - from_ns

    def send_signal(self, number: int) -> None:
        if not self.ending.done():
            family = _family(self._workload.pid)
            _signal(family, number)
            _signal(family, signal.SIGCONT)

    def result(self, group: int) -> RawRun:
        run, ending = self.run, self.ending.result()
        run.wall_s, run.cpu_s, run.exit_code = self._own_ns / 1e9, ending.cpu_s, ending.exit_code
        run.turns = Turns(group, (ending.time_ns - self._start_ns) / 1e9)
        run.output_cut_bytes, run.settings_files = (
            self._relay.log.cut_bytes,
            self._settings.digests(),
        )
        run.warnings += self._relay.warnings
        if run.cpu_s < _LEAST_BUSY * run.wall_s:
            run.warnings.append(
                "The workload waits, and its waits go on while another state has its turn, so "
                "its figures are too good. Sweep with --no-alternate."
            )
        return self._observation.result(run, self._start_ns, self._relay.log)


def _signal(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def run_by_turns(plans: Sequence[Plan], interrupts: Interrupts) -> list[RawRun]:
    """A plain run of each plan, or none if a signal came."""
    prepare(plans[0])
    with ExitStack() as cleanup:
        players = [_Player(plan, interrupts, cleanup) for plan in plans]
        order = random.sample(players, len(players))
        interrupts.continued = False
        while not all(each.ending.done() for each in players):
            if interrupts.received:
                return []
            for player in order:
                player.take_turn()
    group = random.getrandbits(53)
    for player in players:
        note_stop(player.run, interrupts)
    return [player.result(group) for player in players]
