"""Carries out a sweep's rounds, and checks each recording before it counts."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from kptiprof.analysis.sides import Side, load_side
from kptiprof.analysis.sweep.checks import why_ineffective
from kptiprof.analysis.sweep.results import state_side
from kptiprof.cli.output import tell
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.guests import Guest, GuestStuck
from kptiprof.tracer.recording.sweep_folder import Reboot, State, Sweep, round_path, write_sweep
from kptiprof.tracer.runs import Plan
from kptiprof.tracer.session import record
from kptiprof.tracer.sweep.folder import pending, set_aside
from kptiprof.tracer.sweep.guest import record_in_guest, warm_up
from kptiprof.tracer.sweep.machine import (
    Boot,
    call_reboot_command,
    current_boot,
    instructions,
    original_state,
)

CARRY_ON = "Run the same command line again to carry on; the finished rounds are kept."


@dataclass
class Rounds:
    sweep: Sweep
    folder: Path
    plan: Plan
    warm_ups: int
    guest: Guest | None = None
    reboot_command: str | None = None
    _ineffective: set[str] = field(default_factory=set)

    def run(self) -> bool:
        """False if the machine must reboot before the sweep can go on."""
        for state in self.sweep.states:
            self._check(state)
        if self.sweep.mode == "machine":
            return self._run_this_boot()
        if self.guest is None and self._steps():
            self._warm_up()
        stuck = None
        while steps := self._steps():
            try:
                self._record(*steps[0])
            except GuestStuck:
                if stuck == steps[0]:
                    raise
                stuck = steps[0]
                tell("a CPU of the guest got stuck, so this round starts again")
        return True

    def _steps(self) -> list[tuple[int, State]]:
        steps = pending(self.sweep, self.folder)
        return [step for step in steps if step[1].name not in self._ineffective]

    def _check(self, state: State) -> None:
        """No more time is spent on a state that did not take effect."""
        first = self.sweep.states[0]
        baseline = None if state == first else state_side(self.folder, first)
        problem = why_ineffective(state, state_side(self.folder, state), baseline)
        if problem and baseline is None:
            raise KptiprofError(
                f"The baseline, {state.name}, did not take effect: {problem}.",
                "Start a sweep, with -o DIR, whose first state this machine can reach.",
            )
        if problem:
            self._ineffective.add(state.name)
            tell(f"{state.name} did not take effect, and gets no more rounds: {problem}")

    def _warm_up(self) -> None:
        for _ in range(self.warm_ups):
            with _workload_streams():
                warm_up(self.plan, 1)

    def _record(self, number: int, state: State) -> None:
        tell(f"round {number} of {self.sweep.rounds}: {state.name} ({len(self._steps())} to go)")
        plan = replace(self.plan, mitigate=state.mitigate, label=state.name)
        path = round_path(self.folder, state, number)
        draft, spare_name = path.with_suffix(".draft"), f"{state.name}-{path.stem}"
        if draft.exists():
            set_aside(draft, self.folder, spare_name)
        try:
            with _workload_streams():
                self._record_to(draft, plan, state)
            _require_success(load_side(draft), state)
            draft.rename(path)
        except KptiprofError as error:
            error.cure = error.cure.partition("\nThe runs so far")[0].removesuffix(CARRY_ON)
            if draft.exists():
                error.cure += (
                    f"\nThis round is kept in {set_aside(draft, self.folder, spare_name)}."
                )
            error.cure = f"{error.cure}\n{CARRY_ON}".strip()
            raise
        if number == 1:
            self._check(state)

    def _record_to(self, path: Path, plan: Plan, state: State) -> None:
        if self.guest:
            kernel = Path(state.kernel) if state.kernel else self.guest.kernel
            guest = replace(self.guest, kernel=kernel, parameters=state.parameters)
            record_in_guest(guest, plan, self.warm_ups, path)
        elif number := record(plan, path, False, lambda *_: None).signal:
            _interrupted(number)

    def _run_this_boot(self) -> bool:
        boot = current_boot(self.sweep)
        self._confirm_reboot(boot)
        while steps := self._steps():
            # Within a round any order will do, so the state that is booted goes first.
            due = [step for step in steps if step[0] == steps[0][0]]
            ready = [step for step in due if boot.is_in(step[1]) and self._is_fresh(boot, step[1])]
            if not ready:
                self._ask_for(boot, *due[0])
                return False
            self._warm_up()
            self._record(*ready[0])
        return True

    def _is_fresh(self, boot: Boot, state: State) -> bool:
        return all(each.boot != boot.id for each in state_side(self.folder, state).runs)

    def _confirm_reboot(self, boot: Boot) -> None:
        """Stops a reboot command that does not set the state from rebooting for ever."""
        asked = self.sweep.reboot
        state = next((s for s in self.sweep.states if asked and s.name == asked.state), None)
        if asked is None or state is None or asked.from_boot == boot.id:
            return
        self._note_reboot(None)
        if not boot.is_in(state):
            raise KptiprofError(
                f"The machine rebooted, but not into {state.name}.",
                "\n".join([*instructions(boot, state), "Correct the --reboot-command.", CARRY_ON]),
            )

    def _note_reboot(self, reboot: Reboot | None) -> None:
        self.sweep.reboot = reboot
        write_sweep(self.sweep, self.folder)

    def _ask_for(self, boot: Boot, number: int, state: State) -> None:
        tell(f"next is {state.name}, round {number} of {self.sweep.rounds}, which needs a reboot")
        for line in instructions(boot, state):
            tell(line)
        tell(f"After the reboot, run the same command line again in {Path.cwd()}")
        self._reboot_into(boot, state)

    def _reboot_into(self, boot: Boot, state: State) -> None:
        if self.reboot_command:
            tell(f"calling the reboot command for {state.name}")
            self._note_reboot(Reboot(state=state.name, from_boot=boot.id))
            call_reboot_command(self.reboot_command, boot, state)

    def restore_machine(self, reboot: bool) -> None:
        """A sweep must not leave a machine without its mitigations, unnoticed."""
        if self.sweep.mode != "machine":
            return
        boot, original = current_boot(self.sweep), original_state(self.sweep)
        if boot.is_in(original):
            return
        tell("this machine is not booted as it was before the sweep; to put that right:")
        for line in instructions(boot, original):
            tell(line)
        if reboot and (self.sweep.reboot is None or self.sweep.reboot.state != original.name):
            self._reboot_into(boot, original)


def _require_success(side: Side, state: State) -> None:
    if failure := next((record.failure for record in side.runs if record.failure), None):
        raise KptiprofError(f"A run in the state {state.name} failed. {failure}")


@contextmanager
def _workload_streams() -> Iterator[None]:
    """stdout carries the result, so the workload's joins stderr. A file on stdin is rewound."""
    position = None
    with suppress(OSError):
        position = os.lseek(0, 0, os.SEEK_CUR)
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        if position is not None:
            os.lseek(0, position, os.SEEK_SET)


def _interrupted(number: int, _frame: object = None) -> None:
    raise KptiprofError("The sweep was interrupted.", CARRY_ON, 128 + number)


@contextmanager
def signals_as_errors() -> Iterator[None]:
    """Between runs and in a guest, so that the guest is stopped and its runs are kept."""
    earlier = {
        number: signal.signal(number, _interrupted)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
