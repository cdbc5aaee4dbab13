"""The benchmark's own figures on two sides, from plain runs wherever there are some."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.runs.drift import cpu_share, drift_of
from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.runs.trials import Trials, by_boot
from kptiprof.analysis.stats.change import Change, compare_samples
from kptiprof.analysis.stats.delta import Interval
from kptiprof.analysis.stats.gate import Figure
from kptiprof.analysis.stats.welch import ALPHA

WALL_TIME = "wall time"


@dataclass(frozen=True, kw_only=True)
class Throughput(Change):
    name: str
    unit: str
    higher_is_better: bool
    headline: bool = True
    phase: str | None = None
    trial: str = "run"  # or "boot", where each side has several
    base_values: list[float] = field(default_factory=list)  # one for each trial
    new_values: list[float] = field(default_factory=list)
    tested: tuple[Sequence[float], Sequence[float]] = ((), ())  # the same, less any shared drift
    # How much slower the machine itself was, where that alone can explain the change.
    drift_pct: float | None = None

    @property
    def loss_pct(self) -> float:
        """Positive when it got worse."""
        return (self.change_pct or 0.0) * (-1 if self.higher_is_better else 1)

    @property
    def loss_ci_pct(self) -> Interval | None:
        ci = self.ci_pct
        return ci and (0 - ci[1], 0 - ci[0]) if self.higher_is_better else ci

    @property
    def figure(self) -> Figure:
        return Figure(self.name, self, self.higher_is_better)


def metrics_of(record: RunRecord) -> dict[str, Metric]:
    """By name. A command that runs a benchmark twice has `write` and `write (2)`."""
    metrics: dict[str, Metric] = {}
    seen: Counter[str] = Counter()
    phases: Counter[str | None] = Counter()
    for result in record.results:
        phases.update({metric.phase for metric in result.metrics})
        for metric in result.metrics:
            seen[metric.name] += 1
            if metric.phase and phases[metric.phase] > 1:
                metric = replace(metric, phase=f"{metric.phase} ({phases[metric.phase]})")
            metrics[metric.name + (f" ({seen[metric.name]})" * (seen[metric.name] > 1))] = metric
    return metrics


def figures_of(record: RunRecord) -> dict[str, Metric]:
    """The metrics, then the wall time."""
    figures = metrics_of(record)
    if record.run.wall_s is not None:
        wall = Metric(WALL_TIME, record.run.wall_s, "s", higher_is_better=False, headline=False)
        figures.setdefault(WALL_TIME, wall)
    return figures


def only_watched(base: Side, new: Side) -> bool:
    """With --pid or --duration, the wall time is only how long the recorder looked."""
    return bool(base.traced and new.traced) and not any(base.commands + new.commands)


def timing_runs(base: Side, new: Side) -> tuple[list[RunRecord], list[RunRecord]]:
    """Like with like: plain runs, else traced ones, and a mix only where nothing else exists."""
    if base.plain and new.plain:
        return base.plain, new.plain
    return base.traced or base.usable, new.traced or new.usable


def compare_throughput(base: Side, new: Side) -> tuple[list[Throughput], list[str]]:
    """The figures that both sides have, and the names of those that only one has."""
    trials = Trials(*timing_runs(base, new), lambda record: record)
    figures = {record: figures_of(record) for record in trials.everyone}
    known = [{n: each for run in side for n, each in figures[run].items()} for side in trials.sides]
    shared = [
        name
        for name, metric in known[0].items()
        if name in known[1] and metric.unit == known[1][name].unit
    ]
    has_headline = any(known[0][name].headline for name in shared)

    def values_of(run: RunRecord) -> list[float | None]:
        return [figures[run][name].value if name in figures[run] else None for name in shared]

    measured, tested = trials.as_measured(values_of), trials.per_trial(values_of)
    drift, rows = drift_of(base, new), []
    for at, name in enumerate(shared):
        before, after = (side[np.isfinite(side[:, at]), at].tolist() for side in measured)
        series = [side[np.isfinite(side[:, at]), at].tolist() for side in tested]
        series = series if all(series) else [before, after]
        metric = known[0][name]
        row = Throughput(
            **vars(compare_samples(*series)),
            name=name,
            unit=metric.unit,
            higher_is_better=metric.higher_is_better,
            headline=metric.headline or not has_headline,
            phase=metric.phase,
            trial="boot" if by_boot(*trials.sides) else "run",
            base_values=before,
            new_values=after,
            tested=(series[0], series[1]),
        )
        rows.append(_allowing_for(row, drift.extra, cpu_share(base)) if drift else row)
    unmatched = [name for name in {**known[0], **known[1]} if name not in (*shared, WALL_TIME)]
    return rows, unmatched


def _allowing_for(row: Throughput, drift: float, cpu_share: float) -> Throughput:
    """Its interval also holds the change as it would be at the base side's speed."""
    factor = (1 + drift * cpu_share) ** (1 if row.higher_is_better else -1)
    level = compare_samples(row.tested[0], [value * factor for value in row.tested[1]])
    wide = replace(
        row,
        ci=_hull(row.ci, level.ci),
        ci_pct=_hull(row.ci_pct, level.ci_pct),
        ci_pct_of_average=_hull(row.ci_pct_of_average, level.ci_pct_of_average),
        without_outliers=row.without_outliers if level.significant else None,
    )
    if row.significant and not wide.significant:
        return replace(wide, p_welch=max(level.p_welch or 0.0, ALPHA), drift_pct=100 * drift)
    return wide


def _hull(one: Interval | None, other: Interval | None) -> Interval | None:
    return (min(one[0], other[0]), max(one[1], other[1])) if one and other else one


def headlines(rows: Iterable[Throughput]) -> list[Throughput]:
    """Without a rate of operations that only repeats one of bytes."""
    figures = [row for row in rows if row.headline]
    twins = {f"{row.name} iops" for row in figures}
    return [row for row in figures if row.name not in twins]


def lost_headlines(base: Side, new: Side, compared: Iterable[Throughput]) -> list[str]:
    """The base side's main figures that have nothing to be compared with."""
    known = {row.name for row in compared}
    metrics = (each for record in timing_runs(base, new)[0] for each in metrics_of(record).items())
    return list(dict.fromkeys(n for n, each in metrics if each.headline and n not in known))
