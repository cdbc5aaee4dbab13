"""An NFS client without KPTI and its server with it, whose wall clock is an hour ahead."""

import os
from pathlib import Path

import pytest

from kptiprof.analysis.state import run_state
from kptiprof.cli.main import main
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.guests import Guest
from kptiprof.tracer.recording.archive import read_recording, write_recording
from tests.guest.kernels import kernel_for, needs_version, version_of
from tests.guest.pair import run_pair
from tests.hosts import missing
from tests.support import calls_by_node, require

NFS_UP = Path(__file__).with_name("nfs-up.sh")
FOLDERS = 200
SERVER = f"""
date -s '1 hour' >/dev/null
bash {NFS_UP} serve "$CLIENT"
kit/collect --frequency 47 --slice-ms 200 >server.capture &
collector=$!
(await recorded && kill $collector) &
"""
# The pause leaves slices with no RPC, by which the two nodes' times can be compared.
CLIENT = f"""
modprobe nfsv4
python -c 'import kptiprof.cli.record, kptiprof.tracer.cluster.fanout'
await "$SITE/serving"
bash {NFS_UP} mount "$SERVER" "$CLIENT"
work='sleep 1; mkdir "/mnt/nfs/$$-$_" or die for 1 .. {FOLDERS}; sleep 1'
record() {{ kptiprof record --raw --frequency 47 -o "$@" -- perl -e "$work"; }}
until grep -q '"ready"' server.capture; do sleep 0.5; done
record alone
touch recorded
until grep -q '"end"' server.capture; do sleep 0.5; done
record live --oss server --node-timeout 60 --slice-ms 200
perl -e '$t = 0 x 32; while (1) {{ syscall 36, 0, $t; select $x, $x, $x, 0.05 }}' &
kptiprof record --raw -o watched --pid $! --duration 1 --routers server --probes none \\
    --frequency 47 --node-timeout 60
kill $!
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    accelerator = os.environ.get("KPTIPROF_ACCEL") or "tcg"
    client, server = (
        Guest(kernel_for(), parameters, accelerator, cpus=1, memory_mib=1024)
        for parameters in [("mitigations=off",), ("pti=on", "spectre_v2=off")]
    )
    require(not missing(["sshd"]), "sshd is not installed")
    assert main(["install-collector", "--kit", str(folder / "kit"), "--probes", "nfs"]) == 0
    run_pair(client, server, CLIENT, SERVER, folder)
    write_recording(pack(Spool(folder / "live")), folder / "live.kprof")
    inputs = [str(folder / name) for name in ("alone", "server.capture")]
    # Without the modules' BTF no NFS RPC is timed, and nothing else measures the clock.
    skew = ["--skew=server=3600"] * (version_of() < (5, 11))
    assert main(["merge", *inputs, *skew, "--oss=server", "-o", str(folder / "merged.kprof")]) == 0
    return folder


@pytest.fixture(params=["live", "merged"])
def recording(made, request):
    return read_recording(made / f"{request.param}.kprof")


def calls(recording, function):
    rows = recording.table("functions").to_pandas().query("function == @function and entries > 0")
    return rows.merge(recording.table("slices").to_pandas(), on=["run", "node", "slice"])


def test_each_node_has_its_own_state_roles_and_probes(recording, cli):
    nodes = [(node.name, node.roles) for node in recording.manifest.nodes]
    assert nodes == [("client", ["client"]), ("server", ["oss", "server"])]
    (run,) = recording.manifest.runs
    assert [each.scope for each in run.captures] == ["job", "machine"]
    assert all(each.calibration for each in run.captures)
    states = [run_state(recording, 0, node) for node in (0, 1)]
    assert [state.pti for state in states] == ["off", "on"]
    assert all(state.emulated for state in states)
    for function, node in (("nfs_mkdir", 0), ("nfsd_create", 1)):
        assert calls(recording, function).groupby("node")["entries"].sum().to_dict() == {
            node: FOLDERS
        }
    assert cli("report", recording.path).status == 0


def test_time_slices_line_up_despite_the_clocks(recording):
    if recording.path.stem == "merged":
        needs_version((5, 11), "BTF for modules, by which NFS's RPCs are timed")
    error_ns = recording.manifest.runs[0].captures[1].clock_error_ns
    assert error_ns < 500e6
    asked, served = calls(recording, "nfs_mkdir"), calls(recording, "nfsd_create")
    # The first and last mkdir were served while they were being asked for.
    for pick in ("idxmin", "idxmax"):
        ours, theirs = (rows.loc[getattr(rows["slice"], pick)()] for rows in (asked, served))
        apart_ns = max(ours.start_ns - theirs.end_ns, theirs.start_ns - ours.end_ns)
        assert apart_ns < error_ns + 200e6


def test_a_running_process_is_watched_beside_a_router(made):
    recording = pack(Spool(made / "watched"))
    (run,) = recording.manifest.runs
    assert [node.roles[0] for node in recording.manifest.nodes] == ["client", "lnet"]
    assert ([each.scope for each in run.captures], run.partial) == (["job", "machine"], False)
    assert list(calls_by_node(recording)) == ["client"]
    threads = recording.table("threads").to_pandas()
    assert "kernel" in set(threads.query("node == 1")["kind"])
