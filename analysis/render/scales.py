"""Writes the figures of one table or chart alike."""

import math
from collections.abc import Callable

from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.text import duration, time_unit

WITHIN_NOISE = "~"
UNMEASURED = "n/a"


class Scale:
    """Writes the figures of one table. The unit is in each cell."""

    def __init__(self, text: Callable[[float, bool], str] = duration) -> None:
        self._text = text

    def __call__(self, value: float | None, signed: bool = False) -> str:
        return UNMEASURED if value is None or math.isnan(value) else self._text(value, signed)

    def extra(self, change: Delta) -> list[str]:
        """The change, its interval, and the mark of noise."""
        ends = " to ".join(self(end, True) for end in change.ci or ())
        return [self(change.extra, True), ends, noise_mark(change)]

    def cells(self, change: Delta) -> list[str]:
        return [self(change.base), self(change.new), *self.extra(change)]


class TimeScale(Scale):
    """One unit and one number of decimals for a whole table, so that its columns can be added."""

    def __init__(self, largest_ns: float) -> None:
        super().__init__(self._in_unit)
        self.unit, self.size = time_unit(largest_ns / 10)
        scaled = abs(largest_ns) / self.size
        self._decimals = 0 if scaled >= 300 else 1 if scaled >= 30 else 2

    @classmethod
    def of(cls, *changes: Delta) -> "TimeScale":
        return cls(max(each.size for each in changes))

    def _in_unit(self, ns: float, signed: bool) -> str:
        value = round(ns / self.size, self._decimals)
        return f"{value:{'+' if signed else ''},.{self._decimals}f}" if value else "0"


def noise_mark(change: Delta) -> str:
    return WITHIN_NOISE * (change.significant is False)
