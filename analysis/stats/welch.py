"""Welch's test for many figures at once, and control of the false-discovery rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]

ALPHA = 0.05
# Differences below this share of a value come from floating-point arithmetic.
_ROUNDOFF = 1e-12


@dataclass(frozen=True)
class Moments:
    """One side's runs, with one entry per figure. `variance` is that of one run's value."""

    mean: Floats
    variance: Floats
    count: Floats

    @classmethod
    def of(cls, runs: ArrayLike) -> "Moments":
        """Rows are runs and columns are figures. A NaN is a run that lacks that figure."""
        values = np.asarray(runs, dtype=float)
        known = np.isfinite(values)
        count = known.sum(axis=0).astype(float)
        with np.errstate(all="ignore"):
            mean = np.where(known, values, 0.0).sum(axis=0) / count
            variance = (np.where(known, values - mean, 0.0) ** 2).sum(axis=0) / (count - 1)
        return cls(mean, variance, count)

    @classmethod
    def from_summary(cls, mean: ArrayLike, deviation: ArrayLike, count: ArrayLike) -> "Moments":
        """`deviation` is the sample standard deviation."""
        return cls(
            np.asarray(mean, dtype=float),
            np.asarray(deviation, dtype=float) ** 2,
            np.asarray(count, dtype=float),
        )


@dataclass(frozen=True)
class Difference:
    """New less base, its 95% interval and two-sided p.

    With fewer than two runs on a side, all but `delta` are NaN.
    """

    delta: Floats
    low: Floats
    high: Floats
    p: Floats
    standard_error: Floats
    freedom: Floats


def welch(base: ArrayLike, new: ArrayLike, variance_floor: ArrayLike = 0.0) -> Difference:
    """Compares the column means of two arrays whose rows are runs.

    `variance_floor` is, per column, the least variance that one run's value can truly have. It
    stops a few runs that agree by luck from passing for a precise measurement.
    """
    return welch_from_moments(Moments.of(base), Moments.of(new), variance_floor)


def welch_from_moments(
    base: Moments, new: Moments, variance_floor: ArrayLike = 0.0, more_freedom: ArrayLike = 0.0
) -> Difference:
    """`more_freedom` is for a floor that was itself measured, on other figures."""
    base, new = with_usable_variances(base, new, variance_floor)
    delta = _delta(base, new)
    error, freedom = contrast_error(base, new)
    freedom = freedom + np.asarray(more_freedom)
    margin = stdtrit(freedom, 1 - ALPHA / 2) * error
    with np.errstate(all="ignore"):
        t = np.where(delta == 0, 0.0, np.abs(delta) / error)
    p = 2 * stdtr(freedom, -t)
    return Difference(delta, delta - margin, delta + margin, p, error, freedom)


def with_usable_variances(
    base: Moments, new: Moments, variance_floor: ArrayLike = 0.0
) -> tuple[Moments, Moments]:
    """Applies the floor, and sets the variance to NaN where there are too few runs to know it.

    Values that never vary on either side are more often rounded than exact. Without a floor
    they are taken to be rounded to a step as large as their difference, so that 3, 3 against
    4, 4 proves nothing.
    """
    roundoff = _roundoff(base, new) ** 2
    variances = [
        np.maximum(np.where(side.variance <= roundoff, 0.0, side.variance), variance_floor)
        for side in (base, new)
    ]
    constant = (variances[0] == 0) & (variances[1] == 0)
    rounding = _delta(base, new) ** 2 / 12

    def usable(side: Moments, variance: Floats) -> Moments:
        variance = np.where(constant, rounding, variance)
        return Moments(side.mean, np.where(side.count < 2, np.nan, variance), side.count)

    return usable(base, variances[0]), usable(new, variances[1])


def contrast_error(base: Moments, new: Moments, ratio: ArrayLike = 1.0) -> tuple[Floats, Floats]:
    """The standard error of `new - ratio * base`, and Satterthwaite's degrees of freedom."""
    with np.errstate(all="ignore"):
        from_base = np.square(ratio) * base.variance / base.count
        total = from_base + new.variance / new.count
        share = np.where(total == 0, 0.5, from_base / total)
        freedom = 1 / (share**2 / (base.count - 1) + (1 - share) ** 2 / (new.count - 1))
    return np.sqrt(total), freedom


def discoveries(p: ArrayLike, rate: float = 0.05) -> NDArray[np.bool_]:
    """Which p-values stand at a false-discovery rate (Benjamini-Hochberg). A NaN is no test."""
    values = np.asarray(p, dtype=float)
    ordered = np.sort(values[~np.isnan(values)])
    passing = ordered[ordered * ordered.size <= rate * np.arange(1, ordered.size + 1)]
    return np.asarray(values <= passing.max(initial=-1.0))


def _roundoff(base: Moments, new: Moments) -> Floats:
    return _ROUNDOFF * np.maximum(np.abs(base.mean), np.abs(new.mean))


def _delta(base: Moments, new: Moments) -> Floats:
    delta = new.mean - base.mean
    return np.where(np.abs(delta) <= _roundoff(base, new), 0.0, delta)
