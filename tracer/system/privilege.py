"""Gives the collector privilege, and keeps it from the workload."""

import filecmp
import os
import pwd
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.ownership import hand_over
from kptiprof.tracer.files.text import read_or_empty
from kptiprof.tracer.system.bundled import COLLECTOR, INSTALLED_COLLECTOR, bundled

_CAP_SYS_ADMIN = 21
_CAP_BPF = 39


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    home: str

    @property
    def groups(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid)

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, "HOME": self.home, "USER": self.name, "LOGNAME": self.name}


def workload_user(name: str | None) -> User | None:
    """Who runs the workload, or None for whoever runs kptiprof.

    `sudo kptiprof record` lends its privilege to the collector alone. A root shell that was
    opened through sudo has SUDO_USER too, but there root is the invoking user.
    """
    if name is None and os.geteuid() == 0 and _sudo_ran_kptiprof():
        name = os.environ.get("SUDO_USER")
    if name is None:
        return None
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise KptiprofError(f"There is no user {name}.", "Check --user.") from None
    if entry.pw_uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        raise KptiprofError(f"Only root can run a command as {name}.", "Leave out --user.")
    return User(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)


def give_to_caller(path: Path, otherwise: User | None = None) -> None:
    """Under sudo, an output belongs to whoever typed the command."""
    if owner := _sudo_caller() or otherwise:
        hand_over(path, owner.uid, owner.gid)


def _sudo_caller() -> User | None:
    with suppress(KptiprofError):
        return workload_user(None)
    return None


def user_names(user: User | None = None) -> list[str]:
    """Whoever runs kptiprof, directly or through sudo, and whoever runs the workload."""
    names = [os.environ.get(each, "") for each in ("SUDO_USER", "USER", "LOGNAME")]
    with suppress(KeyError):
        names.append(pwd.getpwuid(os.getuid()).pw_name)
    return sorted({*names, user.name if user else ""} - {"", "root"})


def _sudo_ran_kptiprof() -> bool:
    words = os.environ.get("SUDO_COMMAND", "").split()
    return any(Path(word).name in ("kptiprof", "kptiprof.cli.main") for word in words)


def privileged_command(collector: Path) -> list[str]:
    """The collector, through sudo where it needs that and sudo allows it without a password."""
    direct = [str(collector)]
    if os.geteuid() == 0 or _inherits_capabilities() or _has_file_capabilities(collector):
        return direct
    sudo = shutil.which("sudo")
    if sudo is None:
        return direct
    # Without -n, so that a ticket that expires between two runs can be renewed on a terminal.
    full, confined = [sudo, "--", *direct], [sudo, "--", *direct, "--own-jobs"]
    may_do_all = _succeeds(sudo, "-n", "-l", *direct)
    if collector == INSTALLED_COLLECTOR and _succeeds(sudo, "-n", "-l", *confined[2:], "--check"):
        return full if may_do_all and _succeeds(sudo, "-n", *direct, "--privileged") else confined
    return full if may_do_all else direct


def own_collector() -> Path:
    """The installed copy, which is the one that a site grants privilege to, if it is our build."""
    ours = bundled(COLLECTOR)
    with suppress(OSError):
        needs_grant = os.geteuid() != 0 and not _has_file_capabilities(ours)
        if needs_grant and filecmp.cmp(ours, INSTALLED_COLLECTOR, shallow=False):
            return INSTALLED_COLLECTOR
    return ours


def _succeeds(*command: str) -> bool:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return done.returncode == 0


def _inherits_capabilities() -> bool:
    ambient = int(process_status("self").get("CapAmb", "0"), 16)
    return bool(ambient >> _CAP_SYS_ADMIN & 1 or ambient >> _CAP_BPF & 1)


def _has_file_capabilities(program: Path) -> bool:
    try:
        return bool(os.getxattr(program, "security.capability"))
    except OSError:
        return False


def process_status(pid: int | str) -> dict[str, str]:
    """The fields of /proc/PID/status; none if the process is gone."""
    lines = read_or_empty(f"/proc/{pid}/status").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
