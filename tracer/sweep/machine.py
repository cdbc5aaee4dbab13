"""A real machine changes state by a reboot, which only the user or the user's command performs."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.scratch import BOOT_ID
from kptiprof.tracer.recording.manifest import Snapshot
from kptiprof.tracer.recording.sweep_folder import ALL_OFF, State, Sweep
from kptiprof.tracer.sweep.states import ORIGINAL, parameter_name, split_words
from kptiprof.tracer.system.host import read_snapshot

# Each of these overrides a parameter of ALL_OFF.
_OVERRIDES = ("mitigations", "nopti", "nospectre_v2", "nospec_store_bypass_disable")


@dataclass(frozen=True)
class Boot:
    """The running kernel. `parameters` are only those that the sweep sets or must clear."""

    id: str
    parameters: tuple[str, ...]
    microcode: tuple[str, ...]

    def is_in(self, state: State) -> bool:
        right_microcode = state.microcode is None or self.microcode == (state.microcode,)
        return right_microcode and set(self.parameters) == set(state.parameters)

    def surplus(self, state: State) -> list[str]:
        return [word for word in self.parameters if word not in state.parameters]


def booted_parameters(snapshot: Snapshot) -> list[str]:
    return split_words(snapshot.get("/proc/cmdline", ""))


def loaded_microcode(snapshot: Snapshot) -> tuple[str, ...]:
    """Each revision that a CPU has."""
    return tuple(snapshot.get("microcode", "").split()[::2])


def _managed(sweep: Sweep, parameters: Sequence[str]) -> tuple[str, ...]:
    own = [word for state in sweep.states for word in state.parameters]
    names = set(map(parameter_name, [*ALL_OFF, *_OVERRIDES, *own, *sweep.dropped_parameters]))
    return tuple(word for word in parameters if parameter_name(word) in names)


def original_state(sweep: Sweep, node: str | None = None) -> State:
    words, microcode = sweep.original_parameters, sweep.original_microcode
    if node:
        words, microcode = sweep.switched[node].parameters, sweep.switched[node].microcode
    return State(name=ORIGINAL, parameters=_managed(sweep, words), microcode=microcode)


def current_boot(sweep: Sweep) -> Boot:
    return boot_of(sweep, read_snapshot())


def boot_of(sweep: Sweep, snapshot: Snapshot) -> Boot:
    return Boot(
        id=snapshot.get(BOOT_ID, "").strip(),
        parameters=_managed(sweep, booted_parameters(snapshot)),
        microcode=loaded_microcode(snapshot),
    )


def set_by_states(sweep: Sweep) -> list[str]:
    """Every parameter that a sweep may have put in a boot entry."""
    own = (word for state in sweep.states for word in state.parameters)
    return list(dict.fromkeys([*own, *sweep.dropped_parameters]))


def instructions(boot: Boot, state: State) -> list[str]:
    """What to change before the reboot."""
    surplus = boot.surplus(state)
    lines = []
    if set(boot.parameters) != set(state.parameters):
        if surplus:
            lines.append(f"Remove these boot parameters: {' '.join(surplus)}")
        if state.parameters:
            lines.append(f"Boot with: {' '.join(state.parameters)}")
        # Two commands, so that nothing depends on the order in which grubby applies its options.
        steps = [
            shlex.join(["grubby", "--update-kernel=DEFAULT", f"{option}={' '.join(words)}"])
            for option, words in (("--remove-args", surplus), ("--args", state.parameters))
            if words
        ]
        lines.append(f"On RHEL, as root: {' && '.join(steps)}")
    if state.microcode and boot.microcode != (state.microcode,):
        now = ", ".join(boot.microcode) or "unknown"
        lines.append(f"Install microcode {state.microcode} (now {now}), and rebuild the initramfs.")
    return lines or ["Change nothing: each round needs a boot of its own."]


def state_variables(state: State, surplus: Sequence[str]) -> dict[str, str]:
    return {
        "KPTIPROF_STATE": state.name,
        "KPTIPROF_ADD": " ".join(state.parameters),
        "KPTIPROF_REMOVE": " ".join(surplus),
        "KPTIPROF_MICROCODE": state.microcode or "",
    }


def call_site_command(option: str, command: str, variables: Mapping[str, str]) -> None:
    """What it needs reaches it in variables, so that none of that is read as shell syntax."""
    os.sync()
    status = subprocess.call(
        ["sh", "-c", command], env={**os.environ, **variables}, stdout=sys.stderr
    )
    if status > 0:  # a signal is the shutdown itself
        raise KptiprofError(
            f"The {option} ended with status {status}: {command}",
            "Correct it and run the sweep again; the finished rounds are kept.",
        )
