"""When a series of runs is long enough for a given precision.

The rule looks at the spread alone, never at the difference, so it cannot stop on a lucky result.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from kptiprof.analysis.stats.welch import ALPHA

FEWEST_TRIALS = 6
# A series tends to stop while its spread is by chance too small. Asking the same of its first part
# adds trials that had no say in that, which restores the interval's coverage.
_FIRST_PART = 0.7
_GROWTH = 0.25


def half_width_pct(base: Sequence[float], new: Sequence[float]) -> float:
    """Of the 95% interval of the difference, as a share of the base."""
    count = min(len(base), len(new))
    if count < 2 or not np.mean(base):
        return math.inf
    error = math.sqrt(sum(np.var(side, ddof=1) / len(side) for side in (base, new)))
    return float(100 * stdtrit(count - 1, 1 - ALPHA / 2) * error / abs(np.mean(base)))


def is_precise(base: Sequence[float], new: Sequence[float], pct: float) -> bool:
    first = [side[: int(_FIRST_PART * len(side))] for side in (base, new)]
    is_long = min(len(base), len(new)) >= FEWEST_TRIALS
    return is_long and max(half_width_pct(base, new), half_width_pct(*first)) <= pct


def next_batch(trials: int) -> int:
    return math.ceil(_GROWTH * trials)
