"""Scores `diff` and `perf diff` on one case."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.accuracy import peers
from benchmarks.accuracy.cases import Cause
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.render.views.diff import verdict_ledgers
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.runs.sides import load_side

COLUMNS = ("Right first finding", "Wrong one", "Path above the loss", "Median unexplained")
COLUMNS += ("Worst", "`perf diff` right")


@dataclass(frozen=True)
class Score:
    workload: str
    cause: str
    size_pct: float  # as planted, or for a real mitigation as measured
    measured_pct: float
    first: str  # the first finding's bucket and last frame
    is_right: bool  # it has the cause's bucket and function
    named: list[str]
    oversized: bool  # a significant path lies wholly above the loss
    unexplained: float  # as a share of the measured loss
    perf_symbol: str
    perf_right: bool


def compare_folders(base: Path, new: Path) -> Comparison:
    return compare(load_side(base), load_side(new))


def score(
    base: Path, new: Path, cause: Cause, labels: tuple[str, str], size_pct: float = 0
) -> Score:
    """The ledger is the one that `diff` shows."""
    comparison = compare_folders(base, new)
    ledger, verdict = verdict_ledgers(comparison)[0], comparison.verdict
    first = verdict.findings[0] if verdict.findings and verdict.sign > 0 else None
    measured_pct, symbol = 100 * ledger.extra / ledger.base, peers.top_symbol(base, new)
    return Score(
        *labels,
        size_pct or measured_pct,
        measured_pct,
        first=f"{first.bucket} {first.frames[-1]}" if first else "",
        is_right=bool(
            first
            and first.bucket == cause.bucket
            and any(re.search(cause.function, f) for f in first.frames)
        ),
        named=verdict.mitigations,
        oversized=has_oversized_path(ledger),
        unexplained=abs(ledger.unexplained.extra / ledger.extra),
        perf_symbol=symbol,
        perf_right=bool(re.search(cause.perf_symbol, symbol)),
    )


def has_oversized_path(ledger: Ledger) -> bool:
    return any(
        path.ci[0] > ledger.ci[1] for path in ledger.paths if path.significant and path.extra > 0
    )


def summary(scores: list[Score]) -> list[str]:
    """A cell for each of COLUMNS."""
    right, unexplained = sum(each.is_right for each in scores), [s.unexplained for s in scores]
    return [
        f"{right}/{len(scores)}",
        str(sum(bool(each.first) for each in scores) - right),
        str(sum(each.oversized for each in scores)),
        f"{median(unexplained):.1%}",
        f"{max(unexplained):.0%}",
        f"{sum(each.perf_right for each in scores)}/{len(scores)}",
    ]
