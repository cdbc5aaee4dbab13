"""The sum of many like nodes in one run. Its size does not grow with their number."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import median

import numpy as np
import pyarrow as pa
from msgspec import structs

from kptiprof.tracer.capture.coarsening import SlicedRows
from kptiprof.tracer.capture.crowds.batch import Batch
from kptiprof.tracer.capture.crowds.columns import Integers, numbers, shaped, with_columns
from kptiprof.tracer.capture.crowds.counters import CounterSums
from kptiprof.tracer.capture.crowds.grid import Grid
from kptiprof.tracer.capture.crowds.threads import ClassKey, ThreadClass
from kptiprof.tracer.recording.manifest import Calibration, Capture
from kptiprof.tracer.recording.tables import SCHEMAS


class Crowd:
    """Its rows go by the number of its first node."""

    def __init__(self, run: int, node: int, grid: Grid) -> None:
        self.captures: list[Capture] = []
        self.sliced = SlicedRows(grid.run_ns)
        self._run, self._node, self._grid = run, node, grid
        self._classes: dict[ClassKey, ThreadClass] = {}
        self._counters = CounterSums()
        self._earliest_ns, self._latest_ns = grid.starts.copy(), grid.ends.copy()
        self._has_slice = np.zeros(len(grid), bool)

    def add(self, batch: Batch, stack_ids: Integers) -> Iterator[tuple[str, pa.Table]]:
        """Gives back the rows that stay with their own nodes. `stack_ids` are ours for its."""
        for key, own in batch.classes.items():
            self._classes[key] = self._classes[key].joined(own) if key in self._classes else own
        places = {key: at for at, key in enumerate(self._classes, 1)}
        threads = np.array([0, *map(places.__getitem__, batch.classes)], np.int64)
        ours = {"thread": threads, "waker": threads, "stack": stack_ids}

        def renumbered(rows: pa.Table) -> pa.Table:
            names = ours.keys() & set(rows.column_names)
            return with_columns(rows, **{name: ours[name][numbers(rows, name)] for name in names})

        self._earliest_ns = np.minimum(self._earliest_ns, batch.earliest_ns)
        self._latest_ns = np.maximum(self._latest_ns, batch.latest_ns)
        summed = {n: with_columns(renumbered(r), node=self._node) for n, r in batch.summed.items()}
        self.sliced.add_to_sums(summed | {"slices": self._new_slices()})
        self._counters.add(batch.counters)
        for capture in batch.captures:
            self.sliced.match(capture.merged_slice_ns, capture.rpc_thinning.bit_length() - 1)
            capture.summed_into = self._node
            if self.captures:
                capture.points, capture.builds = [], {}  # those of the first, as in all
            self.captures.append(capture)
        return ((name, renumbered(rows)) for name, rows in batch.by_node.items())

    def _new_slices(self) -> pa.Table:
        """Those before and after the run exist only once a node has had one."""
        grid = self._grid
        is_needed = grid.in_run(np.arange(len(grid))) | (self._latest_ns > self._earliest_ns)
        new = np.flatnonzero(is_needed & ~self._has_slice)
        self._has_slice |= is_needed
        inside = grid.in_run(new)
        columns = {
            "slice": grid.ids[new],
            "start_ns": np.where(new == 0, self._earliest_ns[new], grid.starts[new]),
            "end_ns": np.where(inside | (new == 0), grid.ends[new], self._latest_ns[new]),
        }
        return self._own(pa.table(columns), "slices")

    def unsliced_tables(self) -> dict[str, pa.Table]:
        """Ask once its slices are as coarse as they will be."""
        own = [{"thread": at, **asdict(each)} for at, each in enumerate(self._classes.values(), 1)]
        tables = {"counters": self._counters.table(self._run, self._node)}
        for name in ("threads", "crowd_threads") if own else ():
            tables[name] = self._own(pa.Table.from_pylist(own), name)
        kept = np.flatnonzero(self._has_slice)
        reach = {
            "slice": self.sliced.final_numbers(self._grid.ids[kept]),
            "start_ns": self._earliest_ns[kept],
            "end_ns": self._latest_ns[kept],
        }
        groups = pa.table(reach).group_by("slice", use_threads=False)
        ends = groups.aggregate([("start_ns", "min"), ("end_ns", "max")])
        ends = ends.select(["slice", "start_ns_min", "end_ns_max"]).rename_columns(list(reach))
        return tables | {"crowd_slices": self._own(ends, "crowd_slices")}

    def calibration(self) -> Calibration | None:
        """The median of each figure, since a busy node disturbs its own."""
        if not (known := [each.calibration for each in self.captures if each.calibration]):
            return None
        figures = {name: _median(known, name) for name in Calibration.__struct_fields__}
        return structs.replace(known[0], **figures)

    def _own(self, rows: pa.Table, name: str) -> pa.Table:
        return shaped(with_columns(rows, run=self._run, node=self._node), SCHEMAS[name])


def _median(calibrations: Sequence[Calibration], name: str) -> float | None:
    values = [value for each in calibrations if (value := getattr(each, name)) is not None]
    return median(values) if values else None
