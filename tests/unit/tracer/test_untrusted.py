"""Recordings from someone else: bombs, tricks and absurd claims."""

import io
import json
import struct
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording import limits
from kptiprof.tracer.recording.archive import read_recording, write_recording
from kptiprof.tracer.recording.packed import PackedTables
from tests.mutations import members_of, mutated, parquet, write_members
from tests.support import DATA, ROOT
from tests.sweeps import OFF, edited, make_sweep

OUTPUT = "runs/0/output.txt"


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("good") / "good.kprof"
    write_recording(edited("on", boot=0), path)
    return path


@pytest.fixture
def refusal(cli, good, tmp_path):
    def attempt(changes, method=zipfile.ZIP_DEFLATED):
        outcome = cli(
            "report", write_members(tmp_path / "a.kprof", members_of(good) | changes, method)
        )
        assert (outcome.status, outcome.out) == (125, "")
        return outcome.err

    return attempt


def claim_size(path, member, size):
    """In the central directory, which is what a reader believes."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(member.encode()) - 22, size)
    path.write_bytes(data)
    return path


def test_a_zip_bomb_is_refused_by_what_it_claims(cli, good, tmp_path):
    for size, message in ((2**31, "unpacks to more than 5"), (300 << 20, "text of more than 256")):
        path = write_members(tmp_path / "a.kprof", members_of(good))
        assert message in cli("report", claim_size(path, OUTPUT, size)).err


def test_one_that_claims_less_than_it_holds_is_not_unpacked(cli, good, tmp_path):
    members = members_of(good) | {OUTPUT: bytes(40 << 20)}
    path = claim_size(write_members(tmp_path / "a.kprof", members, zipfile.ZIP_DEFLATED), OUTPUT, 9)
    cli("report", good)
    tracemalloc.start()
    outcome, (_, peak) = cli("report", path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "damaged" in outcome.err
    assert peak < 10 << 20


def test_methods_without_a_bound_are_refused(refusal):
    assert "other than deflate" in refusal({}, zipfile.ZIP_BZIP2)


def test_table_bombs(refusal, good, monkeypatch):
    name = "tables/threads.parquet"
    table = pq.read_table(io.BytesIO(members_of(good)[name])).take(np.zeros(100_000, int))
    in_every_row = pa.DictionaryArray.from_arrays(np.zeros(len(table), "i4"), ["x" * 500_000])
    packed = io.BytesIO()
    table = table.set_column(table.column_names.index("name"), "name", in_every_row)
    pq.write_table(table, packed, store_schema=False, write_statistics=False, compression="zstd")
    assert "the table threads unpacks to more" in refusal({name: packed.getvalue()})
    monkeypatch.setattr(limits, "_ALWAYS_ALLOWED", 0)
    monkeypatch.setattr(limits, "_TABLE_RATIO", 20)
    monkeypatch.setattr("kptiprof.tracer.recording.packed._decode", lambda *_: None)
    many_rows = parquet(table.drop_columns("name").append_column("name", table["kind"]))
    assert "the table threads unpacks to more" in refusal({name: many_rows})


def test_we_write_nothing_that_we_would_refuse(tmp_path, monkeypatch):
    recording = read_recording(ROOT / "tests/data/read-off.kprof")
    monkeypatch.setattr(limits, "_MOST_TEXT_MEMBER", 100)
    with pytest.raises(KptiprofError, match="could not be read again"):
        write_recording(recording, tmp_path / "large.kprof")
    assert not (tmp_path / "large.kprof").exists()


def test_members_names_are_never_paths(cli, good, tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    tricks = dict.fromkeys(["../escaped", f"{tmp_path}/absolute", "tables/../../b.parquet"], b"x")
    members = members_of(good) | tricks
    members["manifest.json"] = members["manifest.json"].replace(b'"guest"', b'"../../node"')
    write_members(inner / "a.kprof", members)
    assert cli("redact", "a.kprof", "-o", "out").status == 0
    assert not tricks.keys() & members_of(inner / "out/a.kprof").keys()
    assert {path.name for path in tmp_path.rglob("*")} == {"inner", "a.kprof", "out"}


def test_a_sweeps_state_cannot_name_another_folder(cli, tmp_path):
    described = make_sweep(tmp_path / "sweep", {OFF: ("off", {})}, rounds=1) / "sweep.json"
    described.write_text(described.read_text().replace('"off"', '"../off"'))
    assert "damaged" in cli("sweep", "--show", described.parent).err
    assert "damaged" in cli("redact", described.parent, "-o", tmp_path / "out").err


def test_a_pattern_that_backtracks_is_given_up(refusal, good, monkeypatch):
    monkeypatch.setattr("kptiprof.analysis.benchmarks.time_limit.LEAST_SECONDS", 0.2)
    manifest = json.loads(members_of(good)["manifest.json"]) | {"metric_patterns": ["x=(a+)+b"]}
    assert "backtracks" in refusal(
        {"manifest.json": json.dumps(manifest), OUTPUT: b"a" * 99 + b"\n"}
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_absurd_contents_are_refused_or_read(cli, good, tmp_path):
    members, statuses = members_of(good), set()
    for seed in range(12):
        changed, change = mutated(members, seed)
        print(change)
        statuses.add(cli("diff", good, write_members(tmp_path / "a.kprof", changed)).status)
    assert statuses <= {0, 125}


def test_damaged_column_sizes_are_an_error_and_no_abort():
    with pytest.raises(OSError, match="histogram"):
        PackedTables(ValueError).add_parquet(
            "stacks", (DATA / "damaged-sizes.parquet").read_bytes()
        )
