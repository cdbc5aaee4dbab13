"""A figure on two sides. Every comparison in kptiprof ends in one of these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from kptiprof.analysis.stats.welch import ALPHA, Floats, Moments, discoveries, welch_from_moments

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Delta:
    """`extra` is new less base, and `ci` its 95% interval. NaN stands for what was not measured."""

    base: float = math.nan
    new: float = math.nan
    extra: float = math.nan
    ci: Interval | None = None  # None with too few trials
    may_be_chance: bool = False  # it failed a stricter test than its own interval

    @property
    def significant(self) -> bool | None:
        if self.ci is None:
            return None
        return not (self.may_be_chance or self.ci[0] <= 0 <= self.ci[1])

    @property
    def size(self) -> float:
        """The larger side."""
        return max((side for side in (self.base, self.new) if not math.isnan(side)), default=0.0)

    def toward(self, sign: int = 1) -> float:
        """How far it moved that way; 0 if that was not measured."""
        return 0.0 if math.isnan(self.extra) else self.extra * sign

    def beyond_noise(self, sign: int = 1) -> float:
        """The same, but 0 too for what a test has put down to noise."""
        return 0.0 if self.significant is False else self.toward(sign)

    def stands_among(self, count: int) -> bool:
        """Whether it is more than the luckiest of `count` that were searched would be."""
        margin = (self.ci[1] - self.ci[0]) / 2 if self.ci else np.inf
        return bool(abs(self.extra) > margin * ndtri(ALPHA / 2 / count) / ndtri(ALPHA / 2))

    def scaled(self, factor: float) -> "Delta":
        return Delta(
            base=self.base * factor,
            new=self.new * factor,
            extra=self.extra * factor,
            ci=self.ci and (min(e * factor for e in self.ci), max(e * factor for e in self.ci)),
            may_be_chance=self.may_be_chance,
        )


def interval(low: float, high: float) -> Interval | None:
    return (float(low), float(high)) if math.isfinite(high - low) else None


def deltas(
    base: Floats,
    new: Floats,
    variance_floor: ArrayLike = 0.0,
    among: int = 0,
    more_freedom: ArrayLike = 0.0,
) -> list[Delta]:
    """One for each column. Rows are trials.

    With `among`, they are held to a false-discovery rate, as if that many had been tested.
    """
    before, after = Moments.of(base), Moments.of(new)
    change = welch_from_moments(before, after, variance_floor, more_freedom)
    stands = np.ones(len(change.p), dtype=bool)
    if among:
        stands = discoveries(np.append(change.p, np.ones(max(among - len(change.p), 0))))
    columns = (before.mean, after.mean, change.delta, change.low, change.high, stands)
    return [
        Delta(base=was, new=now, extra=extra, ci=interval(low, high), may_be_chance=not real)
        for was, now, extra, low, high, real in zip(*(c.tolist() for c in columns), strict=False)
    ]


def delta(base: Floats, new: Floats, variance_floor: float = 0.0) -> Delta:
    """From one value for each trial."""
    return deltas(base[:, None], new[:, None], variance_floor)[0]


def mean_of(trials: Floats, variance_floor: float = 0.0) -> Delta:
    """One side's own figure, of something that cannot be negative, as both `new` and `extra`."""
    mean, count, ends = float(trials.mean()), len(trials), None
    if count > 1:
        spread = stdtrit(count - 1, 1 - ALPHA / 2) * trials.std(ddof=1)
        margin = max(spread, ndtri(1 - ALPHA / 2) * math.sqrt(variance_floor)) / math.sqrt(count)
        ends = interval(max(mean - margin, 0.0), mean + margin)
    return Delta(new=mean, extra=mean, ci=ends)


def contrast(groups: Sequence[Floats], weights: Sequence[float]) -> Delta:
    """A weighted sum of independent means (Welch-Satterthwaite)."""
    terms = [(group, weight) for group, weight in zip(groups, weights, strict=True) if weight]
    value = float(sum(weight * group.mean() for group, weight in terms))
    counts = np.array([len(group) for group, _ in terms])
    if counts.min() < 2:
        return Delta(extra=value)
    variances = np.array([weight**2 * group.var(ddof=1) for group, weight in terms]) / counts
    if not variances.sum():
        return Delta(extra=value)
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    margin = float(stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variances.sum()))
    return Delta(extra=value, ci=(value - margin, value + margin))
