"""Lets many sampled figures share what their runs say about noise.

Three runs tell little of one function's spread. But its samples are a count, whose variance is
known, and all the other functions show how far this machine's noise exceeds that.
"""

import numpy as np
from scipy.special import chdtri

from kptiprof.analysis.stats.welch import Floats

_FEWEST_FIGURES = 5
_COVERED = 0.9
_UNLIKE_THE_REST = 0.01
_MOST_FREEDOM = 40.0


def _beyond_counting(base: Floats, new: Floats, counting: Floats) -> tuple[Floats, int]:
    """Each column's variance over that of a count, and the degrees of freedom behind it."""
    freedom = len(base) + len(new) - 2
    squares = sum(len(side) * side.var(axis=0) for side in (base, new))
    return np.asarray(squares / freedom / np.where(counting > 0, counting, np.nan)), freedom


class Dispersion:
    """From columns of well-sampled figures, whose rows are trials."""

    def __init__(self, base: Floats, new: Floats, counting_variance: Floats) -> None:
        self.factor, self._freedom = 1.0, 0.0
        if len(counting_variance) >= _FEWEST_FIGURES:
            ratios, freedom = _beyond_counting(base, new, counting_variance)
            by_chance = chdtri(freedom, 1 - _COVERED) / freedom
            self.factor = max(float(np.quantile(np.nan_to_num(ratios), _COVERED) / by_chance), 1.0)
            self._freedom = min(len(ratios) * freedom / 2, _MOST_FREEDOM)

    def lend(self, base: Floats, new: Floats, counting_variance: Floats) -> tuple[Floats, Floats]:
        """For other columns, a floor on the variance and the degrees of freedom that it adds.

        One that varies more than the floor allows is unlike the rest, and gains nothing.
        """
        floor = self.factor * counting_variance
        ratios, freedom = _beyond_counting(base, new, floor)
        return floor, self._freedom * (ratios <= chdtri(freedom, _UNLIKE_THE_REST) / freedom)
