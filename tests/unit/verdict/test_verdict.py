"""What the verdict may and may not claim."""

import re

import pytest

from kptiprof.analysis.render.documents.diff import diff_document
from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.verdict import headline, verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.tracer.recording.archive import write_recording
from tests.simulation import ENTRY, FLAWS, PTI, READ_LOOP, RETPOLINES, Thread, plus, simulate
from tests.support import EXAMPLES

SLOW_EXIT = plus({"read:return": 500})
VERW = {FLAWS + "mds": "Mitigation: Clear CPU buffers; SMT disabled"}
NO_VERW = {FLAWS + "mds": "Vulnerable; SMT disabled"}


def verdict(new, base=None):
    return compare(base or simulate(), new).verdict


def test_the_only_mitigation_that_differs_is_named_with_its_evidence():
    found = verdict(simulate(SLOW_EXIT, host=PTI, seed=1))
    assert (found.place, found.mitigations) == ("entry-exit", ["pti"])
    assert verdict_text(found).startswith("Read throughput fell 33.")
    assert "entering and leaving the kernel" in verdict_text(found)
    assert headline(found).endswith("% because of KPTI.")


def test_nothing_is_blamed_when_the_states_agree():
    found = verdict(simulate(SLOW_EXIT, host=PTI, seed=1), base=simulate(host=PTI))
    assert (found.place, found.suspects) == ("entry-exit", [])


def test_of_two_mitigations_the_one_that_lands_there_is_named():
    found = verdict(simulate(SLOW_EXIT, host=PTI | RETPOLINES, seed=1))
    assert found.mitigations == ["pti"]
    assert "although retpolines changed too" in verdict_text(found)


def test_two_that_land_in_one_place_cannot_be_told_apart():
    found = verdict(simulate(SLOW_EXIT, host=PTI | VERW, seed=1), base=simulate(host=NO_VERW))
    assert (found.mitigations, found.suspects) == ([], ["pti", "verw"])
    assert "sweep" in verdict_text(found)


def test_two_that_each_took_a_share_are_both_mentioned():
    both = plus({"read:return": 500, f"read:{ENTRY};vfs_read;__x86_indirect_thunk_rax": 400})
    found = verdict(simulate(both, host=PTI | RETPOLINES, seed=1))
    assert "thunks" in verdict_text(found)
    assert found.suspects == ["pti", "retpoline"]


@pytest.mark.parametrize(
    "other",
    [
        {"host": PTI | {"uname": "Linux\nnode\n6.12.0\n#1\nx86_64"}},
        {"host": PTI | {"/proc/cpuinfo": "model name: Another CPU\nflags: fpu"}},
        {"host": PTI, "command": ["bench", "--more"]},
    ],
)
def test_an_unrelated_difference_withholds_the_blame(other):
    found = verdict(simulate(SLOW_EXIT, seed=1, **other))
    assert (found.mitigations, found.suspects) == ([], ["pti"])


def test_a_cost_in_the_wrong_place_is_not_pinned_on_the_mitigation():
    sleeper = Thread(waits={"nanosleep:do_nanosleep": 500})
    found = verdict(simulate(sleeper, host=PTI, seed=1))
    assert (found.place, found.mitigations) == ("wait", [])
    assert "do_nanosleep" in verdict_text(found)


def test_a_mitigation_on_the_faster_side_is_not_blamed():
    assert verdict(simulate(SLOW_EXIT, seed=1), base=simulate(host=PTI)).suspects == []


def test_turning_a_mitigation_off_is_a_gain_that_it_explains():
    found = verdict(simulate(seed=1), base=simulate(SLOW_EXIT, host=PTI))
    assert found.mitigations == ["pti"]
    assert "rose" in verdict_text(found)
    assert "saved" in verdict_text(found)


def test_no_difference_is_a_proper_answer():
    found = verdict(simulate(host=PTI, seed=1))
    assert verdict_text(found).startswith("No measurable difference from KPTI")
    assert found.mitigations == []


def test_one_run_a_side_is_provisional():
    once = {"pairs": 1, "kinds": (True,)}
    found = verdict(simulate(SLOW_EXIT, host=PTI, seed=1, **once), base=simulate(**once))
    assert found.provisional
    assert verdict_text(found).startswith("In one run a side")
    assert headline(found).endswith(", probably because of KPTI.")


def test_a_loss_that_the_traced_runs_lack_is_not_placed():
    found = verdict(simulate(plus({"read:return": 50}), plain_ns=500, host=PTI, seed=1))
    assert (found.place, found.mitigations) == (None, [])


def test_shares_say_so_when_they_are_of_more_than_the_measured_loss():
    text = verdict_text(verdict(simulate(SLOW_EXIT, plain_ns=-150, noise=0.001, host=PTI, seed=1)))
    assert re.search(r"Each op takes 3[45]\d ns longer, and [45]\d\d ns longer in the traced", text)


def test_waiting_hides_cpu_cost_which_is_shown_anyway():
    def on_a_disk(thread, wait_ns):
        return Thread(thread.cpu, waits={"read:io_schedule": wait_ns})

    base = simulate(on_a_disk(Thread(), 20_000))
    found = verdict(simulate(on_a_disk(SLOW_EXIT, 19_500), host=PTI, seed=1), base)
    assert (found.throughput, found.findings[0].bucket) == ("unchanged", "entry-exit")
    assert "hides CPU cost" in verdict_text(found)
    assert "to 1.5" in verdict_text(found)


def test_safe_ret_thunks_are_reported_as_unmeasured_and_not_as_zero():
    srso = FLAWS + "spec_rstack_overflow"
    slower = Thread(cpu={where: ns * 1.3 for where, ns in READ_LOOP.items()})
    new = simulate(slower, host={srso: "Mitigation: Safe RET"}, seed=1)
    result = compare(simulate(host={srso: "Vulnerable"}), new)
    assert (result.verdict.place, result.verdict.suspects) == ("diffuse", ["srso-safe-ret"])
    assert vars(diff_document(result))["unmeasured_thunks"] == ["Safe RET"]
    assert any("Safe RET thunks are unmeasured" in note for note in comparison_notes(result))


def recorded_at(hours, new):
    base = simulate()
    for side, own in ((base, hours[:2]), (new, hours[2:])):
        for record in side.runs:
            record.run.started = f"2026-01-01T0{own[record.run.pair % 2]}:00:00+00:00"
    return verdict(new, base)


@pytest.mark.parametrize(
    ("hours", "took_turns"), [((1, 2, 3, 4), False), ((3, 4, 1, 2), False), ((1, 3, 2, 4), True)]
)
@pytest.mark.parametrize(("slowed", "place"), [("", "diffuse"), ("read:return", "entry-exit")])
def test_what_looks_like_drift_convicts_only_if_the_states_took_turns(
    slowed, place, hours, took_turns
):
    """A busy neighbour during one recording slows all code too, or some of it by a little."""
    slower = Thread(cpu={at: ns * (1.3 if slowed in at else 1) for at, ns in READ_LOOP.items()})
    found = recorded_at(hours, simulate(slower, host=PTI, noise=0.002, seed=1))
    is_named = took_turns or place != "diffuse"
    assert (found.place, found.suspects, bool(found.mitigations)) == (place, ["pti"], is_named)
    assert ("probably because of KPTI" in headline(found)) == (is_named and not took_turns)
    assert ("other load" in verdict_text(found).lower()) != took_turns


def test_a_bucket_that_grew_beyond_drift_convicts_without_turns():
    assert "% because of KPTI" in verdict_text(
        recorded_at((1, 2, 3, 4), simulate(SLOW_EXIT, host=PTI))
    )


def test_a_microcode_only_change_is_named():
    """An edited fixture: the real KPTI pair, made to differ in its microcode revision alone."""
    base, new = (load_side(EXAMPLES / f"kpti/{name}.kprof") for name in ("off", "on"))
    unpatched = base.recordings[0].hosts[0][0].before
    for (hosts,) in new.recordings[0].hosts:
        boot = {name: text for name, text in hosts.before.items() if name.endswith("boot_id")}
        hosts.before = hosts.after = unpatched | boot | {"microcode": "0x2000043 2"}
    result = compare(base, new)
    assert [change.kind for change in result.state_changes] == ["microcode"]
    assert result.verdict.mitigations == ["microcode"]


def test_another_host_makes_the_cause_only_likely():
    elsewhere = PTI | {"uname": "Linux\nother\n6.1.0\n#1\nx86_64"}
    text = verdict_text(verdict(simulate(SLOW_EXIT, host=elsewhere, seed=1)))
    assert "probably because of KPTI" in text
    assert "nothing else differs but the host" in text


def test_a_side_that_mixes_states_convicts_nothing():
    parts = [simulate(SLOW_EXIT, host=PTI, seed=1), simulate(SLOW_EXIT, seed=2)]
    found = verdict(Side.of("mixed", [part.recordings[0] for part in parts]))
    assert found.mitigations == []
    assert "differ among themselves in KPTI" in verdict_text(found)


def test_a_launcher_without_its_ranks_places_nothing():
    base = simulate(Thread(name="srun"))
    found = verdict(simulate(plus({"read:return": 500}, name="srun"), host=PTI, seed=1), base)
    assert (found.place, found.mitigations) == (None, [])
    assert "Only the launcher was traced" in verdict_text(found)


def test_an_unknown_command_that_did_less_in_its_time_is_not_called_unchanged():
    base, new = simulate(), simulate(Thread(reads=0.7), host=PTI, seed=1)
    for side in (base, new):
        side.recordings[0].outputs = [b""] * len(side.runs)
    assert "30.0% fewer syscalls" in verdict_text(verdict(new, base))


def test_a_step_that_only_waits_is_no_part_of_start_up():
    def dd_then_sync(sync_ns, seed):
        turn = 1000 / (1000 + sync_ns)
        dd = Thread(name="dd", life=(0, turn))
        sync = Thread(
            {"user:main@sync": 1}, {"sync:sync_inodes_sb": sync_ns - 1}, "sync", 0, (turn, 1)
        )
        shell = Thread({"user:main@sh": 1}, {"wait4:do_wait": 1}, "sh", 0)
        return simulate(shell, dd, sync, seed=seed)

    result = compare(dd_then_sync(500, 0), dd_then_sync(1500, 1))
    top = result.phases[0].paths[0]
    assert top.frames == ("sync", "sync", "sync_inodes_sb")
    assert top.extra == pytest.approx(1000, rel=0.05)


def test_copies_of_a_recording_are_not_more_runs(tmp_path):
    for name in ("a", "b", "c"):
        write_recording(simulate(pairs=1).recordings[0], tmp_path / f"{name}.kprof")
    result = compare(load_side(tmp_path), load_side(tmp_path / "a.kprof"))
    assert result.throughput[0].base_runs == 1
    assert any("b.kprof and c.kprof left out" in note for note in comparison_notes(result))
    assert any("share a recording" in note for note in comparison_notes(result))


def test_other_tracing_settings_are_noted():
    new = simulate(seed=1)
    for record in new.traced:
        record.capture.frequency_hz = 4000
    assert any(
        "in sampling frequency" in note for note in comparison_notes(compare(simulate(), new))
    )


def test_a_large_change_within_noise_does_not_clear_the_mitigation():
    noisy = {"pairs": 2, "noise": 0.2}
    text = verdict_text(verdict(simulate(SLOW_EXIT, host=PTI, seed=1, **noisy), simulate(**noisy)))
    assert "The throughput does not show that yet" in text
    assert "No measurable difference" not in text
