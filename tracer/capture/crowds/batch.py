"""Sums a few nodes' rows. This needs nothing of the other nodes, so batches can run at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kptiprof.tracer.capture.coarsening import amounts_of
from kptiprof.tracer.capture.crowds.columns import (
    Integers,
    Lookup,
    numbers,
    shaped,
    sums,
    with_columns,
)
from kptiprof.tracer.capture.crowds.counters import CounterSums
from kptiprof.tracer.capture.crowds.each_node import node_tables
from kptiprof.tracer.capture.crowds.grid import Grid
from kptiprof.tracer.capture.crowds.threads import Classes, ClassKey, ThreadClass
from kptiprof.tracer.recording.manifest import Capture
from kptiprof.tracer.recording.tables import CROWD_TABLES, SCHEMAS

_SLICED = [
    name
    for name, schema in SCHEMAS.items()
    if "slice" in schema.names and name not in ("slices", *CROWD_TABLES)
]
# A node on which one of these probes never fired must not be hidden among the others.
_TELLTALES = ("samples", "functions", "rpcs")


@dataclass(frozen=True)
class Batch:
    """Nodes that were traced alike. A `thread` in its rows is a place in `classes`, from 1."""

    likeness: bytes
    captures: list[Capture]
    classes: dict[ClassKey, ThreadClass]
    summed: dict[str, pa.Table]  # on the slices of the grid
    by_node: dict[str, pa.Table]
    counters: CounterSums
    # By position in the grid: how far the nodes' own slices reach.
    earliest_ns: Integers
    latest_ns: Integers


def sum_nodes(
    captures: Sequence[Capture], tables: Mapping[str, pa.Table], grid: Grid
) -> list[Batch]:
    """`tables` hold the rows of these captures, which are of one run."""
    tables = {name: tables.get(name, schema.empty_table()) for name, schema in SCHEMAS.items()}
    threads = tables["threads"]
    busy = threads.filter(pc.equal(threads["kind"], "workload"))
    seen = [
        set(pc.unique(r["node"]).to_pylist()) for r in (busy, *map(tables.__getitem__, _TELLTALES))
    ]
    alike: dict[bytes, list[Capture]] = defaultdict(list)
    for capture in captures:
        alike[_likeness(capture, [capture.node in each for each in seen])].append(capture)
    return [
        _batch(likeness, own, tables if len(alike) == 1 else _rows_of(own, tables), grid)
        for likeness, own in alike.items()
    ]


def _likeness(capture: Capture, has_rows: list[bool]) -> bytes:
    """All that decides how the analysis reads a capture's rows."""
    way = capture.scope, capture.backend, capture.event, capture.frequency_hz, capture.light
    gaps = capture.unmeasured, sorted(capture.fallbacks), bool(capture.lost.get("collector"))
    budget = capture.polled, capture.budget_pct, sorted(capture.shed)
    return msgspec.json.encode(
        [way, gaps, budget, capture.points, capture.builds, has_rows], order="sorted"
    )


def _rows_of(captures: Sequence[Capture], tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    nodes = pa.array([capture.node for capture in captures], pa.int64())
    return {
        name: rows.filter(pc.is_in(rows["node"], nodes)) if len(rows) else rows
        for name, rows in tables.items()
    }


def _batch(
    likeness: bytes, captures: list[Capture], tables: Mapping[str, pa.Table], grid: Grid
) -> Batch:
    slices = tables["slices"]
    known, positions = Lookup(slices, "slice"), grid.positions(slices)
    classes = Classes(tables, grid.run_ns)
    moved = {}
    for name in (*_SLICED, "threads"):
        rows = tables[name]
        columns = {
            n: classes.numbers(rows, n) for n in ("thread", "waker") if n in rows.schema.names
        }
        if name != "threads":
            # A row whose slice never came counts as before the run, and so in no ledger.
            columns["slice"] = np.append(positions, 0)[known.positions(rows)]
        moved[name] = with_columns(rows, **columns)
    counters = CounterSums()
    by_node = node_tables(moved, grid, classes.may_work) | {
        "counters": counters.take(tables["counters"]),
        "event_counts": shaped(tables["event_counts"], SCHEMAS["event_counts"]),
    }
    earliest_ns, latest_ns = grid.starts.copy(), grid.ends.copy()
    np.minimum.at(earliest_ns, positions, numbers(slices, "start_ns"))
    np.maximum.at(latest_ns, positions, numbers(slices, "end_ns"))
    summed = {name: _summed(name, moved[name], grid) for name in _SLICED if len(moved[name])}
    return Batch(
        likeness, captures, classes.found, summed, by_node, counters, earliest_ns, latest_ns
    )


def _summed(name: str, rows: pa.Table, grid: Grid) -> pa.Table:
    run = rows["run"][0].as_py()
    if name != "rpc_samples":
        amounts = amounts_of(name)
        keys = [each for each in rows.column_names if each not in (*amounts, "run", "node")]
        rows = sums(rows, keys, amounts)
    rows = with_columns(rows, run=run, node=0, slice=grid.ids[numbers(rows, "slice")])
    return shaped(rows, SCHEMAS[name])
