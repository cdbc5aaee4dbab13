"""A phase's loss of throughput, as measured and as its ledger predicts it."""

import math
from dataclasses import dataclass, replace

from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stats.delta import Delta, Interval

# Traced runs that take this many times as long as the plain ones say nothing of those.
_UNLIKE = 2.5


@dataclass(frozen=True, kw_only=True)
class PhaseLoss:
    """Percentages of the base throughput. A gain is a negative loss."""

    measured_pct: float
    measured_ci_pct: Interval | None
    predicted_pct: float | None = None
    predicted_ci_pct: Interval | None = None
    independent: bool = False  # measured in plain runs, so not from the ledger's own runs
    points_per_ns: float | None = None  # turns a part of the ledger into its share of the loss
    largest_bucket: str | None = None
    crossings_per_second: float | None = None  # in each working thread, at the new side's pace

    def points(self, extra_ns: float) -> float | None:
        return None if self.points_per_ns is None else extra_ns * self.points_per_ns


def _as_loss(base_ns: float, change: Delta) -> tuple[float | None, Interval | None]:
    """None for a saving of more than all the time there was."""
    middle, low, high = (
        100 * ns / (base_ns + ns) if base_ns + ns > 0 else None
        for ns in (change.extra, *(change.ci or (math.nan, math.nan)))
    )
    return middle, None if low is None or high is None else (low, high)


def phase_loss(ledger: Ledger, rate: Throughput | None, has_plain_runs: bool) -> PhaseLoss:
    """The prediction adds the traced runs' buckets to the base side's measured time.

    Where the benchmark gives the phase's `rate`, the measured loss is that figure's.
    """
    measured, ci = _as_loss(ledger.base, ledger)
    if rate:
        measured, ci = rate.loss_pct, rate.loss_ci_pct
    loss = PhaseLoss(
        measured_pct=measured or 0.0,
        measured_ci_pct=ci,
        independent=has_plain_runs and bool(ledger.traced),
    )
    if ledger.traced is None or ledger.base + ledger.traced.extra <= 0:
        return loss
    predicted, predicted_ci = _as_loss(ledger.base, ledger.traced)
    if ledger.traced.base > _UNLIKE * ledger.base:
        predicted = predicted_ci = None
    sign = -1 if ledger.extra < 0 else 1
    causes = frames.ON_CPU if ledger.waiting_follows_cpu(sign) else frames.BUCKETS
    largest = max(ledger.buckets, key=lambda each: (each.name in causes, each.beyond_noise(sign)))
    stands_out = largest.beyond_noise(sign) > 0 and ledger.significant is not False
    crossings = ledger.crossing.crossings_per_second if ledger.crossing else None
    return replace(
        loss,
        predicted_pct=predicted,
        predicted_ci_pct=predicted_ci,
        points_per_ns=100 / (ledger.base + ledger.traced.extra),
        largest_bucket=largest.name if stands_out else None,
        crossings_per_second=crossings and crossings * ledger.base / ledger.new,
    )
