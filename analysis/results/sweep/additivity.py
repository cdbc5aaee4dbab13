"""Sets the sum of the single mitigations' costs against the cost of all of them together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import shared_unit, whole_runs
from kptiprof.analysis.runs.trials import by_boot, trial_means
from kptiprof.analysis.stats.delta import Delta, contrast


@dataclass(frozen=True, kw_only=True)
class Additivity:
    """Times are per `unit`, over the baseline."""

    whole: str
    parts: list[str]
    only_in_whole: list[str]  # mechanisms that no part has
    unit: str
    of_parts: Delta
    gap: Delta  # the whole less the sum of the parts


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
        trial_means(np.array([s.ns_per_unit for s in whole_runs(side, unit)]), side, across_boots)
        for side in runs
    ]
    # Every part is measured from the same baseline, so its error counts once for each.
    count = len(parts)
    return Additivity(
        whole=whole,
        parts=parts,
        only_in_whole=sorted(changed[whole].difference(*(changed[name] for name in parts))),
        unit=unit,
        of_parts=contrast(groups, [-count, 0, *[1] * count]),
        gap=contrast(groups, [count - 1, 1, *[-1] * count]),
    )
