"""Boots a guest, runs one command in it, and works out how it ended."""

import codecs
import compileall
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import kptiprof.tracer
from kptiprof.tracer.files.scratch import scratch_folder
from kptiprof.tracer.guests import qemu
from kptiprof.tracer.guests.initramfs import write_initramfs
from kptiprof.tracer.guests.kernels import kernel_release, modules_folder
from kptiprof.tracer.guests.model import (
    Accelerator,
    Guest,
    GuestError,
    GuestLost,
    GuestMisboot,
    GuestPanic,
    GuestResult,
    GuestSetupFailed,
    GuestStuck,
    GuestTimeout,
)
from kptiprof.tracer.guests.processes import running
from kptiprof.tracer.guests.shares import (
    DAEMON_LOG,
    HOST,
    MODULES,
    FileSystem,
    choose_file_system,
    serving,
)

INHERITED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONPATH", "TZ", "XDG_CONFIG_HOME")
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
TAIL_LINES = 40
# In a kernel backtrace, these would crowd the cause out of the tail.
UNRELIABLE_FRAME = re.compile(r"^\[[ \d.]+\]  \? .*\n", re.MULTILINE)
POLL_S = 0.2

Follower = Callable[[str], object]


def run_in_guest(
    guest: Guest,
    argv: Sequence[str | Path],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    follow: Follower | None = None,
) -> GuestResult:
    """Runs `argv` as root, with no input and no network but loopback and its cable.

    `cwd` defaults to the current folder. The command gets PATH, the INHERITED variables, `env`,
    and KPTIPROF_GUEST, which is `kvm` or `tcg`. `follow` is given its output as that arrives.
    """
    qemu.check_guest(guest)
    cwd = (cwd or Path.cwd()).resolve()
    if not cwd.is_dir():
        raise GuestError(f"The folder {cwd} does not exist.", "Choose another working folder.")
    accelerator = qemu.choose_accelerator(guest.accelerator)
    environment = _environment(env or {}, accelerator)
    _compile_own_modules()
    boot = partial(_boot, guest, accelerator, launcher(argv, cwd, environment), cwd, environment)
    try:
        return boot(follow)
    except GuestMisboot as error:
        (follow or sys.stderr.write)(f"kptiprof: {error.problem.splitlines()[0]} Booting again.\n")
        return boot(follow)


def _boot(
    guest: Guest,
    accelerator: Accelerator,
    script: str,
    cwd: Path,
    environment: Mapping[str, str],
    follow: Follower | None,
) -> GuestResult:
    try:
        with scratch_folder("guest") as folder:
            _write_script(folder / "command", script)
            if guest.setup:
                setup = launcher(_setup_command(guest.setup.resolve()), cwd, environment)
                _write_script(folder / "setup", setup)
            kind, shares = _prepare_boot(guest, accelerator, folder)
            command = qemu.qemu_command(guest, accelerator, kind, shares)
            with serving(kind, shares, folder), running(command, folder) as process:
                qemu_status = _wait(process, guest.timeout_s, folder, follow)
            return read_outcome(guest, accelerator, folder, qemu_status)
    except OSError as error:
        raise GuestError(
            f"Could not run the guest: {error}.", "Check that file, and the free space in $TMPDIR."
        ) from error


def launcher(argv: Sequence[str | Path], cwd: Path, environment: Mapping[str, str]) -> str:
    """A shell script in which every word is quoted, so that none is read as syntax."""
    words = [os.fspath(word) for word in argv]
    if not words or words[0].startswith("-"):
        raise GuestError("There is no command to run in the guest.", "Begin with a program's name.")
    for name in environment:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise GuestError(f"{name!r} cannot name a variable.", "Use letters, digits and _.")
    exports = shlex.join(f"{name}={value}" for name, value in environment.items())
    script = f"cd {shlex.quote(str(cwd))} || exit 125\nexport {exports}\nexec {shlex.join(words)}\n"
    if "\0" in script:
        raise GuestError("The guest's command holds a NUL character.", "Remove it.")
    return script


def read_outcome(
    guest: Guest, accelerator: Accelerator, folder: Path, qemu_status: int | None
) -> GuestResult:
    """`qemu_status` is None if QEMU had to be stopped."""
    console = _read(folder / "console")
    outcome = re.fullmatch(r"(command|setup) (\d+)\n", _read(folder / "outcome"))
    if outcome and outcome[1] == "command":
        stdout, stderr = _read(folder / "stdout"), _read(folder / "stderr")
        return GuestResult(int(outcome[2]), stdout, stderr, accelerator, console)
    evidence = _evidence(folder)
    if outcome:
        raise GuestSetupFailed(
            f"The set-up script {guest.setup} ended with status {outcome[2]}.{evidence}",
            "Correct the script; the command was not run.",
        )
    if "not syncing: softlockup" in console:
        raise GuestStuck(
            f"A CPU of the guest was stuck for a minute.{evidence}",
            "Try again. If it is emulated, give it one CPU.",
        )
    has_begun = any((folder / name).exists() for name in ("setup-log", "stdout"))
    if accelerator == "tcg" and " int3: 0000 " in console and not has_begun:
        raise GuestMisboot(
            f"An emulated CPU ran stale code while the kernel patched itself at boot.{evidence}",
            "Try again, or give the guest one CPU.",
        )
    if panic := re.search(r"Kernel panic - not syncing: ([ -~]*)", console):
        raise GuestPanic(
            f"The guest's kernel panicked: {panic[1]}.{evidence}",
            "Check the boot parameters, the modules and the size of the guest's memory.",
        )
    if qemu_status is None:
        raise GuestTimeout(
            f"The guest was stopped after {guest.timeout_s:g} s.{evidence}",
            "Allow it more time, or give it less work.",
        )
    raise GuestLost(
        f"The guest ended before its command did (QEMU's status: {qemu_status}).{evidence}",
        "Check that nothing shuts it down, and that its kernel has virtio-pci and overlayfs.",
    )


def _environment(extra: Mapping[str, str], accelerator: Accelerator) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    path = os.pathsep.join(dict.fromkeys([*os.get_exec_path(), *SYSTEM_PATH]))
    return {**inherited, "PATH": path, "USER": "root", **extra, "KPTIPROF_GUEST": accelerator}


def _compile_own_modules() -> None:
    """A guest forgets the bytecode that it writes, and compiling is slow under emulation."""
    root = Path(kptiprof.tracer.__file__).parent.parent
    for package in ("probes", "tracer", "analysis", "cli"):
        if os.access(root / package, os.W_OK):
            compileall.compile_dir(root / package, quiet=2)


def _setup_command(script: Path) -> list[str | Path]:
    return [script] if os.access(script, os.X_OK) else ["bash", script]


def _write_script(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))


def _prepare_boot(
    guest: Guest, accelerator: Accelerator, folder: Path
) -> tuple[FileSystem, dict[str, Path]]:
    """Writes the initramfs, the disks and init.sh's plan; returns how to share which folders."""
    release = kernel_release(guest.kernel)
    modules = modules_folder(guest, release, folder)
    kind = choose_file_system(modules, qemu.has_9p(qemu.find_qemu()))
    wanted = [*MODULES[kind], *["virtio_blk"] * bool(guest.disks_mib)]
    write_initramfs(folder / "initramfs", modules, release, wanted)
    for number, size_mib in enumerate(guest.disks_mib):
        with (folder / f"disk{number}").open("wb") as disk:
            disk.truncate(size_mib << 20)
    # Sorted, so that a folder is mounted before those inside it.
    writable = sorted({path.resolve() for path in guest.writable})
    shares = {f"writable{number}": path for number, path in enumerate(writable)}
    plan = [["share", tag, str(path)] for tag, path in shares.items()]
    if modules:
        plan.append(["use_modules", release, str(modules)])
    plan.append(["describe", guest.name, accelerator])
    if cable := guest.cable:
        plan.append(["plug_in", cable.address(guest.name)])
        plan += [["know_host", cable.address(name), name] for name in cable.names]
    if guest.setup:
        plan.append(["set_up"])
    _write_script(folder / "plan", "".join(f"{shlex.join(step)}\n" for step in plan))
    return kind, {HOST: Path("/"), "control": folder, **shares}


def _wait(
    process: subprocess.Popen[bytes], timeout_s: float, folder: Path, follow: Follower | None
) -> int | None:
    deadline = time.monotonic() + timeout_s
    outputs = [_GrowingFile(folder / name) for name in ("stdout", "stderr")]
    while process.returncode is None and time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_S)
        for output in outputs:
            if follow and (text := output.news()):
                follow(text)
    return process.returncode


class _GrowingFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.position = 0
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def news(self) -> str:
        if not self.path.exists():
            return ""
        with self.path.open("rb") as file:
            file.seek(self.position)
            data = file.read()
        self.position += len(data)
        return self.decoder.decode(data)


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "replace") if path.exists() else ""


def _evidence(folder: Path) -> str:
    sources = {
        "qemu-log": "QEMU's messages",
        DAEMON_LOG: "virtiofsd's messages",
        "setup-log": "the set-up script's output",
        "stdout": "the command's output",
        "stderr": "the command's errors",
        "console": "the console",
    }
    text = ""
    for name, title in sources.items():
        content = UNRELIABLE_FRAME.sub("", _read(folder / name))
        if lines := content.strip().splitlines()[-TAIL_LINES:]:
            text += f"\nThe end of {title}:"
            for line in lines:
                text += "\n  " + "".join(c if c.isprintable() else " " for c in line[:200])
    return f"{text}\n" if text else ""
