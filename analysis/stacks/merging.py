"""Merges the light callees of traced recordings, by the time that one phase spent in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kptiprof.analysis.stacks.chains import Positions
from kptiprof.analysis.stacks.index import StackIndex
from kptiprof.analysis.stacks.pruning import prune
from kptiprof.analysis.stats.welch import Floats

_Weighted = tuple[Positions, Floats]


class Use(NamedTuple):
    """The stacks of one run's samples and of its waits, with their weights."""

    stacks: StackIndex
    sampled: _Weighted
    waiting: _Weighted


class StandIns(NamedTuple):
    """For each row of a table of stacks, the id of the stack that stands for it."""

    sampled: Positions
    waiting: Positions
    merged: int


def merge_light_callees(uses: Sequence[Use]) -> dict[StackIndex, StandIns]:
    """On-CPU time and waiting each count as a whole, since each can be drawn alone."""
    on_cpu = {use.stacks: np.zeros(len(use.stacks.table) + 1) for use in uses}
    waiting = {index: shares.copy() for index, shares in on_cpu.items()}
    for use in uses:
        for shares, (stacks, weights) in ((on_cpu, use.sampled), (waiting, use.waiting)):
            own, total = shares[use.stacks], weights.sum() * len(uses)
            own += np.bincount(use.stacks.table.rows(stacks), weights, len(own)) / (total or 1.0)
    wait_rows = {index: np.flatnonzero(shares) for index, shares in waiting.items()}
    pruned = prune(
        [index.table.call_paths for index in on_cpu]
        + [index.waiting_paths(rows) for index, rows in wait_rows.items()],
        [*on_cpu.values(), *(waiting[index][rows] for index, rows in wait_rows.items())],
    )
    stand_ins = {}
    for index, samples, waits in zip(on_cpu, pruned, pruned[len(on_cpu) :], strict=False):
        sampled = index.merge_sampled(samples, on_cpu[index] > 0)
        waited = index.merge_waiting(waits, wait_rows[index])
        stand_ins[index] = StandIns(sampled, waited, int(((sampled < 0) | (waited < 0)).sum()))
    return stand_ins
