"""What a comparison says was lost, in the form that each kind of advice starts from."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.results.advice.model import Gain
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.estimate.likely import Range
from kptiprof.analysis.runs.differences import confounders
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stats.delta import contrast
from kptiprof.analysis.verdict.cause import Cause, Reason
from kptiprof.analysis.verdict.model import Answer, Verdict

# With these, the suspects together took the time, although no one of them is named.
_SHARED = (Reason.EACH_IN_ITS_PLACE, Reason.SAME_PLACE, Reason.SLOWER_TIER, Reason.LAGGING_NODES)
# With these, they took a part of it.
_PARTLY = (Reason.CONFOUNDED, Reason.SMALLER_PART)
# The boot that follows the advice is not one of those measured: of the gain, and of the time.
_NEXT_BOOT, _NEXT_BOOT_PCT = 0.02, 0.1


@dataclass(frozen=True)
class Setback:
    verdict: Verdict
    cause: Cause
    slower: Side
    faster: Side
    phase: PhaseLedger

    @property
    def sign(self) -> int:
        return self.verdict.sign

    @property
    def accounts(self) -> Sequence[WorkloadAccount]:
        """The slower side's."""
        return self.phase.matrix.sides[self.sign > 0] if self.phase.matrix else ()

    @property
    def is_all_theirs(self) -> bool:
        """Whether the mitigations that differ took all that was lost."""
        is_theirs = self.cause.is_named or self.cause.reason in _SHARED
        return is_theirs and not confounders(self.verdict.changes)

    @property
    def measured(self) -> Gain | None:
        """What the benchmark's own figure would win by going back to the faster side."""
        if self.verdict.answer is not Answer.CHANGED:
            return None
        figure = self.verdict.figures[0]
        power = self.sign * (1 if figure.higher_is_better else -1)

        def saved_pct(change_pct: float) -> float:
            return float(100 * (1 - max(1 + change_pct / 100, 1e-9) ** power))

        pct = saved_pct(figure.change_pct or 0.0)
        if figure.ci_pct is None:
            return Gain(pct, None, is_measured=True)
        low, high = sorted(map(saved_pct, figure.ci_pct))
        margin = _NEXT_BOOT * min(pct, 100 - pct) + _NEXT_BOOT_PCT
        return Gain.within(pct, Range(low - margin, high + margin), is_measured=True)

    def gain(self, ns: float, ends: Range, on_servers: bool = False) -> Gain:
        """From time per unit of work. The traced and the plain runs may differ in theirs.

        What a server adds to that time is worked out for the plain runs.
        """
        totals = (self.phase, self.phase.traced or self.phase)
        plain_ns, traced_ns = (each.new if self.sign > 0 else each.base for each in totals)
        shortest, longest = sorted((plain_ns, traced_ns))
        shares = Range(100 * ends.low / longest, 100 * ends.high / shortest)
        gain = Gain.within(100 * ns / (plain_ns if on_servers else traced_ns), shares)
        return Gain(gain.pct, None) if self.phase.provisional else gain

    def mean(self, ns_in: Callable[[WorkloadAccount], float]) -> tuple[float, Range]:
        """Over the slower side's runs, with its 95% interval, and the queueing that it causes."""
        assert self.phase.matrix
        trials = self.phase.matrix.as_measured(ns_in)[self.sign > 0] * self.phase.matrix.stretch
        mean = contrast([np.asarray(trials)], [1.0])
        return mean.extra, Range(*(mean.ci or (mean.extra, mean.extra)))

    def suspects_among(self, keys: Collection[str]) -> bool:
        return not set(self.cause.suspects).isdisjoint(keys)


def find_setback(comparison: Comparison) -> Setback | None:
    verdict, phase = comparison.verdict, comparison.leading_phase
    cause = verdict.cause
    if not (cause and phase and (cause.is_named or cause.reason in (*_SHARED, *_PARTLY))):
        return None
    if any(verdict.silent.values()):
        return None
    faster, slower = (comparison.base, comparison.new)[:: verdict.sign]
    return Setback(verdict, cause, slower, faster, phase)
