"""Changes the state of a cluster's nodes by the site's own commands, and waits for Lustre."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kptiprof.tracer.backends.probing import choose_probes
from kptiprof.tracer.cluster.looking import Sighting, look_at
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.nodes import node_set
from kptiprof.tracer.recording.sweep_folder import State, Sweep, SwitchedNode, write_sweep
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.sweep import machine
from kptiprof.tracer.sweep.machine import Boot
from kptiprof.tracer.sweep.process import CARRY_ON
from kptiprof.tracer.sweep.switchers import StateSwitcher, Step

_POLL_S = 2


@dataclass(frozen=True, kw_only=True)
class SiteCommands:
    """Each runs here, with the nodes in $KPTIPROF_NODES."""

    may_reboot: bool
    reboot: str | None
    failover: str | None  # before the reboot
    failback: str | None  # once the nodes are up again
    ready: str | None  # tried until it succeeds, once Lustre has recovered
    timeout_s: float


@dataclass
class ClusterSwitcher(StateSwitcher):
    """The sweep's file notes each step before it is taken, so that a killed sweep can finish it."""

    sweep: Sweep
    folder: Path
    site: SiteCommands
    boots_of: Callable[[State], set[str | None]]  # in which its rounds were recorded
    tell: Callable[[str], None]

    @property
    def _names(self) -> list[str]:
        return list(self.sweep.states[0].nodes)

    def show_plan(self, steps: list[Step]) -> None:
        order = ", ".join(state.name for _, state in steps)
        self.tell(f"plan: reboot {node_set(self._names)} into {order}, then as they were before")
        for state in self.sweep.states:
            self.tell(f"  {state.name}: {' '.join(state.parameters) or 'no mitigation parameter'}")

    def resume(self) -> None:
        if new := [name for name in self._names if name not in self.sweep.switched]:
            changes_microcode = self.sweep.states[0].microcode is not None
            for name, seen in self._await(new, lambda *_: None, timeout_s=0).items():
                revision = next(iter(machine.loaded_microcode(seen.snapshot)), None)
                self.sweep.switched[name] = SwitchedNode(
                    parameters=machine.booted_parameters(seen.snapshot),
                    microcode=revision if changes_microcode else None,
                    targets=seen.targets,
                )
            write_sweep(self.sweep, self.folder)

    def reach(self, steps: list[Step]) -> Step | None:
        number, first = steps[0]
        boots = self._boots()
        # Within a round any order will do, so the state that is booted goes first.
        for state in (state for own, state in steps if own == number):
            used = self.boots_of(state)
            if all(b.is_in(state) and b.id not in used for b in boots.values()):
                self._await_lustre()
                return number, state
        if not self._switch(dict.fromkeys(boots, first), boots):
            return None
        return number, first

    def record(self, plans: Mapping[Path, Plan], state: State) -> Iterator[Path]:
        """This node may have had Lustre unmounted when the sweep was taken up again."""
        cluster, trace = self.plan.cluster, self.plan.trace
        probing = choose_probes(cluster.probes, trace.probing.own, cluster.kernel_threads)
        trace = replace(trace, probing=probing)
        return super().record({p: replace(own, trace=trace) for p, own in plans.items()}, state)

    def restore(self, may_reboot: bool) -> None:
        """A sweep must not leave a node without its mitigations, unnoticed."""
        originals = {name: machine.original_state(self.sweep, name) for name in self.sweep.switched}
        if not may_reboot:
            if self.sweep.rebooting:
                self.tell(
                    f"{node_set(self.sweep.rebooting)} may not be booted as before the sweep; "
                    "run it again to carry on, or add --restore to put them back"
                )
            return
        if not originals:
            self.tell("this sweep has changed no node")
            return
        boots = self._boots(list(originals))
        # One that has not left its boot may have a changed entry all the same.
        stale = {
            name: state
            for name, state in originals.items()
            if not boots[name].is_in(state) or self.sweep.rebooting.get(name) == boots[name].id
        }
        if stale and not self._switch(stale, boots):
            return
        self._await_lustre()
        self.sweep.rebooting = {}
        write_sweep(self.sweep, self.folder)
        self.tell(f"{node_set(originals)} run with their original boot settings")

    def _boots(self, names: list[str] | None = None) -> dict[str, Boot]:
        seen = self._await(names or self._names, lambda *_: None)
        return {name: machine.boot_of(self.sweep, each.snapshot) for name, each in seen.items()}

    def _switch(self, states: Mapping[str, State], boots: Mapping[str, Boot]) -> bool:
        """False if that is left to the user."""
        groups: dict[tuple[State, tuple[str, ...]], list[str]] = defaultdict(list)
        for name, state in states.items():
            # An entry may hold what a killed sweep put there, and the node never booted with.
            may_hold = [
                *boots[name].parameters,
                *machine.set_by_states(self.sweep) * bool(self.sweep.rebooting),
            ]
            surplus = dict.fromkeys(word for word in may_hold if word not in state.parameters)
            groups[state, tuple(surplus)].append(name)
        if not (self.site.may_reboot and self.site.reboot):
            for (state, _), names in groups.items():
                self.tell(f"next, {node_set(names)} must reboot into {state.name}")
                for line in machine.instructions(boots[names[0]], state):
                    self.tell(line)
            self.tell(
                "nothing was rebooted: do that and run this again, or give --reboot and "
                "--reboot-command"
            )
            return False
        self.sweep.rebooting |= {name: boots[name].id for name in states}
        self.sweep.failed_over = sorted({*self.sweep.failed_over, *states})
        write_sweep(self.sweep, self.folder)
        self._call("--failover-command", self.site.failover, list(states))
        for (state, surplus_words), names in groups.items():
            self.tell(f"rebooting {node_set(names)} into {state.name}")
            variables = machine.state_variables(state, surplus_words)
            self._call("--reboot-command", self.site.reboot, names, variables)
        self._await_boots(states, boots)
        self._await_lustre()
        return True

    def _await_boots(self, states: Mapping[str, State], before: Mapping[str, Boot]) -> None:
        def not_rebooted(name: str, seen: Sighting) -> str | None:
            is_old = machine.boot_of(self.sweep, seen.snapshot).id == before[name].id
            return "has not rebooted" if is_old else None

        self._warm.clear()
        for name, seen in self._await(list(states), not_rebooted).items():
            if not (boot := machine.boot_of(self.sweep, seen.snapshot)).is_in(states[name]):
                lines = machine.instructions(boot, states[name])
                raise KptiprofError(
                    f"{name} rebooted, but not into {states[name].name}.",
                    "\n".join([*lines, "Correct the --reboot-command.", CARRY_ON]),
                )

    def _await_lustre(self) -> None:
        def not_recovered(name: str, seen: Sighting) -> str | None:
            wanted = max(self.sweep.switched[name].targets, seen.targets)
            text = f"has recovered {seen.recovered} of its {wanted} Lustre targets"
            return text if seen.recovered < wanted else None

        if self.sweep.failed_over:
            self._call("--failback-command", self.site.failback, self.sweep.failed_over)
            self.sweep.failed_over = []
            write_sweep(self.sweep, self.folder)
        self._await(list(self.sweep.switched), not_recovered)
        deadline = time.monotonic() + self.site.timeout_s
        while self.site.ready and subprocess.call(["sh", "-c", self.site.ready], stdout=sys.stderr):
            if time.monotonic() > deadline:
                raise KptiprofError(
                    f"The --ready-command did not succeed within {self.site.timeout_s:g} s.",
                    CARRY_ON,
                )
            time.sleep(_POLL_S)

    def _await(
        self,
        names: list[str],
        lacking: Callable[[str, Sighting], str | None],
        timeout_s: float | None = None,
    ) -> dict[str, Sighting]:
        """Until all of them answer, and none lacks anything."""
        allowed_s = self.site.timeout_s if timeout_s is None else timeout_s
        deadline, done, told = time.monotonic() + allowed_s, dict[str, Sighting](), False
        while True:
            problems = {}
            for name, seen in look_at(
                self.plan.cluster, [n for n in names if n not in done], self.plan.user
            ).items():
                if problem := seen if isinstance(seen, str) else lacking(name, seen):
                    problems[name] = problem
                elif isinstance(seen, Sighting):
                    done[name] = seen
            if not problems:
                return done
            first, problem = next(iter(problems.items()))
            if time.monotonic() >= deadline:
                waited = f" within {allowed_s:g} s" * bool(allowed_s)
                raise KptiprofError(
                    f"{node_set(problems)} did not get ready{waited}. {first}: {problem}.",
                    f"Check the nodes, or raise --boot-timeout.\n{CARRY_ON}",
                )
            if not told:
                self.tell(f"waiting for {node_set(problems)}")
            told = True
            time.sleep(_POLL_S)

    def _call(
        self, option: str, command: str | None, names: list[str], more: Mapping[str, str] = {}
    ) -> None:
        if command:
            machine.call_site_command(option, command, {**more, "KPTIPROF_NODES": node_set(names)})
