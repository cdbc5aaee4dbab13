"""The other back ends in guests. A boot is slow, so two of them serve all the checks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guest.kernels import SUPPLIED, kernel_for
from tests.guest.test_mitigations import ACCELERATOR
from tests.planted import check_planted_cause, counts_of, stat_command
from tests.support import require

NULL_CALLS = 20000
STAT_CALLS = 300
# One process runs all the command lines, as Python is slow to start here.
DRIVER = """
import json, subprocess, sys
from kptiprof.cli.main import main
for step in json.loads(sys.argv[1]):
    status = subprocess.call(step, shell=True) if isinstance(step, str) else main(step)
    assert not status, step
"""
# perf looks at every module's file, which takes a minute through the guest's file system.
ONLY_HEADERS = "rm /lib/modules/*; ln -s $PWD/modules /lib/modules/$(uname -r)"
HIDE_BTF = "mount -t tmpfs none /sys/kernel/btf"
COMPILE_TYPES = """
mount -t tmpfs none /lib/modules && ln -s "$1" /lib/modules/$(uname -r) &&
exec "$2" -c 'import kptiprof.tracer.backends.kernel_types as bcc; bcc.kernel_types()'
"""


def record(name, *arguments):
    return ["record", "--raw", "-q", "-o", name, "--slice-ms", "2000", *arguments]


def prepare_headers(kernel, folder):
    """BCC compiles them out here and the guest finds that in the cache, which saves minutes."""
    (release,) = os.listdir(kernel.parent / "lib/modules")
    headers = Path("/lib/modules", release)
    require((headers / "build").exists(), f"linux-headers-{release} is not installed")
    require(os.geteuid() == 0, "standing in for another kernel's headers needs root")
    (folder / "modules").mkdir()
    for name in ("build", "source"):
        (folder / "modules" / name).symlink_to((headers / name).resolve())
    command = ["unshare", "-m", "sh", "-c", COMPILE_TYPES, "sh", folder / "modules", sys.executable]
    subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(folder)}, check=True)


def test_perf_finds_kpti_and_bcc_stands_in_without_btf(cli, in_guest, tmp_path):
    if SUPPLIED:
        pytest.skip("perf, BCC and the kernel's headers are Debian's")

    def boot(pti, *steps):
        null = ["--frequency", "251", "kptiprof-workload", "null", "--ops", str(NULL_CALLS)]
        steps = [ONLY_HEADERS, record(f"perf-{pti}", "--backend", "perf", *null), *steps]
        result = in_guest(
            [sys.executable, "-c", DRIVER, json.dumps(steps)],
            parameters=f"pti={pti}",
            env={"XDG_CACHE_HOME": str(tmp_path)},
            accelerator=ACCELERATOR,
            cpus=1,
            timeout_s=600,
        )
        assert result.status == 0, result.stderr
        return result.stderr

    def packed(name):
        assert cli("import", tmp_path / name, "-o", tmp_path / f"{name}.kprof").status == 0
        return tmp_path / f"{name}.kprof"

    prepare_headers(kernel_for(), tmp_path)
    fast, slow = (stat_command(slow, STAT_CALLS) for slow in (False, True))
    probe = ["--probe", "vmlinux:vfs_fstatat"]
    said = boot(
        "off",
        record("libbpf", *fast),
        HIDE_BTF,
        record("bcc-fast", *probe, *fast),
        record("bcc-slow", "--backend", "bcc", *probe, *slow),
    )
    boot("on")

    diff = cli("diff", packed("perf-off"), packed("perf-on"), "--json").json
    assert diff["new"]["backends"] == ["perf"]
    # With one run a side, other load on this machine can make `wait` as large as it likes.
    on_cpu = [bucket for bucket in diff["phases"][0]["buckets"] if bucket["name"] != "wait"]
    assert (on_cpu[0]["name"], diff["verdict"]["suspects"]) == ("entry-exit", ["pti"])
    assert on_cpu[0]["extra_ns"] > 0.4 * sum(bucket["extra_ns"] for bucket in on_cpu)
    assert counts_of(cli, tmp_path / "perf-on.kprof")["getppid"] == NULL_CALLS

    assert "no BTF" in said
    assert "Using the bcc back end" in said
    own, bcc = packed("libbpf"), packed("bcc-fast")
    assert counts_of(cli, bcc) == counts_of(cli, own)
    check_planted_cause(cli, bcc, packed("bcc-slow"))
    reports = [cli("report", path, "--json").json for path in (own, bcc)]
    assert (reports[1]["runs"][0]["backend"], reports[1]["unmeasured"]) == ("bcc", [])
    probed = {call["syscall"]: call["count"] for call in reports[1]["functions"][0]["calls"]}
    assert probed["newfstatat"] == counts_of(cli, bcc)["newfstatat"]
    # These come from fields whose offsets only the headers gave.
    theirs, ours = (report["processes"][0] for report in reports)
    assert ours["name"] == theirs["name"]
    assert 0.5 < ours["counters"]["minor_faults"] / theirs["counters"]["minor_faults"] < 2
