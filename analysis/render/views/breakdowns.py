"""The choices of `diff --by`: the table that stands under each ledger."""

from collections.abc import Callable
from dataclasses import dataclass

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.render.blocks import Blocks
from kptiprof.analysis.render.views.functions import function_blocks
from kptiprof.analysis.render.views.ledger import path_blocks
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.functions import functions_of

BY_PATH, BY_FUNCTION = "path", "function"


@dataclass(frozen=True)
class Breakdown:
    blocks: Callable[[Comparison, PhaseLedger, int], Blocks]  # for so many rows
    rows: int = 10  # unless the user says


def _paths(_: Comparison, ledger: PhaseLedger, rows: int) -> Blocks:
    if ledger.buckets and ledger.working_threads != (0, 0):
        yield from path_blocks(ledger, rows, ledger.loss.points)


def _functions(_: Comparison, ledger: PhaseLedger, rows: int) -> Blocks:
    return function_blocks(functions_of(ledger), ledger, rows)


BREAKDOWNS = {
    BY_PATH: Breakdown(_paths, rows=5),
    BY_FUNCTION: Breakdown(_functions),
}
