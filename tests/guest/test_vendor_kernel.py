"""What sets RHEL's kernels apart: their package, no 9p, hardened BPF, and older kprobes."""

import os
import sys
from pathlib import Path

import pytest

from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.stacks import frames
from kptiprof.tracer.guests import Guest, run_in_guest
from kptiprof.tracer.system.workload import resolve_command
from tests.guest.kernels import unpacked_like_rhels
from tests.guest.test_function_probes import functions, side

PROBED = ("vfs_mkdir", "vfs_rmdir", "vfs_symlink")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, kernel = (tmp_path_factory.mktemp(name) for name in ("vendor", "kernel"))
    guest = Guest(
        unpacked_like_rhels(kernel),
        ("mitigations=off",),
        os.environ.get("KPTIPROF_ACCEL") or "tcg",
        writable=(folder,),
        disks_mib=(64,),
    )
    path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin"
    command = ["bash", Path(__file__).with_name("vendor-kernel.sh"), kernel]
    result = run_in_guest(guest, command, folder, {"PATH": path})
    assert result.status == 0, result.stderr
    assert not (kernel / "written").exists()
    return folder


def sampled_stacks(folder):
    recording = side(folder).recordings[0]
    stacks = recording.table("stacks").to_pandas().set_index("stack")["frames"]
    samples = recording.table("samples").to_pandas().query("place == 'kernel'")
    return [(frames.plain_frames(stacks[row.stack]), row.count) for row in samples.itertuples()]


def test_a_kernel_without_9p_boots_with_a_disk(made):
    assert (made / "shared-by").read_text() == "virtiofs\n"
    assert int((made / "disk-bytes").read_text()) == 64 << 20


@pytest.mark.parametrize("name", ["three", "best"])
def test_three_functions_count_5000_calls_each(made, name):
    found = functions(made / name)
    assert [(found[each].count, found[each].returns) for each in PROBED] == [(5000, 5000)] * 3


@pytest.mark.parametrize("name", ["three", "best"])
def test_stacks_go_on_past_a_return_probe(made, name):
    inside = [(stack, n) for stack, n in sampled_stacks(made / name) if "shmem_mknod" in stack]
    whole = sum(n for stack, n in inside if "do_mkdirat" in stack or "do_sys_open" in stack)
    assert whole >= 0.95 * sum(n for _, n in inside) > 0


@pytest.mark.parametrize("name", ["three", "best"])
def test_a_probed_function_appears_once_and_its_trampoline_has_a_name(made, name):
    stacks = [stack for stack, _ in sampled_stacks(made / name) if set(stack) & set(PROBED)]
    assert stacks
    assert not [stack for stack in stacks if max(map(stack.count, PROBED)) > 1]
    assert not [stack for stack in stacks if frames.UNKNOWN in stack[1:-1]]


def test_hardened_probes_are_named_though_kallsyms_hides_them(made):
    assert (made / "named-programs").read_text() == "0\n"
    callees = [
        (stack[stack.index("bpf_trace_run2") + 1], count)
        for stack, count in sampled_stacks(made / "three")
        if "bpf_trace_run2" in stack[:-1]
    ]
    named = sum(count for name, count in callees if name.startswith("bpf_prog_on_sys_"))
    assert named > 5
    assert sum(count for name, count in callees if name == frames.UNKNOWN) < named / 5


def test_probes_that_attach_but_never_fire_are_refused(made):
    assert "attached but did not fire" in (made / "disarmed.txt").read_text()


def test_hardened_function_probes_are_taken_out_once(in_guest, tmp_path):
    """On the instruction clock, a traced run less its probes is as long as a plain one."""
    script = """
        echo 1 >/proc/sys/net/core/bpf_jit_harden
        cp "$WORKLOAD" /dev/shm/workload
        for without in fentry kprobes; do
            kptiprof record --raw -q --repeat 1 --frequency 1999 --probes none --probe vfs_read \\
                --no-kernel-threads --without $without -o without-$without -- \\
                /dev/shm/workload read --ops 200000 --path /dev/shm
        done
    """
    env = {"WORKLOAD": resolve_command(["kptiprof-workload"])[0]}
    result = in_guest(script, "6.1", "mitigations=off", env, accelerator="icount", cpus=1)
    assert result.status == 0, result.stderr
    for name in ("without-fentry", "without-kprobes"):
        overview = survey(side(tmp_path / name))
        (account,), (plain,) = overview.accounts, overview.side.plain
        plain_ns = plain.run.wall_s * 1e9 / 200000
        added_ns = account.span.ns_per_unit - plain_ns
        assert account.probes[frames.FUNCTION_PROBES] > plain_ns / 4
        assert account.probe_ns == pytest.approx(added_ns, rel=0.15)
