"""Groups two sides' runs into independent trials, and compares any figure across them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stats.delta import Delta, delta, deltas
from kptiprof.analysis.stats.welch import Floats, Moments

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_MOSTLY_PAIRED = 0.75


def by_boot(base: Sequence[RunRecord], new: Sequence[RunRecord]) -> bool:
    """Runs of one boot share its memory layout, so boots are the trials where there are enough."""
    boots = [{record.boot for record in side} for side in (base, new)]
    return all(len(side) > 1 and None not in side for side in boots)


def took_turns(base: Sequence[RunRecord], new: Sequence[RunRecord]) -> bool:
    """Whether neither side's runs all came before the other's, so that both met any drift."""
    starts = [sorted(filter(None, (record.started for record in side))) for side in (base, new)]
    return all(starts) and starts[0][0] < starts[1][-1] and starts[1][0] < starts[0][-1]


def trial_means(values: Floats, records: Sequence[RunRecord], across_boots: bool) -> Floats:
    """From a row for each run, a row for each trial. A NaN is left out of its trial's mean."""
    if not across_boots:
        return values
    boots: dict[object, list[int]] = {}
    for position, record in enumerate(records):
        boots.setdefault(record.boot, []).append(position)
    return np.array([Moments.of(values[runs]).mean for runs in boots.values()])


def _partners(
    base: Sequence[RunRecord], new: Sequence[RunRecord]
) -> tuple[list[int], list[int]] | None:
    """The positions of the runs that took turns together, if most did."""
    before, after = (
        {each.run.turns.group: at for at, each in enumerate(side) if each.run.turns}
        for side in (base, new)
    )
    shared = [group for group in before if group in after]
    if len(shared) < max(2, _MOSTLY_PAIRED * min(len(base), len(new))):
        return None
    return [before[group] for group in shared], [after[group] for group in shared]


def are_paired(base: Sequence[RunRecord], new: Sequence[RunRecord]) -> bool:
    """Whether they ran at once, by turns, so that nothing but their state can differ."""
    return _partners(base, new) is not None


class Trials(Generic[Item]):
    """Each item is what is known of one run."""

    def __init__(
        self, base: Sequence[Item], new: Sequence[Item], record_of: Callable[[Item], RunRecord]
    ) -> None:
        self.sides = (base, new)
        self.everyone = [*base, *new]
        self._records = [list(map(record_of, side)) for side in self.sides]
        self.across_boots = by_boot(*self._records)
        self._partners = None if self.across_boots else _partners(*self._records)
        self.counts = [len(side) for side in self.per_trial(lambda _: 0.0)]
        self.provisional = min(self.counts) < 2

    def per_trial(
        self, value: Callable[[Item], float | Sequence[float | None] | Floats | None]
    ) -> tuple[Floats, Floats]:
        """For a test. Runs that took turns together met the same drift, which is taken out."""
        base, new = self.as_measured(value)
        if self._partners is None:
            return base, new
        base, new = base[self._partners[0]], new[self._partners[1]]
        mean = Moments.of(base).mean
        return np.where(np.isnan(base), base, mean), new - base + mean

    def as_measured(
        self, value: Callable[[Item], float | Sequence[float | None] | Floats | None]
    ) -> tuple[Floats, Floats]:
        """None stands for a figure that a run lacks."""
        base, new = (
            trial_means(np.array(list(map(value, side)), dtype=float), records, self.across_boots)
            for side, records in zip(self.sides, self._records, strict=True)
        )
        return base, new

    def compare(self, value: Callable[[Item], float | None]) -> Delta:
        return delta(*self.per_trial(value))

    def keys(self, of: Callable[[Item], Iterable[Key]]) -> list[Key]:
        return list(dict.fromkeys(key for item in self.everyone for key in of(item)))

    def compare_each(
        self, keys: Sequence[Key], value: Callable[[Item, Key], float | None], many: bool = False
    ) -> dict[Key, Delta]:
        """With `many`, the keys are held to a false-discovery rate."""
        if not keys:
            return {}
        base, new = self.per_trial(lambda item: [value(item, key) for key in keys])
        return dict(zip(keys, deltas(base, new, among=int(many)), strict=True))
