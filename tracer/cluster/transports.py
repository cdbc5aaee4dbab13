"""One process that reaches many nodes: it gives them all its stdin, and labels their lines."""

import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from kptiprof.tracer.cluster.bootstrap import GREETING
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.nodes import node_set
from kptiprof.tracer.system.privilege import User
from kptiprof.tracer.system.workload import as_user

_LONGEST_LINE = 1 << 17
_TIME_TO_END_S = 5
# What srun needs to find its job and its controller. The rest would shape our step like the user's.
_SLURM_VARIABLES = ("SLURM_JOB_ID", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME")

# Takes a node's name, or None for a line of the transport's own, and the line.
Listener = Callable[[str | None, bytes], None]


class Transport:
    cure = ""  # for a program that does not start

    def __init__(
        self, argv: Sequence[str], names: Sequence[str], user: User | None, unset: Sequence[str]
    ) -> None:
        self.names = names
        self._labels: dict[bytes, str] = {}
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        identity = as_user(user)
        environment = identity.pop("env", os.environ)
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={name: value for name, value in environment.items() if name not in unset},
                start_new_session=True,  # after Ctrl-C, the nodes must still send what they have
                **identity,
            )
        except OSError as error:
            who = f" as {user.name}" if user else ""
            raise KptiprofError(
                f"Could not start {argv[0]}{who}: {error.strerror}.", self.cure
            ) from error

    def start(self, listener: Listener, on_end: Callable[[], None]) -> None:
        threading.Thread(target=self._read, args=(listener, on_end), daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, data: bytes) -> None:
        """Never blocks, though a node may have stopped reading."""
        self._outbox.put(data)

    def hang_up(self) -> None:
        self._outbox.put(b"")

    def wait(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_TIME_TO_END_S)
                return
            os.killpg(self._process.pid, number)
        self._process.wait()

    def _node_of(self, label: bytes, text: bytes) -> str | None:
        return self._labels.get(label)

    def _read(self, listener: Listener, on_end: Callable[[], None]) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as lines:
                while line := lines.readline(_LONGEST_LINE):
                    label, _, text = line.removesuffix(b"\n").partition(b": ")
                    node = self._node_of(label, text)
                    listener(node, text if node else line)
        finally:
            on_end()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as requests:
            while data := self._outbox.get():
                requests.write(data)
                requests.flush()


class Ssh(Transport):
    cure = "Install kptiprof with a Python that this user can run, or give --user root."

    def __init__(self, names: Sequence[str], script: str, timeout_s: int, user: User | None):
        fanout = [sys.executable, "-P", "-m", "kptiprof.tracer.cluster.fanout"]
        command = shlex.join(["sh", "-c", script])
        super().__init__([*fanout, node_set(names), str(timeout_s), command], names, user, ())
        self._labels = {name.encode(): name for name in names}


class Srun(Transport):
    """A step of one task a node, which shares everything with the job's own steps."""

    cure = "Check PATH. --via ssh does without srun, and --local records this node alone."

    def __init__(self, names: Sequence[str], script: str, user: User | None):
        count = len(names)
        step = [
            *("srun", "--job-name=kptiprof", f"--nodelist={','.join(names)}", f"--nodes={count}"),
            *(f"--ntasks={count}", "--ntasks-per-node=1", "--cpus-per-task=1", "--overlap"),
            *("--mem=0", "--gres=none", "--cpu-bind=none", "--mpi=none", "--chdir=/"),
            *("--label", "--input=all", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"),
        ]
        unset = [
            name
            for name in os.environ
            if name.startswith(("SLURM_", "SRUN_", "SUDO_")) and name not in _SLURM_VARIABLES
        ]
        super().__init__([*step, "/bin/sh", "-c", script], names, user, unset)
        self._unclaimed = set(names)

    def _node_of(self, label: bytes, text: bytes) -> str | None:
        """Lines are labelled with a task's number, and its greeting names its node."""
        if label not in self._labels and text.startswith(GREETING):
            name = text.rpartition(b" ")[2].decode(errors="replace")
            if name in self._unclaimed:
                self._unclaimed.remove(name)
                self._labels[label] = name
        return self._labels.get(label)
