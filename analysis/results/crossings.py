"""Loss against kernel crossings per second, across phases and configurations.

If each crossing costs c more, a thread that now makes r of them a second spends c * r of its time
on that cost, and this share is its loss of throughput. So the line is straight, and its slope is c.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot
from statistics import fmean

from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.stats.delta import Delta, Interval
from kptiprof.analysis.stats.fit import fit_line

_FEWEST_POINTS = 3
_NS_PER_PCT_SECOND = 1e7


@dataclass(frozen=True, kw_only=True)
class CrossingFit:
    points: int
    slope: Delta  # ns for each crossing
    is_tested: bool  # every phase's own loss has an interval
    intercept_pct: float  # the loss of a phase that never enters the kernel
    intercept_ci_pct: Interval
    r_squared: float | None

    @property
    def rises(self) -> bool:
        return self.is_tested and self.slope.beyond_noise() > 0


def _own_error(rates: list[float], losses: list[PhaseLoss]) -> float:
    """The line passes close to a far-out point whatever its error, so residuals cannot show it."""
    mean = fmean(rates)
    ends = (loss.measured_ci_pct or (0.0, 0.0) for loss in losses)
    pulls = (
        (rate - mean) * (high - low) / 2 for rate, (low, high) in zip(rates, ends, strict=True)
    )
    return hypot(*pulls) / sum((rate - mean) ** 2 for rate in rates)


def fit_crossings(losses: Iterable[PhaseLoss]) -> CrossingFit | None:
    known = [loss for loss in losses if loss.crossings_per_second]
    if len(known) < _FEWEST_POINTS:
        return None
    rates = [loss.crossings_per_second or 0.0 for loss in known]
    line = fit_line(rates, [loss.measured_pct for loss in known])
    if not (line and line.slope_ci and line.intercept_ci):
        return None
    reach = max(line.slope_ci[1] - line.slope, _own_error(rates, known))
    low, high = ((line.slope + way * reach) * _NS_PER_PCT_SECOND for way in (-1, 1))
    return CrossingFit(
        points=line.points,
        slope=Delta(extra=line.slope * _NS_PER_PCT_SECOND, ci=(low, high)),
        is_tested=all(loss.measured_ci_pct for loss in known),
        intercept_pct=line.intercept,
        intercept_ci_pct=line.intercept_ci,
        r_squared=line.r_squared,
    )
