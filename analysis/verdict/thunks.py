"""Tells whose thunks the samples fell in, where several mitigations have some."""

from collections import Counter

import numpy as np

from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.table import stacks_of


def thunk_shares(slower: Side, faster: Side) -> dict[str, float]:
    """Of the samples that one side has more, by mechanism. The largest first.

    Nodes that did not change have thunks too, and they are on both sides.
    """
    grown = _samples_per_run(slower) - _samples_per_run(faster)
    return {key: count / grown.total() for key, count in grown.most_common() if key}


def _samples_per_run(side: Side) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for record in side.traced:
        samples, table = record.pool.samples, stacks_of(record.recording)
        taken = samples.per_location(np.ones(len(samples.cells)) / len(side.traced))
        chains = table.chains
        leaves = chains.leaves[table.rows(samples.stacks)]
        in_thunk = chains.by_name(frames.is_thunk)[leaves]
        for leaf, count in zip(leaves[in_thunk].tolist(), taken[in_thunk].tolist(), strict=True):
            counts[frames.thunk_owner(chains.names[leaf])] += count
    return counts
