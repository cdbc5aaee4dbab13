"""Losses that must not slip through `--fail-above`."""

import pytest

from kptiprof.tracer.recording.archive import write_recording
from tests.simulation import READ_LOOP, Thread, simulate

TWICE = Thread(cpu={where: 2 * ns for where, ns in READ_LOOP.items()})


@pytest.fixture
def gate(cli, tmp_path):
    def run(base, new, *options):
        for name, side in (("base", base), ("new", new)):
            write_recording(side.recordings[0], tmp_path / name, force=True)
        return cli("diff", tmp_path / "base", tmp_path / "new", "--fail-above", 5, *options)

    return run


@pytest.mark.parametrize("position", [0, 4])
def test_one_wild_run_does_not_hide_a_doubling(gate, position):
    base = simulate(kinds=[False])
    recording = base.recordings[0]
    recording.manifest.runs[position].wall_s *= 20
    recording.outputs[:] = [b""] * 5
    new = simulate(TWICE, kinds=[False], seed=1)
    new.recordings[0].outputs[:] = [b""] * 5
    outcome = gate(base, new)
    assert outcome.status == 1
    assert ("cold cache, and is left out" in " ".join(outcome.out.split())) == (position == 0)


@pytest.mark.parametrize(
    ("new", "noise", "statuses"),
    [(Thread(), 0.005, (0, 0)), (Thread(), 0.15, (0, 3)), (TWICE, 0.005, (1, 1))],
)
def test_only_the_strict_form_tells_no_answer_from_no_loss(gate, new, noise, statuses):
    sides = simulate(noise=noise), simulate(new, noise=noise, seed=1)
    assert (gate(*sides).status, gate(*sides, "--strict").status) == statuses


def test_a_sum_over_output_that_was_cut_is_withheld(gate):
    sides = simulate(kinds=[False]), simulate(kinds=[False], seed=1)
    for side in sides:
        side.recordings[0].manifest.metric_patterns = [r"done:sum=ops=(\d+)"]
    for run in sides[1].recordings[0].manifest.runs:
        run.output_cut_bytes = 1 << 20
    outcome = gate(*sides)
    assert outcome.status
    assert "cannot be summed" in " ".join((outcome.out + outcome.err).split())
