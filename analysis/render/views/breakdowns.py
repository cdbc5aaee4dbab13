"""The choices of `diff --by`: the table that stands under each ledger."""

from collections.abc import Callable
from dataclasses import dataclass

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.render.blocks import Blocks
from kptiprof.analysis.render.views.call_sites import call_site_change_blocks
from kptiprof.analysis.render.views.functions import function_blocks
from kptiprof.analysis.render.views.indirect_calls import indirect_call_blocks
from kptiprof.analysis.render.views.ledger import path_blocks
from kptiprof.analysis.results.call_sites import compare_call_sites
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.functions import functions_of
from kptiprof.analysis.results.indirect_calls import compare_indirect_calls

BY_PATH, BY_FUNCTION = "path", "function"
BY_CALL_SITE, BY_INDIRECT_CALL = "call-site", "indirect-call"


@dataclass(frozen=True)
class Breakdown:
    blocks: Callable[[Comparison, PhaseLedger, int], Blocks]  # for so many rows
    rows: int = 10  # unless the user says


def _paths(_: Comparison, ledger: PhaseLedger, rows: int) -> Blocks:
    if ledger.buckets and ledger.working_threads != (0, 0):
        yield from path_blocks(ledger, rows, ledger.loss.points)


def _functions(_: Comparison, ledger: PhaseLedger, rows: int) -> Blocks:
    return function_blocks(functions_of(ledger), ledger, rows)


def _call_sites(_: Comparison, ledger: PhaseLedger, rows: int) -> Blocks:
    return call_site_change_blocks(compare_call_sites(ledger), ledger.unit, rows)


def _indirect_calls(comparison: Comparison, ledger: PhaseLedger, rows: int) -> Blocks:
    if ledger.matrix:
        calls = compare_indirect_calls(ledger, comparison.new.debuginfo)
        yield from indirect_call_blocks(calls, ledger.unit, rows)


BREAKDOWNS = {
    BY_PATH: Breakdown(_paths, rows=5),
    BY_FUNCTION: Breakdown(_functions),
    BY_CALL_SITE: Breakdown(_call_sites),
    BY_INDIRECT_CALL: Breakdown(_indirect_calls),
}
