"""What cannot be arranged on the machine itself: 32-bit calls, CPUs going offline, lockdown."""

import subprocess

from kptiprof.analysis import api
from tests.guest.kernels import version_of
from tests.support import ROOT

SCRIPT = """
cpu1=/sys/devices/system/cpu/cpu1/online
echo 0 > $cpu1
kptiprof record --raw -o raw --frequency 250 -- sh -c "
    {counts} int80 3000; {narrow}; echo 1 > $cpu1; sleep 1; taskset -c 1 {counts} stat 40000"
mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
grep -q confidentiality /sys/kernel/security/lockdown || exit 0
echo confidentiality > /sys/kernel/security/lockdown
kptiprof record --raw -o locked -- true 2> locked.txt || echo "status $?" >> locked.txt
"""


def test_abis_hotplug_and_lockdown(in_guest, cli, counts_program, tmp_path):
    narrow = tmp_path / "narrow"
    flags = ["-m32", "-O1", "-nostdlib", "-static", "-fno-pie"]
    subprocess.check_call(["cc", *flags, ROOT / "tests/programs/narrow.c", "-o", narrow])
    result = in_guest(SCRIPT.format(counts=counts_program, narrow=narrow))
    assert result.status == 0, result.stderr
    assert cli("import", tmp_path / "raw", "-o", tmp_path / "a.kprof").status == 0
    report = cli("report", tmp_path / "a.kprof", "--json").json
    counts = {(row["abi"], row["name"]): row["count"] for row in report["syscalls"]}
    assert counts["i386", "getppid"] == 3000
    assert counts["i386", "getpid"] == 2000
    assert 3000 <= counts["x86_64", "getppid"] <= 3001  # the shell makes one
    assert ("x86_64", "semget") not in counts
    assert counts["x86_64", "stat"] == 40_000

    assert report["lost"]["cpu_changes"] == 1
    assert any("state changed during a run" in note for note in report["notes"])
    samples = api.raw_tables(tmp_path / "a.kprof")["samples"]
    assert samples[samples["syscall"] == "stat"]["count"].sum() > 10

    if version_of() < (5, 4):  # its lockdown has no such mode, and allows tracing
        return
    message = (tmp_path / "locked.txt").read_text()
    assert "locked down" in message
    assert "lockdown=integrity" in message
    assert message.endswith("status 125\n")
