"""A small cluster on this machine: hosts in namespaces of their own, with real sshd and Slurm.

Each host has its own network, processes, name, /run, /etc and /usr/local, and ends with this
process. They share a bridge in the first one's network, so none can reach anything else.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PROGRAMS = (
    "unshare",
    "nsenter",
    "ip",
    "ssh",
    "sshd",
    "ssh-keygen",
    "sudo",
    "setcap",
    "mpirun",
    "strace",
)
SLURM_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
PATH = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
HEAD = "head"
USERS = {"alice": 61001, "bob": 61002}

_BOOT = """
hostname "$1"
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs shm /dev/shm
mkdir -p /run/sshd /run/munge /run/slurm
mkdir -m 1777 /run/tmp
for folder in /etc /usr/local; do
    mkdir -p /run/changes$folder/{upper,work}
    changes=upperdir=/run/changes$folder/upper,workdir=/run/changes$folder/work
    mount -t overlay -o lowerdir=$folder,$changes changes $folder
done
cp -r --remove-destination "$2"/etc/. /etc
ip link set lo up
echo ready
while read -r _; do :; done
"""
_SLURM_CONF = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
SelectType=select/cons_tres
ProctrackType=proctrack/{tracking}
MpiDefault=pmix
TmpFS=/run/tmp
MailProg=/bin/true
ReturnToService=2
NodeName={nodes} CPUs=2 RealMemory=1000
PartitionName=all Nodes=ALL Default=YES
"""


def missing(programs):
    return [name for name in programs if not shutil.which(name, path=PATH)]


def wait_until(condition, what, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what}: not within {timeout_s} s"
        time.sleep(0.05)
    return result


def write_etc(folder, addresses):
    """The users, names and ssh set-up that all hosts share. Every user may log in everywhere."""
    etc = folder / "etc"
    (etc / "ssh").mkdir(parents=True)
    for key in ("host", "user"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / key]
        subprocess.run(keygen, check=True)
    users = {"root": 0, "sshd": 61000, "nobody": 65534, **USERS}
    for name, uid in users.items():
        (folder / "home" / name).mkdir(parents=True)
        for path in (shutil.copy(folder / "user", folder / "home" / name), folder / "home" / name):
            os.chown(path, uid, uid)
    files = {
        "passwd": [f"{n}:x:{u}:{u}::{folder}/home/{n}:/bin/sh" for n, u in users.items()],
        "shadow": [f"{name}:*:19000::::::" for name in users],
        "group": [f"{name}:x:{uid}:" for name, uid in users.items()],
        "hosts": ["127.0.0.1 localhost", *(f"{ip} {name}" for name, ip in addresses.items())],
        "nsswitch.conf": ["passwd: files", "group: files", "shadow: files", "hosts: files"],
        "sudoers": ["root ALL=(ALL) ALL"],
        "ssh/ssh_known_hosts": [f"{','.join(addresses)} {(folder / 'host.pub').read_text()}"],
        "ssh/ssh_config": [
            *("Include /run/ssh_config", "IdentityFile ~/user", "StrictHostKeyChecking yes"),
            "KexAlgorithms curve25519-sha256",  # the default takes ten times as long
        ],
        "ssh/sshd_config": [
            *(f"HostKey {folder}/host", f"AuthorizedKeysFile {folder}/user.pub", "StrictModes no"),
            *("PasswordAuthentication no", "SetEnv TMPDIR=/run/tmp"),
        ],
    }
    for name, lines in files.items():
        (etc / name).write_text("\n".join(lines) + "\n")


def write_slurm_conf(folder, nodes, tracking="linuxproc"):
    (folder / "etc/slurm").mkdir()
    conf = _SLURM_CONF.format(folder=folder, nodes=",".join(nodes), tracking=tracking)
    (folder / "etc/slurm/slurm.conf").write_text(conf)
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)


class Host:
    def __init__(self, name, folder):
        self.name = name
        self._folder = folder
        namespaces = ["--net", "--pid", "--uts", "--ipc", "--mount-proc", "--kill-child"]
        self._unshare = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-ec", _BOOT, "boot", name, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": PATH},
            start_new_session=True,
        )
        assert self._unshare.stdout.readline() == b"ready\n"
        (self.init,) = children(self._unshare.pid)
        self.root = Path(f"/proc/{self.init}/root")

    def popen(self, argv, cwd=None, env=None, **options):
        """`argv` may be a script. The command is the only child of the process that is returned."""
        argv = ["bash", "-ec", argv] if isinstance(argv, str) else [str(word) for word in argv]
        enter = ["nsenter", "-t", str(self.init), "-n", "-p", "-u", "-i", "-m"]
        environment = {"PATH": PATH, "HOME": f"{self._folder}/home/root", "TMPDIR": "/run/tmp"}
        environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen(
            [*enter, f"--wdns={cwd or self._folder}", *argv],
            env=environment | (env or {}),
            stdin=subprocess.DEVNULL,
            text=True,
            **options,
        )

    def run(self, argv, check=True, **options):
        with self.popen(argv, **options) as process:
            try:
                out, err = process.communicate(timeout=180)
            finally:
                process.kill()
        assert not (check and process.returncode), f"{shlex.join(process.args)}\n{out}\n{err}"
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def collectors(self):
        """Their folders in this host's /proc."""
        found = []
        for process in (self.root / "proc").glob("[0-9]*"):
            with suppress(OSError):
                name, _, state = (process / "stat").read_text().partition(") ")
                found += [process] * (name.endswith("(kptiprof-collec") and state[0] != "Z")
        return found

    def power_off(self):
        self._unshare.kill()
        self._unshare.communicate()


def children(pid):
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True)
    return [int(word) for word in listing.stdout.split()]


class Cluster:
    """`head` and the named nodes, each running sshd. Anyone can read `folder`."""

    def __init__(self, names):
        self.folder = Path(tempfile.mkdtemp(prefix="kptiprof-hosts-"))
        self.folder.chmod(0o755)
        self.addresses = {name: f"10.77.0.{n}" for n, name in enumerate([HEAD, *names], 1)}
        self.hosts = {}
        write_etc(self.folder, self.addresses)
        write_slurm_conf(self.folder, names)

    def __enter__(self):
        try:
            self.head = self.hosts[HEAD] = Host(HEAD, self.folder)
            self.head.run(
                f"ip link add eth0 type bridge; ip address add {self.addresses[HEAD]}/24 dev eth0;"
                "ip link set eth0 up; /usr/sbin/sshd"
            )
            for name in list(self.addresses)[1:]:
                self.boot(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for host in self.hosts.values():
            host.power_off()
        shutil.rmtree(self.folder)

    def __getitem__(self, name):
        return self.hosts[name]

    def boot(self, name, before_sshd=lambda _: None):
        """Also in place of a host that has been broken."""
        if name in self.hosts:
            self.head.run(f"ip link delete to-{name}", check=False)
            self.hosts[name].power_off()
        host = self.hosts[name] = Host(name, self.folder)
        link = ["nsenter", "-t", str(self.head.init), "-n", "ip", "link", "add", f"to-{name}", "up"]
        link += ["master", "eth0", "type", "veth", "peer", "name", "eth0", "netns", str(host.init)]
        subprocess.run(link, check=True, env={"PATH": PATH})
        before_sshd(name)
        address = self.addresses[name]
        host.run(f"ip address add {address}/24 dev eth0; ip link set eth0 up; /usr/sbin/sshd")

    def start_slurm(self):
        munged = f"munged --force --key-file={self.folder}/munge.key --log-file=/run/munge/log"
        munged += " --seed-file=/run/munge/seed"
        for name, host in self.hosts.items():
            host.run(f"{munged}; {'slurmctld' if name == HEAD else 'slurmd'}")
        states = ["sinfo", "--noheader", "--format=%T"]
        wait_until(lambda: self.head.run(states, check=False).stdout == "idle\n", "Slurm")
