"""A phase's ledger, with those of the tiers and nodes beneath it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from kptiprof.analysis.cluster.capacity import Capacity, find_capacity
from kptiprof.analysis.cluster.compare import TierLedger, compare_tiers
from kptiprof.analysis.cluster.servers import ServerLedger, compare_servers
from kptiprof.analysis.cluster.spread import Spread, find_spreads
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.runs.phases.split import SplitPhase


@dataclass(frozen=True, kw_only=True)
class PhaseLedger(Ledger):
    loss: PhaseLoss
    split: SplitPhase | None = None  # the whole run has none
    by_tier: TierLedger | None = None
    capacity: Capacity | None = None
    base_spread: list[Spread] = field(default_factory=list)
    new_spread: list[Spread] = field(default_factory=list)

    @cached_property
    def servers(self) -> list[ServerLedger]:
        return compare_servers(self.by_tier.accounts) if self.by_tier else []


def nest(ledger: Ledger, loss: PhaseLoss, split: SplitPhase | None) -> PhaseLedger:
    base, new = ledger.matrix.sides if ledger.matrix else ([], [])
    tiers = compare_tiers(ledger.matrix) if ledger.matrix else None
    capacity = find_capacity(ledger, tiers) if tiers and loss.independent else None
    if capacity and capacity.has_servers:
        loss = _through_queues(loss, capacity)
    return PhaseLedger(
        **vars(ledger),
        loss=loss,
        split=split,
        by_tier=tiers,
        capacity=capacity,
        base_spread=find_spreads(base, ledger.unit),
        new_spread=find_spreads(new, ledger.unit),
    )


def _through_queues(loss: PhaseLoss, capacity: Capacity) -> PhaseLoss:
    """Tracing lengthens a busy server's queue, so the traced runs' waits predict nothing there."""
    if capacity.obstacle and not capacity.bottleneck:
        return loss
    return replace(
        loss, predicted_pct=capacity.predicted_pct, predicted_ci_pct=capacity.predicted_ci_pct
    )
