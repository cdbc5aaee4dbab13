"""Says which nodes and how many threads a row stands for, where like nodes were summed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Run

Integers = NDArray[np.int64]
_NODE_SHIFT = 32


def crowds_of(run: Run) -> dict[int, list[int]]:
    """By the node that holds the sums: all those that are in them."""
    crowds: dict[int, list[int]] = {}
    for capture in run.captures:
        if capture.summed_into is not None:
            crowds.setdefault(capture.summed_into, []).append(capture.node)
    return crowds


def threads_in(recording: Recording, run: int, rows: pa.Table) -> Integers:
    """For each row about a thread. It is 1 outside a crowd."""
    if "crowd_threads" not in recording.tables:
        return np.ones(len(rows), np.int64)
    sizes = recording.rows_of_run("crowd_threads", run)
    return np.append(sizes["threads"].to_numpy().clip(1), 1)[positions_in(sizes, rows, "thread")]


def positions_in(known: pa.Table, rows: pa.Table, number: str) -> Integers:
    """Of the row that has the same node and `number`, or -1."""
    keys, wanted = (
        pa.array(with_node(each["node"].to_numpy(), each[number].to_numpy()))
        for each in (known, rows)
    )
    return np.asarray(pc.index_in(wanted, keys).fill_null(-1).to_numpy(), np.int64)


def with_node(nodes: Integers, numbers: Integers) -> Integers:
    """Makes numbers that are unique within a node unique among all."""
    return (nodes << _NODE_SHIFT) + numbers
