from dataclasses import replace

import pytest

from kptiprof.analysis.render.prose.estimate import estimate_notes, unseen_costs
from kptiprof.analysis.results.estimate.bounds import estimate_cost
from kptiprof.analysis.results.estimate.places import FASTEST_KPTI_NS
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.recording.archive import read_recording, write_recording
from kptiprof.tracer.recording.sweep_folder import State
from tests import simulation
from tests.support import EXAMPLES
from tests.sweeps import FLAWS, OFF, PTI, edited, make_sweep, write_edited

ON, OFF_FILE = EXAMPLES / "kpti/on.kprof", EXAMPLES / "kpti/off.kprof"


def estimate_of(recording):
    return estimate_cost(Side.of("edited", [recording]))


def test_the_bounds_hold_the_loss_measured_in_the_kpti_guests(cli):
    loss_ns = cli("diff", OFF_FILE, ON, "--json").json["phases"][0]["extra_ns"]
    bounds = cli("estimate", ON, "--json").json
    assert bounds["lower_ns"] <= loss_ns <= bounds["upper_ns"] <= 3 * bounds["lower_ns"]
    assert bounds["mechanisms"][0]["key"] == "pti"
    assert bounds["emulated"]


def test_the_text_says_what_is_unseen(cli):
    text = " ".join(cli("estimate", ON).out.split())
    for words in ("emulator's timings", "Diffuse costs", "Microcode", "Servers", "KPTI"):
        assert words in text


def test_a_slow_machine_is_not_taken_for_a_mitigation(cli):
    """Without KPTI an emulated syscall is still slow, and VERW does nothing there."""
    bounds = cli("estimate", OFF_FILE, "--json").json
    assert bounds["lower_pct"] < 5
    assert "pti" not in [each["key"] for each in bounds["mechanisms"]]


def test_without_mitigations_both_bounds_are_zero():
    flaws = [name for name in edited("off").hosts[0][0].before if name.startswith(FLAWS)]
    estimate = estimate_of(edited("off", dict.fromkeys(flaws, "Not affected")))
    assert (estimate.mechanisms, estimate.total.lower_ns, estimate.total.upper_ns) == ([], 0, 0)


def test_another_cause_of_slow_syscalls_lowers_the_bound():
    estimate = estimate_of(edited("on", {"/proc/cmdline": "nohz_full=1"}))
    assert 0 < estimate.total.floor_ns <= FASTEST_KPTI_NS * 1.01
    assert any("nohz_full" in note for note in estimate_notes(estimate, None))


def test_safe_ret_is_reported_as_unmeasured():
    estimate = estimate_of(edited("on", {FLAWS + "spec_rstack_overflow": "Mitigation: Safe RET"}))
    assert any(line.startswith("Safe RET is unmeasured") for line in unseen_costs(estimate))


def test_unsuitable_recordings_are_refused(cli, tmp_path):
    untraced = edited("on")
    for run in untraced.manifest.runs:
        run.traced, run.captures = False, []
    write_recording(untraced, tmp_path / "plain.kprof")
    assert "has no traced run" in cli("estimate", tmp_path / "plain.kprof").err
    assert "under different mitigations" in cli("estimate", EXAMPLES / "kpti").err


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    sources = {OFF: ("off", None), PTI: ("on", None)}
    return make_sweep(tmp_path_factory.mktemp("estimate") / "sweep", sources)


def test_a_sweep_predicts_its_own_workload(cli, sweep):
    loss_ns = cli("sweep", "--show", sweep, "--json").json["states"][0]["extra_ns"]
    prediction = cli("estimate", ON, "--sweep", sweep, "--json").json["prediction"]
    assert prediction["extra_ns"] == pytest.approx(loss_ns, rel=0.1)
    assert prediction["interval_ns"][0] < loss_ns < prediction["interval_ns"][1]
    assert "retpoline" in prediction["not_covered"]


def test_a_sweep_of_another_machine_or_state_is_refused(cli, sweep, tmp_path):
    other = write_edited(tmp_path / "other.kprof", "on", {"microcode": "0x2 2\n"})
    assert "microcode (0x1 there, 0x2 here)" in cli("estimate", other, "--sweep", sweep).err
    assert "No measured state" in cli("estimate", OFF_FILE, "--sweep", sweep).err


@pytest.mark.parametrize("any_switch", [True, False])
def test_a_sweep_without_the_costly_events_is_not_scaled_up(cli, tmp_path, any_switch):
    """The null loop hardly switches, so it says nothing about IBPB on a workload that does."""
    ibpb = {FLAWS + "spectre_v2": "Mitigation: Retpolines; IBPB: always-on; RSB filling"}
    sweep = make_sweep(tmp_path / "s", {OFF: ("off", None), State(name="ibpb"): ("off", ibpb)}, 2)
    for path in [] if any_switch else list(sweep.glob("*/*.kprof")):
        still = read_recording(path)
        tables = dict(still.tables)
        for name in ("voluntary_switches", "involuntary_switches"):
            times = tables["thread_time"]
            zeros = [[0] * len(times)]
            tables["thread_time"] = times.set_column(times.column_names.index(name), name, zeros)
        write_recording(replace(still, tables=tables), path, force=True)
    switching = edited("off", ibpb, boot=0)
    times = switching.tables["thread_time"]
    column = times.column_names.index("voluntary_switches")
    switching.tables["thread_time"] = times.set_column(
        column, "voluntary_switches", times["syscalls"]
    )
    write_recording(switching, tmp_path / "busy.kprof")
    outcome = cli("estimate", tmp_path / "busy.kprof", "--sweep", sweep)
    assert "too few context switches" in outcome.err


def test_ibrs_in_user_space_can_slow_user_code():
    def upper_ns(text):
        recording = edited("off", {FLAWS + "spectre_v2": f"Mitigation: {text}"})
        samples = recording.tables["samples"]
        column = samples.column_names.index("place")
        recording.tables["samples"] = samples.set_column(column, "place", [["user"] * len(samples)])
        return max(each.ceiling_ns for each in estimate_of(recording).mechanisms)

    assert upper_ns("IBRS (kernel and user space)") > upper_ns("IBRS (kernel)")


@pytest.mark.parametrize(("computing_ns", "has_lower_bound"), [(4000, False), (1000, True)])
def test_syscalls_that_hold_nobody_up_give_no_lower_bound(computing_ns, has_lower_bound):
    """A reader keeps ahead of a thread that only computes, or else the two take turns."""
    futex = "futex:do_futex;futex_wait"
    turns = {futex: 1000} if has_lower_bound else {}
    computing = simulation.Thread({"user:solve@bench": computing_ns}, turns, reads=0)
    reading = simulation.Thread(waits={futex: 1000})
    estimate = estimate_cost(simulation.simulate(computing, reading, host=simulation.PTI))
    assert estimate.cpu_lower_ns > 0
    assert (estimate.total.floor_ns > 0) == has_lower_bound
