"""`merge`, with a real job's recording and a simulated server that takes a sample every slice."""

import json

import pytest

from kptiprof.tracer.importers.skew import starts_ns
from kptiprof.tracer.recording.archive import read_recording, write_recording
from kptiprof.tracer.recording.manifest import Absence, Node
from tests.support import ROOT

JOB = ROOT / "tests/data/cluster-base.kprof"
SLICE_NS = 10**8
BOOT_NS = 5 * 10**12


def server_capture(path, first_s=-2, last_s=60, modules="mdt 1 0 - Live 0x0\n", name="mds1.site"):
    """Its wall clock reads from `first_s` to `last_s` after the job's start."""
    began_ns = starts_ns(read_recording(JOB))[0] + first_s * 10**9
    lines = [
        [
            "state",
            "before",
            [["uname", f"Linux\n{name}\n6.1\n#1\nx86_64"], ["/proc/modules", modules]],
        ],
        ["ready", 1, "cpu-clock", 10, BOOT_NS, began_ns],
        ["thread", 1, 9, 9, "mdt00_000", "kernel", BOOT_NS, 0],
        ["symbol", 1, "mdt_reint", "mdt"],
        ["stack", 1, [1]],
        ["lost", "samples", 5],
    ]
    for index in range((last_s - first_s) * 10):
        lines += [
            ["time", index, 1, [SLICE_NS] + [0] * 9],
            ["sample", index, 1, "", "kernel", 1, 0, 0, 1],
            ["slice", index, BOOT_NS + index * SLICE_NS, BOOT_NS + (index + 1) * SLICE_NS],
            ["complete", index],
        ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture
def merge(cli, tmp_path):
    def run(*arguments):
        outcome = cli("merge", *arguments, "--force", "-o", tmp_path / "all.kprof")
        outcome.recording = None if outcome.status else read_recording(tmp_path / "all.kprof")
        return outcome

    return run


def test_each_traced_run_gets_its_own_stretch_of_the_capture(merge, cli, tmp_path):
    outcome = merge(server_capture(tmp_path / "mds1"), JOB)
    merged, job = outcome.recording, read_recording(JOB)
    assert (merged.manifest.nodes[4].roles, "lustre" in merged.manifest.packs) == (["mds"], True)
    frames = {row["stack"]: row["frames"] for row in merged.table("stacks").to_pylist()}
    samples, slices = (merged.table(name).to_pandas() for name in ("samples", "slices"))
    for index, run in enumerate(merged.manifest.runs):
        here = samples.query("run == @index and node == 4")
        assert len(here) == pytest.approx(run.wall_s * 10 + 1 if run.traced else 0, abs=1)
        assert all(frames[stack] == ["mdt_reint"] for stack in here["stack"])
        if run.traced:
            ours = slices.query("run == @index and node == 4")
            assert -SLICE_NS < ours["start_ns"].min() <= 0 < ours["end_ns"].min()
        assert (run.partial, len(merged.hosts[index])) == (False, 5)
    assert merged.table("samples").filter(samples["node"].to_numpy() < 4) == job.table("samples")
    assert "5 samples were lost" in outcome.err
    assert "during plain runs" in outcome.err
    assert "wall clock alone" in cli("report", merged.path).out


def test_slices_that_are_long_beside_the_run_are_a_warning(merge, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "SLICE_NS", 2 * 10**9)
    assert "well past the run's ends" in merge(JOB, server_capture(tmp_path / "mds1")).err


def test_a_run_that_the_capture_misses_lacks_that_node(merge, tmp_path):
    runs = merge(JOB, server_capture(tmp_path / "mds1", last_s=5)).recording.manifest.runs
    traced = [(len(run.captures), [each.node for each in run.absent]) for run in runs if run.traced]
    assert traced == [(4, []), (3, [4]), (3, [4])]


def test_a_wrong_clock_is_an_error_until_its_skew_is_given(merge, tmp_path):
    capture = server_capture(tmp_path / "mds1", 3598, 3660)
    assert "--skew mds1.site=SECONDS" in merge(JOB, capture).err
    assert "3 of 3 traced runs" in merge(JOB, capture, "--skew=mds1=3600").out


def test_a_server_of_no_known_kind_needs_its_role(merge, tmp_path):
    capture = server_capture(tmp_path / "odd", modules="")
    assert "--routers" in merge(JOB, capture).err
    assert merge(JOB, capture, "--routers=mds1").recording.manifest.nodes[4].roles == ["lnet"]


def test_a_capture_that_was_mailed_or_cut_short_is_read(merge, tmp_path):
    capture = server_capture(tmp_path / "mds1")
    capture.write_bytes(b"\xef\xbb\xbf" + capture.read_bytes().replace(b"\n", b"\r\n")[:-30])
    assert "3 of 3 traced runs" in merge(JOB, capture).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([JOB, JOB], "each ran a command"),
        ([JOB, "mds1", "mds1"], "in the recording already"),
        ([JOB, "mds1", "--oss=oss9"], "No input holds a node oss9"),
        ([JOB, "mds1", "--skew=mds1=nan"], "not a clock's error"),
        ([JOB, ROOT / "setup.cfg"], "neither a recording nor"),
        ([JOB, "nothing"], "No such file"),
        ([JOB, "."], "directory"),
        ([JOB, "failed"], "failed at 'bpf'"),
        ([JOB, "twice"], "more than one capture"),
        ([JOB, "mds1", "--skew=n1=3"], "counts from the clock of"),
        ([JOB], "at least one capture"),
    ],
)
def test_bad_input_writes_nothing(merge, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "twice").write_text(server_capture(tmp_path / "mds1").read_text() * 2)
    (tmp_path / "failed").write_text('["error","bpf",1,""]\n')
    outcome = merge(*arguments)
    assert (outcome.status in (2, 125), words in outcome.err) == (True, True), outcome.err
    assert not (tmp_path / "all.kprof").exists()


def test_a_node_that_a_servers_recording_lost_is_absent_from_then_on(merge, tmp_path):
    """As from `record --duration --allow-missing`: mds2 is lost after 5 s, and mds3 never seen."""
    whole = server_capture(tmp_path / "mds1")
    servers = merge(whole, server_capture(tmp_path / "mds2", last_s=5, name="mds2"))
    assert "covers only part of a run" in servers.err
    servers.recording.manifest.nodes.append(Node(name="mds3", roles=["mds"]))
    servers.recording.manifest.runs[0].absent = [Absence(1, "lost"), Absence(2, "unreachable")]
    write_recording(servers.recording, tmp_path / "servers.kprof")
    runs = merge(JOB, tmp_path / "servers.kprof").recording.manifest.runs
    assert [[each.node for each in run.absent] for run in runs if run.traced] == [
        [6],
        [5, 6],
        [5, 6],
    ]


def test_import_sends_a_capture_on_to_merge(cli, tmp_path):
    outcome = cli("import", server_capture(tmp_path / "mds1"), "-o", tmp_path / "a.kprof")
    assert (outcome.status, "`kptiprof merge`" in outcome.err) == (125, True)
