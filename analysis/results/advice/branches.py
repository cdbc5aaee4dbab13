"""Advice for a kernel developer: the indirect calls that could be direct ones."""

from collections.abc import Iterator

from kptiprof.analysis.cluster.names import CLIENT
from kptiprof.analysis.results.advice.model import DirectCall
from kptiprof.analysis.results.advice.setback import Setback
from kptiprof.analysis.results.estimate.likely import THUNK_FACTOR, Range
from kptiprof.analysis.results.indirect_calls import compare_indirect_calls, indirect_calls_in

DIRECT_CALL = "direct-call"
_MOST_SITES = 3


def branch_advice(setback: Setback) -> Iterator[DirectCall]:
    if not (setback.suspects_among(["retpoline"]) and (matrix := setback.phase.matrix)):
        return
    debuginfo = setback.slower.debuginfo
    if setback.sign > 0:
        calls = compare_indirect_calls(setback.phase, debuginfo)
    else:
        calls = indirect_calls_in(setback.accounts, debuginfo)
    # A site that paid as much on the faster side had no part in the loss.
    sites = [
        (row, row.conversion) for row in calls.rows if row.conversion and row.beyond_noise() > 0
    ]
    for site, conversion in sites[:_MOST_SITES]:
        saved = conversion.gain.scaled(matrix.stretch if site.role == CLIENT else 1.0)
        low, high = saved.ci or (saved.extra, saved.extra)
        ends = Range(low * THUNK_FACTOR.low, high * THUNK_FACTOR.high)
        yield DirectCall(
            kind=DIRECT_CALL,
            gain=setback.gain(saved.extra, ends),
            side=setback.slower,
            site=site,
            conversion=conversion,
        )
