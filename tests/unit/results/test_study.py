"""Predicted against measured loss, folders of configurations, and the cost to an application."""

import csv
import io
import json

import pytest

from kptiprof.analysis import api
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.render.prose.results import study_notes
from kptiprof.analysis.render.prose.throughput import fit_sentence
from kptiprof.analysis.results.crossings import fit_crossings
from kptiprof.analysis.results.study import compare_configurations
from kptiprof.analysis.runs.configurations import find_configurations
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.recording.archive import write_recording
from tests import benchmark_logs
from tests.simulated_ior import ior

# Operations, and the ns that each takes, by transfer size.
SIZES = {4096: (400_000, 2_000), 65536: (50_000, 16_000), 1 << 20: (4_000, 200_000)}


def save(path, side):
    path.parent.mkdir(exist_ok=True)
    write_recording(side.recordings[0], path)
    return path


def joined(*sides):
    return Side.of("folder", [side.recordings[0] for side in sides])


def running(*commands, **settings):
    return joined(*(ior(pairs=1, ops=100, command=each.split(), **settings) for each in commands))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Writes lose 40% of their throughput, three quarters of that on entering the kernel."""
    folder = tmp_path_factory.mktemp("pair")
    new = ior(write_ns=7_000, read_ns=30_000, entry_ns=3_000, seed=1)
    return save(folder / "a.kprof", ior(6_000, 30_000)), save(folder / "b.kprof", new)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Each crossing costs 1 us more."""
    folder = tmp_path_factory.mktemp("sizes")
    for name, entry_ns in (("before", 0), ("after", 1000)):
        for at, (size, (ops, ns)) in enumerate(SIZES.items()):
            seed, command = entry_ns + at, ["ior", "-t", str(size), "-o", f"/fs/{name}"]
            side = ior(2 * ns, ns, entry_ns, 0, ops, seed, 3, transfer=size, command=command)
            save(folder / name / f"{name}-{9 - at}.kprof", side)
    return folder / "before", folder / "after"


def test_the_paths_points_add_up_to_the_predicted_loss(cli, pair):
    write = cli("diff", "--json", *pair).json["phases"][1]
    assert write["loss"]["measured_pct"] == pytest.approx(40, abs=1)
    assert write["loss"]["predicted_pct"] == pytest.approx(40, abs=1)
    points = {path["bucket"]: path["loss_points"] for path in write["paths"]}
    assert points["entry-exit"] == pytest.approx(30, abs=1)
    assert points["kernel"] == pytest.approx(10, abs=1)
    for parts in (write["paths"], write["buckets"]):
        total = sum(part["loss_points"] for part in parts)
        assert total == pytest.approx(write["loss"]["predicted_pct"])


def test_forty_percent_lost_in_five_percent_of_the_time(cli, pair):
    options = ("--io-share", "5%", "--node-hours", "30000")
    cost = cli("diff", "--json", *pair, *options).json["application"][0]
    assert cost["name"] == "write"
    assert cost["longer_pct"] == pytest.approx(3.33, abs=0.06)
    assert cost["longer_ci_pct"][0] < cost["longer_pct"] < cost["longer_ci_pct"][1]
    assert cost["extra_node_hours"] == pytest.approx(1000, rel=0.02)
    assert "like read runs 0.5% longer" in cli("diff", *pair, *options, "--phase", "read").out


@pytest.mark.parametrize(
    "options", ["--io-share 0", "--io-share 101", "--io-share nan", "--node-hours 5"]
)
def test_senseless_shares_are_refused(cli, pair, options):
    assert cli("diff", *pair, *options.split()).status == 2


def test_configurations_are_paired_and_the_slope_is_the_cost_of_a_crossing(cli, folders):
    document = cli("diff", "--json", *folders).json
    names = [each["name"] for each in document["configurations"]]
    assert names == ["ior 4 KiB", "ior 64 KiB", "ior 1 MiB"]
    assert document["phases"][0]["name"] == "whole run"
    assert document["state_changes"] == []
    read = next(row for row in document["throughput"] if row["name"] == "read")
    assert (read["configuration"], round(read["change_pct"])) == ("ior 4 KiB", -33)
    fit = document["crossing_fit"]
    assert fit["points"] == 6
    assert fit["ci_ns"][0] < 1000 < fit["ci_ns"][1] < 1200
    assert fit["r_squared"] > 0.99


def test_the_study_on_screen_in_tables_and_as_a_gate(cli, folders):
    shown = cli("diff", *folders, "--fail-above", "30", "--io-share", "10")
    assert shown.status == 1
    assert "ior 4 KiB read changed by" in shown.err
    assert "loss rises with kernel crossings" in shown.out
    rows = csv.DictReader(io.StringIO(cli("diff", *folders, "--csv", "-").out))
    assert sum(row["table"] == "study" for row in rows) == len(api.diff(*folders).study) == 6


def test_pooling_is_there_when_asked_for(cli, folders):
    assert "configurations" not in cli("diff", "--json", "--pool", *folders).json
    assert "3 configurations" in cli("flamegraph", *folders, "-o", "-").err


def test_repeats_in_different_folders_are_one_configuration():
    base, new = running("ior -o /a/1", "ior -o /a/2"), running("ior -o /b/1", "ior -o /b/2")
    assert find_configurations(base, new) == []


def test_one_command_on_two_file_systems_is_two_configurations():
    both = running("ior -o /lustre/f", "ior -o /nfs/f")
    found = find_configurations(both, running("ior -o /nfs/f"))
    assert {each.name: each.is_paired for each in found} == {
        "ior /lustre/f": False,
        "ior /nfs/f": True,
    }


def test_one_command_at_two_scales_is_two_configurations():
    side = joined(running("srun ior", nodes=8), running("srun ior"))
    assert [each.name for each in find_configurations(side, side)] == [
        "ior 1 node, 1 rank",
        "ior 8 nodes, 8 ranks",
    ]


def test_unpaired_and_failed_configurations_are_named():
    base, new = running("ior -a", "ior -b", "ior -c"), running("ior -a", "ior -b")
    for run in new.recordings[1].manifest.runs:
        run.exit_code = 1
    study = compare_configurations(base, joined(*(Side.of("", [r]) for r in new.recordings)))
    assert list(study.comparisons) == ["ior -a"]
    assert study_notes(study)[0].startswith("ior -b is left out")
    assert study_notes(study)[1] == "Only folder has ior -c."


def test_folders_with_nothing_in_common_are_refused(cli, tmp_path):
    for name, word in (("x/1", "-a"), ("x/2", "-b"), ("y/3", "-c"), ("y/4", "-d")):
        save(tmp_path / f"{name}.kprof", running(f"ior {word}"))
    refused = cli("diff", tmp_path / "x", tmp_path / "y")
    assert refused.status == 125
    assert "--pool" in refused.err


def test_imported_logs_of_two_benchmarks_get_their_rows(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in ("IOR", "MDTEST"):
        (tmp_path / name).write_text(getattr(benchmark_logs, name))
        cli("import", tmp_path / name, "-o", tmp_path / "logs" / f"{name}.kprof")
    document = cli("diff", "--json", tmp_path / "logs", tmp_path / "logs").json
    assert [each["tool"] for each in document["configurations"]] == ["mdtest", "ior"]
    assert document["crossing_fit"] is None
    assert "too few runs" in cli("diff", tmp_path / "logs", tmp_path / "logs").out


@pytest.mark.parametrize(
    ("reach", "significant", "words"),
    [(1, True, "loss rises"), (60, False, "no measurable rise"), (None, None, "So far")],
)
def test_the_fit_is_no_surer_than_its_farthest_phase(reach, significant, words):
    def loss(rate, pct, reach):
        ends = reach and (pct - reach, pct + reach)
        return PhaseLoss(measured_pct=pct, measured_ci_pct=ends, crossings_per_second=rate)

    fit = fit_crossings([loss(100, 0.1, 1), loss(1000, 0.3, 1), loss(100_000, 30, reach)])
    assert (fit.slope.significant if fit.is_tested else None) is significant
    assert words in fit_sentence(fit)


@pytest.mark.parametrize("note", ["ior -b is left out", "has ior -b"])
def test_a_configuration_that_crashed_or_went_missing_fails_the_gate(cli, tmp_path, note):
    for folder, command in (("x", "ior -a"), ("x", "ior -b"), ("y", "ior -a")):
        save(tmp_path / folder / f"{command}.kprof", running(command))
    if "left out" in note:
        crashed = running("ior -b")
        for at, run in enumerate(crashed.recordings[0].manifest.runs):
            run.exit_code, crashed.recordings[0].outputs[at] = 139, b""
        save(tmp_path / "y/ior -b.kprof", crashed)
    outcome = cli("diff", tmp_path / "x", tmp_path / "y", "--fail-above", "5", "--json")
    document = json.loads(outcome.out)
    assert (outcome.status, document["gate"]["passed"]) == (1, False)
    assert "has no figure for ior -b" in outcome.err
    assert note in document["notes"][0]
    assert cli("diff", tmp_path / "y", tmp_path / "x", "--fail-above", "5").status == 0


def test_a_figure_that_went_missing_fails_the_gate(cli, tmp_path):
    whole, part = running("ior"), running("ior")
    outputs = part.recordings[0].outputs
    for at, output in enumerate(outputs):
        outputs[at] = b"\n".join(x for x in output.split(b"\n") if not x.startswith(b"read"))
    paths = save(tmp_path / "whole.kprof", whole), save(tmp_path / "part.kprof", part)
    outcome = cli("diff", *paths, "--fail-above", "5", "--json")
    assert (outcome.status, json.loads(outcome.out)["gate"]["missing"][0]) == (1, "read")
    assert cli("diff", *paths[::-1], "--fail-above", "5").status == 0
