"""Cuts one run's worth of rows out of a longer capture."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.tables import SCHEMAS

Column = NDArray[np.int64]


@dataclass(frozen=True)
class Stretch:
    """Part of a capture, in nanoseconds since its own run started."""

    run: int
    node: int
    start_ns: int
    end_ns: int


class Stacks:
    """Gives the stacks of several recordings one set of ids."""

    def __init__(self) -> None:
        self._ids: dict[tuple[tuple[str, ...], ...], int] = {((), ()): 0}

    def add(self, recording: Recording) -> dict[int, int]:
        """From its ids to ours."""
        return {
            row["stack"]: self._ids.setdefault(
                (tuple(row["frames"]), tuple(row["modules"])), len(self._ids)
            )
            for row in recording.table("stacks").to_pylist()
        }

    def table(self) -> pa.Table:
        frames, modules = zip(*self._ids, strict=True)
        return pa.table([list(self._ids.values()), frames, modules], SCHEMAS["stacks"])


def with_stack_ids(table: pa.Table, ids: dict[int, int]) -> pa.Table:
    if "stack" not in table.column_names:
        return table
    old, positions = np.unique(table["stack"].to_numpy(), return_inverse=True)
    new = np.array([ids.get(each, 0) for each in old.tolist()], np.int64)
    return _with(table, stack=new[positions])


def cut(source: Recording, stretch: Stretch, run: int, node: int) -> Iterator[tuple[str, pa.Table]]:
    """The rows of the stretch, as `run` and `node`, with times since its start.

    The counters are left out, since they span the whole capture.
    """
    kept = _slices_within(_of_capture(source, "slices", stretch), stretch)
    for name, schema in SCHEMAS.items():
        if "slice" not in schema.names and name != "threads":
            continue
        table = _of_capture(source, name, stretch)
        if name == "threads":
            table = _threads_within(table, stretch)
        else:
            table = table.filter(np.isin(table["slice"].to_numpy(), kept))
            table = _with(table, slice=np.searchsorted(kept, table["slice"].to_numpy()))
        if name in ("slices", "threads"):
            times = {
                end: table[end].to_numpy() - stretch.start_ns for end in ("start_ns", "end_ns")
            }
            table = _with(table, **times)
        yield name, _with(table, run=np.full(len(table), run), node=np.full(len(table), node))


def covered_ns(source: Recording, stretch: Stretch) -> int:
    """How much of it the node's slices hold. A capture can end long before its run does."""
    slices = _of_capture(source, "slices", stretch)
    starts, ends = (
        slices[edge].to_numpy().clip(stretch.start_ns, stretch.end_ns)
        for edge in ("start_ns", "end_ns")
    )
    return int((ends - starts).sum())


def _of_capture(source: Recording, name: str, stretch: Stretch) -> pa.Table:
    table = source.table(name)
    runs, nodes = table["run"].to_numpy(), table["node"].to_numpy()
    return table.filter((runs == stretch.run) & (nodes == stretch.node))


def _slices_within(slices: pa.Table, stretch: Stretch) -> Column:
    """Every slice that overlaps it, so that nothing of the run is missing."""
    starts, ends = slices["start_ns"].to_numpy(), slices["end_ns"].to_numpy()
    inside = (ends > stretch.start_ns) & (starts < stretch.end_ns)
    return np.asarray(np.sort(slices["slice"].to_numpy()[inside]))


def _threads_within(threads: pa.Table, stretch: Stretch) -> pa.Table:
    margin_ns = 10**10  # the longest that a slice at either end can be
    starts, ends = threads["start_ns"].to_numpy(), threads["end_ns"].to_numpy()
    near = (ends > stretch.start_ns - margin_ns) & (starts < stretch.end_ns + margin_ns)
    threads = threads.filter(near)
    return _with(
        threads,
        start_ns=np.clip(starts[near], stretch.start_ns, stretch.end_ns),
        end_ns=np.clip(ends[near], stretch.start_ns, stretch.end_ns),
    )


def _with(table: pa.Table, **columns: Column) -> pa.Table:
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values, pa.int64()))
    return table
