"""kptiprof import"""

import gzip

import pytest

from kptiprof.analysis.benchmarks import excerpt, read_results, run_results
from kptiprof.analysis.state.host import VULNERABILITIES
from kptiprof.tracer.recording.archive import read_recording
from tests.benchmark_logs import FIO, IOR, LOGS, MDTEST


@pytest.fixture
def imported(cli, tmp_path):
    """Imports logs, and gives the command's outcome and the recording, if one was written."""

    def run(*logs, options=()):
        paths = [tmp_path / f"{number}.log" for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log if isinstance(log, bytes) else log.encode())
        output = tmp_path / "out.kprof"
        outcome = cli("import", *paths, "-o", output, *options)
        return outcome, read_recording(output) if output.exists() else None

    return run


def test_each_run_holds_its_own_text(imported):
    later = IOR.replace("09:30:00", "09:40:00")
    outcome, recording = imported(
        f"job 1\n{IOR}{later}",
        gzip.compress(IOR.replace("09:30", "09:50").encode("utf-16")),
        options=["--label", "before"],
    )
    assert (outcome.status, outcome.err) == (0, "")
    assert "write 150 MiB/s" in outcome.out
    assert recording.outputs[:2] == [f"job 1\n{IOR}".encode(), later.encode()]
    assert (recording.manifest.source, recording.manifest.label) == ("import", "before")
    assert [(r.started, r.traced, r.exit_code) for r in recording.manifest.runs] == [
        (f"2018-01-08T09:{minute}:00", False, None) for minute in (30, 40, 50)
    ]
    assert run_results(recording, 2)[0].metrics == read_results(IOR)[0].metrics


def test_figures_survive_when_the_text_is_cut(imported, monkeypatch):
    monkeypatch.setattr(excerpt, "HEAD_BYTES", 0)
    monkeypatch.setattr(excerpt, "TAIL_BYTES", 0)
    padded = [log.replace("\n", "\nnoise\nload 2\n") for log, *_ in LOGS.values()]
    pattern = r"load:sum=load (\d)"
    _, recording = imported(*padded, options=["--metric", pattern])
    for index, log in enumerate(padded):
        (kept,), (whole,) = run_results(recording, index), read_results(log, [pattern])
        assert (kept.metrics, kept.work, kept.started) == (whole.metrics, whole.work, whole.started)
        cut = recording.manifest.runs[index].output_cut_bytes
        assert 0 < cut == len(log) - len(recording.outputs[index])


def test_failed_and_unfinished_runs_are_kept_and_marked(imported):
    unfinished = IOR[: IOR.index("Summary")]
    outcome, recording = imported(unfinished + "Application 1 exit codes: 143\n", unfinished)
    assert outcome.status == 0
    assert "exit codes: 143" in outcome.err
    assert "cut short" in outcome.err
    assert [(r.exit_code, r.partial) for r in recording.manifest.runs] == [
        (143, False),
        (None, True),
    ]
    assert all(run_results(recording, index)[0].failure for index in (0, 1))


def test_a_command_that_failed_gives_no_figure(imported):
    _, recording = imported(IOR)
    recording.manifest.runs[0].exit_code = 3
    (result,) = run_results(recording, 0)
    assert (result.metrics, result.failure) == ((), "The command exited with status 3.")


def test_a_ramp_on_the_command_line_leaves_fios_work_unknown(imported):
    _, recording = imported(FIO)
    recording.manifest.command = ["fio", "--ramp_time=5"]
    assert run_results(recording, 0)[0].work is None


def test_unlike_and_repeated_runs_are_pointed_out(imported):
    other = IOR.replace(" 1048576 ", " 4096 ").replace("09:30", "09:40")
    outcome, _ = imported(IOR, IOR, other, MDTEST, options=["--json"])
    assert [run["tool"] for run in outcome.json["runs"]] == ["ior", "ior", "ior", "mdtest"]
    for words in ("given twice", "ior and mdtest", "transfer_bytes (1048576; 4096)"):
        assert words in outcome.err
        assert words in " ".join(outcome.json["warnings"])


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        ("", [], "is empty"),
        ("hello\n", [], "1.log holds no output of a known benchmark"),
        ("hello\n", ["--metric", r"a=nothing (\d+)"], "no --metric matches"),
        (IOR, ["--metric", "a=("], "not valid"),
        (IOR, ["--state", "/nonexistent/lscpu"], "Cannot read"),
        (b"PK\x03\x04", [], "1.log: This is a zip archive"),
    ],
)
def test_bad_input_writes_nothing(imported, log, options, cause):
    outcome, recording = imported(IOR, log, options=options)
    assert outcome.status != 0
    assert cause in outcome.err
    assert recording is None


def test_nothing_is_overwritten_by_accident(imported, cli, tmp_path):
    imported(IOR)
    assert "--force" in imported(MDTEST)[0].err
    assert imported(MDTEST, options=["--force"])[1].outputs == [MDTEST.encode()]
    log = tmp_path / "0.log"
    assert "also an input" in cli("import", log, "-o", log, "--force").err
    assert log.read_text() == MDTEST


def test_state_is_attached_to_every_run(imported, tmp_path):
    dump = tmp_path / "lscpu.txt"
    dump.write_text("Vulnerability Meltdown:  Mitigation; PTI\n")
    _, recording = imported(IOR + MDTEST, options=["--state", dump])
    assert ["PTI" in host.before[VULNERABILITIES + "meltdown"] for (host,) in recording.hosts] == [
        True,
        True,
    ]
