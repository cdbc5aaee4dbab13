"""The noise of a series, which a patch can change as well as its level."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from kptiprof.analysis.stats.ranks import MAD_TO_DEVIATION
from kptiprof.analysis.stats.welch import Floats

LEAST_LEVEL = 3  # runs; fewer are outliers
LEAST_NOISE = 0.002  # keeps rounded or constant figures from looking infinitely precise
CONTROL_TAIL = 0.00135  # as beyond three standard deviations
_LEAST_STRETCH = 7
_STRETCH_Z = 3.0
_LEAST_FLICKERS = 3


def even_stretches(sizes: Floats, offset: int = 0) -> list[slice]:
    """Cuts wherever the sizes become larger or smaller, by ranks, so that no outlier can."""
    count = len(sizes)
    cuts = np.arange(_LEAST_STRETCH, count - _LEAST_STRETCH + 1)
    if cuts.size:
        _, group, ties = np.unique(sizes.round(9), return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - (ties + count) / 2)[group]
        spread = np.sqrt(cuts * (count - cuts) * (count + 1) / 12)
        z = np.abs(np.cumsum(ranks)[cuts - 1]) / spread
        if z.max() > _STRETCH_Z:
            cut = int(cuts[z.argmax()])
            return even_stretches(sizes[:cut], offset) + even_stretches(sizes[cut:], offset + cut)
    return [slice(offset, offset + count)]


def local_variances(residuals: Floats) -> Floats:
    variances = np.empty(len(residuals))
    for stretch in even_stretches(np.abs(residuals)):
        variances[stretch] = max(float(np.mean(residuals[stretch] ** 2)), LEAST_NOISE**2)
    return variances


def isolated(values: Floats) -> NDArray[np.bool_]:
    """Marks runs far from the median of the five around them, which follows a step's edge."""
    window = 2 * LEAST_LEVEL - 1
    medians = np.median(np.lib.stride_tricks.sliding_window_view(values, window), axis=1)
    distance = np.abs(values - np.pad(medians, window // 2, mode="edge"))
    # Differences between neighbours measure the noise whatever the level does.
    jumps = np.abs(np.diff(values))
    limits = np.zeros(len(values))
    for stretch in even_stretches(jumps):
        here = jumps[stretch]
        reach = float(stdtrit((len(here) + 1) / 2, 1 - CONTROL_TAIL / 2))
        limits[stretch.start :] = reach * max(_noise(here), _noise(jumps))
    return np.asarray(distance > limits)


def _noise(jumps: Floats) -> float:
    noise = MAD_TO_DEVIATION * float(np.median(jumps)) / math.sqrt(2)
    moved = jumps[jumps > 0]
    if _LEAST_FLICKERS <= len(moved) < len(jumps) * 2 / 3:
        # Mostly ties: the figure is coarsely rounded, and a flicker of its last digit is noise.
        noise = max(noise, float(np.sort(moved)[_LEAST_FLICKERS - 1]) / 2)
    return max(noise, LEAST_NOISE)
