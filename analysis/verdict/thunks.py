"""Tells whose thunks the samples fell in, where several mitigations have some."""

from collections import Counter

import numpy as np

from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.table import stacks_of


def thunk_shares(side: Side) -> dict[str, float]:
    """By mechanism, on all the nodes. The largest first."""
    counts: Counter[str | None] = Counter()
    for record in side.traced:
        samples, table = record.pool.samples, stacks_of(record.recording)
        taken = samples.per_location(np.ones(len(samples.cells)))
        for stack, count in zip(samples.stacks.tolist(), taken.tolist(), strict=True):
            if (names := table[stack]) and frames.is_thunk(names[-1]):
                counts[frames.thunk_owner(names[-1])] += count
    return {key: count / counts.total() for key, count in counts.most_common() if key}
