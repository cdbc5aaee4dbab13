"""Summing a large cluster's nodes changes no answer. The nodes are synthetic, from real ones."""

import shutil

import pyarrow.compute as pc
import pytest

from benchmarks.synthetic.cluster import SLOW_CLIENT, Cluster
from benchmarks.synthetic.spooled import write_spool
from kptiprof.analysis.cluster.crosscheck import check_counters
from kptiprof.analysis.cluster.nodes import syscalls_by_node
from kptiprof.analysis.cluster.tracing_cost import tracing_costs
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.capture import coarsening
from kptiprof.tracer.capture.crowds import reading
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.recording.archive import read_recording, write_recording
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.support import ROOT

CLIENTS, MDS, OSS = 26, 2, 5
REAL = {"base": "ldiskfs-prompt", "new": "ldiskfs-delayed"}
SLOW = f"client{SLOW_CLIENT:05}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowds")
    for side, name in REAL.items():
        real = read_recording(ROOT / f"tests/data/slow-disk/{name}.kprof")
        spool = write_spool(Cluster(real, CLIENTS, MDS, OSS, ranks=3), folder / side)
        write_recording(pack(spool), folder / f"{side}-summed.kprof")
        write_recording(pack(spool, every_node=True), folder / f"{side}-whole.kprof")
    return folder


@pytest.fixture(scope="module")
def both(folder):
    """The comparisons of the summed recordings and of the whole ones."""
    return [
        compare(*(load_side(folder / f"{side}-{kind}.kprof") for side in REAL))
        for kind in ("summed", "whole")
    ]


def totals(recording):
    sliced = (name for name, schema in SCHEMAS.items() if "slice" in schema.names)
    return {
        (name, column): pc.sum(recording.table(name)[column]).as_py()
        for name in sliced
        if not name.endswith("slices")
        for column in coarsening.amounts_of(name)
    }


def test_every_sum_is_exact_in_far_fewer_rows(both):
    summed, whole = (each.new.recordings[0] for each in both)
    assert totals(summed) == totals(whole)
    assert totals(summed)["samples", "count"]
    assert len(summed.table("thread_time")) < len(whole.table("thread_time")) / 4


def test_the_verdict_is_the_same(cli, folder):
    summed, whole = (
        cli("diff", *(folder / f"{side}-{kind}.kprof" for side in REAL), "--json").json
        for kind in ("summed", "whole")
    )

    def gist(document):
        verdict = document["verdict"]
        found = [(each["bucket"], each["frames"], each["role"]) for each in verdict["findings"]]
        return found, {k: v for k, v in verdict.items() if k != "text" and isinstance(v, str)}

    assert gist(summed) == gist(whole)
    assert gist(summed)[0]
    assert summed["throughput"] == whole["throughput"]
    [note] = set(summed["notes"]) - {n.replace("-whole", "-summed") for n in whole["notes"]}
    assert f"summed over {CLIENTS + OSS} nodes" in note


def test_the_ledgers_are_the_same(both):
    """Not to the last digit: a crowd has one calibration, and the slices of one of its nodes."""

    def figures(phase):
        tiers = phase.by_tier
        return {
            "buckets": {each.name: each for each in phase.buckets},
            "paths": {(each.bucket, each.frames): each for each in phase.moved_paths[:1]},
            "parts": {(each.tier, each.name): each for each in tiers.parts},
            "helpers": {(each.name, each.tier, each.on): each for each in tiers.helpers},
            "servers": {(each.role, each.rpc): each for each in phase.servers},
        }

    assert [each.name for each in both[0].phases] == ["whole run", "read"]
    for summed, whole in zip(*(each.phases for each in both), strict=True):
        assert summed.working_threads == pytest.approx(whole.working_threads, rel=0.01)
        for kind, expected in figures(whole).items():
            found, largest = figures(summed)[kind], max(each.size for each in expected.values())
            assert found.keys() == expected.keys()
            for key, each in expected.items():
                near = pytest.approx((each.base, each.new), abs=0.01 * largest)
                assert (found[key].base, found[key].new) == near, (whole.name, kind, key)


def test_each_node_keeps_its_pace(both):
    summed, whole = (each.phases[0].new_spread for each in both)
    assert [each.role for each in summed] == [each.role for each in whole]
    assert [node.name for node in summed[0].stragglers] == [SLOW]
    for ours, theirs in zip(summed, whole, strict=True):
        paces = {node.name: node.ns for node in theirs.nodes}
        assert {node.name: node.ns for node in ours.nodes} == pytest.approx(paces, rel=0.02)
    assert summed[0].over_ranks is None


def test_each_node_keeps_its_syscalls_and_state_and_the_counters_still_check(both):
    summed, whole = (each.new for each in both)
    assert syscalls_by_node(summed.traced) == syscalls_by_node(whole.traced)
    assert check_counters(summed.traced) == check_counters(whole.traced) != []
    costs = [{c.role: c.cost_pct for c in tracing_costs(side.traced)} for side in (summed, whole)]
    assert costs[0] == pytest.approx(costs[1], rel=0.03)
    assert costs[0]["oss"]
    hosts = summed.recordings[0].hosts[0]
    names = [node.name for node in summed.recordings[0].manifest.nodes]
    assert [each.after["uname"].split("\n")[1] for each in hosts] == names


def test_other_commands_read_it(cli, folder, tmp_path):
    path = folder / "new-summed.kprof"
    [process] = [
        each for each in cli("report", path, "--json").json["processes"] if each["working_threads"]
    ]
    assert process["working_threads"] == 3 * CLIENTS
    assert cli("redact", path, "-o", tmp_path / "shared.kprof").status == 0
    shared = cli("report", tmp_path / "shared.kprof")
    assert "straggler" in shared.out
    assert SLOW not in shared.out
    assert "<svg" in cli("flamegraph", path, "--node", "oss*", "-o", "-").out
    assert "--every-node" in cli("flamegraph", path, "--node", SLOW, "-o", "-").err
    whole = tmp_path / "whole.kprof"
    assert cli("import", folder / "new", "--every-node", "-o", whole).status == 0
    assert "<svg" in cli("flamegraph", whole, "--node", SLOW, "-o", "-").out


@pytest.fixture
def one_run(folder, tmp_path):
    """A spool that ends with its first traced run."""
    spool = Spool(shutil.copytree(folder / "base", tmp_path / "spool"))
    traced = min(int(path.stem) for path in spool.folder.glob("*.nodes"))
    (spool.folder / f"{traced + 1}.json").unlink()
    return spool


def test_batches_and_workers_change_nothing(one_run, monkeypatch):
    def rows(recording):
        return {name: sorted(map(repr, t.to_pylist())) for name, t in recording.tables.items()}

    expected = totals(pack(one_run))
    monkeypatch.setattr(reading, "_BYTES_PER_TASK", 200_000)
    monkeypatch.setattr(reading.os, "sched_getaffinity", lambda _: {0})
    alone = pack(one_run)
    assert totals(alone) == expected
    monkeypatch.setattr(reading.os, "sched_getaffinity", lambda _: {0, 1})
    assert rows(pack(one_run)) == rows(alone)


def test_a_crowd_over_its_budget_merges_slices_and_keeps_its_sums(one_run, monkeypatch, tmp_path):
    expected = totals(pack(one_run))
    monkeypatch.setattr(coarsening, "BUDGET", 1000)
    monkeypatch.setattr(coarsening, "FEWEST_SLICES", 2)
    monkeypatch.setattr(reading, "_BYTES_PER_TASK", 200_000)
    monkeypatch.setattr(reading.os, "sched_getaffinity", lambda _: {0})
    recording = pack(one_run)
    assert totals(recording) == expected
    assert all(each.merged_slice_ns for each in recording.manifest.runs[-1].captures)

    def slices(name):
        rows = recording.table(name).filter(pc.field("node") == 0)
        return set(rows["slice"].to_pylist())

    assert slices("samples") <= slices("slices") == slices("crowd_slices")


def test_a_lost_node_is_not_hidden_in_the_others(one_run):
    [sent] = sorted(one_run.folder.glob("*.nodes"))[:1]
    # The first node's end never came.
    sent.write_bytes(sent.read_bytes().replace(b'["end"]', b" " * 7, 1))
    run = pack(one_run).manifest.runs[-1]
    assert run.partial
    assert [each.summed_into for each in run.captures[:3]] == [0, 1, 1]
