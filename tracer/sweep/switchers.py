"""The three ways into a sweep's states: per task, by booting a guest, and by rebooting."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kptiprof.tracer.capture.spool import RawRun
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.sweep_folder import Reboot, State, Sweep, write_sweep
from kptiprof.tracer.session.recorder import record
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.session.turns import run_by_turns
from kptiprof.tracer.sweep import machine
from kptiprof.tracer.sweep.guest import record_in_guest, warm_up
from kptiprof.tracer.sweep.machine import Boot, current_boot, instructions
from kptiprof.tracer.sweep.process import CARRY_ON, interrupted, workload_streams
from kptiprof.tracer.system.interrupts import catching_interrupts

# A round's number, and a state that it still lacks.
Step = tuple[int, State]


@dataclass
class StateSwitcher:
    """Switches per task, which the plan asks of the launcher. The other ways build on this."""

    plan: Plan
    warm_ups: int

    def __post_init__(self) -> None:
        self._warm: set[tuple[str, ...]] = set()  # the commands that have run in this boot

    def show_plan(self, steps: list[Step]) -> None:
        """Says beforehand what it will do to other machines."""

    def resume(self) -> None:
        """Checks what happened since the sweep last ran."""

    def reach(self, steps: list[Step]) -> Step | None:
        """Gets ready for one of the steps. None if that takes a reboot."""
        return steps[0]

    def record(self, plans: Mapping[Path, Plan], state: State) -> Iterator[Path]:
        """Yields each path once its recording is whole."""
        for path, plan in plans.items():
            self._warm_up(plan)
            if number := record(plan, path, False, lambda *_: None).signal:
                interrupted(number)
            yield path

    def restore(self, may_reboot: bool) -> None:
        """Undoes whatever outlasts the sweep."""

    def _warm_up(self, plan: Plan) -> None:
        if plan.command not in self._warm:
            with workload_streams():
                warm_up(plan, self.warm_ups)
        self._warm.add(plan.command)


@dataclass
class AlternatingSwitcher(StateSwitcher):
    """Makes all of a round's plain runs first, by turns."""

    _plain_runs: dict[str, list[RawRun]] = field(default_factory=dict)

    def reach(self, steps: list[Step]) -> Step:
        self._warm_up(self.plan)
        number, first = steps[0]
        if first.name not in self._plain_runs:
            states = [state for own, state in steps if own == number]
            plans = [replace(self.plan, mitigate=each.mitigate, label=each.name) for each in states]
            made = [self._by_turns(plans) for _ in range(self.plan.repeat or 1)]
            self._plain_runs = {s.name: [runs[at] for runs in made] for at, s in enumerate(states)}
        return steps[0]

    def record(self, plans: Mapping[Path, Plan], state: State) -> Iterator[Path]:
        made, ((path, plan),) = self._plain_runs.pop(state.name), plans.items()
        if number := record(plan, path, False, lambda *_: None, plain_runs=made).signal:
            interrupted(number)
        yield path

    def _by_turns(self, plans: list[Plan]) -> list[RawRun]:
        with workload_streams(), catching_interrupts() as interrupts:
            runs = run_by_turns(plans, interrupts)
        if interrupts.received:
            interrupted(interrupts.received)
        return runs


@dataclass
class GuestSwitcher(StateSwitcher):
    guest: Guest

    def record(self, plans: Mapping[Path, Plan], state: State) -> Iterator[Path]:
        try:
            record_in_guest(guest_in(state, self.guest), plans, self.warm_ups)
        except KptiprofError:
            yield from [path for path in plans if path.exists()][:-1]
            raise
        yield from plans


def guest_in(state: State, guest: Guest) -> Guest:
    kernel = Path(state.kernel) if state.kernel else guest.kernel
    return replace(guest, kernel=kernel, parameters=state.parameters)


@dataclass
class RebootSwitcher(StateSwitcher):
    """Only the user, or the user's `reboot_command`, reboots this machine."""

    sweep: Sweep
    folder: Path
    reboot_command: str | None
    boots_of: Callable[[State], set[str | None]]  # in which its rounds were recorded
    tell: Callable[[str], None]

    def resume(self) -> None:
        """Stops a reboot command that does not set the state from rebooting for ever."""
        boot, asked = current_boot(self.sweep), self.sweep.reboot
        state = next((s for s in self.sweep.states if asked and s.name == asked.state), None)
        if asked is None or state is None or asked.from_boot == boot.id:
            return
        self._note_reboot(None)
        if not boot.is_in(state):
            raise KptiprofError(
                f"The machine rebooted, but not into {state.name}.",
                "\n".join([*instructions(boot, state), "Correct the --reboot-command.", CARRY_ON]),
            )

    def reach(self, steps: list[Step]) -> Step | None:
        boot, (number, first) = current_boot(self.sweep), steps[0]
        # Within a round any order will do, so the state that is booted goes first.
        for state in (state for own, state in steps if own == number):
            if boot.is_in(state) and boot.id not in self.boots_of(state):
                return number, state
        rounds = self.sweep.rounds
        self.tell(f"next is {first.name}, round {number} of {rounds}, which needs a reboot")
        for line in instructions(boot, first):
            self.tell(line)
        self.tell(f"After the reboot, run the same command line again in {Path.cwd()}")
        self._reboot_into(boot, first)
        return None

    def restore(self, may_reboot: bool) -> None:
        """A sweep must not leave a machine without its mitigations, unnoticed."""
        boot, original = current_boot(self.sweep), machine.original_state(self.sweep)
        if boot.is_in(original):
            return
        self.tell("this machine is not booted as it was before the sweep; to put that right:")
        for line in instructions(boot, original):
            self.tell(line)
        if may_reboot and (self.sweep.reboot is None or self.sweep.reboot.state != original.name):
            self._reboot_into(boot, original)

    def _reboot_into(self, boot: Boot, state: State) -> None:
        if self.reboot_command:
            self.tell(f"calling the reboot command for {state.name}")
            self._note_reboot(Reboot(state=state.name, from_boot=boot.id))
            variables = machine.state_variables(state, boot.surplus(state))
            machine.call_site_command("--reboot-command", self.reboot_command, variables)

    def _note_reboot(self, reboot: Reboot | None) -> None:
        self.sweep.reboot = reboot
        write_sweep(self.sweep, self.folder)
