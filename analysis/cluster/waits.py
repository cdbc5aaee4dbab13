"""Says what a sleeping thread was waiting for, in an administrator's words."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kptiprof.analysis.ledger.accounts import Entry
from kptiprof.analysis.runs.counters import networks
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import ByNode, Slices, Sums, run_table
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stats.welch import Floats

# What was waited for, by which helper threads, and their tier or "".
HelperWait = tuple[str, str, str]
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


class HelperWaits:
    """Kernel threads' sleeps inside probed functions. Only those have a stack every time."""

    def __init__(self, record: RunRecord, slices: Slices) -> None:
        self._places, self._names = places_of(record.recording), WaitNames(record)
        threads = run_table(record, "threads").drop_duplicates(["node", "thread"])
        threads = threads[threads["kind"] == "kernel"]
        waits = run_table(record, "waits")
        waits = waits[~waits["thinned"].to_numpy()]
        at = ByNode(threads, "thread").positions(waits)
        waits = waits.assign(name=np.append(threads["name"].to_numpy(), "")[at])[at >= 0]
        self._sums = Sums(waits, "name stack", "blocked_ns", slices)

    def within(self, shares: Floats) -> dict[HelperWait, float]:
        """Sums over threads and nodes."""
        totals: dict[HelperWait, float] = defaultdict(float)
        for each in self._sums.within(shares):
            if name := self._names.of_path(frames.waiting_path(self._places.stacks[each.stack])):
                role, tier = self._places.role("kernel", each.name)
                totals[name, role, tier or ""] += each.blocked_ns
        return totals
