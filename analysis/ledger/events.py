"""Hardware event counts per unit of work, and what they say about an even slowdown."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from kptiprof.analysis.ledger.matrix import Estimate, estimate, trial_means
from kptiprof.analysis.render.formats.export import Cell, ExportTable
from kptiprof.analysis.runs.sides import RunRecord, by_boot, trials
from kptiprof.analysis.runs.spans import RUN_UNIT
from kptiprof.analysis.text import listed, number

Key = tuple[str, str]  # an event, and "user" or "kernel"
_MODES = ("user", "kernel")
# A counter that had the PMU for less of the time than this is not scaled up.
_LEAST_COVERAGE = 0.02
# What each kind of miss is called, its events, and the most cycles that one usually costs.
_MISSES = (
    ("TLB refills", ("dTLB-load-misses", "iTLB-load-misses"), 100),
    ("mispredicted branches", ("branch-misses",), 30),
)
_LEAST_EXPLAINED = 0.3
# With one run a side, a smaller change than this is as likely to be noise.
_PROVISIONAL_SHARE = 0.05
_SAME_CYCLES = 0.02


@dataclass(frozen=True, kw_only=True)
class EventCount:
    """Per unit of work, in all the workload's threads. `coverage` is the time it was counted."""

    event: str
    mode: str
    count: float
    coverage: float


@dataclass(frozen=True, kw_only=True)
class EventChange(Estimate):
    event: str
    mode: str


def _scaled(record: RunRecord, unit: str) -> dict[Key, tuple[float, float]]:
    """Counters take turns on the PMU, so each is scaled from its turns to the whole run."""
    work = record.work[0] if record.work and unit != RUN_UNIT else 1.0
    rows = record.recording.rows_of_run("event_counts", record.index).to_pylist()
    return {
        (row["event"], row["mode"]): (row["count"] / coverage / work, coverage)
        for row in rows
        if (coverage := min(row["running_ns"] / max(row["enabled_ns"], 1), 1.0)) >= _LEAST_COVERAGE
    }


def _in_every_run(runs: list[dict[Key, tuple[float, float]]]) -> list[Key]:
    return [key for key in next(iter(runs), ()) if all(key in run for run in runs)]


def event_counts(records: list[RunRecord], unit: str) -> list[EventCount]:
    runs = [_scaled(record, unit) for record in records]
    return [
        EventCount(
            event=key[0],
            mode=key[1],
            count=fmean(run[key][0] for run in runs),
            coverage=fmean(run[key][1] for run in runs),
        )
        for key in _in_every_run(runs)
    ]


class EventChanges:
    def __init__(self, base: list[RunRecord], new: list[RunRecord], unit: str) -> None:
        self.unit = unit
        sides = [[_scaled(record, unit) for record in side] for side in (base, new)]
        self._keys = _in_every_run(sides[0] + sides[1]) if all(sides) else []
        self._trials = [
            trial_means(
                np.array([[run[key][0] for key in self._keys] for run in runs]),
                trials(records, by_boot(base, new)),
            )
            for runs, records in zip(sides, (base, new), strict=True)
            if self._keys
        ]
        self.rows = [
            EventChange(event=key[0], mode=key[1], **vars(self._change([key])))
            for key in self._keys
        ]

    def _change(self, keys: list[Key]) -> Estimate:
        columns = [self._keys.index(key) for key in keys]
        return estimate(*(side[:, columns].sum(axis=1) for side in self._trials))

    def _of(self, events: tuple[str, ...], modes: list[str]) -> Estimate | None:
        keys = [key for key in self._keys if key[0] in events and key[1] in modes]
        return self._change(keys) if keys else None

    def explain_slowdown(self) -> str:
        """Names the misses that grew by enough to have taken the extra cycles."""
        needed = ("cycles", "instructions")
        modes = [mode for mode in _MODES if all((each, mode) in self._keys for each in needed)]
        cycles, instructions = (self._of((each,), modes) for each in needed)
        if not (cycles and instructions and cycles.base and instructions.base):
            return ""
        if len(modes) == len(_MODES) and abs(cycles.extra) < _SAME_CYCLES * cycles.base:
            return "The cycle count did not change, which points to a lower clock or stolen time."
        # More instructions bring their share of cycles and misses, and that is no slowdown.
        more = instructions.new / instructions.base
        extra_cycles = cycles.new - cycles.base * more
        if extra_cycles <= _SAME_CYCLES * cycles.base or not _grew(cycles):
            return ""
        found = []
        for name, events, cost in _MISSES:
            misses = self._of(events, modes)
            extra = misses.new - misses.base * more if misses and _grew(misses) else 0.0
            if extra * cost >= _LEAST_EXPLAINED * extra_cycles:
                found.append(f"{name} ({number(extra)} more per {self.unit})")
        return f"Hardware counters point to {listed(found)}." if found else ""

    def tables(self) -> list[ExportTable]:
        columns = ["event", "mode", "unit", "base", "new", "extra", "ci_low", "ci_high"]
        rows: list[list[Cell]] = [
            [r.event, r.mode, self.unit, r.base, r.new, r.extra, *(r.ci or (None, None))]
            for r in self.rows
        ]
        return [ExportTable("event_counts", columns, rows)] if rows else []


def _grew(change: Estimate) -> bool:
    if change.significant is None:
        return change.extra > _PROVISIONAL_SHARE * change.base
    return change.significant and change.extra > 0
