"""One traced run along its time slices. A position is an index into these arrays."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import Span, sum_by
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.gaps import SYSCALL_RESULTS


@dataclass(frozen=True)
class Place:
    """Where one iteration of a phase ran. The `touched` slices may hold other work too."""

    touched: range
    inside: range


class Timeline:
    def __init__(self, record: RunRecord) -> None:
        self.record = record
        run_ns = (record.run.wall_s or 0.0) * 1e9
        self.whole = Span(record, 1.0, run_ns, ((0.0, run_ns),))
        slices = self.whole.slices.sort_index()
        self.slice_ids = slices.index
        self.starts: Floats = slices["start_ns"].to_numpy()
        self.ends: Floats = slices["end_ns"].to_numpy()
        # The slices of other nodes, which count in these, reach a little further.
        reach = self.whole.table("slices").set_index("slice").loc[self.slice_ids]
        self._earliest, self._latest = (
            reach[edge].to_numpy().clip(0.0, run_ns) for edge in ("earliest_ns", "latest_ns")
        )
        self._calls = self.whole.table("syscalls")
        self._name_of, names = pd.factorize(self._calls["name"])
        self._names = names.tolist()
        self._position_of = self.slice_ids.get_indexer(self._calls["slice"].to_numpy())
        self._series: dict[tuple[frozenset[str], str], Floats] = {}

    @property
    def knows_bytes(self) -> bool:
        return not (self.record.capture and SYSCALL_RESULTS in self.record.capture.unmeasured)

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def slice_ns(self) -> float:
        return float(np.median(self.ends - self.starts)) if len(self) else 0.0

    def calls(self, names: Collection[str], column: str = "count") -> Floats:
        """The `count` or `bytes` of these syscalls in each slice."""
        key = frozenset(names), column
        if key not in self._series:
            wanted = np.array([name in key[0] for name in self._names], dtype=bool)[self._name_of]
            amounts = self._calls[column].to_numpy() * wanted
            self._series[key] = sum_by(self._position_of, amounts, len(self))
        return self._series[key]

    def position(self, ns: float) -> int:
        return min(int(np.searchsorted(self.ends, ns)), len(self) - 1)

    def between(self, start_ns: float, end_ns: float) -> Place:
        first = int(np.searchsorted(self._earliest, start_ns))
        stop = int(np.searchsorted(self._latest, end_ns, side="right"))
        return Place(range(self.position(start_ns), self.position(end_ns) + 1), range(first, stop))

    @cached_property
    def _chunks(self) -> pd.DataFrame:
        table = self.record.recording.table("output_times")
        own = table.filter(pc.equal(table["run"], self.record.index)).to_pandas()
        return own.sort_values("end_offset")

    def printed_at(self, end_offset: int) -> float | None:
        """When the output up to this byte had arrived."""
        at = int(np.searchsorted(self._chunks["end_offset"], end_offset))
        if self.record.run.output_cut_bytes or at == len(self._chunks):
            return None
        return float(self._chunks["time_ns"].iloc[at])
