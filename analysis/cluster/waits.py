"""What servers and helper threads waited for."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd

from kptiprof.analysis.cluster import names
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.sums import ByNode, Slices, Sums, run_table
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stats.welch import Floats

# What was waited for, by which helper threads, and their tier or "".
HelperWait = tuple[str, str, str]


class HelperWaits:
    """Kernel threads' sleeps inside probed functions and handlers, where they are not idle."""

    def __init__(self, record: RunRecord, slices: Slices) -> None:
        self._places, self._names = places_of(record.recording), WaitNames(record)
        waits = run_table(record, "waits")
        waits = _of_kernel_threads(record, waits[~waits["thinned"].to_numpy()])
        self._sums = Sums(waits, "name stack", "blocked_ns", slices)

    def within(self, shares: Floats) -> dict[HelperWait, float]:
        """Sums over threads and nodes."""
        totals: dict[HelperWait, float] = defaultdict(float)
        for each in self._sums.within(shares):
            if name := self._names.of_path(frames.waiting_path(self._places.stacks[each.stack])):
                role, tier = self._places.role("kernel", each.name)
                totals[name, role, tier or ""] += each.blocked_ns
        return totals


class HandlerWaits:
    """The sleeps of servers' threads between taking up an RPC, of any job, and replying."""

    def __init__(self, record: RunRecord, slices: Slices) -> None:
        self._places, waits = places_of(record.recording), run_table(record, "waits")
        waits = waits[waits["syscall"].str.startswith("rpc ").to_numpy() & (waits["stack"] > 0)]
        waits = _of_kernel_threads(record, waits)
        self._sums = Sums(waits, "name syscall stack", "blocked_ns", slices)

    def within(
        self, shares: Floats, path_of: Callable[[int], frames.Frames]
    ) -> dict[tuple[str, str], dict[frames.Frames, float]]:
        """By role and kind of RPC, and then by the path of each stack."""
        found: dict[tuple[str, str], dict[frames.Frames, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        for each in self._sums.within(shares):
            role, rpc = self._places.role("kernel", each.name)[1], names.served_rpc(each.syscall)
            # A thread that never replied is still marked with its RPC when it has gone idle.
            if each.blocked_ns and not names.is_idling(self._places.stacks[each.stack]):
                found[role or "", rpc or ""][path_of(each.stack)] += each.blocked_ns
        return found


def _of_kernel_threads(record: RunRecord, waits: pd.DataFrame) -> pd.DataFrame:
    """Each with its thread's `name`."""
    threads = record.pool.threads
    at = ByNode(threads, "thread").positions(waits)
    own = np.flatnonzero(np.append(threads["kind"] == "kernel", False)[at])
    return waits.take(own).assign(name=threads["name"].array.take(at[own]))
