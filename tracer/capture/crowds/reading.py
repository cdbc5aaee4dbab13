"""Reads the captures that many nodes sent, a batch at a time, on all the cores that there are."""

import multiprocessing
import os
import signal
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

import pyarrow as pa

from kptiprof.tracer.capture.crowds.batch import Batch, sum_nodes
from kptiprof.tracer.capture.crowds.grid import Grid
from kptiprof.tracer.capture.probe_rows import Frames
from kptiprof.tracer.capture.sources import Source
from kptiprof.tracer.capture.table_builder import TableBuilder

_BYTES_PER_TASK = 16 << 20
_MOST_WORKERS = 16
_TASKS_PER_WORKER = 2  # fewer would not repay its start
_MOST_TRIED_FOR_GRID = 8


@dataclass(frozen=True)
class Task:
    sources: list[Source]
    grid: Grid


@dataclass(frozen=True)
class Result:
    batches: list[Batch]
    stacks: list[Frames]  # by the ids in their rows


def grid_of(sources: Sequence[Source]) -> Grid:
    """From the first node that was not lost, else from the one that lasted longest."""
    tried = []
    for source in sources[:_MOST_TRIED_FOR_GRID]:
        capture, sliced, _ = TableBuilder().read(source)
        tried.append(sliced)
        if not capture.lost["collector"]:
            break
    [slices] = max(tried, key=lambda each: each.last_end_ns()).tables()["slices"]
    return Grid.of(slices, sources[0].run_ns, len(sources))


def tasks_of(sources: Sequence[Source], grid: Grid) -> list[Task]:
    tasks, size = [Task([], grid)], 0
    for source in sources:
        if size >= _BYTES_PER_TASK:
            tasks, size = [*tasks, Task([], grid)], 0
        tasks[-1].sources.append(source)
        size += source.size
    return tasks


def results_of(tasks: Sequence[Task]) -> Iterator[Result]:
    """In order, so that a recording does not depend on the number of cores."""
    workers = min(len(os.sched_getaffinity(0)), len(tasks) // _TASKS_PER_WORKER, _MOST_WORKERS)
    done = 0
    if workers > 1:
        try:
            for result in _in_parallel(tasks, workers):
                done += 1
                yield result
        except (BrokenProcessPool, OSError):
            pass  # as under a limit on processes or memory; the same work is done here
    yield from map(_work, tasks[done:])


def _in_parallel(tasks: Iterable[Task], workers: int) -> Iterator[Result]:
    # Not forked: Arrow's threads and a fleet's may hold locks.
    context, deaf = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(workers, context, signal.signal, deaf) as pool:
        running: deque[Future[Result]] = deque()
        for task in tasks:
            running.append(pool.submit(_work, task))
            if len(running) > workers:
                yield running.popleft().result()
        yield from (each.result() for each in running)


def _work(task: Task) -> Result:
    builder, captures = TableBuilder(), []
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for source in task.sources:
        capture, sliced, unsliced = builder.read(source)
        capture.merged_slice_ns, capture.rpc_thinning = sliced.width_ns, 1 << sliced.thinning
        captures.append(capture)
        for name, own in (sliced.tables() | {n: [rows] for n, rows in unsliced.items()}).items():
            parts[name] += own
    tables = {name: pa.concat_tables(own).combine_chunks() for name, own in parts.items() if own}
    return Result(sum_nodes(captures, tables, task.grid), builder.stacks)
