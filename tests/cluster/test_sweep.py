"""A cluster's sweep over real ssh. A "reboot" makes a new host, with a pretended kernel state."""

import os
import signal
import threading
import uuid

import pytest

from kptiprof.tracer.recording.archive import read_recording
from tests.hosts import wait_until

ORIGINAL = {"n1": "ro quiet mitigations=auto", "n2": "ro pti=on"}
STATES = ["--state", "a=nopcid", "--state", "b=noinvpcid", "--rounds", "1", "--repeat", "1"]
SWEEP = ["kptiprof", "sweep", "-o", "sweep", "--clients=n[1-2]", "--switch=clients", *STATES]
# As grubby would, it edits each node's entry. The site then sees the request, and reboots the node.
REBOOT = """
for node in $(nodeset -e "$KPTIPROF_NODES"); do
    words=
    for word in $(cat entry-$node); do
        case " $KPTIPROF_REMOVE $KPTIPROF_ADD " in *" $word "*) ;; *) words="$words $word" ;; esac
    done
    echo $words $KPTIPROF_ADD >entry-$node
    [ ! -e "stall-$KPTIPROF_STATE" ] || { touch stalled; exec sleep 600; }
    touch reboot-$node
done
echo "reboot $KPTIPROF_STATE" >>log
"""
SITE = ["--reboot", "--reboot-command", REBOOT, "--node-timeout=3"]
SITE += ["--failover-command", "echo over $KPTIPROF_NODES >>log"]
SITE += ["--failback-command", "echo back $KPTIPROF_NODES >>log"]
JOB = ["--", "sh", "-c", "ssh n1 true; ssh n2 true"]


@pytest.fixture
def site(cluster):
    def take_entry(name):
        cluster[name].run(
            f"cp entry-{name} /run/cmdline; echo {uuid.uuid4()} >/run/boot_id;"
            "mount --bind /run/cmdline /proc/cmdline;"
            "mount --bind /run/boot_id /proc/sys/kernel/random/boot_id;"
            "sed 's/.*noinvpcid.*/Mitigation: PTI/; t; s/.*/Vulnerable/' /run/cmdline >/run/pti;"
            "mount --bind /run/pti /sys/devices/system/cpu/vulnerabilities/meltdown"
        )

    def serve():
        while not over.wait(0.05):
            for request in cluster.folder.glob("reboot-*"):
                request.unlink()
                cluster.boot(request.name.removeprefix("reboot-"), before_sshd=take_entry)

    for name, words in ORIGINAL.items():
        (cluster.folder / f"entry-{name}").write_text(words + "\n")
        take_entry(name)
    over, thread = threading.Event(), threading.Thread(target=serve)
    thread.start()
    yield cluster
    over.set()
    thread.join()


def assert_as_before(cluster):
    for name, words in ORIGINAL.items():
        booted = cluster[name].run(["cat", "/proc/cmdline"]).stdout
        assert set(booted.split()) == set(words.split())
        assert (cluster.folder / f"entry-{name}").read_text() == booted


def killed_in_b(cluster):
    """With the first node's entry changed, and no node rebooted yet."""
    (stall := cluster.folder / "stall-b").touch()
    with cluster.head.popen([*SWEEP, *SITE, *JOB], start_new_session=True) as process:
        wait_until((cluster.folder / "stalled").exists, "the second reboot", 120)
        os.killpg(process.pid, signal.SIGKILL)
    stall.unlink()


def test_without_the_flag_it_shows_its_plan_and_reboots_nothing(site):
    done = site.head.run([*SWEEP, "--reboot-command", REBOOT, *JOB], check=False)
    assert done.returncode == 75
    assert "plan: reboot n[1-2] into a, b, then as they were before" in done.stderr
    assert not (site.folder / "log").exists()
    assert_as_before(site)


def test_a_killed_sweep_resumes_and_every_node_ends_as_it_began(site):
    killed_in_b(site)
    kept = (site.folder / "sweep/a/round-01.kprof").read_bytes()
    done = site.head.run([*SWEEP, *SITE, *JOB])
    assert (site.folder / "sweep/a/round-01.kprof").read_bytes() == kept
    hosts = read_recording(site.folder / "sweep/b/round-01.kprof").hosts[0][1:]
    assert [each.before["/proc/cmdline"].split() for each in hosts] == [
        ["ro", "quiet", "noinvpcid"],
        ["ro", "noinvpcid"],
    ]
    assert "by reboots of its nodes" in done.stdout
    assert_as_before(site)
    log = (site.folder / "log").read_text().splitlines()
    assert (log[0], log[-1], log.count("reboot original")) == ("over n[1-2]", "back n[1-2]", 2)


def test_restore_undoes_a_killed_sweep_without_finishing_it(site):
    killed_in_b(site)
    site.head.run([*SWEEP, *SITE, "--restore", *JOB])
    assert not list(site.folder.glob("sweep/b/*.kprof"))
    assert_as_before(site)
