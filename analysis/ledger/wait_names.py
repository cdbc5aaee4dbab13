"""Says what a sleeping thread was waiting for, in an administrator's words."""

from collections import defaultdict
from collections.abc import Iterable

from kptiprof.analysis.runs.counters import networks
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.places import places_of

_NEARLY_ALL = 0.9


class WaitNames:
    def __init__(self, record: RunRecord) -> None:
        self._catalog = places_of(record.recording).catalog
        self._networks = networks(record)

    def of_path(self, path: frames.Frames) -> str | None:
        return self._catalog.wait_of(path, self._networks)

    def of_entries(self, weighted: Iterable[tuple[Entry, float]]) -> str | None:
        """The name that nearly all of their time shares."""
        totals: dict[str | None, float] = defaultdict(float)
        for (bucket, path), ns in weighted:
            if bucket != frames.WAIT:
                return None
            totals[self.of_path(path)] += abs(ns)
        name = max(totals, key=totals.__getitem__, default=None)
        return name if totals[name] >= _NEARLY_ALL * sum(totals.values()) else None
