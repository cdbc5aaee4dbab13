import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kptiprof.analysis.stats.change import Summary, compare_samples, compare_summaries
from kptiprof.analysis.stats.fit import fit_line
from kptiprof.analysis.stats.histogram import quantile_ns
from kptiprof.analysis.stats.ranks import mann_whitney, outliers
from kptiprof.analysis.stats.ratio import relative_interval
from kptiprof.analysis.stats.welch import Moments, discoveries, welch

pytestmark = pytest.mark.filterwarnings("error")


def test_welch_agrees_with_scipy():
    rng = np.random.default_rng(1)
    base, new = rng.normal(10, 1, (4, 30)), rng.normal(11, 3, (7, 30))
    ours, theirs = welch(base, new), stats.ttest_ind(new, base, equal_var=False)
    np.testing.assert_allclose(ours.p, theirs.pvalue)
    np.testing.assert_allclose([ours.low, ours.high], theirs.confidence_interval())


@pytest.mark.parametrize("floor", [0.0, 1.0])
def test_one_run_gives_a_difference_and_no_verdict(floor):
    found = welch([[1.0, 5.0]], [[2.0, 5.0], [4.0, 5.0]], floor)
    assert found.delta.tolist() == [2.0, 0.0]
    assert np.isnan([found.low, found.high, found.p]).all()
    assert np.isnan(welch(np.empty((0, 2)), [[1.0, 2.0]] * 3).p).all()


def test_a_missing_value_drops_that_run_for_its_figure_only():
    found = welch([[1, 1], [2, 2], [3, np.nan]], [[5, 5], [7, 7]])
    assert found.delta.tolist() == [4.0, 4.5]


def test_the_floor_stops_a_lucky_agreement():
    base, new = [[10.0, 10.0], [10.1, 10.1]], [[12.0, 12.0], [12.1, 12.1]]
    assert (welch(base, new, [0.0, 10.0]).p < 0.05).tolist() == [True, False]


def test_constant_values_count_as_rounded():
    assert compare_samples([3, 3], [4, 4]).significant is False
    assert compare_samples([3] * 5, [4] * 5).significant is True
    same = compare_samples([0.1] * 3, [0.1] * 7)
    assert (same.p_welch, same.ci_pct, same.runs_needed) == (1, (0, 0), None)


def test_discoveries_agree_with_scipy_and_skip_nan():
    p = np.random.default_rng(2).uniform(size=60) ** 4
    expected = stats.false_discovery_control(p) <= 0.05
    assert 0 < expected.sum() < 60
    assert discoveries([*p, *[np.nan] * 99]).tolist() == [*expected, *[False] * 99]
    assert discoveries([]).size == 0


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize(
    ("base_runs", "new_runs", "base_noise", "new_noise", "ratio"),
    [
        (3, 3, 0.03, 0.03, 1.0),
        (3, 3, 0.02, 0.08, 0.85),
        (3, 5, 0.05, 0.05, 2.0),
        (3, 20, 0.02, 0.06, 0.9),
        (5, 5, 0.10, 0.10, 0.5),
        (5, 20, 0.09, 0.03, 1.3),
        (10, 4, 0.02, 0.05, 1.1),
        (20, 20, 0.05, 0.15, 0.7),
    ],
)
def test_intervals_cover_the_truth(base_runs, new_runs, base_noise, new_noise, ratio, skewed):
    rng = np.random.default_rng(3)

    def noise(runs):
        shape = (runs, 6000)
        return (rng.gamma(16, size=shape) - 16) / 4 if skewed else rng.normal(size=shape)

    base = 1 + base_noise * noise(base_runs)
    new = ratio * (1 + new_noise * noise(new_runs))
    difference = welch(base, new)
    for low, high in (
        (difference.low, difference.high),
        relative_interval(Moments.of(base), Moments.of(new)),
    ):
        assert 0.93 <= np.mean((low <= ratio - 1) & (ratio - 1 <= high)) <= 0.97


runs = st.lists(st.integers(-5, 200).map(float) | st.floats(1e-3, 1e12), min_size=2, max_size=6)


@given(runs, runs)
def test_the_interval_and_the_verdict_agree(base, new):
    change = compare_samples(base, new)
    if change.ci_pct is None:
        assert change.base == 0
        return
    low, high = change.ci_pct
    assert change.significant == (not low <= 0 <= high)
    assert low <= change.change_pct + 1e-6 * abs(change.change_pct)
    assert high >= change.change_pct - 1e-3 * abs(change.change_pct)


def test_both_percent_conventions():
    change = compare_samples([99, 100, 101], [149, 150, 151])
    assert (change.change_pct, change.change_pct_of_average) == pytest.approx((50, 40))
    assert change.ci_pct_of_average[0] < 40 < change.ci_pct_of_average[1] < change.ci_pct[0]


def test_what_cannot_be_told_is_none():
    change = compare_samples([100], [80, 81])
    assert change.change_pct == pytest.approx(-19.5)
    assert (change.significant, change.ci_pct, change.p_mann_whitney) == (None, None, None)
    assert compare_samples([0, 0], [1, 2]).change_pct is None


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_unit_does_not_matter(scale):
    scaled = compare_samples([scale, 1.1 * scale], [2 * scale, 2.1 * scale])
    assert scaled.ci_pct == pytest.approx(compare_samples([1, 1.1], [2, 2.1]).ci_pct)


def test_the_runs_advised_settle_it_four_times_in_five():
    needed = compare_summaries(Summary(100, 3, 3), Summary(103, 4, 3)).runs_needed
    rng = np.random.default_rng(4)
    found = welch(rng.normal(100, 3, (needed, 4000)), rng.normal(103, 4, (needed, 4000)))
    assert 0.78 <= np.mean(found.p < 0.05) <= 0.84
    assert compare_summaries(Summary(100, 0.1, 5), Summary(100.1, 0.2, 5)).runs_needed is None


@pytest.mark.parametrize(
    ("sizes", "method"), [((3, 3), "exact"), ((9, 5), "exact"), ((40, 50), "asymptotic")]
)
def test_mann_whitney_agrees_with_scipy(sizes, method):
    rng = np.random.default_rng(5)
    base, new = rng.normal(0, 1, sizes[0]), rng.normal(0.7, 1, sizes[1])
    expected = stats.mannwhitneyu(base, new, method=method).pvalue
    assert mann_whitney(base, new) == pytest.approx(expected)


def test_mann_whitney_is_exact_with_ties():
    assert mann_whitney([1, 1, 1, 1], [2, 2, 2, 2]) == pytest.approx(2 / 70)
    assert mann_whitney([1] * 40, [1] * 40) == 1


@pytest.mark.parametrize("count", [3, 4, 5, 10, 20])
def test_plain_noise_seldom_has_outliers(count):
    samples = np.random.default_rng(6).normal(100, 10, (1000, count))
    assert np.mean([bool(outliers(sample)) for sample in samples]) < 0.04


def test_a_wild_run_is_named():
    change = compare_samples([10, 10.1, 14, 9.9, 10.2], [10, 10, 10, 10.1])
    assert (change.base_outliers, change.new_outliers) == ([2], [])


def test_the_line_agrees_with_scipy():
    x, y = [1, 2, 4, 8, 16], [4.1, 9.8, 21.6, 27.2, 60.0]
    line, theirs = fit_line([*x, 3], [*y, np.nan]), stats.linregress(x, y)
    reach = stats.t.ppf(0.975, 3)
    assert (line.slope, line.intercept, line.r_squared, line.p) == pytest.approx(
        (theirs.slope, theirs.intercept, theirs.rvalue**2, theirs.pvalue)
    )
    assert line.slope_ci[1] == pytest.approx(theirs.slope + reach * theirs.stderr)
    assert line.intercept_ci[0] == pytest.approx(theirs.intercept - reach * theirs.intercept_stderr)


def test_too_few_points_for_a_line():
    assert fit_line([], []) is None
    assert fit_line([2, 2, 2], [1, 2, 3]) is None
    assert (fit_line([1, 2], [1, 3]).slope, fit_line([1, 2], [1, 3]).slope_ci) == (2, None)
    assert fit_line([1, 2, 3], [0.1] * 3).p == 1


def test_scipy_stats_is_not_imported():
    code = "import sys, kptiprof.analysis.stats.change; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_quantile_in_the_open_ended_bin_is_unknown():
    bins = {10: 90.0, 31: 10.0}
    assert 1024 <= quantile_ns(bins, 0.5) < 2048
    assert quantile_ns(bins, 0.99) is None
