"""A sweep of several workloads. The examples' recordings stand in for what its guests make."""

import csv
import io
import json
import shutil
from types import SimpleNamespace

import pytest

from kptiprof.analysis.results.sweep.workloads import WorkloadsResult
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.sweep.states import read_workloads
from tests.support import EXAMPLES

SWEEP = ["sweep", "--vm", "6.1", "--state", "off=pti=off", "--state", "on=pti=on", "--rounds", "1"]
SWEEP += ["--workload", "calls=true kpti/{}", "--workload", "data = true 'lustre/ior-{}'"]


@pytest.fixture
def boots(monkeypatch):
    """The workloads that each boot was asked for. One that is listed in `dying` ends its guest."""

    class Boots(list):
        dying = ()

    def record(guest, plans, _):
        made.append([path.parent.name for path in plans])
        for path, plan in plans.items():
            shutil.copy(EXAMPLES / f"{plan.command[1].format(plan.label)}.kprof", path)
            if (plan.label, path.parent.name) == made.dying:
                raise KptiprofError("The guest was lost.")

    made = Boots()
    monkeypatch.setenv("KPTIPROF_ACCEL", "tcg")
    monkeypatch.setattr("kptiprof.cli.sweep.check_guest", lambda _: None)
    monkeypatch.setattr("kptiprof.cli.sweep._kernel", lambda name: EXAMPLES / name)
    monkeypatch.setattr("kptiprof.tracer.sweep.switchers.record_in_guest", record)
    return made


def test_one_boot_serves_all_and_one_table_gives_loss_and_cause(cli, tmp_path, boots):
    done = cli(*SWEEP, "-o", tmp_path / "s", "--csv", tmp_path / "costs.csv")
    assert (done.status, boots) == (0, [["calls", "data"]] * 2)
    assert done.out.startswith("The clearest loss is that of calls, under on: ")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "costs.csv").read_text())))
    assert [(row["workload"], row["state"], row["mitigations"]) for row in rows] == [
        ("calls", "on", "pti"),
        ("data", "on", "pti"),
    ]
    alone = json.loads(cli("diff", tmp_path / "s/off/data", tmp_path / "s/on/data", "--json").out)
    figure = next(row for row in alone["throughput"] if row["name"] == rows[1]["name"])
    assert float(rows[1]["change_pct"]) == pytest.approx(figure["change_pct"])


def test_an_interrupted_sweep_shows_what_it_has_and_records_only_the_rest(cli, tmp_path, boots):
    boots.dying = "on", "data"
    assert "The guest was lost" in cli(*SWEEP, "-o", tmp_path / "s").err
    shown = json.loads(cli("sweep", "--show", tmp_path / "s", "--json").out)
    assert not shown["finished"]
    assert [each["slower"] for each in shown["costs"]] == [True, None]
    boots.dying = ()
    assert (cli(*SWEEP, "-o", tmp_path / "s").status, boots[-1]) == (0, ["data"])
    changed = [word.replace("true kpti", "true -x kpti") for word in SWEEP]
    assert "a different workload calls" in cli(*changed, "-o", tmp_path / "s").err
    refused = cli("estimate", EXAMPLES / "kpti/on.kprof", "--sweep", tmp_path / "s")
    assert "several workloads" in refused.err


@pytest.mark.parametrize(
    "texts", [["ior -w"], ["a="], ["../a=ior"], ["a='ior"], ["a=ior", "a=fio"]]
)
def test_a_workload_needs_a_name_of_its_own_and_a_command(texts):
    with pytest.raises(KptiprofError, match="orkload"):
        read_workloads(texts)


def test_a_workload_that_fails_does_not_spoil_the_others(cli, tmp_path, boots, monkeypatch):
    def failure_in(_, draft):
        return "It crashed." if draft.parent.name == "calls" else None

    monkeypatch.setattr("kptiprof.cli.sweep.RoundInspector.failure_in", failure_in)
    assert "A run of calls in the state off failed" in cli(*SWEEP, "-o", tmp_path / "s").err
    assert [path.parent.name for path in tmp_path.glob("s/off/*/*.kprof")] == ["data"]


def test_a_lucky_figure_among_many_is_no_loss():
    def state(change_pct, ci_pct, p):
        row = Throughput(
            base=100,
            new=100 + change_pct,
            extra=change_pct,
            ci=ci_pct,
            base_runs=3,
            new_runs=3,
            change_pct=change_pct,
            ci_pct=ci_pct,
            p_welch=p,
            name="write",
            unit="B/s",
            higher_is_better=True,
        )
        return SimpleNamespace(figures=[row])

    states = [state(-24, (-49, -0.1), 0.049), state(-2, (-3, -1), 0.0001)]
    states += [state(0, (-1, 1), 0.9)] * 10
    result = WorkloadsResult({"data": SimpleNamespace(states=states)}, [])
    assert [each.figure.change_pct for each in result.losses] == [-2]
