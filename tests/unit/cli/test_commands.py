"""The reading commands and the API, on the real recordings in examples/."""

import csv
import io
import json
import shutil
import zipfile
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kptiprof.analysis import api
from kptiprof.tracer.recording.archive import read_recording, write_recording
from tests.simulation import Thread, plus, simulate
from tests.support import EXAMPLES

OFF, ON = EXAMPLES / "kpti/off.kprof", EXAMPLES / "kpti/on.kprof"


def test_diff_keeps_the_json_contract(cli):
    result = cli("diff", OFF, ON, "--json").json
    figure, phase = result["throughput"][0], result["phases"][0]
    assert {"name", "base", "new", "change_pct", "ci_pct", "significant"} <= set(figure)
    assert figure["ci_pct"][0] < figure["change_pct"] < figure["ci_pct"][1] < 0
    assert [change["name"] for change in result["state_changes"]] == ["KPTI"]
    assert {"name", "unit", "extra_ns", "unexplained_ns", "unexplained_ci_ns"} <= set(phase)
    assert {"name", "extra_ns", "ci_ns", "significant"} <= set(phase["buckets"][0])
    assert {"frames", "extra_ns", "ci_ns", "significant"} <= set(phase["paths"][0])
    assert phase["buckets"][0]["name"] == "entry-exit"
    assert result["verdict"]["mitigations"] == ["pti"]


def test_report_keeps_the_json_contract(cli):
    result = cli("report", ON, "--json").json
    assert {"wall_s", "exit_code", "traced", "metrics"} <= set(result["runs"][0])
    assert {"name", "value", "unit"} <= set(result["runs"][0]["metrics"][0])
    assert result["syscalls"][0]["name"] == "getppid"
    assert result["syscalls"][0]["total_ns"] > result["syscalls"][0]["count"] > 0
    assert result["functions"] == []
    assert result["lost"]["samples"] == 0


def test_the_screen_opens_with_the_answer_and_fits_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "79")
    lines = cli("diff", OFF, ON).out.splitlines()
    assert "KPTI" in " ".join(lines[: lines.index("")])
    assert max(map(len, lines)) < 80
    start = next(at for at, line in enumerate(lines) if line.startswith("What would speed up"))
    advice_lines = lines.index("", start) + 1 - start
    assert advice_lines <= 20
    assert len(lines) - advice_lines <= 55
    assert "emulat" in "".join(lines)


def test_a_bare_diff_takes_the_two_newest_and_names_them(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "needs two recordings" in cli("diff").err
    for name, day in (("a.kprof", 3), ("z.kprof", 2), ("copied-last.kprof", 1)):
        recording = read_recording(ON)
        recording.manifest.created = f"2026-01-0{day}T00:00:00+00:00"
        write_recording(recording, tmp_path / name)
    result = cli("diff", "--json").json
    assert (result["base"]["name"], result["new"]["name"]) == ("z.kprof", "a.kprof")


def test_the_gate_fails_on_a_loss_and_passes_on_a_gain(cli):
    assert cli("diff", OFF, ON, "--fail-above", 5).status == 1
    assert cli("diff", ON, OFF, "--fail-above", 5).status == 0


def test_the_api_and_csv_have_the_figures_of_the_json(cli):
    bucket = cli("diff", OFF, ON, "--json").json["phases"][0]["buckets"][0]
    result = api.diff(str(OFF), ON)
    assert "KPTI" in result.verdict
    assert isinstance(result.ledger, pd.DataFrame)
    first = result["ledger"].iloc[0]
    assert (first["extra_ns"], first["ci_ns_low"]) == (bucket["extra_ns"], bucket["ci_ns"][0])
    rows = csv.DictReader(io.StringIO(cli("diff", OFF, ON, "--csv", "-").out))
    exported = next(row for row in rows if row["table"] == "ledger")
    assert float(exported["extra_ns"]) == pytest.approx(bucket["extra_ns"])
    assert api.report(ON).syscalls["name"][0] == "getppid"
    with pytest.raises(api.KptiprofError):
        api.report("missing.kprof")


def test_folded_stacks_are_the_ledgers_time_per_operation(cli):
    phase = cli("diff", OFF, ON, "--json").json["phases"][0]
    lines = cli("flamegraph", OFF, ON, "-o", "-", "--format", "folded").out.splitlines()
    rows = [line.rsplit(" ", 2) for line in lines]
    entry_ps = sum(int(new) - int(base) for stack, base, new in rows if "[entry-exit]" in stack)
    assert entry_ps / 1000 == pytest.approx(phase["buckets"][0]["extra_ns"], rel=1e-3)
    on_cpu = cli("flamegraph", ON, "-o", "-", "--format", "folded", "--time", "cpu").out
    assert "[entry-exit]" in on_cpu
    assert "[run-queue]" not in on_cpu


def test_a_flame_graph_never_replaces_a_file_unasked(cli, tmp_path):
    target = shutil.copy(ON, tmp_path / "on.kprof")
    assert "already exists" in cli("flamegraph", OFF, "-o", target).err
    assert "input" in cli("flamegraph", target, "-o", target, "--force").err
    assert target.read_bytes() == ON.read_bytes()


def test_hostile_names_stay_text(cli, tmp_path):
    name = "[red]\x1b[2J<b>=1"
    for file, thread in (("a", Thread(name=name)), ("b", plus({"read:return": 500}, name=name))):
        (recording,) = simulate(thread, command=[name]).recordings
        recording.manifest.label = name
        write_recording(recording, tmp_path / f"{file}.kprof")
    files = sorted(tmp_path.iterdir())
    for shown in (cli("diff", *files).out, cli("report", files[0]).out):
        assert r"[red]\x1b[2J<b>=1" in shown
        assert "\x1b" not in shown
    svg = ElementTree.fromstring(cli("flamegraph", *files, "-o", "-").out)
    assert not [element for element in svg.iter() if element.tag.endswith("}b")]


def rewritten(tmp_path, change):
    path = tmp_path / "changed.kprof"
    with zipfile.ZipFile(ON) as source, zipfile.ZipFile(path, "w") as target:
        for name, content in change(
            {name: source.read(name) for name in source.namelist()}
        ).items():
            target.writestr(name, content)
    return path


def with_manifest(**fields):
    def change(members):
        return members | {
            "manifest.json": json.dumps(json.loads(members["manifest.json"]) | fields)
        }

    return change


def without(member):
    return lambda members: {name: each for name, each in members.items() if name != member}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_manifest(version=99, runs="anything"), "newer kptiprof"),
        (with_manifest(format="other"), "not a kptiprof recording"),
        (with_manifest(runs=[{"wall_s": "slow"}]), "damaged"),
        (with_manifest(runs=[{"wall_s": -1.0}]), "damaged"),
        (without("manifest.json"), "not a kptiprof recording"),
        (without("runs/0/hosts.json"), "damaged"),
        (without("tables/samples.parquet"), "damaged"),
        (lambda members: members | {"tables/samples.parquet": b"PAR1"}, "damaged"),
        (lambda m: m | {"tables/samples.parquet": m["tables/waits.parquet"]}, "damaged"),
    ],
)
def test_an_unreadable_recording_gets_one_message(cli, tmp_path, change, message):
    outcome = cli("report", rewritten(tmp_path, change))
    assert (outcome.status, outcome.out) == (125, "")
    assert message in outcome.err


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(share=st.floats(0, 1), cut=st.booleans())
def test_damage_anywhere_is_refused_or_harmless(cli, tmp_path, share, cut):
    data = bytearray(ON.read_bytes())
    at = int(share * (len(data) - 1))
    data[at] ^= 0xFF
    (tmp_path / "a.kprof").write_bytes(data[:at] if cut else data)
    outcome = cli("report", tmp_path / "a.kprof", "--json")
    if outcome.status:
        assert outcome.err.startswith("kptiprof: error: ")
    else:
        assert outcome.json["syscalls"] == cli("report", ON, "--json").json["syscalls"]


def test_the_readme_shows_todays_verdict(cli):
    readme = " ".join((EXAMPLES.parent / "README.md").read_text().split())
    assert cli("diff", OFF, ON, "--json").json["verdict"]["text"] in readme


@pytest.mark.parametrize(
    "argv",
    [
        ["diff", "--summary", "means.csv", "--phase", "write"],
        ["sweep", "--show", "folder", "--rounds", "9"],
        ["install-collector", "--kit", "kit", "--nodes", "c1"],
        ["install-collector", "--to", "nowhere", "--probes", "nfs"],
    ],
)
def test_an_option_that_would_be_ignored_is_refused(cli, tmp_path, monkeypatch, argv):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*argv)
    assert outcome.status == 2
    assert f"Error: {argv[-2]} " in outcome.err
