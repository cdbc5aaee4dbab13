import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import trend_detection
from kptiprof.analysis.results.trend.detect import detect

pytestmark = pytest.mark.filterwarnings("error")


def noisy(levels, noise=0.01, seed=1):
    return np.array(levels) * (1 + noise * np.random.default_rng(seed).normal(size=len(levels)))


@pytest.mark.parametrize("case", ["flat", "flat_with_slow_runs", "step", "dip", "drift"])
def test_simulated_series_are_read_rightly(case):
    rng = np.random.default_rng(2)
    assert sum(getattr(trend_detection, case)(rng, 40) for _ in range(100)) >= 90


def test_a_steps_size_and_place_have_honest_intervals():
    levels = [1.0] * 20 + [0.95] * 20
    found = [detect(noisy(levels, 0.02, seed)).shifts for seed in range(200)]
    steps = [shifts[0] for shifts in found if [shift.kind for shift in shifts] == ["step"]]
    assert np.mean([step.ci_pct[0] <= -5 <= step.ci_pct[1] for step in steps]) >= 0.92
    assert np.mean([step.earliest <= 20 <= step.latest for step in steps]) >= 0.95


def test_a_step_during_a_drift():
    levels = np.linspace(1, 0.85, 60) * np.where(np.arange(60) < 40, 1, 0.9)
    drift, step = detect(noisy(levels)).shifts
    assert (drift.kind, step.kind, step.end) == ("drift", "step", 40)
    assert (drift.change_pct, step.change_pct) == pytest.approx((-15, -10), abs=1.5)


def test_a_drift_that_begins_late():
    (drift,) = detect(noisy([1.0] * 30 + list(np.linspace(1, 0.85, 30)))).shifts
    assert drift.kind == "drift"
    assert abs(drift.start - 30) <= 4


def test_many_steps():
    levels = np.repeat([1, 0.9, 1, 0.8, 0.9, 0.7, 1], 12)
    found = [[shift.end for shift in detect(noisy(levels, seed=s)).shifts] for s in range(20)]
    assert found.count([12, 24, 36, 48, 60, 72]) >= 18


def test_the_control_region_is_learnt_before_the_first_step():
    control = detect(noisy([1.0] * 12 + [0.8] * 30)).control
    assert control.points == 12
    assert 0.95 < control.low < 0.99 < 1.01 < control.high < 1.05


def test_more_noise_is_no_step():
    spread = np.repeat([0.01, 0.05], 30)
    assert sum(bool(detect(noisy([1.0] * 60, spread, s)).shifts) for s in range(60)) <= 4


@pytest.mark.parametrize(("slow", "steps", "outliers"), [(1, 0, 1), (2, 0, 2), (3, 1, 0)])
def test_it_takes_three_runs_to_make_a_step(slow, steps, outliers):
    found = detect(noisy([1.0] * 20 + [0.7] * slow))
    assert (len(found.shifts), len(found.outliers)) == (steps, outliers)


def test_figures_without_noise():
    assert detect([5.0] * 30).shifts == []
    assert [shift.end for shift in detect([5.0] * 15 + [4.0] * 15).shifts] == [15]
    assert detect([5.0] * 5) is None


def test_coarsely_rounded_figures_are_no_step():
    rounded = (np.round(noisy([10.3] * 40, 0.03, seed)) for seed in range(50))
    assert sum(bool(detect(series).shifts) for series in rounded) <= 3


@given(st.lists(st.sampled_from([1.0, 2.0]) | st.floats(1e-12, 1e15), min_size=6, max_size=30))
def test_any_series_is_fitted(series):
    found = detect(series)
    assert len(found.fitted) == len(series)
    assert found.control.low < found.control.high
    assert all(0 < shift.earliest <= shift.end <= shift.latest for shift in found.shifts)
