"""Hardware event counts per unit of work, and what they say about an even slowdown."""

from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import RUN_UNIT
from kptiprof.analysis.runs.trials import Trials
from kptiprof.analysis.stats.delta import Delta, delta
from kptiprof.tracer.recording import events as names

Key = tuple[str, str]  # an event, and "user", "kernel" or "all"

_MODES = ("user", "kernel")
# A counter that had the PMU for less of the time than this is not scaled up.
_LEAST_COVERAGE = 0.02


class _Misses(NamedTuple):
    name: str
    events: tuple[tuple[str, ...], ...]  # they add up; within each, the best that was counted
    cycles: int  # the most that one usually costs
    mechanisms: tuple[str, ...]  # those that cause more of them, all over the code


_TLB = _Misses("TLB refills", (names.DATA_TLB, names.CODE_TLB), 100, ("pti", "pcid"))
_RETURNS = _Misses(
    "mispredicted returns", (names.RETURNS,), 30, ("srso-safe-ret", "retbleed-unret", "call-depth")
)
_INDIRECT = _Misses(
    "mispredicted indirect branches",
    (names.INDIRECT_BRANCHES,),
    30,
    ("ibrs", "ibrs-user", "eibrs", "bhi-hw", "stibp", "ibpb", "ibpb-entry"),
)
_BRANCHES = _Misses(
    "mispredicted branches", (names.BRANCHES,), 30, _RETURNS.mechanisms + _INDIRECT.mechanisms
)
_WALK_CYCLES = names.DATA_WALK_CYCLES + names.CODE_WALK_CYCLES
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
    coverage: float  # the least share of a run for which it was counted


@dataclass(frozen=True)
class MoreMisses:
    name: str
    count: float | None  # per unit of work; None where their cycles were counted instead
    share: float  # of the extra cycles, at most
    mechanisms: tuple[str, ...]


@dataclass(frozen=True)
class CounterClue:
    """The misses that grew by enough to have taken the extra cycles, the largest first. With
    none, the time grew and the cycles did not."""

    unit: str
    misses: list[MoreMisses]

    @property
    def mechanisms(self) -> frozenset[str]:
        return frozenset(key for each in self.misses for key in each.mechanisms)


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
            EventDelta(
                **vars(self._sum([key])),
                event=key[0],
                mode=key[1],
                coverage=min(counts[key][1] for counts in self._counts.values()),
            )
            for key in self._keys
        ]

    def _sum(self, keys: list[Key], sign: int = 1) -> Delta:
        """With a `sign` of -1, from the new side to the base."""
        trials = self._trials.per_trial(lambda run: sum(self._counts[run][key][0] for key in keys))
        faster, slower = trials[::sign]
        return delta(faster, slower)

    def _of(self, event: str, modes: list[str], sign: int) -> Delta | None:
        keys = [(event, mode) for mode in modes]
        return self._sum(keys, sign) if keys and all(key in self._keys for key in keys) else None

    def explain_slowdown(self, sign: int = 1) -> CounterClue | None:
        """`sign` is -1 where the base side is the slower."""
        needed = (names.CYCLES, names.INSTRUCTIONS)
        modes = [mode for mode in _MODES if all((each, mode) in self._keys for each in needed)]
        cycles, instructions = (self._of(each, modes, sign) for each in needed)
        if not (cycles and instructions and cycles.base and instructions.base):
            return None
        if len(modes) == len(_MODES) and abs(cycles.extra) < _SAME_CYCLES * cycles.base:
            return CounterClue(self.unit, [])
        # More instructions bring their share of cycles and misses, and that is no slowdown.
        more = instructions.new / instructions.base
        extra_cycles = cycles.new - cycles.base * more
        if extra_cycles <= _SAME_CYCLES * cycles.base or not _grew(cycles):
            return None

        def grown(kind: _Misses) -> list[MoreMisses]:
            extra = {}
            for events in kind.events:
                counted = ((e, misses) for e in events if (misses := self._of(e, modes, sign)))
                for event, misses in islice(counted, 1):
                    extra[event] = max(misses.new - misses.base * more, 0.0) * _grew(misses)
            cost = sum(
                n * (1 if event in _WALK_CYCLES else kind.cycles) for event, n in extra.items()
            )
            count = sum(extra.values()) if extra.keys().isdisjoint(_WALK_CYCLES) else None
            found = MoreMisses(kind.name, count, min(cost / extra_cycles, 1.0), kind.mechanisms)
            return [found] * (found.share >= _LEAST_EXPLAINED)

        found = grown(_TLB) + (grown(_RETURNS) + grown(_INDIRECT) or grown(_BRANCHES))
        return CounterClue(self.unit, sorted(found, key=lambda e: -e.share)) if found else None


def _grew(change: Delta) -> bool:
    return change.beyond_noise() > _PROVISIONAL_SHARE * change.base * (change.ci is None)
