"""The few figures that are kept for each node of a crowd, to find those that lag."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kptiprof.tracer.capture.crowds.columns import numbers, shaped, sums, with_columns
from kptiprof.tracer.capture.crowds.grid import Grid
from kptiprof.tracer.recording.idling import IDLE_CALLS, is_spinning
from kptiprof.tracer.recording.tables import NODE_TIMES, SCHEMAS

_SITE = ["syscall", "place", "user_function", "user_object"]
_SERVED = ["thread_class", "protocol", "opcode", "service"]
_STEP = ["run", "node", "start_ns", "end_ns"]


def node_tables(
    tables: Mapping[str, pa.Table], grid: Grid, may_work: np.ndarray
) -> dict[str, pa.Table]:
    """In `tables`, a `slice` is a position in the grid, and a `thread` is a class's number."""
    calls, served = tables["syscalls"], tables["rpcs"]
    calls = calls.filter(grid.in_run(numbers(calls, "slice")))
    served = _in_steps(served.filter(pc.equal(served["side"], "server")), grid)
    found = {
        "node_syscalls": sums(calls, ["run", "node", "name"], ["count"]),
        "node_rpcs": sums(served, _STEP + _SERVED, ["count", "total_ns", "queued", "queue_ns"]),
        "node_time": _ranks_time(tables, grid, may_work),
    }
    return {name: shaped(rows, SCHEMAS[name]) for name, rows in found.items()}


def _in_steps(rows: pa.Table, grid: Grid) -> pa.Table:
    rows = rows.filter(grid.in_run(numbers(rows, "slice")))
    return with_columns(rows, **grid.steps(numbers(rows, "slice")))


def _ranks_time(tables: Mapping[str, pa.Table], grid: Grid, may_work: np.ndarray) -> pa.Table:
    times, samples, waits, threads = (
        tables[name].filter(may_work[numbers(tables[name], "thread")])
        for name in ("thread_time", "samples", "waits", "threads")
    )
    count, waited_ns = numbers(samples, "count"), numbers(waits, "blocked_ns")
    is_idle = pc.is_in(waits["syscall"], pa.array(IDLE_CALLS)).to_numpy()
    figures = [
        (
            times,
            {n: numbers(times, n) for n in ("cpu_ns", "runnable_ns", "blocked_ns", "io_calls")},
        ),
        (samples, {"samples": count, "spinning": count * _are_spinning(samples)}),
        (waits, {"waited_ns": waited_ns, "idle_ns": waited_ns * is_idle}),
    ]
    cell, parts = ["run", "node", "slice", "thread"], []
    for rows, own in figures:
        part = sums(with_columns(rows.select(cell), **own), cell, list(own))
        part = with_columns(part, **{name: 0 for name in NODE_TIMES if name not in own})
        parts.append(part.select([*cell, *NODE_TIMES]))
    rows = sums(_in_steps(pa.concat_tables(parts), grid), [*_STEP, "thread"], NODE_TIMES)
    sizes = sums(with_columns(threads, threads=1), ["node", "thread"], ["threads"])
    rows = rows.join(sizes, ["node", "thread"], join_type="inner", use_threads=False)
    return rows.sort_by([(name, "ascending") for name in ("node", "thread", "start_ns")])


def _are_spinning(samples: pa.Table) -> np.ndarray:
    rows = with_columns(samples.select(_SITE), row=np.arange(len(samples))).unify_dictionaries()
    sites = rows.group_by(_SITE, use_threads=False).aggregate([("row", "list")])
    spins = list(map(is_spinning, *sites.select(_SITE).to_pydict().values()))
    found = np.zeros(len(samples), bool)
    found[pc.list_flatten(sites["row_list"].filter(pa.array(spins, pa.bool_()))).to_numpy()] = True
    return found
