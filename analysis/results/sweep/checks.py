"""Tells from its recordings whether a state came about."""

from dataclasses import dataclass
from pathlib import Path

from kptiprof.analysis.runs.precision import Precision
from kptiprof.analysis.runs.sides import RunRecord, Side, load_side, recordings_in
from kptiprof.analysis.state import HostState, state_changes
from kptiprof.analysis.state.changes import changed_mechanisms
from kptiprof.analysis.state.fleet import BOOT_ID
from kptiprof.analysis.state.names import names_of
from kptiprof.tracer.recording.sweep_folder import State

# The mechanisms of which a preset must turn on at least one. Most share the preset's name.
_PROMISED = {"ibpb": ("ibpb", "stibp"), "safe-ret": ("srso-safe-ret",)}
# No parameter separates these from the preset's own mechanism.
_COMPANIONS = dict.fromkeys(("retpoline", "ibrs", "eibrs"), ("rsb-fill",))


def promised(preset: str) -> tuple[str, ...]:
    return _PROMISED.get(preset, (preset,))


def why_ineffective(state: State, side: Side, baseline: Side | None) -> str | None:
    """None if every run was in the state, and that differs from the baseline."""
    for name, host in (each for record in side.usable for each in _asked(state, record).items()):
        if problem := _unmet(state, host) if host else "its state was not recorded":
            return f"on {name}, " * bool(name) + problem
    first = switched_state(state, side)
    if first is None:
        return None
    for host in filter(None, (next(iter(_asked(state, run).values())) for run in side.usable)):
        if changed := changed_mechanisms(state_changes(first, host)):
            return f"its runs differ among themselves in {names_of(changed)}"
    if not (before := baseline and switched_state(state, baseline)):
        return None
    changes = state_changes(before, first)
    if not any(each.mechanisms or _is_deliberate(each.name) for each in changes):
        return "the kernel runs the same mitigations as in the baseline"
    return None


def _asked(state: State, record: RunRecord) -> dict[str, HostState | None]:
    """By name, the states of the nodes that a cluster's sweep switches; else this machine's."""
    members = {each.name: each.likeness for each in record.fleet.members}
    return {name: members.get(name) for name in state.nodes} or {"": record.state}


def switched_state(state: State, side: Side) -> HostState | None:
    """That of the first node that it is asked of."""
    hosts = (next(iter(_asked(state, run).values())) for run in side.usable or side.runs)
    return next(filter(None, hosts), None)


def _is_deliberate(change: str) -> bool:
    """What a state can set besides mitigations."""
    return change in ("kernel", "kernel build", "kernel command line")


def _unmet(state: State, host: HostState) -> str | None:
    booted = f" {host.cmdline} "
    if missing := [word for word in state.parameters if f" {word} " not in booted]:
        return f"the kernel was booted without {' '.join(missing)}"
    if state.microcode and host.microcode != state.microcode:
        return f"the microcode is {host.microcode or 'unknown'}, not {state.microcode}"
    for preset in state.expects:
        if not host.active.intersection(promised(preset)):
            return f"the kernel did not turn on {preset}; the CPU may lack it, or not need it"
    return None


def uninvited(state: State, side: Side) -> list[str]:
    """The mechanisms that run although the state asked for them to be off."""
    if not (state.exclusive and (host := switched_state(state, side))):
        return []
    allowed = {key for name in state.expects for key in promised(name) + _COMPANIONS.get(name, ())}
    return sorted(host.active - allowed)


def state_side(folder: Path, state: State, workload: str = "") -> Side:
    path = folder / state.name / workload
    return load_side(path) if recordings_in(path) else Side.of(str(path), [])


@dataclass(frozen=True)
class RoundInspector:
    """Answers a running sweep's questions about the rounds in its folder."""

    folder: Path
    precision: Precision | None = None
    workload: str = ""  # the one whose recordings show the state

    def _side(self, state: State) -> Side:
        return state_side(self.folder, state, self.workload)

    def why_ineffective(self, state: State, baseline: State | None) -> str | None:
        other = self._side(baseline) if baseline else None
        return why_ineffective(state, self._side(state), other)

    def failure_in(self, recording: Path) -> str | None:
        return next(filter(None, (run.failure for run in load_side(recording).runs)), None)

    def more_rounds(self, rounds: int, states: list[State]) -> int:
        if self.precision is None:
            return 0
        base, *others = map(self._side, states)
        return self.precision.more_rounds(rounds, base, others)

    def boots_of(self, state: State) -> set[str | None]:
        """In a cluster, those of every node."""
        side = self._side(state)
        every_node = (
            h.before.get(BOOT_ID) for r in side.recordings for run in r.hosts for h in run
        )
        return {each and each.strip() for each in every_node}
