"""Sets the sum of the single mitigations' costs against the cost of all of them together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from kptiprof.analysis.ledger.matrix import trial_means
from kptiprof.analysis.runs.sides import Side, by_boot, trials
from kptiprof.analysis.runs.spans import shared_unit, whole_runs
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.stats.welch import ALPHA, Floats


@dataclass(frozen=True, kw_only=True)
class Additivity:
    """Times are per `unit`, over the baseline. `gap_ns` is the whole less the sum of the parts."""

    whole: str
    parts: list[str]
    only_in_whole: list[str]  # mechanisms that no part has
    unit: str
    whole_ns: float
    parts_ns: float
    parts_ci_ns: Interval | None
    gap_ns: float
    gap_ci_ns: Interval | None
    significant: bool | None


def choose_parts(changed: Mapping[str, frozenset[str]]) -> tuple[str, list[str]] | None:
    """The state that changes most mechanisms, and the smallest states that divide it up."""
    whole = max(changed, key=lambda name: len(changed[name]), default=None)
    if whole is None:
        return None
    parts: list[str] = []
    for name in sorted(changed, key=lambda name: len(changed[name])):
        overlaps = any(changed[name] & changed[part] for part in parts)
        if changed[name] and changed[name] < changed[whole] and not overlaps:
            parts.append(name)
    return (whole, [name for name in changed if name in parts]) if parts else None


def contrast(groups: Sequence[Floats], weights: Sequence[float]) -> tuple[float, Interval | None]:
    """A weighted sum of independent means, and its 95% interval (Welch-Satterthwaite)."""
    terms = [(group, weight) for group, weight in zip(groups, weights, strict=True) if weight]
    value = float(sum(weight * group.mean() for group, weight in terms))
    counts = np.array([len(group) for group, _ in terms])
    if counts.min() < 2:
        return value, None
    variances = np.array([weight**2 * group.var(ddof=1) for group, weight in terms]) / counts
    if not variances.sum():
        return value, None
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    margin = float(stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variances.sum()))
    return value, (value - margin, value + margin)


def additivity(
    baseline: Side, sides: Mapping[str, Side], changed: Mapping[str, frozenset[str]]
) -> Additivity | None:
    chosen = choose_parts(changed)
    if chosen is None:
        return None
    whole, parts = chosen
    runs = [side.plain for side in (baseline, sides[whole], *(sides[name] for name in parts))]
    if not all(record.run.wall_s for side in runs for record in side) or not all(runs):
        return None
    unit = shared_unit([record for side in runs for record in side])
    across_boots = all(by_boot(runs[0], side) for side in runs[1:])
    groups = [
        trial_means(
            np.array([span.ns_per_unit for span in whole_runs(side, unit)]),
            trials(side, across_boots),
        )
        for side in runs
    ]
    # Every part is measured from the same baseline, so its error counts once for each.
    count = len(parts)
    parts_ns, parts_ci = contrast(groups, [-count, 0, *[1] * count])
    gap_ns, gap_ci = contrast(groups, [count - 1, 1, *[-1] * count])
    return Additivity(
        whole=whole,
        parts=parts,
        only_in_whole=sorted(changed[whole].difference(*(changed[name] for name in parts))),
        unit=unit,
        whole_ns=parts_ns + gap_ns,
        parts_ns=parts_ns,
        parts_ci_ns=parts_ci,
        gap_ns=gap_ns,
        gap_ci_ns=gap_ci,
        significant=None if gap_ci is None else gap_ci[0] > 0 or gap_ci[1] < 0,
    )
