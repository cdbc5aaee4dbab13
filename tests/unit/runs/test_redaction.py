"""That nothing private is left in any output, and that the figures are the same."""

import gzip
import io
import re
import zipfile

import pyarrow.parquet as pq
import pytest

from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.redaction.aliases import Aliases
from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import Absence
from tests.simulated_cluster import add_server, simulate_cluster
from tests.simulation import PTI, Thread, plus, simulate
from tests.support import ROOT
from tests.sweeps import OFF as OFF_STATE
from tests.sweeps import PTI as PTI_STATE
from tests.sweeps import make_sweep
from tests.unit.cluster.test_tiers import MDS, WORKLOAD, add, add_call, add_rpcs

PRIVATE = re.compile(r"(?i)secret|alice|falcon|10\.9\.8\.")
HOST = {
    "uname": "Linux\nfalcon7.secret.gov\n6.1.0\n#1\nx86_64",
    "/proc/version": "Linux version 6.1.0 (alice@secretbuild)",
    "/proc/cmdline": "root=/dev/secret ip=10.9.8.7 secretword pti=on",
    "/etc/os-release": 'PRETTY_NAME="Rocky 9"\nHOME_URL="https://secret.gov"',
    "mount:/home/alice": "1 2 0:3 / /secret rw - lustre 10.9.8.1@tcp:/secretfs rw,user=alice,flock",
    "a later release's": "secret",
}


def private_side(thread, **settings):
    command = ["/home/alice/bin/bench", "--key", "secret", "-o/secret/f"]
    side = simulate(
        thread, pairs=3, command=command, host=HOST | settings.pop("host", {}), **settings
    )
    recording = side.recordings[0]
    manifest = recording.manifest
    manifest.label, manifest.prepare = "alice on falcon7 in /secret", "ssh secret sync"
    manifest.metric_patterns = [r"rate=secret (\d+)"]
    recording.outputs[:] = [b"secret 5 on falcon7\n" + text for text in recording.outputs]
    recording.outputs[0] += b"MPI_ABORT was invoked on secret\n"
    manifest.runs[0].absent = [Absence(0, "ssh: alice@secret: refused")]
    manifest.runs[1].warnings = [
        "No rank was seen on falcon[8-9],falcon7.",
        "A run added nothing to the --results file secret.txt.",
    ]
    add_rpcs(side, WORKLOAD, job="secret.1001", total_ns=5)
    add_rpcs(side, MDS | {"thread_class": "10.9.8.1-manage"}, job="alice.7", total_ns=5)
    add(side, "rpc_samples", **MDS, peer="10.9.8.7@tcp", job="secret.1001")
    add_call(side, ("ll_mkdir", "lustre"), who=WORKLOAD, entries=1000)
    for when, count in (("before", 0), ("after", 2000)):
        text = f"mkdir {count} samples\njob_id: secret\n10.9.8.7@tcp up\n"
        add(side, "counters", when=when, source="/proc/fs/lustre/llite/secret-0/stats", text=text)
    return side


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret")
    paths = folder / "falcon7-a.kprof", folder / "falcon7-b.kprof"
    write_recording(private_side(Thread(name="alice-io")).recordings[0], paths[0])
    slower = plus({"read:return": 500}, name="alice-io")
    write_recording(private_side(slower, host=PTI, seed=1).recordings[0], paths[1])
    return paths


def test_no_output_has_anything_private(cli, pair, tmp_path):
    assert PRIVATE.search(cli("diff", *pair, "--json").out)
    files = ["--html", tmp_path / "a.html", "--csv", tmp_path / "a.csv", "--force"]
    for argv in (["diff", *pair], ["report", pair[0]]):
        shown = cli(*argv, "--redact", *files).out + cli(*argv, "--redact", "--json").out
        assert "entry-exit" in shown
        assert not PRIVATE.findall(shown + "".join(each.read_text() for each in tmp_path.iterdir()))
    for ending in ("svg", "folded", "json", "pb.gz"):
        target = tmp_path / f"graph.{ending}"
        assert cli("flamegraph", *pair, "--redact", "-o", target).status == 0
        content = gzip.decompress(target.read_bytes()) if "gz" in ending else target.read_bytes()
        assert not PRIVATE.findall(content.decode(errors="replace"))


def test_copies_have_nothing_private_and_keep_the_verdict_and_caveats(cli, pair, tmp_path):
    outcome = cli("redact", *pair, "-o", tmp_path / "out")
    assert "host1 is falcon7.secret.gov" in outcome.err
    copies = sorted((tmp_path / "out").iterdir())
    assert [each.name for each in copies] == ["host1-a.kprof", "host1-b.kprof"]
    with zipfile.ZipFile(copies[0]) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".parquet"):
                content = pq.read_table(io.BytesIO(content)).to_pylist()
            assert not PRIVATE.findall(str(content)), name
    before, after = (cli("diff", *files, "--json").json for files in (pair, copies))
    for finding in before["verdict"]["findings"] + after["verdict"]["findings"]:
        del finding["frames"][0]  # the process, which is named after its host
    for key in ("verdict", "throughput", "state_changes"):
        assert after[key] == before[key]
    assert after["phases"][0]["buckets"] == before["phases"][0]["buckets"]
    assert len(after["notes"]) == len(before["notes"])
    assert any("counted fewer calls" in note for note in after["notes"])
    assert "already exists" in cli("redact", *pair, "-o", tmp_path / "out").err
    assert "would both be" in cli("redact", pair[0], pair[0], "-o", tmp_path / "again").err
    assert [each.name for each in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("name", ["mdtest-short", "ior-mpiio"])
def test_real_phases_are_placed_as_before(name):
    side = load_side(ROOT / f"tests/data/{name}.kprof")
    (redacted,) = Redactor().sides([side])
    assert survey(redacted).phases == survey(side).phases
    assert redacted.state.mechanisms == side.state.mechanisms


def test_a_different_command_still_confounds():
    sides = simulate(command=["b", "-t", "4k"]), simulate(host=PTI, command=["b", "-t", "1m"])
    changes = compare(*Redactor().sides(sides)).state_changes
    assert [change.name for change in changes] == ["KPTI", "command"]


def test_nodes_keep_their_roles_and_the_odd_one_stands_out():
    side = simulate_cluster(Thread(), Thread(), Thread(), hosts={"c2": PTI}, pairs=2)
    add_server(side, "falcon1", "oss")
    (redacted,) = Redactor().sides([side])
    nodes = redacted.recordings[0].manifest.nodes
    assert [(node.name, node.roles) for node in nodes[-2:]] == [
        ("host4", ["client"]),
        ("host5", ["oss"]),
    ]
    notes = report_document(survey(side)).notes
    assert any("c2" in note for note in notes)
    assert report_document(survey(redacted)).notes == [
        note.replace("c2", "host3") for note in notes
    ]


def test_a_sweep_and_its_copy(cli, tmp_path):
    host = {name: text for name, text in HOST.items() if name != "/proc/cmdline"}
    sources = {OFF_STATE: ("off", host), PTI_STATE: ("on", host)}
    (tmp_path / "secret").mkdir()
    folder = make_sweep(tmp_path / "secret/sweep", sources, rounds=2)
    plain = cli("sweep", "--show", folder, "--json").json
    assert cli("redact", folder, "-o", tmp_path / "out").status == 0
    for argv in ([folder, "--redact"], [tmp_path / "out/sweep"]):
        outcome = cli("sweep", "--json", "--show", *argv)
        assert outcome.json["summary"] == plain["summary"]
        assert not PRIVATE.findall(outcome.out)


def test_stand_ins_differ_between_uses_and_spare_ordinary_words():
    aliases = Aliases()
    assert aliases.path("/a") == aliases.path("/a") != Aliases().path("/a")
    aliases.host("io")
    assert aliases.free_text("IO ior B/s 4k/8") == "host1 ior B/s 4k/8"


def everything_in(path):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    return str(
        [
            pq.read_table(io.BytesIO(content)).to_pylist() if name.endswith(".parquet") else content
            for name, content in contents.items()
        ]
    )


@pytest.mark.parametrize(
    ("users", "command", "mount"),
    [
        (["alice"], ["bench"], "rw"),
        ([], ["bench", "/global/homes/a/alice/f"], "rw"),
        ([], ["ssh", "alice@login", "bench"], "rw"),
        ([], ["bench"], "rw,user=alice"),
    ],
)
def test_another_user_redacts_by_what_the_recording_knows(cli, tmp_path, users, command, mount):
    host = {"uname": HOST["uname"], "mount:/a": f"1 2 0:3 / /a rw - nfs4 secretfiler:/a {mount}"}
    side = simulate(Thread(name="io-by-the-falco"), command=command, host=host)
    manifest = side.recordings[0].manifest
    manifest.users, manifest.label = users, "AliceRun2 onfalcon7ib falcon12 secretfiler2"
    path = tmp_path / "alice2falcon7b.kprof"
    write_recording(side.recordings[0], path)
    shown = cli("report", path, "--redact").out + cli("report", path, "--redact", "--json").out
    assert cli("redact", path, "-o", tmp_path / "out").status == 0
    (copy,) = (tmp_path / "out").iterdir()
    assert copy.name == "user2host1b.kprof"
    assert not re.findall("(?i)secret|alice|falco", shown + everything_in(copy))


def test_an_imported_profile_loses_the_names_in_its_frames(cli, tmp_path, monkeypatch):
    (tmp_path / "a").write_text("py;run (/secret/job.py:3);[alice-io.so];do_syscall_64 4\n")
    monkeypatch.setenv("USER", "alice")
    assert cli("import", tmp_path / "a", "-o", tmp_path / "a.kprof").status == 0
    monkeypatch.setenv("USER", "bob")
    assert cli("redact", tmp_path / "a.kprof", "-o", tmp_path / "out").status == 0
    content = everything_in(tmp_path / "out/a.kprof")
    assert "do_syscall_64" in content
    assert not PRIVATE.findall(content)


def test_short_and_ordinary_names_spare_other_words_and_the_kernels_threads():
    aliases = Aliases()
    for name in ("c2", "test", "ldlm"):
        aliases.host(name)
    assert aliases.without_names("c2run myC2 c25 abc2 mdtest") == "host1run myhost1 c25 abc2 mdtest"
    assert aliases.thread_name("ldlm_cn00_000") == "ldlm_cn00_000"
