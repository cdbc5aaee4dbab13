"""Hardware event counts per unit of work, and what they say about an even slowdown."""

from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import RUN_UNIT
from kptiprof.analysis.runs.trials import Trials
from kptiprof.analysis.stats.delta import Delta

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
class EventDelta(Delta):
    event: str
    mode: str


@dataclass(frozen=True)
class CounterClue:
    """The misses that grew by enough to have taken the extra cycles, each with how many more per
    `unit`. With none, the time grew and the cycles did not."""

    unit: str
    misses: dict[str, float]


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


class EventDeltas:
    def __init__(self, base: list[RunRecord], new: list[RunRecord], unit: str) -> None:
        self.unit = unit
        self._counts = {record: _scaled(record, unit) for record in base + new}
        self._keys = _in_every_run(list(self._counts.values())) if base and new else []
        self._trials = Trials(base, new, lambda record: record)
        self.rows = [
            EventDelta(**vars(self._sum([key])), event=key[0], mode=key[1]) for key in self._keys
        ]

    def _sum(self, keys: list[Key]) -> Delta:
        return self._trials.compare(lambda run: sum(self._counts[run][key][0] for key in keys))

    def _of(self, events: tuple[str, ...], modes: list[str]) -> Delta | None:
        keys = [key for key in self._keys if key[0] in events and key[1] in modes]
        return self._sum(keys) if keys else None

    def explain_slowdown(self) -> CounterClue | None:
        needed = ("cycles", "instructions")
        modes = [mode for mode in _MODES if all((each, mode) in self._keys for each in needed)]
        cycles, instructions = (self._of((each,), modes) for each in needed)
        if not (cycles and instructions and cycles.base and instructions.base):
            return None
        if len(modes) == len(_MODES) and abs(cycles.extra) < _SAME_CYCLES * cycles.base:
            return CounterClue(self.unit, {})
        # More instructions bring their share of cycles and misses, and that is no slowdown.
        more = instructions.new / instructions.base
        extra_cycles = cycles.new - cycles.base * more
        if extra_cycles <= _SAME_CYCLES * cycles.base or not _grew(cycles):
            return None
        found = {}
        for name, events, cost in _MISSES:
            misses = self._of(events, modes)
            extra = misses.new - misses.base * more if misses and _grew(misses) else 0.0
            if extra * cost >= _LEAST_EXPLAINED * extra_cycles:
                found[name] = extra
        return CounterClue(self.unit, found) if found else None


def _grew(change: Delta) -> bool:
    return change.beyond_noise() > _PROVISIONAL_SHARE * change.base * (change.ci is None)
