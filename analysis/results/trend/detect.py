"""Finds the steps, drifts, outliers and control region of a series of positive figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from kptiprof.analysis.results.trend.noise import (
    CONTROL_TAIL,
    LEAST_LEVEL,
    isolated,
    local_variances,
)
from kptiprof.analysis.results.trend.search import Fit, Move, Search
from kptiprof.analysis.stats.welch import ALPHA

LEAST_POINTS = 2 * LEAST_LEVEL
_LEAST_CONTROL_POINTS = 5
# Chi-squared within this of the best position: Siegmund's 95% set for a change point.
_PLAUSIBLE_POSITION = 7.35
_CLEAR_SHAPE = 4.0
_LARGEST_LOG = 700.0  # beyond this, exp overflows
_NINE_IN_TEN = 1.28  # standard errors


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A step or a drift. Positions count from 0 in the series as given."""

    kind: str  # step or drift
    start: int  # the last position at the old level
    end: int  # the first at the new level
    earliest: int  # the range in which a step's `end` may truly lie
    latest: int
    before: float
    after: float
    change_pct: float
    ci_pct: tuple[float, float]
    shape_clear: bool  # False where the other kind fits almost as well


@dataclass(frozen=True)
class Control:
    """Where a run falls while nothing changes, learnt from the first `points` positions."""

    low: float
    centre: float
    high: float
    points: int


@dataclass(frozen=True, kw_only=True)
class Detection:
    shifts: list[Shift]
    control: Control
    noise_pct: float
    detectable_pct: float  # a step this large in mid-series would seldom be missed
    outliers: list[int]
    fitted: list[float]
    correlated: bool  # neighbouring runs resemble each other


def detect(series: Sequence[float]) -> Detection | None:
    """None where there are too few points to say anything."""
    if len(series) < LEAST_POINTS:
        return None
    values = np.log(np.array(series, dtype=float))
    kept = np.flatnonzero(~isolated(values))
    search = Search(values[kept])
    fit = search.best()
    fitted = np.interp(np.arange(len(values)), kept, fit.design @ fit.sizes)
    reach = float(stdtrit(fit.freedom, 1 - CONTROL_TAIL)) * fit.noise

    learnt = fit.moves[0].start + 1 if fit.moves else len(kept)
    if fit.moves and not fit.moves[0].is_step:
        learnt = max(learnt, _LEAST_CONTROL_POINTS)
    variances = local_variances(fit.residuals)
    centre = float(values[kept[:learnt]].mean())
    margin = reach * math.sqrt((1 + 1 / learnt) * variances[:learnt].mean() / variances.mean())
    low, high = math.exp(centre - margin), math.exp(min(centre + margin, _LARGEST_LOG))
    needed = math.sqrt(fit.freedom * math.expm1(float(search.penalty(0, 1)) / fit.freedom))
    return Detection(
        shifts=[_shift(search, fit, move, kept.tolist()) for move in fit.moves],
        control=Control(low, math.exp(centre), high, int(kept[learnt - 1]) + 1),
        noise_pct=100 * fit.noise,
        detectable_pct=_as_percent((needed + _NINE_IN_TEN) * fit.noise * 2 / len(kept) ** 0.5),
        outliers=[
            int(position)
            for position in np.setdiff1d(np.arange(len(values)), kept)
            if abs(values[position] - fitted[position]) > reach
        ],
        fitted=np.exp(fitted).tolist(),
        correlated=fit.correlation > max(0.2, 2 / math.sqrt(len(kept))),
    )


def _as_percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, _LARGEST_LOG))


def _shift(search: Search, fit: Fit, move: Move, positions: list[int]) -> Shift:
    column = fit.moves.index(move) + 1
    size = float(fit.sizes[column])
    inflation = fit.inflation(move)
    variance = np.linalg.pinv(fit.design.T @ fit.design)[column, column] * inflation
    margin = float(stdtrit(fit.freedom, 1 - ALPHA / 2)) * fit.noise * math.sqrt(variance)
    before = float(fit.design[move.start] @ fit.sizes)

    evidence = search.evidence(search.without(fit, move))
    worth = evidence - search.penalty(search.starts, search.ends)
    same_kind = search.is_step == move.is_step
    plausible = [move.end]
    if not move.is_step:
        lead = search.lead_over_steps(fit)
    else:
        lead = worth[same_kind].max() - worth[~same_kind].max(initial=-np.inf)
        close = evidence >= evidence[same_kind].max() - _PLAUSIBLE_POSITION * inflation
        plausible += search.ends[same_kind & close].tolist()
    return Shift(
        kind="step" if move.is_step else "drift",
        start=positions[move.start],
        end=positions[move.end],
        # An outlier just before the edge may be the first run of the new level.
        earliest=positions[min(plausible) - 1] + 1,
        latest=positions[max(plausible)],
        before=math.exp(before),
        after=math.exp(before + size),
        change_pct=_as_percent(size),
        ci_pct=(_as_percent(size - margin), _as_percent(size + margin)),
        shape_clear=bool(lead >= _CLEAR_SHAPE),
    )
