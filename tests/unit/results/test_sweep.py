import csv
import io
import itertools
from dataclasses import replace

import numpy as np
import pytest

from kptiprof.analysis.render.documents.sweep import sweep_document
from kptiprof.analysis.results.sweep.additivity import choose_parts
from kptiprof.analysis.results.sweep.costs import load_sweep
from kptiprof.analysis.stats.delta import contrast
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.guests import GuestStuck
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.sweep_folder import State, Sweep, round_path
from kptiprof.tracer.sweep.folder import open_sweep, pending
from kptiprof.tracer.sweep.states import make_state, needs_boot, read_definitions
from tests.sweeps import FLAWS, OFF, PTI, edited, make_sweep, write_edited


def states(names="", *custom):
    definitions = read_definitions(names, custom)
    return [make_state(each, needs_boot(definitions)) for each in definitions]


def test_a_preset_changes_only_its_own_parameter():
    off, pti, retpoline, both, default = states("off,pti,retpoline,pti+retpoline,default")
    assert set(pti.parameters) ^ set(off.parameters) == {"pti=on", "pti=off"}
    assert set(retpoline.parameters) - set(off.parameters) == {"spectre_v2=retpoline,generic"}
    assert set(both.parameters) - set(off.parameters) == {"pti=on", "spectre_v2=retpoline,generic"}
    assert "mitigations=off" not in off.parameters
    assert default.parameters == ()


def test_per_task_states_need_no_boot():
    assert [(each.parameters, each.mitigate) for each in states("off,ssbd+ibpb")] == [
        ((), ()),
        ((), ("ibpb", "ssbd")),
    ]


def test_own_states_mix_presets_parameters_and_microcode():
    plain, mixed = states("", "a=pti=off hugepages=1 hugepages=2", "b=pti nopcid microcode:0X0F0")
    assert plain.parameters == ("pti=off", "hugepages=1", "hugepages=2")
    assert {"pti=on", "nopcid", "mds=off"} < set(mixed.parameters)
    assert (mixed.microcode, mixed.expects) == ("0xf0", ("pti",))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--states", "off,kpti"], "no preset called 'kpti'"),
        (["--states", "off"], "two states or more"),
        (["--states", "off,off"], "Two states are called off"),
        (["--states", "off", "--state", "pti=on"], "not NAME=PARAMETERS"),
        (["--states", "off", "--state", "../up=pti=on"], "cannot name a state"),
        (["--states", "off", "--state", "new=microcode:latest"], "not a microcode revision"),
        (["--states", "off", "--state", "new=kernel:6.1"], "needs --vm"),
        (["--states", "off", "--state", "new=microcode:0x2"], "every state must"),
        (["--vm-cpus", "4"], "needs --vm"),
        (["--reboot-command", "true"], "Name the states"),
        (["--show", "nowhere"], "no command"),
    ],
)
def test_bad_requests_are_refused_before_anything_runs(cli, tmp_path, arguments, message):
    outcome = cli("sweep", "-o", tmp_path / "new", *arguments, "--", "true")
    assert outcome.status in (2, 125)
    assert message in outcome.err
    assert not (tmp_path / "new").exists()


def described(**changes):
    facts = {"mode": "guest", "command": ["a"], "states": [OFF, PTI], "rounds": 6}
    return Sweep(**facts | {"settings": {"command": "a"}} | changes)


def test_every_round_has_every_state_in_varying_order(tmp_path):
    steps = pending(described(rounds=20), tmp_path)
    assert [number for number, _ in steps] == sorted([*range(1, 21)] * 2)
    assert steps[0][1] == OFF
    assert {state for _, state in steps[::2]} == {OFF, PTI}


def test_only_the_same_experiment_is_resumed(tmp_path):
    with open_sweep(described(seed=1), tmp_path):
        round_path(tmp_path, OFF, 1).touch()
        with pytest.raises(KptiprofError, match="Another sweep"), open_sweep(described(), tmp_path):
            pass
    for changes, message in (
        ({"settings": {"command": "b"}}, "different command: a, not b"),
        ({"mode": "machine"}, "different way of changing state"),
        ({"states": [State(name="off"), PTI]}, "another state of that name"),
    ):
        with (
            pytest.raises(KptiprofError, match=message),
            open_sweep(described(**changes), tmp_path),
        ):
            pass
    more = described(rounds=7, states=[OFF, PTI, State(name="late")])
    with open_sweep(more, tmp_path) as sweep:
        assert (sweep.seed, sweep.added_later) == (1, ["late"])
        assert len(pending(sweep, tmp_path)) == 20


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(KptiprofError, match="not empty"), open_sweep(described(), tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_parts_are_disjoint_and_inside_the_whole():
    changed = {"a": "a", "b": "b", "ab": "ab", "x": "x", "none": "", "all": "abc"}
    assert choose_parts({k: frozenset(v) for k, v in changed.items()}) == ("all", ["a", "b"])
    assert choose_parts({"a": frozenset("a"), "b": frozenset("b")}) is None


def test_the_gap_interval_covers_the_truth():
    random = np.random.default_rng(3)
    covered = 0
    for _ in range(2000):
        groups = [
            random.normal(mean, spread, 5) for mean, spread in ((9, 1), (20, 3), (12, 1), (13, 2))
        ]
        low, high = contrast(groups, [1, 1, -1, -1]).ci
        covered += low <= 4 <= high
    assert 0.93 <= covered / 2000 <= 0.97


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    ssbd = {FLAWS + "spec_store_bypass": "Mitigation: Speculative Store Bypass disabled"}
    sources = {
        OFF: ("off", None),
        PTI: ("on", None),
        State(name="ignored", expects=("pti",)): ("off", None),
        State(name="idle"): ("off", None),
        State(name="ssbd", expects=("ssbd",)): ("off", ssbd),
        State(name="all"): ("on", ssbd),
    }
    return load_sweep(make_sweep(tmp_path_factory.mktemp("sweep") / "folder", sources))


@pytest.fixture
def finished(loaded, monkeypatch):
    """Its folder. The slow part, the comparisons, is done only once."""
    monkeypatch.setattr("kptiprof.cli.sweep_results.load_sweep", lambda *_: loaded)
    return loaded.folder


def test_a_finished_sweep_is_shown_again(cli, finished):
    outcome = cli("sweep", "--show", finished, "--json")
    assert outcome.status == 3
    outcome.status = 0
    document = outcome.json
    by_name = {each["name"]: each for each in document["states"]}
    pti = by_name["pti"]
    assert (pti["mechanisms"], pti["verdict"]["mitigations"]) == (["pti"], ["pti"])
    assert 0 < pti["ci_ns"][0] < pti["extra_ns"] < pti["ci_ns"][1]
    assert pti["top_paths"][0]["bucket"] == "entry-exit"
    for name in ("ignored", "idle"):
        assert (by_name[name]["took_effect"], by_name[name]["extra_ns"]) == (False, None)
    sums = document["additivity"]
    assert (sums["whole"], sums["parts"], sums["significant"]) == ("all", ["pti", "ssbd"], False)
    assert sums["parts_ns"] == pytest.approx(pti["extra_ns"])
    assert document["emulated"]


def test_every_form_says_what_failed_and_that_it_was_emulated(cli, finished, tmp_path):
    outcome = cli(
        "sweep", "--show", finished, "--csv", tmp_path / "c", "--markdown", tmp_path / "m"
    )
    text = " ".join(outcome.out.split())
    assert "ignored and idle did not take effect. These are an emulator's timings." in text
    assert "software emulation" in (tmp_path / "m").read_text()
    rows = csv.DictReader(io.StringIO((tmp_path / "c").read_text()))
    costs = {row["state"]: row for row in rows if row["table"] == "costs"}
    assert (costs["ignored"]["extra_ns"], costs["pti"]["emulated"]) == ("", "true")
    assert "did not turn on pti" in costs["ignored"]["problem"]


def test_diff_takes_the_folders_of_two_states(cli, finished):
    document = cli("diff", finished / "off", finished / "pti", "--json").json
    assert (document["tested_across"], document["verdict"]["mitigations"]) == ("boots", ["pti"])


@pytest.mark.parametrize(("first_boot", "slower"), [(0, False), (1, True)])
def test_sweep_and_diff_agree_where_time_and_rate_do_not(cli, tmp_path, first_boot, slower):
    folder = make_sweep(tmp_path / "s", {OFF: ("off", None), PTI: ("on", None)}, 2, first_boot)
    sweep = cli("sweep", "--show", folder, "--json").json
    (state,) = sweep["states"]
    assert (state["slower"], state["significant"]) == (slower, not slower)
    assert sweep["summary"].startswith("pti (KPTI) is slower" if slower else "No measured state")
    verdict = cli("diff", folder / "off", folder / "pti", "--json").json["verdict"]["text"]
    assert ("throughput fell" in verdict) == slower


def test_a_combination_is_not_called_a_single_state(loaded):
    by_name = {each.state.name: each for each in loaded.states}
    larger = replace(by_name["all"], state=State(name="larger"))
    assert sweep_document(replace(loaded, states=[larger, *loaded.states])).summary.startswith(
        "pti (KPTI) is slower"
    )


def test_a_state_is_called_the_dearest_only_beyond_noise(loaded):
    assert "the most of any single state" in sweep_document(loaded).summary
    twin = replace(loaded.states[0], state=State(name="twin"))
    assert "the most" not in sweep_document(replace(loaded, states=[*loaded.states, twin])).summary


def test_a_state_whose_work_is_unknown_has_no_cost_per_operation(cli, tmp_path):
    folder = make_sweep(tmp_path / "s", {OFF: ("off", None), PTI: ("on", None)}, 2)
    silent = edited("on", boot=0)
    silent.outputs[0] = b""
    write_recording(silent, round_path(folder, PTI, 1), True)
    document = cli("sweep", "--show", folder, "--json").json
    assert document["states"][0]["extra_ns"] is None
    assert any("pti has no cost per op" in note for note in document["notes"])
    assert "Throughput" in cli("sweep", "--show", folder).out


def test_a_change_of_microcode_alone_is_named(cli, tmp_path):
    """The slow side of the KPTI pair, edited to look like the fast one with new microcode."""

    fast_host = edited("off").hosts[0][0].before
    same = {name: text for name, text in fast_host.items() if not name.endswith("boot_id")}
    sources = {
        State(name="old", microcode="0x1"): ("off", None),
        State(name="new", microcode="0x2"): ("on", same | {"microcode": "0x2 2\n"}),
    }
    (state,) = cli("sweep", "--show", make_sweep(tmp_path / "s", sources), "--json").json["states"]
    assert state["verdict"]["mitigations"] == ["microcode"]


@pytest.mark.parametrize("text", ["", "[]", '{"mode": "task"', '{"version": 9}'])
def test_a_damaged_sweep_file_is_an_error(cli, tmp_path, text):
    (tmp_path / "sweep.json").write_text(text)
    outcome = cli("sweep", "--show", tmp_path)
    assert (outcome.status, "is damaged" in outcome.err) == (125, True)


@pytest.mark.parametrize(("failures", "status"), [(1, 0), (2, 125)])
def test_a_guest_that_gets_stuck_has_one_more_try(cli, tmp_path, monkeypatch, failures, status):
    boots = itertools.count(1)

    def record(guest, plans, _):
        ((path, plan),) = plans.items()
        if next(boots) <= failures:
            raise GuestStuck("Stuck.")
        write_edited(path, plan.label, boot=0)

    monkeypatch.setenv("KPTIPROF_ACCEL", "tcg")
    monkeypatch.setattr("kptiprof.cli.sweep.check_guest", lambda _: None)
    monkeypatch.setattr("kptiprof.tracer.sweep.switchers.record_in_guest", record)
    states = ["--state", "off=pti=off", "--state", "on=pti=on", "--rounds", "1"]
    outcome = cli("sweep", "--vm", "6.1", "-o", tmp_path / "s", *states, "--", "true")
    assert (outcome.status, outcome.err.count("starts again")) == (status, 1)
