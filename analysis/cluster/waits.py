"""What servers and helper threads waited for."""

from collections import defaultdict

import numpy as np

from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import ByNode, Slices, Sums, run_table
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stats.welch import Floats

# What was waited for, by which helper threads, and their tier or "".
HelperWait = tuple[str, str, str]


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
