"""A phase's ledger, with those of the tiers and nodes beneath it."""

from dataclasses import dataclass, field

from kptiprof.analysis.cluster.compare import TierLedger, compare_tiers
from kptiprof.analysis.cluster.spread import Spread, find_spreads
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.runs.phases.split import SplitPhase


@dataclass(frozen=True, kw_only=True)
class PhaseLedger(Ledger):
    loss: PhaseLoss
    split: SplitPhase | None = None  # the whole run has none
    by_tier: TierLedger | None = None
    base_spread: list[Spread] = field(default_factory=list)
    new_spread: list[Spread] = field(default_factory=list)


def nest(ledger: Ledger, loss: PhaseLoss, split: SplitPhase | None) -> PhaseLedger:
    base, new = ledger.matrix.sides if ledger.matrix else ([], [])
    return PhaseLedger(
        **vars(ledger),
        loss=loss,
        split=split,
        by_tier=compare_tiers(ledger.matrix) if ledger.matrix else None,
        base_spread=find_spreads(base, ledger.unit),
        new_spread=find_spreads(new, ledger.unit),
    )
