"""Gathers the batches of one kind of node into crowds, and hands those to the recording."""

from collections.abc import Iterable

import numpy as np

from kptiprof.tracer.capture.crowds.crowd import Crowd
from kptiprof.tracer.capture.crowds.grid import Grid
from kptiprof.tracer.capture.crowds.reading import Result
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.manifest import Capture


def gather(builder: TableBuilder, run: int, grid: Grid, results: Iterable[Result]) -> list[Capture]:
    """Nodes that were traced in another way, or that were lost, make a crowd of their own."""
    crowds: dict[bytes, Crowd] = {}
    for result in results:
        stack_ids = np.array(list(map(builder.stack_id, result.stacks)), np.int64)
        for batch in result.batches:
            if batch.likeness not in crowds:
                crowds[batch.likeness] = Crowd(run, batch.captures[0].node, grid)
            for name, rows in crowds[batch.likeness].add(batch, stack_ids):
                builder.add_rows(name, rows)
    for crowd in crowds.values():
        crowd.captures[0].calibration = crowd.calibration()
        crowd.sliced.fit_sums()
        builder.add_sliced(run, crowd.captures, crowd.sliced, crowd.unsliced_tables)
    return [capture for crowd in crowds.values() for capture in crowd.captures]
