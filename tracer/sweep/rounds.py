"""Carries out a sweep's rounds, and checks each recording before it counts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.guests import GuestStuck
from kptiprof.tracer.recording.archive import SUFFIX
from kptiprof.tracer.recording.sweep_folder import State, Sweep, write_sweep
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.sweep.folder import pending, set_aside, unrecorded
from kptiprof.tracer.sweep.process import CARRY_ON, workload_streams
from kptiprof.tracer.sweep.switchers import StateSwitcher, Step


class Inspector(Protocol):
    """Reads the rounds. The tracer stores raw facts, and does not know what they mean."""

    def why_ineffective(self, state: State, baseline: State | None) -> str | None: ...

    def failure_in(self, recording: Path) -> str | None: ...

    def more_rounds(self, rounds: int, states: list[State]) -> int: ...


@dataclass
class Rounds:
    sweep: Sweep
    folder: Path
    plans: Mapping[str, Plan]  # by workload
    switcher: StateSwitcher
    inspector: Inspector
    tell: Callable[[str], None]
    _ineffective: set[str] = field(default_factory=set)

    def run(self) -> bool:
        """False if the machine must reboot before the sweep can go on."""
        for state in self.sweep.states:
            self._check(state)
        self.switcher.show_plan(self._steps())
        self.switcher.resume()
        stuck = None
        while steps := self._steps() or self._further_steps():
            if (step := self.switcher.reach(steps)) is None:
                return False
            try:
                self._record(*step)
            except GuestStuck:
                if stuck == step:
                    raise
                stuck = step
                self.tell("a CPU of the guest got stuck, so this round starts again")
        return True

    def _steps(self) -> list[Step]:
        steps = pending(self.sweep, self.folder)
        return [step for step in steps if step[1].name not in self._ineffective]

    def _further_steps(self) -> list[Step]:
        """A sweep that is taken up again may have made some of them already."""
        states = [state for state in self.sweep.states if state.name not in self._ineffective]
        while not self._steps() and (more := self.inspector.more_rounds(self.sweep.rounds, states)):
            self.sweep.rounds += more
            write_sweep(self.sweep, self.folder)
        return self._steps()

    def _check(self, state: State) -> None:
        """No more time is spent on a state that did not take effect."""
        first = self.sweep.states[0]
        problem = self.inspector.why_ineffective(state, None if state == first else first)
        if problem and state == first:
            raise KptiprofError(
                f"The baseline, {state.name}, did not take effect: {problem}.",
                "Start a sweep, with -o DIR, whose first state this machine can reach.",
            )
        if problem:
            self._ineffective.add(state.name)
            self.tell(f"{state.name} did not take effect, and gets no more rounds: {problem}")

    def _record(self, number: int, state: State) -> None:
        left = len(self._steps())
        self.tell(f"round {number} of {self.sweep.rounds}: {state.name} ({left} to go)")
        drafts, spare_names = {}, {}
        for name, path in unrecorded(self.sweep, self.folder, state, number).items():
            draft = path.with_suffix(".draft")
            drafts[draft] = replace(self.plans[name], mitigate=state.mitigate, label=state.name)
            spare_names[draft] = "-".join(filter(None, [state.name, name, path.stem]))
        self._set_aside(spare_names)
        try:
            with workload_streams():
                failures = [self._accept(d, state) for d in self.switcher.record(drafts, state)]
            if any(failures):
                raise KptiprofError(" ".join(filter(None, failures)))
        except KptiprofError as error:
            error.cure = error.cure.partition("\nThe runs so far")[0].removesuffix(CARRY_ON)
            for kept in self._set_aside(spare_names):
                error.cure += f"\nThis round is kept in {kept}."
            error.cure = f"{error.cure}\n{CARRY_ON}".strip()
            raise
        if number == 1:
            self._check(state)

    def _accept(self, draft: Path, state: State) -> str | None:
        """Makes it count, or says why not. One workload's failure does not spoil the others."""
        if failure := self.inspector.failure_in(draft):
            where = f" of {draft.parent.name}" * bool(self.sweep.workloads)
            return f"A run{where} in the state {state.name} failed. {failure}"
        draft.rename(draft.with_suffix(SUFFIX))
        return None

    def _set_aside(self, names: Mapping[Path, str]) -> list[Path]:
        return [set_aside(path, self.folder, name) for path, name in names.items() if path.exists()]
