"""A user who is not root on the nodes, with the documented sudoers line or file capabilities.

No test here asks for the whole machine where it could be granted: the hosts share this one.
"""

import json

import pytest

from kptiprof.tracer.system.bundled import INSTALLED_COLLECTOR
from tests.hosts import USERS
from tests.support import ROOT, calls_by_node

COLLECTOR = str(INSTALLED_COLLECTOR)
SUDO = ["sudo", "-n", COLLECTOR, "--own-jobs"]


def as_user(name, *command):
    """Through env, since setpriv itself still has root's capabilities as it starts a program."""
    uid = USERS[name]
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "env", *command]


@pytest.fixture
def granted(cluster):
    """alice may use sudo on n1, and file capabilities on n2. On n3 she has nothing."""
    said = cluster.head.run(["kptiprof", "install-collector", "--nodes=n1,n3"]).stdout
    line = said.splitlines()[-1].strip()
    assert line.replace("%GROUP", "%hpc") in (ROOT / "docs/clusters.md").read_text()
    with (cluster["n1"].root / "etc/sudoers").open("a") as sudoers:
        print(line.replace("GROUP", "alice"), file=sudoers)
    cluster["n2"].run(["kptiprof", "install-collector", "--capabilities=alice"])
    (cluster.head.root / "run/ssh_config").write_text("User alice\n")
    return cluster


def test_either_grant_records_the_users_job_and_no_other(granted, record):
    others = "while :; do perl -e '$t = 0 x 32; syscall 36, 0, $t'; sleep 0.05; done"
    granted["n1"].run(as_user("bob", "sh", "-c", f"{others} >/dev/null 2>&1 &"))
    job = ["mpirun", "--mca", "routed", "direct", "-H", "n1,n2", "./ranks", 1000]
    done = record("--clients=n[1-3]", "--allow-missing", "--kernel-threads", "--", *job)
    assert calls_by_node(done.recording) == {"n1": 1000, "n2": 2000}
    assert set(done.recording.table("threads")["kind"].to_pylist()) == {"workload"}
    (run,) = done.recording.manifest.runs
    assert all("kernel-threads" in each.fallbacks and each.calibration for each in run.captures)
    assert [(each.node, "sudo" in each.reason) for each in run.absent] == [(3, True)], run.absent
    refused = record("--oss=n[1-2]", "true", status=125)
    assert "n[1-2]: lets this user trace only their own jobs" in refused.stderr


@pytest.mark.parametrize(("node", "collector"), [("n1", SUDO), ("n2", [COLLECTOR])])
def test_a_grant_reaches_nothing_that_is_anothers(granted, node, collector):
    for target in ("--everything", "--pid=1", "--await-exec=1", f"--job-of={USERS['bob']}"):
        command = as_user("alice", *collector, target, "--check")
        done = granted[node].run(command, check=False)
        assert json.loads(done.stdout.splitlines()[0])[:2] == ["error", "rights"]
    assert granted[node].run(as_user("bob", *collector, "--check"), check=False).returncode
    state = granted[node].run(
        as_user("alice", "sh", "-c", 'echo "* state" | "$@"', "-", *collector, "--serve")
    )
    assert "/proc/version" in state.stdout


def test_on_the_node_itself_record_finds_the_grant(granted):
    # Python and the checkout may lie where only root can read.
    command = as_user("alice", "kptiprof", "record", "--raw", "-o", "/run/tmp/a", "id", "-un")
    command[1:1] = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    assert granted["n1"].run(command).stdout == "alice\n"


def test_the_sudoers_line_gives_no_shell_and_writes_no_file(granted):
    n1 = granted["n1"]
    for refused in (
        ["sudo", "-n", "sh", "-c", "true"],
        ["sudo", "-n", COLLECTOR, "--check"],
        ["sudo", "-n", "SUDO_UID=0", *SUDO[2:], "--check"],
        ["cp", "/bin/sh", COLLECTOR],
        ["mv", INSTALLED_COLLECTOR.parent, "/usr/local/libexec/moved"],
        [*SUDO, "--output=/etc/made"],
        [*SUDO, "--check", "sh"],
    ):
        assert n1.run(as_user("alice", *refused), check=False).returncode, refused
    # Nothing that it can be asked to do starts a program, or opens a file for writing.
    whole_run = [*SUDO, f"--job-of={USERS['alice']}", "--duration-ms=50", "--rpcs=nfs"]
    n1.run(
        ["strace", "-ff", "-o", "/run/calls", "-e", "trace=%file", *as_user("alice", *whole_run)]
    )
    logs = [path.read_text() for path in (n1.root / "run").glob("calls.*")]
    (calls,) = (
        log.partition(f'execve("{COLLECTOR}"')[2] for log in logs if f've("{COLLECTOR}' in log
    )
    for call in calls.splitlines()[1:-1]:
        name = call.partition("(")[0]
        assert name in (
            "openat",
            "access",
            "newfstatat",
            "readlink",
            "statfs",
            "faccessat2",
        ) or call.startswith("---"), call
        assert not ("O_WRONLY" in call or "O_RDWR" in call) or "kprobe_events" in call


def test_it_is_not_installed_where_a_user_could_replace_it(cluster):
    done = cluster.head.run(
        ["kptiprof", "install-collector", "--nodes=n1", "--to=/run/tmp/c"], False
    )
    assert done.returncode == 125
    assert "n1: others than root can change /run/tmp" in done.stderr
    assert not list((cluster["n1"].root / "run/tmp").iterdir())
