"""How one figure changed between two sets of runs, and whether that is more than noise."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from kptiprof.analysis.stats.delta import Delta, Interval
from kptiprof.analysis.stats.ranks import mann_whitney, outliers
from kptiprof.analysis.stats.ratio import relative_interval
from kptiprof.analysis.stats.welch import (
    ALPHA,
    Moments,
    welch_from_moments,
    with_usable_variances,
)

# A result whose whole interval lies within this many percent of zero is settled.
NEGLIGIBLE_PCT = 1.0
MOST_RUNS_ADVISED = 1000
_POWER = 0.8


@dataclass(frozen=True, kw_only=True)
class Change(Delta):
    """A benchmark's figure, with its relative change. What cannot be told is None."""

    base_runs: int
    new_runs: int
    change_pct: float | None  # of the base mean; None only when that is zero
    ci_pct: Interval | None = None  # excludes 0 exactly when `significant`
    change_pct_of_average: float | None = None
    ci_pct_of_average: Interval | None = None
    p_welch: float | None = None
    p_mann_whitney: float | None = None
    base_outliers: list[int] = field(default_factory=list)  # positions; they stay in the means
    new_outliers: list[int] = field(default_factory=list)
    without_outliers: "Change | None" = None  # where there are some
    runs_needed: int | None = None  # in all, on each side, to settle an unclear result


@dataclass(frozen=True)
class Summary:
    """One side as a paper prints it. `deviation` is the sample standard deviation."""

    mean: float
    deviation: float | None
    count: int


def compare_samples(base: Sequence[float], new: Sequence[float]) -> Change:
    """Compares one finite value per run. Each side needs at least one."""
    if not len(base) or not len(new) or not np.isfinite([*base, *new]).all():
        raise ValueError("each side needs at least one run, and every value must be finite")
    change = compare_summaries(_summarise(base), _summarise(new))
    odd = outliers(base), outliers(new)
    usual = (
        _summarise(np.delete(runs, at).tolist()) for runs, at in zip((base, new), odd, strict=True)
    )
    return replace(
        change,
        p_mann_whitney=None if change.significant is None else mann_whitney(base, new),
        base_outliers=odd[0],
        new_outliers=odd[1],
        without_outliers=compare_summaries(*usual) if any(odd) else None,
    )


def compare_summaries(base: Summary, new: Summary) -> Change:
    # In units of the largest figure, so that no square overflows or vanishes.
    scale = max(abs(base.mean), abs(new.mean), base.deviation or 0, new.deviation or 0) or 1.0
    before, after = _moments(base, scale), _moments(new, scale)
    difference = welch_from_moments(before, after)
    delta, p = float(difference.delta), float(difference.p)
    change = Change(
        base=base.mean,
        new=new.mean,
        extra=delta * scale,
        base_runs=base.count,
        new_runs=new.count,
        change_pct=_percent(delta, float(before.mean)),
        change_pct_of_average=_percent(delta, float(before.mean + after.mean) / 2),
    )
    if math.isnan(p):
        return change
    interval = _interval_pct(before, after)
    settled = p < ALPHA or (interval is not None and max(map(abs, interval)) <= NEGLIGIBLE_PCT)
    return replace(
        change,
        ci=(float(difference.low) * scale, float(difference.high) * scale),
        p_welch=p,
        ci_pct=interval,
        ci_pct_of_average=_of_average(interval) if base.mean > 0 and new.mean >= 0 else None,
        runs_needed=None if settled else _runs_needed(before, after),
    )


def _summarise(runs: Sequence[float]) -> Summary:
    scale = 2.0 ** (math.frexp(max(map(abs, runs)))[1] - 1)  # a power of two divides exactly
    values = np.array(runs, dtype=float) / scale
    deviation = float(values.std(ddof=1)) * scale if len(runs) > 1 else None
    return Summary(float(values.mean()) * scale, deviation, len(runs))


def _moments(side: Summary, scale: float) -> Moments:
    deviation = math.nan if side.deviation is None else side.deviation
    return Moments.from_summary(side.mean / scale, deviation / scale, side.count)


def _percent(delta: float, whole: float) -> float | None:
    if whole == 0:
        return None if delta else 0.0
    return 100 * delta / abs(whole)


def _interval_pct(base: Moments, new: Moments) -> Interval | None:
    low, high = (100 * float(bound) for bound in relative_interval(base, new))
    if not math.isfinite(high - low):
        return None
    # A rate or a time cannot lose more than all of itself.
    return (max(low, -100.0) if base.mean > 0 and new.mean >= 0 else low), high


def _of_average(interval: Interval | None) -> Interval | None:
    if interval is None:
        return None
    low, high = (200 * bound / (200 + bound) for bound in interval)
    return low, high


def _runs_needed(base: Moments, new: Moments) -> int | None:
    """The runs a side with an 80% chance of showing the difference seen, were it real."""
    base, new = with_usable_variances(base, new)
    sought = max(abs(float(new.mean - base.mean)), abs(float(base.mean)) * NEGLIGIBLE_PCT / 100)
    runs = np.arange(min(int(min(base.count, new.count)), MOST_RUNS_ADVISED), MOST_RUNS_ADVISED) + 1
    variance = float(base.variance + new.variance)
    share = float(base.variance) / variance if variance else 0.5
    freedom = (runs - 1) / (share**2 + (1 - share) ** 2)
    reach = (stdtrit(freedom, 1 - ALPHA / 2) + stdtrit(freedom, _POWER)) * np.sqrt(variance / runs)
    enough = runs[reach <= sought]
    return int(enough[0]) if enough.size else None


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
