"""A recording made by any release opens, whole, in every later one."""

import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kptiprof.tracer.recording.archive import read_manifest, read_recording
from kptiprof.tracer.recording.manifest import FORMAT_VERSION
from tests.support import ROOT

KEPT = sorted((ROOT / "tests/data").glob("*.kprof"))


def test_a_real_recording_of_each_format_version_is_kept():
    assert {read_manifest(path).version for path in KEPT} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_every_row_and_column_is_read(path):
    recording = read_recording(path)
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".parquet")):
            stored = pq.read_table(pa.BufferReader(archive.read(member)))
            read = recording.table(member.removeprefix("tables/").removesuffix(".parquet"))
            assert read.select(stored.column_names).equals(stored)
    assert any(recording.outputs)
    assert all(hosts for hosts in recording.hosts)


def test_a_redacted_sweep_keeps_its_figures(cli):
    folder = ROOT / "tests/data/sweep"
    assert "it adds 24.3 us per op" in cli("sweep", "--show", folder).out
    run = cli("report", folder / "pti/round-02.kprof", "--json").json["runs"][0]
    assert run["metrics"][0]["value"] == pytest.approx(50_000 / 1.498515)
