"""Tells a first run that met cold caches from the ones after it."""

from collections.abc import Mapping, Sequence
from statistics import median

# It must lie this far from all the others, as a share of their median and of their range.
_SHARE_OF_MEDIAN, _RANGES = 0.2, 3.0
# Two runs say little of the spread, so against two it must lie further off.
_FEWEST_OTHERS, _SHARE_AGAINST_TWO = 2, 0.5


def stands_apart(first: Mapping[str, float], later: Sequence[Mapping[str, float]]) -> bool:
    """Each run is given by its figures. A cold cache can slow a read, and speed up a write."""
    for name, value in first.items():
        others = [run[name] for run in later if name in run]
        if len(others) >= _FEWEST_OTHERS:
            share = _SHARE_OF_MEDIAN if len(others) > _FEWEST_OTHERS else _SHARE_AGAINST_TWO
            least = max(share * abs(median(others)), _RANGES * (max(others) - min(others)))
            if max(value - max(others), min(others) - value) > least:
                return True
    return False
