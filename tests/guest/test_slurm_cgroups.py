"""Real Slurm with both kinds of cgroups, and the grant of a whole machine, which need a guest."""

from pathlib import Path

from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.system.bundled import COLLECTOR, WORKLOAD, bundled
from tests.hosts import SLURM_PROGRAMS, missing, write_etc, write_slurm_conf
from tests.support import require


def test_only_the_jobs_cgroup_is_followed_and_the_rest_needs_a_grant(in_guest, tmp_path):
    require(not missing(SLURM_PROGRAMS), f"{missing(SLURM_PROGRAMS)} are not installed")
    write_etc(tmp_path, {"head": "10.77.0.1"})
    write_slurm_conf(tmp_path, ["head"], tracking="cgroup")
    script = Path(__file__).with_name("slurm-cgroups.sh")
    command = ["bash", script, bundled(COLLECTOR), bundled(WORKLOAD)]
    # Two emulated CPUs now and then hang as the step starts.
    result = in_guest(command, parameters="mitigations=off", name="head", cpus=1)
    assert result.status == 0, result.stderr
    assert '["error","rights"' in (tmp_path / "ungranted.capture").read_text()
    assert '["ready"' in (tmp_path / "granted.capture").read_text()
    assert (tmp_path / "v2.moved").read_text().split()
    for version in ("v1", "v2"):
        builder = TableBuilder()
        lines = (tmp_path / f"{version}.capture").read_bytes().splitlines()
        assert builder.add_capture(lines, 0, 0).followed == f"cgroup-{version}"
        calls = builder.tables()["syscalls"].to_pandas().groupby("name")["count"].sum()
        assert calls["getppid"] == 1000
