"""Phases as `diff --json` and `report --json` give them."""

from typing import Any

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.runs.phases.split import SplitPhase


def describe_phase(
    ledger: PhaseLedger, loss: PhaseLoss, split: SplitPhase | None
) -> dict[str, Any]:
    """The whole run has no `split`."""
    return {
        **vars(ledger),
        "buckets": [vars(b) | {"loss_points": loss.points(b.extra_ns)} for b in ledger.buckets],
        "paths": [vars(p) | {"loss_points": loss.points(p.extra_ns)} for p in ledger.paths],
        "loss": loss,
        "extent": split and dict(zip(("base", "new"), split.extents, strict=True)),
        "no_ledger_because": split and split.obstacle,
    }
