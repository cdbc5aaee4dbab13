"""pprof, speedscope and folded files, the filters and the inverted view."""

import gzip
import json
import os
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from kptiprof.analysis.render.flame.layout import lay_out
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import Node
from tests.simulated_cluster import add_server, simulate_cluster
from tests.simulation import OPS, Thread, plus, simulate
from tests.support import EXAMPLES, ROOT, require
from tests.unit.cluster.test_tiers import add

OFF, ON = EXAMPLES / "kpti/off.kprof", EXAMPLES / "kpti/on.kprof"
IOR = ROOT / "tests/data/ior-4k.kprof"
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")


@pytest.fixture
def stacks(cli):
    """The ns of each folded stack of one recording."""

    def read(*argv):
        outcome = cli("flamegraph", *argv, "--format", "folded", "-o", "-")
        assert outcome.status == 0, outcome.err
        rows = (line.rsplit(" ", 1) for line in outcome.out.splitlines())
        return {tuple(stack.split(";")): int(ps) / 1000 for stack, ps in rows}

    return read


def varint(data):
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value - (value >> 63 << 64)
    return None


def fields(message):
    data, found = iter(message), defaultdict(list)
    while (key := varint(data)) is not None:
        value = varint(data)
        found[key >> 3].append(bytes(next(data) for _ in range(value)) if key & 7 else value)
    return found


def test_pprof_holds_the_new_stacks_less_the_base_ones(cli, stacks, tmp_path):
    outcome = cli("flamegraph", OFF, ON, "-o", tmp_path / "a.pb.gz")
    assert "ns per million op" in outcome.err
    assert "emulat" in outcome.err
    profile = fields(gzip.decompress((tmp_path / "a.pb.gz").read_bytes()))
    texts = [text.decode() for text in profile[6]]
    names = {each[1][0]: texts[each[2][0]] for each in map(fields, profile[5])}
    found = {False: {}, True: {}}
    for sample in map(fields, profile[2]):
        data = iter(sample[1][0])
        stack = [names[number] for number in iter(lambda data=data: varint(data), None)]
        found[bool(sample[3])][tuple(reversed(stack))] = varint(iter(sample[2][0])) / 1e6
    assert texts[0] == ""
    assert any("emulat" in texts[at] for at in profile[13])
    entry = ("kptiprof-worklo", "getppid", "[entry-exit]")
    assert found[False][entry] == pytest.approx(stacks(ON)[entry], rel=0.01)
    assert -found[True][entry] == pytest.approx(stacks(OFF)[entry], rel=0.01)


@pytest.mark.skipif(
    not os.environ.get("KPTIPROF_PPROF"), reason="set KPTIPROF_PPROF='go tool pprof'"
)
def test_pprof_itself_agrees_with_the_ledger(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for inputs in ([OFF], [ON], [OFF, ON]):
        cli("flamegraph", *inputs, "--format", "pprof")
    extra_ns = cli("diff", OFF, ON, "--json").json["phases"][0]["buckets"][0]["extra_ns"]
    for files in (["off-vs-on.pb.gz"], ["-diff_base", "off.pb.gz", "on.pb.gz"]):
        argv = [*shlex.split(os.environ["KPTIPROF_PPROF"]), "-top", "-unit=ms", *files]
        lines = subprocess.check_output(argv, text=True).splitlines()
        flat = next(line for line in lines if line.endswith("[entry-exit]")).split()[0]
        assert float(flat.removesuffix("ms")) == pytest.approx(extra_ns, rel=0.01)


def test_speedscope_has_a_profile_for_each_side(cli, stacks):
    document = json.loads(cli("flamegraph", OFF, ON, "--format", "speedscope", "-o", "-").out)
    base, new = document["profiles"]
    assert (base["name"][:5], new["type"], new["unit"]) == ("base:", "sampled", "nanoseconds")
    assert "emulat" in new["name"]
    assert new["endValue"] == pytest.approx(sum(new["weights"]))
    _, heaviest = max(zip(new["weights"], new["samples"], strict=True))
    own = stacks(ON)
    assert tuple(document["shared"]["frames"][at]["name"] for at in heaviest) == max(
        own, key=own.get
    )


def test_flamegraph_pl_reads_both_columns(cli):
    require(FLAMEGRAPH.exists(), "libdevel-nytprof-perl, which has flamegraph.pl, is not installed")
    folded = cli("flamegraph", OFF, ON, "--format", "folded", "-o", "-").out
    done = subprocess.run(["perl", FLAMEGRAPH], input=folded, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    title = next(line for line in done.stdout.split("<title>") if line.startswith("[entry-exit] ("))
    assert "; +" in title


def test_filters_keep_whole_stacks_at_their_own_weights(cli, stacks):
    everything = stacks(IOR)
    calls = stacks(IOR, "--syscall", "wr?te", "--syscall", "lseek")
    assert calls == {s: ns for s, ns in everything.items() if s[1:2] in (("write",), ("lseek",))}
    marked = stacks(IOR, "--syscall", "write", "--frame", "[entry-exit]")
    assert marked == {s: everything[s] for s in [("ior", "write", "[entry-exit]")]}
    assert stacks(IOR, "--inverted") == {s[::-1]: ns for s, ns in everything.items()}
    assert "No stack matches --frame vfs" in cli("flamegraph", IOR, "--frame", "vfs", "-o", "-").err


def test_inverted_self_time_is_in_the_bottom_row():
    frames = lay_out({}, {("leaf", "a"): 1.0, ("leaf", "b"): 2.0}, 0, inverted=True).frames
    assert {frame.name: frame.self_new for frame in frames} == {"all": 0, "leaf": 3, "a": 0, "b": 0}


def add_server_thread(side, node, name, cpu_ns):
    add(side, "threads", node=node, thread=node + 70, name=name, process=name, kind="kernel")
    add(side, "thread_time", node=node, thread=node + 70, cpu_ns=cpu_ns * OPS)


def test_nodes_and_roles(cli, stacks, tmp_path):
    side = simulate_cluster(Thread(), plus({"read:return": 900}), pairs=3, noise=0)
    add_server_thread(side, add_server(side, "mds1", "mds"), "mdt00_000", 300)
    add_server_thread(side, add_server(side, "oss1", "oss"), "ll_ost_io00_000", 700)
    write_recording(side.recordings[0], path := tmp_path / "a.kprof")
    entry = ("bench", "read", "[entry-exit]")
    for options, ns in ((["--node=c1"], 100), (["--node=c2"], 1000), (["--role=client"], 550)):
        assert stacks(path, *options)[entry] == pytest.approx(ns, rel=0.15)
    assert sum(stacks(path, "--role", "oss").values()) == pytest.approx(700, rel=0.01)
    assert sum(stacks(path, "--node", "*s1").values()) == pytest.approx(1000, rel=0.01)
    assert "only mds" in cli("flamegraph", path, path, "--role", "mds", "-o", "-").out
    assert "c1 (client)" in cli("flamegraph", path, "--node", "c9", "-o", "-").err


def test_brackets_make_a_node_set_and_not_a_glob(cli, stacks, tmp_path):
    side = simulate_cluster(Thread(), pairs=1, noise=0)
    for name, cpu_ns in (("oss1", 100), ("oss3", 200), ("oss12", 400), ("oss13", 800)):
        add_server_thread(side, add_server(side, name, "oss"), "ll_ost_io00_000", cpu_ns)
    write_recording(side.recordings[0], path := tmp_path / "a.kprof")
    assert sum(stacks(path, "--node", "oss[1-12]").values()) == pytest.approx(700, rel=0.01)
    outcome = cli("flamegraph", path, "--node", "oss[1-12]", "-o", "-")
    assert "only oss[1-12]" in outcome.out
    assert "oss[2,4-11] of --node" in outcome.err
    assert cli("flamegraph", path, "--node", "oss[1-12]*", "-o", "-").status == 2


def test_on_one_machine_a_role_is_that_of_threads(cli, stacks, tmp_path):
    side = simulate(pairs=1, noise=0)
    side.recordings[0].manifest.nodes = [Node(name="one")]
    add_server_thread(side, 0, "mdt00_000", 300)
    write_recording(side.recordings[0], path := tmp_path / "a.kprof")
    assert sum(stacks(path, "--role", "mds").values()) == pytest.approx(300, rel=0.01)
    assert stacks(path, "--role", "client") == stacks(path)
    assert "The roles here: client and mds" in cli("flamegraph", path, "--role=oss", "-o", "-").err
