"""Runs another tracer with privilege, until its stdin closes."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kptiprof.tracer.backends.programs import ENVIRONMENT, find_program
from kptiprof.tracer.system.privilege import privileged_command

# Each tracer ends with the command that it is given. This one ends when kptiprof does, however
# that happens, and needs no signal, which could not be sent through sudo.
KEEPER = "/bin/cat"
_ENV = "/usr/bin/env"
_MOUNT_TRACEFS = 'mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null; exec "$@"'


def runner_for(program: str, environment: dict[str, str] | None = None) -> list[str]:
    """What goes before the program on its command line. sudo would drop its `environment`."""
    if sudo := _sudo_for(find_program(program)):
        settings = [f"{name}={value}" for name, value in (environment or {}).items()]
        return [*sudo, _ENV, *settings] if settings and _sudo_for(_ENV) else sudo
    if os.geteuid() == 0 and not _has_tracefs() and _can_unshare():
        return ["unshare", "--mount", "sh", "-c", _MOUNT_TRACEFS, "sh"]  # leaves no mount behind
    return []


def _sudo_for(path: str) -> list[str]:
    """Outside the foreground, sudo could not ask for a password."""
    *before, _ = privileged_command(Path(path))
    return [before[0], "-n", "--"] if before else []


def _has_tracefs() -> bool:
    return any(os.path.isdir(f"/sys/kernel/{at}tracing/events") for at in ("", "debug/"))


def _can_unshare() -> bool:
    with suppress(OSError):
        return not subprocess.call(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL)
    return False


class Child:
    """`lines` holds each line of its stdout, and when that arrived. `said` is its stderr."""

    def __init__(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.lines: list[tuple[bytes, int]] = []
        self._news = threading.Condition()
        self._silent = False
        self.said = b""
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `end`)
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            env=os.environ | ENVIRONMENT | (environment or {}),
            process_group=0,  # Ctrl-C is for the workload
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                with self._news:
                    self.lines.append((line, time.monotonic_ns()))
                    self._news.notify()
        with self._news:
            self._silent = True
            self._news.notify()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def output(self) -> bytes:
        return b"".join(line for line, _ in self.lines)

    def await_line(self, wanted: Callable[[bytes, int], object]) -> bool:
        """False if the program ended without printing such a line."""
        seen = 0
        with self._news:
            while not any(wanted(*line) for line in self.lines[seen:]):
                if self._silent:
                    return False
                seen = len(self.lines)
                self._news.wait()
        return True

    def await_keeper(self) -> bool:
        """The keeper starts once the tracer is attached, and then echoes what it is sent."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"attached\n")
            self._process.stdin.flush()
        return self.await_line(lambda line, _: line == b"attached\n")

    def end(self) -> int:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._reader.join()
        status = self._process.wait()
        if not self._messages.closed:
            with self._messages:
                self._messages.seek(0)
                self.said = self._messages.read()
        return status
