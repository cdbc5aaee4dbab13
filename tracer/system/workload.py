"""Starts the user's command, held back until tracing is ready."""

import errno
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kptiprof.tracer.errors import EXIT_NOT_EXECUTABLE, EXIT_NOT_FOUND, KptiprofError
from kptiprof.tracer.system.bundled import LAUNCHER, WORKLOAD, bundled
from kptiprof.tracer.system.privilege import User, process_status
from kptiprof.tracer.system.relay import Relay

# Name -> its line in /proc/PID/status, the words there that mean "on", and its boot parameter.
TASK_MITIGATIONS = {
    "ssbd": ("Speculation_Store_Bypass", "mitigated", "spec_store_bypass_disable=prctl"),
    "ibpb": ("SpeculationIndirectBranch", "disabled", "spectre_v2_user=prctl"),
}
# What PR_GET_SPECULATION_CTRL returns, in the words that /proc uses from Linux 5.11 on.
_INDIRECT_BRANCH_STATES = {
    0: "not affected",
    2: "always enabled",
    3: "conditional enabled",
    4: "always disabled",
    5: "conditional disabled",
    9: "conditional force disabled",
}


@dataclass(frozen=True)
class Ending:
    exit_code: int
    time_ns: int
    cpu_s: float


def resolve_command(command: Sequence[str]) -> list[str]:
    """Fails at once for a program that cannot run, before any time has been spent."""
    program = str(bundled(WORKLOAD)) if command[0] == WORKLOAD else command[0]
    if shutil.which(program) is None:
        exists = "/" in program and Path(program).exists()
        raise _cannot_run(program, errno.EACCES if exists else errno.ENOENT)
    return [program, *command[1:]]


def _cannot_run(program: str, code: int) -> KptiprofError:
    if code != errno.ENOENT:
        return KptiprofError(
            f"Cannot run {program}: {os.strerror(code)}.",
            "Check that it is an executable file.",
            EXIT_NOT_EXECUTABLE,
        )
    cure = "Check its name and PATH, and for a script its #! line."
    if " " in program:
        cure = "Give the command unquoted after `--`, or as: sh -c 'COMMAND'."
    return KptiprofError(f"Command not found: {program}.", cure, EXIT_NOT_FOUND)


def as_user(user: User | None) -> dict[str, Any]:
    """Arguments for `subprocess` that give up root's identity."""
    if user is None:
        return {}
    identity = {"user": user.uid, "group": user.gid, "extra_groups": user.groups}
    return {**identity, "env": user.environment}


class Workload:
    """A process that has its mitigations on and waits for `release` to become the command."""

    def __init__(
        self,
        command: Sequence[str],
        mitigate: Sequence[str],
        user: User | None,
        relay: Relay,
        state: str = "",
    ) -> None:
        """`state` is for runs that exist at once, and need files of their own."""
        identity = as_user(user)
        if state:
            identity["env"] = {**identity.get("env", os.environ), "KPTIPROF_STATE": state}
        self._program = command[0]
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        theirs.set_inheritable(True)
        try:
            # Other descriptors stay open too: PMI and job servers pass theirs that way.
            self._process = subprocess.Popen(
                [bundled(LAUNCHER), str(theirs.fileno()), *mitigate, "--", *command],
                stdout=relay.stdout,
                stderr=relay.stderr,
                close_fds=False,
                **identity,
            )
        except OSError as error:
            raise KptiprofError(
                f"Could not start {bundled(LAUNCHER)}: {error.strerror}.",
                "Install kptiprof where the workload's user can run it.",
            ) from error
        finally:
            theirs.close()
            relay.start()
        self.pid = self._process.pid
        try:
            self.task_status = self._confirm(mitigate)
        except KptiprofError:
            self.close()
            raise

    def _confirm(self, mitigate: Sequence[str]) -> dict[str, str]:
        word, _, detail = self._channel.recv(100).decode().partition(" ")
        if word == "refused":
            raise _not_available(detail)
        if word != "ready":
            raise KptiprofError("The launcher ended before the workload could start.", "Try again.")
        status = {
            name: value
            for name, value in process_status(self.pid).items()
            if name.startswith("Speculation") or name == "Seccomp"
        }
        if int(detail) in _INDIRECT_BRANCH_STATES:
            status.setdefault(TASK_MITIGATIONS["ibpb"][0], _INDIRECT_BRANCH_STATES[int(detail)])
        for name in mitigate:
            line, meaning_on, _ = TASK_MITIGATIONS[name]
            if meaning_on not in status.get(line, ""):
                raise _not_available(name)
        return status

    def release(self) -> int:
        """Lets the command start, and returns when that was."""
        start_ns = time.monotonic_ns()
        self._channel.send(b"\0")
        if failure := self._channel.recv(100):
            raise _cannot_run(self._program, int(failure.split()[1]))
        return start_ns

    def send_signal(self, number: int) -> None:
        if self._process.returncode is None:
            os.kill(self.pid, number)

    def wait(self) -> Ending:
        _, status, usage = os.wait4(self.pid, 0)
        end_ns = time.monotonic_ns()
        code = self._process.returncode = os.waitstatus_to_exitcode(status)
        return Ending(128 - code if code < 0 else code, end_ns, usage.ru_utime + usage.ru_stime)

    def close(self) -> None:
        self._channel.close()
        self._process.kill()
        self._process.wait()


def _not_available(name: str) -> KptiprofError:
    return KptiprofError(
        f"The kernel would not turn {name.upper()} on for the workload.",
        f"That needs a CPU that has it, and the boot parameter {TASK_MITIGATIONS[name][2]}.\n"
        "`kptiprof doctor` lists the per-task mitigations that work here.",
    )
