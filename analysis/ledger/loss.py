"""A phase's loss of throughput, as measured and as its ledger predicts it."""

from dataclasses import dataclass

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.stats.change import Interval


@dataclass(frozen=True, kw_only=True)
class PhaseLoss:
    """Percentages of the base throughput. A gain is a negative loss."""

    measured_pct: float
    measured_ci_pct: Interval | None
    predicted_pct: float | None = None
    predicted_ci_pct: Interval | None = None
    independent: bool = False  # measured in plain runs, so not from the ledger's own runs
    points_per_ns: float | None = None  # turns a part of the ledger into percentage points
    largest_bucket: str | None = None
    crossings_per_second: float | None = None  # in each working thread, at the new side's pace

    def points(self, extra_ns: float) -> float | None:
        return None if self.points_per_ns is None else extra_ns * self.points_per_ns


def loss_pct(base_ns: float, extra_ns: float) -> float | None:
    """None for a saving of more than all the time there was."""
    return 100 * extra_ns / (base_ns + extra_ns) if base_ns + extra_ns > 0 else None


def _interval(base_ns: float, extra_ns: Interval | None) -> Interval | None:
    if extra_ns is None:
        return None
    low, high = (loss_pct(base_ns, end) for end in extra_ns)
    return None if low is None or high is None else (low, high)


def phase_loss(ledger: PhaseLedger, matrix: Matrix | None, has_plain_runs: bool) -> PhaseLoss:
    """The prediction adds the traced runs' buckets to the base side's measured time."""
    base_ns = ledger.base_ns
    measured = loss_pct(base_ns, ledger.extra_ns) or 0.0
    measured_ci = _interval(base_ns, ledger.ci_ns)
    traced = matrix.compare(lambda account: account.total_ns) if matrix else None
    if traced is None or base_ns + traced.extra <= 0:
        return PhaseLoss(measured_pct=measured, measured_ci_pct=measured_ci)
    sign = -1 if ledger.extra_ns < 0 else 1
    moved = [b for b in ledger.buckets if b.extra_ns * sign > 0 and b.significant is not False]
    largest = max(moved, key=lambda bucket: bucket.extra_ns * sign, default=None)
    rate = ledger.crossing.crossings_per_second if ledger.crossing else None
    return PhaseLoss(
        measured_pct=measured,
        measured_ci_pct=measured_ci,
        predicted_pct=loss_pct(base_ns, traced.extra),
        predicted_ci_pct=_interval(base_ns, traced.ci),
        independent=has_plain_runs,
        points_per_ns=100 / (base_ns + traced.extra),
        largest_bucket=largest.name if largest and ledger.significant is not False else None,
        crossings_per_second=rate and rate * base_ns / ledger.new_ns,
    )
