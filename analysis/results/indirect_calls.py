"""The call sites that pay for the thunks, and what converting one would win."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.cluster.thunk_sites import (
    CALL,
    JUMP,
    RETURN,
    WORKING,
    ThunkSite,
    thunk_sites,
)
from kptiprof.analysis.ledger.account import ThreadGroup
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.trials import Trials, by_boot, trial_means
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.source_lines import DebugInfo, Place, SourceLine
from kptiprof.analysis.stats.delta import Delta, deltas, mean_of

STATIC_CALL = "static call"
CLIENT_HELPERS, OTHER_THREADS = "client-helpers", "other"
# The targets that a conversion names must take this much of the site's time.
_DOMINANT = 0.85
_MOST_GUARDS = 3
_FEWEST_SAMPLES = 20
_FIRST_WITH_STATIC_CALLS = (5, 10)


@dataclass(frozen=True)
class Target:
    name: str
    module: str
    share: float


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """`gain` is the site's time in thunks on the way to these `targets`, as its `extra`."""

    form: str  # INDIRECT_CALL_n, or STATIC_CALL
    targets: list[str]
    gain: Delta
    gain_pct: Delta | None  # of the workload's time, if there is one
    role_cpu_pct: float  # of the CPU time of the threads that have the site's role


@dataclass(frozen=True, kw_only=True)
class IndirectCall(Delta):
    """Its time in thunks, in the ledger's terms. For one side, `extra` is all of that time.

    The `caller` of a return is the function returned to, and its target the one that returns.
    """

    kind: str  # CALL or RETURN
    role: str
    caller: str
    module: str
    is_tail_call: bool  # in `caller`, or in a function that it jumps to
    offset: int | None  # of the return address
    source: SourceLine | None
    samples: float  # behind `targets`
    targets: list[Target]  # the largest first
    conversion: Conversion | None
    has_static_calls: bool  # its kernel has


@dataclass(frozen=True)
class IndirectCalls:
    rows: list[IndirectCall] = field(default_factory=list)  # the largest `extra` first
    lacks_sites: bool = False  # some recording names only the callers
    other_builds: list[str] = field(default_factory=list)  # modules whose debug files do not fit
    was_given_debuginfo: bool = False

    def of_kind(self, kind: str) -> list[IndirectCall]:
        return [row for row in self.rows if row.kind == kind]


class _Key(NamedTuple):
    role: str
    kind: str
    module: str
    symbol: str
    offset: int


@dataclass
class _Run:
    record: RunRecord
    unit_ns: float | None
    role_cpu_ns: dict[str, float]
    # Each part of a site's time: where and to what, its nanoseconds, and its samples.
    parts: list[tuple[str, ThunkSite, float, float]]
    by_key: dict[_Key, list[tuple[ThunkSite, float, float]]] = field(default_factory=dict)

    def ns(self, key: _Key, targets: Sequence[str] | None = None) -> float:
        own = self.by_key.get(key, ())
        return sum(ns for site, ns, _ in own if targets is None or site.target in targets)

    def variance(self, key: _Key, targets: Sequence[str] | None = None) -> float:
        """That of a count of samples."""
        own = (
            each
            for each in self.by_key.get(key, ())
            if targets is None or each[0].target in targets
        )
        return sum(ns**2 / samples for _, ns, samples in own)


# The tables, the documents and the advice all draw on these.
_COMPARED: WeakKeyDictionary[Matrix, IndirectCalls] = WeakKeyDictionary()


def compare_indirect_calls(phase: PhaseLedger, debuginfo: DebugInfo) -> IndirectCalls:
    """A server's or a helper's time counts for what it adds to the workload's."""
    if not phase.matrix:
        return IndirectCalls()
    if phase.matrix not in _COMPARED:
        _COMPARED[phase.matrix] = _compare(phase, phase.matrix, debuginfo)
    return _COMPARED[phase.matrix]


def _compare(phase: PhaseLedger, matrix: Matrix, debuginfo: DebugInfo) -> IndirectCalls:
    threads = max((phase.working_threads or (1.0,))[0], 1.0)

    def worth(group: ThreadGroup) -> float:
        return phase.capacity.worth_of(group.on) if phase.capacity else 1 / threads

    base, new = ([_read(each, worth) for each in side] for side in matrix.sides)
    if not (keys := _match(base + new)):
        return IndirectCalls()
    trials = Trials(base, new, lambda run: run.record)
    runs_per_trial = len(trials.everyone) / sum(trials.counts)
    floor = [fmean(run.variance(key) for run in trials.everyone) / runs_per_trial for key in keys]
    changes = deltas(*trials.per_trial(lambda run: list(map(run.ns, keys))), floor, len(keys))
    return _described(dict(zip(keys, changes, strict=True)), base, new, debuginfo)


def indirect_calls_in(accounts: Sequence[WorkloadAccount], debuginfo: DebugInfo) -> IndirectCalls:
    threads = max(fmean(each.concurrency for each in accounts) if accounts else 1.0, 1.0)
    runs = [_read(each, lambda _: 1 / threads) for each in accounts]
    times = {key: _mean(runs, key) for key in _match(runs)}
    return _described(times, [], runs, debuginfo)


def _role_of(group: ThreadGroup) -> str:
    if group == WORKING:
        return names.CLIENT
    if group.tier == names.CLIENT or group.on == names.CLIENT:
        return CLIENT_HELPERS
    if group.tier == names.NETWORK:
        return names.LNET
    return group.tier or (
        group.on if group.on in (*names.SERVER_ROLES, names.LNET) else OTHER_THREADS
    )


def _read(account: WorkloadAccount, worth: Callable[[ThreadGroup], float]) -> _Run:
    unit_ns = account.total_ns if account.concurrency else None
    run = _Run(account.record, unit_ns, defaultdict(float), [])
    for group, own in thunk_sites(account).items():
        role, factor = _role_of(group), 1.0 if group == WORKING else worth(group)
        run.role_cpu_ns[role] += own.cpu_ns * factor
        each_ns = own.ns_per_sample * factor
        run.parts += [
            (role, site, n * each_ns, n) for site, n in own.samples.items() if n * each_ns
        ]
    return run


def _match(runs: Sequence[_Run]) -> list[_Key]:
    """Offsets mean nothing across two builds of a module, so its sites then merge by function."""
    builds: dict[tuple[str, str], set[tuple[str, bool]]] = defaultdict(set)
    for role, site, _, _ in (part for run in runs for part in run.parts):
        builds[role, site.module].add((site.build, _lacks_site(site)))
    for run in runs:
        for role, site, ns, samples in run.parts:
            key = _Key(role, site.kind, site.module, site.symbol, site.offset)
            if len(builds[role, site.module]) > 1:
                kind = RETURN if site.kind == RETURN else CALL
                key = _Key(role, kind, site.module, frames.plain_name(site.symbol), 0)
            run.by_key.setdefault(key, []).append((site, ns, samples))
    return sorted({key for run in runs for key in run.by_key})


def _lacks_site(site: ThunkSite) -> bool:
    return not (site.offset or site.target or site.build or site.symbol == frames.UNKNOWN)


def _mean(runs: Sequence[_Run], key: _Key, targets: Sequence[str] | None = None) -> Delta:
    values = np.array([[run.ns(key, targets)] for run in runs])
    records = [run.record for run in runs]
    trials = trial_means(values, records, by_boot(records, records))[:, 0]
    variance = fmean(run.variance(key, targets) for run in runs) * len(trials) / len(runs)
    return mean_of(trials, variance)


def _described(
    times: dict[_Key, Delta], base: Sequence[_Run], new: Sequence[_Run], debuginfo: DebugInfo
) -> IndirectCalls:
    rows, places = [], []
    has_static_calls = bool(new) and _has_static_calls(new[0].record)
    for key, time in sorted(times.items(), key=lambda item: -item[1].extra):
        runs = new if any(key in run.by_key for run in new) else base
        parts = [part for run in runs for part in run.by_key.get(key, ())]
        own = {Place(s.module, s.build, s.symbol, s.offset) for s, _, _ in parts}
        place = own.pop() if len(own) == 1 and parts[0][0].offset else None
        row = IndirectCall(
            **vars(time),
            kind=RETURN if key.kind == RETURN else CALL,
            role=key.role,
            caller=frames.plain_name(key.symbol),
            module=key.module,
            is_tail_call=all(site.kind == JUMP for site, _, _ in parts),
            offset=place and place.offset,
            source=None,
            samples=sum(samples for _, _, samples in parts),
            targets=_targets(parts),
            conversion=None,
            has_static_calls=has_static_calls,
        )
        # Several sites that were merged are no one thing to convert.
        is_one_site = runs is new and (place or row.is_tail_call)
        rows.append(replace(row, conversion=_conversion(row, key, new)) if is_one_site else row)
        places.append(place)
    lines = debuginfo.lines(filter(None, places))
    return IndirectCalls(
        [replace(row, source=at and lines[at]) for row, at in zip(rows, places, strict=True)],
        lacks_sites=any(_lacks_site(part[1]) for run in (*base, *new) for part in run.parts),
        other_builds=sorted(debuginfo.of_other_builds),
        was_given_debuginfo=debuginfo.was_given,
    )


def _targets(parts: Sequence[tuple[ThunkSite, float, float]]) -> list[Target]:
    total_ns, shares = sum(ns for _, ns, _ in parts), defaultdict[tuple[str, str], float](float)
    for site, ns, _ in parts:
        if site.target:
            shares[site.target, site.target_module] += ns / total_ns
    ranked = sorted(shares.items(), key=lambda item: (-item[1], item[0]))
    return [Target(*target, min(share, 1.0)) for target, share in ranked]


def _conversion(row: IndirectCall, key: _Key, runs: Sequence[_Run]) -> Conversion | None:
    covered = accumulate(target.share for target in row.targets[:_MOST_GUARDS])
    count = next((n for n, share in enumerate(covered, 1) if share >= _DOMINANT), 0)
    if row.kind != CALL or row.samples < _FEWEST_SAMPLES * count or not count:
        return None
    if not (form := _form(row, row.targets[:count])):
        return None
    targets = [target.name for target in row.targets[:count]]
    gain, unit_ns = _mean(runs, key, targets), fmean(run.unit_ns or 0.0 for run in runs)
    return Conversion(
        form=form,
        targets=targets,
        gain=gain,
        gain_pct=gain.scaled(100 / unit_ns) if unit_ns else None,
        role_cpu_pct=100 * gain.extra / fmean(run.role_cpu_ns[row.role] for run in runs),
    )


def _form(row: IndirectCall, targets: Sequence[Target]) -> str | None:
    """Code can name a function of its own module or of the core kernel, but not of any module."""
    if any(frames.UNKNOWN in (row.caller, t.name) or t.module == "bpf" for t in targets):
        return None
    if all(target.module in ("", row.module) for target in targets):
        return f"INDIRECT_CALL_{len(targets)}"
    return STATIC_CALL if len(targets) == 1 and row.has_static_calls else None


def _has_static_calls(record: RunRecord) -> bool:
    releases = (member.likeness.kernel or "" for member in record.fleet.members)
    versions = [tuple(map(int, re.findall(r"\d{1,9}", each)[:2])) for each in releases if each]
    return min(versions, default=(0,)) >= _FIRST_WITH_STATIC_CALLS
