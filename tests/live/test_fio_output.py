"""The installed fio, read in each of its formats."""

import json
import shutil
import subprocess

import pytest

from kptiprof.analysis.benchmarks import read_results
from tests.support import require

# Two jobs that write 256 blocks each, then one that reads 128.
JOBS = "--name=fill --rw=write --size=1m --numjobs=2 --name=scan --stonewall --rw=read --size=512k"


@pytest.fixture
def fio(tmp_path):
    require(shutil.which("fio"), "fio is not installed")

    def run(arguments):
        command = ["fio", *arguments.split()]
        return subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60
        ).stdout

    return run


@pytest.mark.parametrize(
    "form", ["normal", "json", "json+", "terse", "terse --terse-version=5", "terse,json,normal"]
)
def test_every_format_counts_the_work(fio, form):
    (result,) = read_results(fio(f"--output-format={form} --thinktime=100 {JOBS}"))
    assert [phase.name for phase in result.phases] == ["fill", "scan"]
    assert [phase.bytes for phase in result.phases] == [2 << 20, 512 << 10]
    assert [phase.operations for phase in result.phases] == pytest.approx([512, 128], rel=0.02)
    assert [metric.name for metric in result.headlines] == ["fill write", "scan read"]


def test_the_formats_of_one_time_limited_run_agree(fio):
    output = fio(
        "--output-format=terse,json,normal --name=a --rw=randread --size=1m --numjobs=2 "
        "--thinktime=100 --time_based --runtime=700ms"
    ).decode()
    start = output.index("{\n")
    document, end = json.JSONDecoder().raw_decode(output, start)
    reads = [job["read"] for job in document["jobs"]]
    rate = sum(read["io_bytes"] for read in reads) / max(read["runtime"] for read in reads) * 1e3
    for part in (output[:start], output[start:end], output[end:], output):
        (result,) = read_results(part)
        assert result.metric("read").value == pytest.approx(rate, rel=0.01)
        assert result.work[0] == pytest.approx(sum(read["total_ios"] for read in reads), rel=0.01)


def test_a_failed_job_gives_no_figure(fio, tmp_path):
    (tmp_path / "file").touch()
    (result,) = read_results(fio("--name=a --size=1m --filename=file/below"))
    assert "Not a directory" in result.failure
    assert result.metrics == ()
