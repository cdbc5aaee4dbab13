"""Only the collector gets privilege."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kptiprof.tracer.backends.refusals import CAPABILITIES
from kptiprof.tracer.files.ownership import hand_over
from kptiprof.tracer.system import bundled
from tests.support import require

NOBODY = pwd.getpwnam("nobody")
# The checkout and Python itself may lie where only root can read, so that one capability is kept.
READ_ANYTHING = 1 << 2
AS_NOBODY = [
    *("setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
]
WITH_OWN_PROGRAMS = """
import os, pathlib, kptiprof.cli.main, kptiprof.tracer.system.bundled
kptiprof.tracer.system.bundled.PROGRAMS = pathlib.Path("bin").absolute()
os.environ["PATH"] = "/no/sudo/here"
kptiprof.cli.main.run()
"""


@pytest.fixture
def open_folder(can_trace, monkeypatch):
    """A working folder that anyone can use, with its own copy of the programs."""
    require(os.geteuid() == 0, "changing user needs root")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copytree(bundled.bundled(bundled.COLLECTOR).parent, Path(folder, "bin"))
        monkeypatch.setattr(bundled, "PROGRAMS", Path(folder, "bin"))
        monkeypatch.chdir(folder)
        yield Path(folder)


def record_as_nobody(*command):
    kptiprof = [*AS_NOBODY, sys.executable, "-c", WITH_OWN_PROGRAMS]
    record = ["record", "-o", "a.kprof", "--", *command]
    return subprocess.run([*kptiprof, *record], capture_output=True, text=True)


def test_no_privilege_is_one_message_and_runs_nothing(open_folder):
    done = record_as_nobody("/usr/bin/touch", "ran")
    assert done.returncode == 125
    assert "needs privilege" in done.stderr
    assert "sudo" in done.stderr
    assert "Traceback" not in done.stderr
    assert os.listdir() == ["bin"]


def test_the_documented_capabilities_suffice(open_folder, cli):
    require(shutil.which("setcap"), "setcap is not installed")
    subprocess.run(["setcap", f"{CAPABILITIES}=ep", "bin/kptiprof-collector"], check=True)
    done = record_as_nobody("/bin/grep", "-E", "^(Uid|CapEff)", "/proc/self/status")
    assert done.returncode == 0, done.stderr
    uids = [str(NOBODY.pw_uid)] * 4
    assert done.stdout.split() == ["Uid:", *uids, "CapEff:", f"{READ_ANYTHING:016x}"]
    assert cli("report", "a.kprof", "--json").json["syscalls"]


def test_under_sudo_the_workload_and_the_file_are_the_callers(open_folder, cli, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "nobody")
    monkeypatch.setenv("SUDO_COMMAND", "/usr/local/bin/kptiprof record id")
    outcome = cli("record", "-o", "a.kprof", "--prepare", "touch prepared", "id", "-un")
    assert outcome.out == "nobody\n"
    assert {Path(name).stat().st_uid for name in ("a.kprof", "prepared")} == {NOBODY.pw_uid}


@pytest.mark.parametrize("options", [["--raw"], ["--user", "root"], ["--raw", "--user", "root"]])
def test_under_sudo_all_that_is_left_is_the_callers(open_folder, cli, monkeypatch, options):
    monkeypatch.setenv("SUDO_USER", "nobody")
    monkeypatch.setenv("SUDO_COMMAND", "/usr/local/bin/kptiprof record true")
    assert cli("record", "-o", "out", *options, "true").status == 0
    paths = [Path("out"), *Path("out").rglob("*")]
    assert {path.stat().st_uid for path in paths} == {NOBODY.pw_uid}


def test_what_a_link_leads_to_is_not_handed_over(open_folder):
    Path("out").mkdir()
    Path("out/link").symlink_to("../bin")
    Path("out/hard").hardlink_to("bin/kptiprof-collector")
    Path("link").symlink_to("bin")
    for name in ("out", "link"):
        hand_over(Path(name), NOBODY.pw_uid, NOBODY.pw_gid)
    assert Path("out").stat().st_uid == NOBODY.pw_uid
    assert {path.stat().st_uid for path in (Path("bin"), *Path("bin").iterdir())} == {0}


def test_in_a_root_shell_opened_by_sudo_the_workload_is_roots(open_folder, cli, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "nobody")
    monkeypatch.setenv("SUDO_COMMAND", "/bin/bash")
    assert cli("record", "id", "-un").out == "root\n"
