"""Scores `diff`, `perf diff` and a plain comparison of syscall latency on the same cases."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks.accuracy.cases import CAUSES, Cause, Kind
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.findings import Finding
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.analysis.stacks.frames import ON_CPU


@dataclass(frozen=True)
class Score:
    kind: str
    planted_pct: int
    measured_pct: float
    right_finding: bool  # the verdict's first has the planted bucket and function
    oversized: bool  # a significant path lies wholly above the loss
    right_bucket: bool
    right_path: bool  # the top one holds the planted function and is significant
    wrong_path: bool  # the top one is significant and holds no planted function
    unexplained: float  # as a share of the measured slowdown
    perf_right: bool | None
    latency_right: bool
    latency_unexplained: float


def compare_folders(base: Path, new: Path) -> Comparison:
    return compare(load_side(base), load_side(new))


def score(folder: Path, kind: Kind, size: int) -> Score:
    base, new = folder / kind.name / "0", folder / kind.name / str(size)
    comparison = compare_folders(base, new)
    ledger = comparison.phases[0]
    causes = [CAUSES[name] for name in kind.shares]
    holds = [
        any(re.search(cause.function, frame) for cause in causes for frame in path.frames)
        and (len(path.frames) == 1 or "compete" not in kind.shares)
        for path in ledger.paths
    ]
    leading = {bucket.name for bucket in ledger.buckets[: len(causes)]}
    symbol = perf_top_symbol(base, new)
    syscall, latency_ns = latency_growth(comparison)
    return Score(
        kind=kind.name,
        planted_pct=size,
        measured_pct=100 * ledger.extra / ledger.base,
        right_finding=any(_is_cause(each, causes[0]) for each in comparison.verdict.findings[:1]),
        oversized=has_oversized_path(ledger),
        right_bucket=leading == {cause.bucket for cause in causes},
        right_path=bool(ledger.paths[0].significant and holds[0]),
        wrong_path=bool(ledger.paths[0].significant and not holds[0]),
        unexplained=unexplained_share(ledger),
        perf_right=symbol and any(re.search(each.perf_symbol, symbol) for each in causes),
        latency_right=any(cause.syscall == syscall for cause in causes),
        latency_unexplained=abs(1 - latency_ns / ledger.extra),
    )


def _is_cause(finding: Finding, cause: Cause) -> bool:
    in_path = any(re.search(cause.function, frame) for frame in finding.frames)
    return finding.bucket == cause.bucket and in_path


def has_oversized_path(ledger: PhaseLedger) -> bool:
    return any(path.ci[0] > ledger.ci[1] for path in ledger.paths if path.significant)


def unexplained_share(ledger: PhaseLedger) -> float:
    return abs(ledger.unexplained.extra / ledger.extra)


def first_on_cpu(ledger: PhaseLedger) -> str:
    return next(bucket.name for bucket in ledger.buckets if bucket.name in ON_CPU)


def perf_top_symbol(base: Path, new: Path) -> str | None:
    """The symbol whose share of the samples grew most."""
    files = [folder / "perf.data" for folder in (base, new)]
    if not all(file.exists() for file in files):
        return None
    command = ["perf", "diff", "-f", "-c", "delta", "--sort", "symbol", *files]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"([-+][\d.]+)%\s+\[.\] (\S+)", text)
    return max(rows, key=lambda row: float(row[0]))[1] if rows else None


def latency_growth(comparison: Comparison) -> tuple[str, float]:
    """The syscall whose time per operation grew most, and the growth of all of them."""
    before, after = map(_latency_per_op, (comparison.base, comparison.new))
    growth = {name: after.get(name, 0.0) - before.get(name, 0.0) for name in before | after}
    return max(growth, key=growth.get), sum(growth.values())


def _latency_per_op(side: Side) -> dict[str, float]:
    ops = sum(record.work[0] for record in side.traced) / len(side.traced)
    return {row.name: (row.total_ns or 0) / ops for row in survey(side).syscalls}
