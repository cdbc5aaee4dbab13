"""Recordings of several nodes: one ledger, a state for each, stragglers and lost nodes."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.render.flame.sources import single_profile
from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.nodes import node_notes
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording import packed
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import Absence
from kptiprof.tracer.recording.nodes import node_set
from tests.simulated_cluster import add_server, simulate_cluster
from tests.simulation import OPS, PTI, RETPOLINES, Thread, plus
from tests.support import ROOT
from tests.unit.cluster.test_tiers import LUSTRE_WAIT, MDS, WORKLOAD, add, add_rpcs

PLAIN, SLOW_EXIT = Thread(), plus({"read:return": 500})
OLD_MICROCODE = {"microcode": "0x0 4"}


def clients(*slow, count=6, **settings):
    ranks = (SLOW_EXIT if node in slow else PLAIN for node in range(1, count + 1))
    return simulate_cluster(*ranks, **settings)


def with_servers(seed, handling_ns=(1000, 1000), hosts=(None, None), client=PLAIN, host=None):
    """Two clients, each of which waits for one RPC an operation, from one of two MDS nodes."""
    flight_ns = 500 + sum(handling_ns) / 2
    waiting = Thread(client.cpu, {LUSTRE_WAIT: flight_ns})
    side = simulate_cluster(waiting, waiting, pairs=3, seed=seed, noise=0.001, host=host)
    add(side, "stacks", stack=999, frames=["ll_mkdir"], modules=["lustre"])
    for node, (ns, own) in enumerate(zip(handling_ns, hosts, strict=True), 1):
        sender = WORKLOAD | {"node": node, "slice": 10 * node}
        add_rpcs(side, sender, total_ns=flight_ns, waited_ns=flight_ns)
        add_rpcs(side, MDS | {"node": add_server(side, f"mds{node}", "mds", own)}, total_ns=ns)
    return Side.of(side.name, side.recordings)


def test_one_ledger_covers_the_ranks_of_every_client():
    result = compare(clients(), clients(*range(1, 7), host=PTI, seed=1))
    ledger = result.phases[0]
    assert ledger.working_threads == pytest.approx((6, 6), rel=0.01)
    assert ledger.bucket("entry-exit").extra == pytest.approx(500, rel=0.05)
    assert ledger.counts[0].new == pytest.approx(6)
    assert [(c.name, c.nodes, c.roles) for c in result.state_changes] == [
        ("KPTI", "c[1-6]", ("client",))
    ]
    assert "% because of KPTI on c[1-6]" in verdict_text(result.verdict)
    assert not ledger.new_spread[0].stragglers
    assert not any("peers" in note for note in comparison_notes(result))


def test_counts_are_exact_for_each_node_and_for_all():
    document = vars(report_document(survey(simulate_cluster(Thread(reads=1), Thread(reads=3)))))
    assert document["syscalls_by_node"] == {"c1": {"read": OPS}, "c2": {"read": 3 * OPS}}
    assert document["syscalls"][0].count == 4 * OPS


def test_a_patched_node_that_holds_the_job_up_is_named():
    result = compare(clients(), clients(4, hosts={"c4": PTI}, seed=1))
    (straggler,) = result.phases[0].new_spread[0].stragglers
    assert (straggler.name, straggler.lag_pct) == ("c4", pytest.approx(50, rel=0.05))
    assert "c4 is a straggler" in verdict_text(result.verdict)
    assert "probably because of KPTI on c4" in verdict_text(result.verdict)
    assert any(
        "c4 differs from its peers in KPTI (on, not off)" in n for n in comparison_notes(result)
    )


def test_a_straggler_does_not_convict_a_change_on_another_node():
    found = compare(clients(), clients(4, hosts={"c2": PTI}, seed=1)).verdict
    assert "c4 is a straggler" in verdict_text(found)
    assert found.mitigations == []


def test_a_rank_that_does_less_in_the_same_time_is_the_straggler():
    side = simulate_cluster(PLAIN, Thread(reads=0.5), PLAIN)
    assert [node.name for node in survey(side).phases[0].spread[0].stragglers] == ["c2"]


@pytest.mark.parametrize(
    ("host", "named"),
    [
        (OLD_MICROCODE, "microcode (0x0, not 0x1)"),
        ({"/proc/cmdline": "ro mitigations=auto"}, "mitigation parameters"),
        ({"/proc/cmdline": "ro idle=poll"}, "kernel command line (idle=poll"),
    ],
)
def test_a_node_that_differs_from_its_peers_is_flagged(host, named):
    overview = survey(clients(hosts={"c1": host}))
    (note,) = (note for note in report_document(overview).notes if "peers" in note)
    assert note.startswith("c1 differs")
    assert named in note
    assert [row.name for row in vars(report_document(overview))["nodes"] if row.odd] == ["c1"]


def test_another_number_of_clients_withholds_the_blame():
    found = compare(clients(), clients(1, 2, 3, count=3, host=PTI, seed=1)).verdict
    assert found.mitigations == []
    assert "number of clients" in verdict_text(found)


def test_a_patch_on_the_servers_alone_is_charged_to_them():
    result = compare(with_servers(0), with_servers(1, (2000, 2000), (RETPOLINES, RETPOLINES)))
    assert [(c.name, c.nodes) for c in result.state_changes] == [("retpolines", "mds[1-2]")]
    assert (result.verdict.tier, result.verdict.mitigations) == ("mds", ["retpoline"])
    tiers = {tier.name: tier.extra for tier in result.phases[0].by_tier.tiers}
    assert result.phases[0].by_tier.rpcs[0].matched_by == ["job"]
    assert tiers["mds"] == pytest.approx(1000, rel=0.05)


def test_kpti_is_not_blamed_for_threads_that_never_leave_the_kernel():
    found = compare(with_servers(0), with_servers(1, (2000, 2000), (PTI, PTI))).verdict
    assert (found.mitigations, found.suspects) == ([], ["pti"])
    assert "KPTI on mds[1-2]" in verdict_text(found)


def test_a_servers_patch_is_not_blamed_for_the_clients_cpu_time():
    patched = with_servers(1, hosts=(PTI, PTI), client=SLOW_EXIT)
    assert compare(with_servers(0), patched).verdict.mitigations == []
    everywhere = with_servers(1, hosts=(PTI, PTI), client=SLOW_EXIT, host=PTI)
    assert "% because of KPTI on c[1-2]" in verdict_text(
        compare(with_servers(0), everywhere).verdict
    )


def test_a_slow_server_is_a_straggler():
    found = compare(with_servers(0), with_servers(1, (1000, 3000), (None, PTI))).verdict
    assert "mds2 is a straggler" in verdict_text(found)
    assert found.mitigations == []


def test_a_lost_node_is_marked_in_every_view(cli, tmp_path):
    side = clients(*range(1, 7), seed=1, host=PTI)
    run = side.recordings[0].manifest.runs[1]
    run.partial, run.absent = True, [Absence(3, "ssh exited with status 255")]
    base, new = tmp_path / "base.kprof", tmp_path / "new.kprof"
    write_recording(clients().recordings[0], base)
    write_recording(side.recordings[0], new)
    for command in (["report", new], ["diff", base, new], ["estimate", new]):
        assert "LOST during 1 run: c3 (ssh exited" in " ".join(cli(*command).out.split())
    assert "Data from c3 is missing" in verdict_text(
        compare(load_side(base), load_side(new)).verdict
    )
    assert any("LOST" in note for note in single_profile(load_side(new), "all").notes)


def test_node_names_are_never_read_as_patterns():
    assert node_set(["c2", "c1", "c3"]) == "c[1-3]"
    assert node_set(["@all", "c[1-9]"]) == "@all,c[1-9]"


def test_a_table_decoded_run_by_run_gives_the_same_answer(monkeypatch, tmp_path):
    path = tmp_path / "cluster.kprof"
    write_recording(with_servers(0).recordings[0], path)
    for each in (path, ROOT / "tests/data/ior-4k.kprof"):
        monkeypatch.undo()
        whole = survey(load_side(each)).phases
        monkeypatch.setattr(packed, "_MOST_ROWS_DECODED", 0)
        by_run = survey(load_side(each)).phases
        for one, other in zip(whole, by_run, strict=True):
            assert {(p.bucket, p.frames): p.ns for p in one.paths} == pytest.approx(
                {(p.bucket, p.frames): p.ns for p in other.paths}
            )


def test_damage_that_only_decoding_reveals_is_a_clear_error(monkeypatch, tmp_path):
    monkeypatch.setattr(packed, "_MOST_ROWS_DECODED", 0)
    recording = clients().recordings[0]
    samples = recording.tables["samples"]
    blank = samples["count"].take([None] + [0] * (len(samples) - 1))
    recording.tables["samples"] = samples.set_column(samples.num_columns - 1, "count", blank)
    write_recording(recording, tmp_path / "damaged.kprof")
    with pytest.raises(KptiprofError, match="damaged"):
        survey(load_side(tmp_path / "damaged.kprof"))


def test_state_shows_a_typical_client_or_the_node_asked_for(cli, tmp_path):
    path = tmp_path / "cluster.kprof"
    write_recording(clients(hosts={"c1": PTI}).recordings[0], path)
    usual = cli("state", "--from", path, "--json").json
    assert usual["pti"] == "off"
    assert any(note.startswith("c1 differs") for note in usual["notes"])
    assert cli("state", "--from", path, "--node", "c1", "--json").json["pti"] == "on"
    assert "c[1-6],login" in cli("state", "--from", path, "--node", "c7").err


def test_a_real_job_on_three_hosts():
    base, new = (
        load_side(ROOT / f"tests/data/cluster-{name}.kprof") for name in ("base", "slow-n2")
    )
    result = compare(base, new)
    assert "n2 is a straggler" in verdict_text(result.verdict)
    assert [(c.name, c.nodes) for c in result.state_changes] == [("file system", "n2")]
    assert [split.extents[1].count_error for split in result.splits] == [0, 0]
    assert {
        row.name: row.working_threads for row in survey(base).processes if row.working_threads
    } == {"ior": 3}


def as_whole_machines(side, command=()):
    recording = side.recordings[0]
    recording.manifest.command = list(command)
    threads = recording.table("threads")
    kinds = pa.array(["other"] * len(threads))
    recording.tables["threads"] = threads.set_column(
        threads.column_names.index("kind"), "kind", kinds
    )
    for run in recording.manifest.runs:
        for capture in run.captures:
            capture.scope = "job" if command else "machine"
    return Side.of(side.name, [recording])


def test_without_a_command_the_clients_counts_add_up_and_a_server_is_named():
    side = as_whole_machines(simulate_cluster(Thread(reads=1), Thread(reads=3)))
    assert vars(report_document(survey(side)))["syscalls"][0].count == 4 * OPS
    assert not node_notes(side)
    for node in side.recordings[0].manifest.nodes[1:]:
        node.roles = ["oss"]
    assert "counted for c1 alone" in node_notes(Side.of("servers", side.recordings))[0]


def test_processes_that_slept_beside_a_server_are_said_to_be_unseen():
    side = simulate_cluster(PLAIN)
    add_server(side, "oss1", "oss")
    side = as_whole_machines(side)
    for run in side.recordings[0].manifest.runs:
        for capture in run.captures[:1]:
            capture.scope = "job"
    assert node_notes(side) == ["None of the job's processes was seen on c1."]


def test_without_a_command_there_is_no_throughput_to_show_or_to_gate(cli, tmp_path):
    paths = [tmp_path / "a.kprof", tmp_path / "b.kprof"]
    for seed, path in enumerate(paths):
        write_recording(as_whole_machines(clients(count=2, seed=seed)).recordings[0], path)
    shown = cli("diff", *paths).out
    assert "no throughput to compare" in shown
    assert "Throughput" not in shown
    assert "plain runs on both" not in shown
    assert json.loads(cli("diff", *paths, "--json").out)["throughput"] == []
    assert cli("diff", *paths, "--html", tmp_path / "page.html", "--csv", "-").status == 0
    for option in ("--fail-above", "--io-share"):
        outcome = cli("diff", *paths, option, 5)
        assert (outcome.status, "need a throughput" in outcome.err) == (125, True)


def test_a_node_that_missed_runs_is_counted_over_those_that_traced_it():
    recording = simulate_cluster(PLAIN, PLAIN, pairs=2).recordings[0]
    at, run = next(each for each in enumerate(recording.manifest.runs) if each[1].traced)
    run.captures, run.absent = run.captures[:1], [Absence(2, "cannot be reached")]
    for name in ("slices", "threads", "thread_time", "samples", "waits", "syscalls"):
        missed = (pc.field("run") == at) & (pc.field("node") == 2)
        recording.tables[name] = recording.table(name).filter(~missed)
    counts = vars(report_document(survey(Side.of("some", [recording]))))["syscalls_by_node"]
    assert counts["c2"] == counts["c1"] == {"read": OPS}


def test_what_a_machine_did_while_the_others_attached_is_not_counted():
    side = as_whole_machines(simulate_cluster(PLAIN, PLAIN))
    tables = side.recordings[0].tables
    for name, cells in (("slices", {"start_ns": -(10**9), "end_ns": 0}), ("syscalls", {})):
        rows = tables[name].to_pylist()
        early = [row | cells | {"slice": 1} for row in rows]
        tables[name] = pa.Table.from_pylist(rows + early, tables[name].schema)
    document = vars(report_document(survey(side)))
    assert document["syscalls_by_node"] == {"c1": {"read": OPS}, "c2": {"read": OPS}}
    assert document["syscalls"][0].count == 2 * OPS


def test_a_job_that_no_client_saw_is_not_placed():
    base, new = (
        as_whole_machines(side, ["mpirun"]) for side in (clients(), clients(1, host=PTI, seed=1))
    )
    result = compare(base, new)
    assert (result.verdict.place, result.verdict.mitigations) == (None, [])
    assert any("processes was seen on c[1-6]" in note for note in comparison_notes(result))
