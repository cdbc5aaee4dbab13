"""The time slices that a crowd's nodes share: those of one of them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kptiprof.tracer.capture.crowds.columns import Integers, numbers

# Of a run's figures that are kept for each node.
_MOST_NODE_STEPS = 400_000
_FEWEST_STEPS = 8


@dataclass(frozen=True)
class Grid:
    """By position. The first and the last hold what lies wholly before and after the run."""

    ids: Integers
    starts: Integers
    ends: Integers
    run_ns: int
    slices_per_step: int

    @classmethod
    def of(cls, slices: pa.Table, run_ns: int | None, nodes: int) -> "Grid":
        """From one node's slices, to be used for so many `nodes`."""
        ids, first = np.unique(numbers(slices, "slice"), return_index=True)
        starts, ends = (numbers(slices, edge)[first] for edge in ("start_ns", "end_ns"))
        run_ns = int(ends.max(initial=1)) if run_ns is None else run_ns
        inside = (ends > 0) & (starts < run_ns)
        ids, starts, ends = ids[inside], starts[inside], ends[inside]
        if not len(ids):
            ids, starts, ends = np.array([0]), np.array([0]), np.array([run_ns])
        ids = ids - ids[0] + 1
        before, after = min(starts[0], 0), max(ends[-1], run_ns)
        steps = max(_MOST_NODE_STEPS // nodes, _FEWEST_STEPS)
        return cls(
            ids=np.concatenate([[0], ids, [ids[-1] + 1]]),
            starts=np.concatenate([[before], starts, [after]]),
            ends=np.concatenate([[before], ends, [after]]),
            run_ns=run_ns,
            slices_per_step=-(-len(ids) // steps),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, slices: pa.Table) -> Integers:
        """Where the middle of each lies. The analysis pools whole nodes by the same rule."""
        starts, ends = numbers(slices, "start_ns"), numbers(slices, "end_ns")
        middles = (starts.clip(0, self.run_ns) + ends.clip(0, self.run_ns)) / 2
        found = np.searchsorted(self.ends[1:-2], middles) + 1
        return np.where(ends <= 0, 0, np.where(starts >= self.run_ns, len(self) - 1, found))

    def in_run(self, positions: Integers) -> np.ndarray:
        return (positions > 0) & (positions < len(self) - 1)

    def steps(self, positions: Integers) -> dict[str, Integers]:
        """The `start_ns` and `end_ns` of the few neighbouring slices that each is one of."""
        firsts = positions - (positions - 1) % self.slices_per_step
        lasts = np.minimum(firsts + self.slices_per_step - 1, len(self) - 2)
        return {"start_ns": self.starts[firsts], "end_ns": self.ends[lasts]}
