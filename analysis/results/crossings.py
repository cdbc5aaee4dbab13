"""Loss against kernel crossings per second, across phases and configurations.

If each crossing costs c more, a thread that now makes r of them a second spends c * r of its time
on that cost, and this share is its loss of throughput. So the line is straight, and its slope is c.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot
from statistics import fmean

from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.stats.fit import fit_line
from kptiprof.analysis.text import duration, number, percent

_FEWEST_POINTS = 3
_NS_PER_PCT_SECOND = 1e7


@dataclass(frozen=True, kw_only=True)
class CrossingFit:
    points: int
    ns_per_crossing: float
    ci_ns: Interval
    intercept_pct: float  # the loss of a phase that never enters the kernel
    intercept_ci_pct: Interval
    r_squared: float | None
    significant: bool | None  # None where a phase's own loss has no interval

    @property
    def text(self) -> str:
        low, high = (duration(end) for end in self.ci_ns)
        slope = f"{duration(self.ns_per_crossing)} a crossing (95% interval {low} to {high}"
        fit = "" if self.r_squared is None else f", R^2 {self.r_squared:.2f}"
        if self.significant is None:
            return (
                f"Over {self.points} phases, the runs are too few or too noisy to tell whether "
                f"loss rises with crossings. Provisionally: {slope}{fit})."
            )
        if not self.significant or self.ns_per_crossing < 0:
            how = "falls" if self.significant else "shows no measurable rise"
            return f"Over {self.points} phases, loss {how} with crossings: {slope}{fit})."
        per_100k = number(self.ns_per_crossing / _NS_PER_PCT_SECOND * 1e5)
        return (
            f"Over {self.points} phases, loss rises with kernel crossings: {slope}{fit}), or "
            f"{per_100k} points per 100,000 a second and thread, from "
            f"{percent(self.intercept_pct, signed=False)} at none."
        )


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
    testable = all(loss.measured_ci_pct for loss in known)
    return CrossingFit(
        points=line.points,
        ns_per_crossing=line.slope * _NS_PER_PCT_SECOND,
        ci_ns=(low, high),
        intercept_pct=line.intercept,
        intercept_ci_pct=line.intercept_ci,
        r_squared=line.r_squared,
        significant=(low > 0 or high < 0) if testable else None,
    )
