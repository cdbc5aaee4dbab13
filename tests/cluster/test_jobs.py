"""Real MPI jobs on three hosts, over OpenSSH and under Slurm."""

import sys

from kptiprof.tracer.recording.archive import read_recording
from tests.hosts import SLURM_PROGRAMS, missing, wait_until
from tests.support import calls_by_node, require

MPIRUN = ["mpirun", "-H", "n1,n2,n3", "./ranks", 5000]
EXACT = {"n1": 5000, "n2": 10000, "n3": 15000}
# 36 is getitimer.
BYSTANDER = "perl -e '$t = 0 x 32; while (1) { syscall 36, 0, $t; select $x, $x, $x, 0.01 }'"


def test_an_mpi_job_over_ssh_has_exact_counts_on_each_host(cluster, record, cli):
    cluster["n2"].run(f"{BYSTANDER} >/dev/null 2>&1 &")
    recording = record("--clients", "n[1-3]", "--", *MPIRUN).recording
    assert calls_by_node(recording) == EXACT
    nodes = [(node.name, node.roles) for node in recording.manifest.nodes]
    assert nodes == [("head", []), *((name, ["client"]) for name in EXACT)]
    (run,) = recording.manifest.runs
    assert (run.partial, run.absent, run.warnings) == (False, [], [])
    assert all(each.calibration and each.clock_error_ns < 10**9 for each in run.captures)
    # The hosts share a kernel, so the collector must find what is read directly on `head`.
    head, *others = (
        {
            name: text
            for name, text in hosts.before.items()
            if name not in ("uname", "/proc/cpuinfo")
        }
        for hosts in recording.hosts[0]
    )
    assert all(other.keys() == head.keys() for other in others)
    assert all(
        other[name] == head[name] for other in others for name in head if "mount" not in name
    )
    assert len(cli("report", recording.path, "--json").json["syscalls_by_node"]) == 3
    for name in EXACT:
        assert not cluster[name].collectors()
        assert not list((cluster[name].root / "run/tmp").glob("kptiprof*"))


def test_root_logs_in_itself_to_follow_another_users_job(record):
    """bob has no grant on n1."""
    done = record(
        "--user=bob", "--clients=n1", "ssh", "n1", "perl -e '$t = 0 x 32; syscall 36, 0, $t'"
    )
    assert calls_by_node(done.recording) == {"n1": 1}


def test_nothing_is_attached_in_a_plain_run(record):
    count = "ssh n1 'ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c -e bpf -e perf_event'; true"
    done = record("--repeat=1", "--clients=n1", "sh", "-c", count)
    attached = [int(line) > 0 for line in done.stdout.split()]
    assert attached == [run.traced for run in done.recording.manifest.runs]


def test_a_host_is_one_node_under_any_name_and_the_controller_may_be_a_client(cluster, record):
    aliases = "Host one me\nHostKeyAlias n1\nHost one\nHostName n1\nHost me\nHostName head\n"
    (cluster.head.root / "run/ssh_config").write_text(aliases)
    job = ["mpirun", "-H", "head,n1", "./ranks", 100]
    done = record("--clients=n1,one,me,n3", "--", *job)
    assert [node.name for node in done.recording.manifest.nodes] == ["head", "n1", "n3"]
    assert calls_by_node(done.recording) == {"head": 100, "n1": 200}
    assert "No rank was seen on n3" in done.stderr


def test_groups_and_gateways_are_clushs(cluster, record):
    settings = cluster.folder / "clustershell"
    (settings / "groups.d").mkdir(parents=True)
    (settings / "groups.conf").write_text("[Main]\ndefault: site\nautodir: $CFGDIR/groups.d\n")
    (settings / "groups.d/site.yaml").write_text("site:\n  far: n[2-3]\n")
    (settings / "topology.conf").write_text("[routes]\nhead: n1\nn1: n[2-3]\n")
    # The job gets there by a way of its own. Nothing else can but through n1.
    (cluster.head.root / "run/ssh_config").write_text("Host n2 n3\nProxyCommand false\n")
    environment = {
        "CLUSTERSHELL_CFGDIR": str(settings),
        "CLUSTERSHELL_GW_PYTHON_EXECUTABLE": sys.executable,
        "CLUSTERSHELL_GW_LOG_DIR": "/run/tmp",
    }
    job = ["ssh", "n1", f"cd {cluster.folder}; mpirun --allow-run-as-root -H n2,n3 ./ranks 100"]
    done = record("--clients=@far", "--", *job, env=environment)
    assert calls_by_node(done.recording) == {"n2": 100, "n3": 200}


def test_a_launcher_whose_ranks_run_elsewhere_is_a_warning_in_every_report(record, cli):
    done = record("--", *MPIRUN)
    assert "Only the launcher" in done.stderr
    assert "Only the launcher" in cli("report", done.recording.path).out


def test_under_slurm_the_allocation_is_recorded_without_ssh(cluster):
    require(not missing(SLURM_PROGRAMS), f"{missing(SLURM_PROGRAMS)} are not installed")
    cluster.start_slurm()
    for name in EXACT:
        (cluster[name].root / "run/ssh_config").write_text("ProxyCommand false\n")
    script = (
        "kptiprof record -o all.kprof -- srun ./ranks 5000;"
        "kptiprof record --raw -o local --local -- srun true; echo status $?"
    )
    cluster.head.run(["sbatch", "--nodes=3", "--output=log", "--wrap", script])
    log = cluster.folder / "log"
    wait_until(lambda: log.exists() and "status" in log.read_text(), "the job", 180)
    assert "Only the launcher (srun)" in log.read_text()
    recording = read_recording(cluster.folder / "all.kprof")
    assert calls_by_node(recording) == EXACT
    assert [node.name for node in recording.manifest.nodes] == list(EXACT)
    assert recording.manifest.runs[0].warnings == []
