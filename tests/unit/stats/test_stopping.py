"""The rule behind --until."""

import numpy as np
import pytest

from kptiprof.analysis.runs.precision import Precision
from kptiprof.analysis.stats.stopping import FEWEST_TRIALS, is_precise, next_batch
from kptiprof.analysis.stats.welch import welch


@pytest.mark.parametrize("noise_pct", [2, 4])
def test_the_interval_keeps_its_coverage_where_the_series_stops(noise_pct):
    chance, held, tries = np.random.default_rng(1), 0, 1000
    for _ in range(tries):
        base, new = 100 + noise_pct * chance.standard_normal((2, 400))
        count = FEWEST_TRIALS
        while not is_precise(base[:count], new[:count], 3):
            count += next_batch(count)
        difference = welch(base[:count], new[:count])
        assert difference.high - difference.low <= 2 * 3.1
        held += difference.low <= 0 <= difference.high
    assert held / tries > 0.935


def test_no_batch_is_begun_that_would_pass_the_time_limit():
    noisy = [("rate", [1, 9] * 10, [1, 9] * 10)]
    more = [Precision(1, limit_s).more_trials(20, noisy, 20.0) for limit_s in (20.5, 22.5, 600)]
    assert more == [0, 2, 5]
