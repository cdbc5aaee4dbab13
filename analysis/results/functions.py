"""The flat table of functions, for a phase with its servers or for imported profiles."""

from dataclasses import replace

import numpy as np

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.builds import Builds
from kptiprof.analysis.ledger.functions import (
    FunctionTable,
    Grid,
    compare_functions,
    functions_in,
)
from kptiprof.analysis.ledger.profiles import Weights, weight_of_a_sample
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.delta import Delta, deltas
from kptiprof.analysis.stats.welch import Floats
from kptiprof.analysis.verdict.servers import worth_of


def functions_of(phase: PhaseLedger) -> FunctionTable:
    """A server's time counts for what it adds to the workload's, as in the verdict."""
    own = functions_in(phase.matrix) if phase.matrix else FunctionTable([], [])
    for server in phase.servers:
        if server.matrix and not server.rpc:
            table, worth = functions_in(server.matrix), worth_of(phase, server, frames.KERNEL)
            own.rows.extend(replace(row.scaled(worth), role=server.role) for row in table.rows)
            own.moves.extend(replace(m, ns=m.ns * worth, role=server.role) for m in table.moves)
    return own.in_order()


def profile_functions(base: Weights, new: Weights) -> FunctionTable:
    entries, each_sample = sorted({*base.entries, *new.entries}), weight_of_a_sample(base, new)
    grid = Grid(entries, base.matrix(entries), new.matrix(entries))
    builds = Builds(base.side.runs, new.side.runs)

    def compare(before: Floats, after: Floats) -> list[Delta]:
        floor = each_sample * np.vstack([before, after]).mean(axis=0)
        return deltas(before, after, floor, among=len(floor))

    matching = builds.match(base.means, new.means, each_sample)
    return compare_functions(grid, grid, builds, matching, compare, each_sample)
