"""Follows a wait to the threads that end it, and finds what grew in them."""

from collections import defaultdict
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from kptiprof.analysis.ledger.account import ThreadGroup, cpu_times
from kptiprof.analysis.ledger.findings import Finding, find_changes
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.spans import Span
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.places import WORKLOAD, places_of

_MOST = 0.6
# Of the wait's change. A smaller one in its waker is not what it waits for.
_LEAST_EXPLAINED = 0.3
_WORKING = ""
_NAMES: WeakKeyDictionary[Span, pd.Series] = WeakKeyDictionary()


def follow(finding: Finding, matrix: Matrix, speed: float) -> Finding:
    """A wait that working threads end is an echo. One that helpers end has their work behind it."""
    if finding.bucket != frames.WAIT:
        return finding
    sign = 1 if finding.extra > 0 else -1
    slower = matrix.sides[sign > 0]
    woken: dict[str, float] = defaultdict(float)
    for account in slower:
        for name, ns in _woken_by(account, finding).items():
            woken[name] += ns / len(slower)
    name = max(woken, key=woken.__getitem__, default=_WORKING)
    if woken[name] < _MOST * finding.size:
        return finding
    if name == _WORKING:
        return replace(finding, is_echo=True)
    unit_ns = float(matrix.base_mean.sum())
    times = {id(each): _time_of(each, name, unit_ns) for each in matrix.everyone}
    helpers = Matrix(*matrix.sides, lambda account: times[id(account)])
    helpers.by_function = helpers  # the workload's own are not theirs
    # Every working thread may wait for all of a helper's time.
    threads = max(slower[0].concurrency, 1.0)
    least_ns = _LEAST_EXPLAINED * abs(finding.extra) / threads
    grown = [each for each in find_changes(helpers, speed, least_ns) if each.toward(sign) > 0]
    if not grown:
        return finding
    own, share = grown[0], min(threads * grown[0].extra / finding.extra, 1.0)
    behind = replace(
        finding.resized(share),
        bucket=own.bucket,
        frames=own.frames,
        waits_for=own.waits_for,
        is_echo=False,
        in_helper=True,
    )
    return replace(finding, behind=behind, is_echo=False)


def _names(account: WorkloadAccount) -> pd.Series:
    """By thread: the job's helpers have their own names, and the kernel's that of their role."""
    if account.span not in _NAMES:
        _NAMES[account.span] = _names_of(account)
    return _NAMES[account.span]


def _names_of(account: WorkloadAccount) -> pd.Series:
    threads = account.span.table("threads").drop_duplicates("thread").set_index("thread")
    places = places_of(account.record.recording)
    kinds, own_names = threads["kind"].tolist(), threads["name"].tolist()
    roles = (role for role, _ in map(places.role, kinds, own_names))
    names = [own if role == WORKLOAD else role for role, own in zip(roles, own_names, strict=True)]
    working = account.threads.index[account.threads["working"]]
    return pd.Series(names, threads.index).mask(threads.index.isin(working), _WORKING)


def _woken_by(account: WorkloadAccount, finding: Finding) -> dict[str, float]:
    """The finding's time per unit in a working thread, by the name of what ended it."""
    rows = account.span.rows("wakers")
    if not len(rows):
        return {}
    names = _names(account)
    rows = rows[(rows["thread"].map(names) == _WORKING).to_numpy()]
    ns = rows["blocked_ns"] * rows["share"] / account.span.work / max(account.concurrency, 1.0)
    woken: dict[str, float] = defaultdict(float)
    keys = [rows["syscall"], rows["stack"], rows["waker"].map(names)]
    for (syscall, stack, name), own_ns in ns.groupby(keys).sum().items():
        if set(finding.frames[1:][-1:]) <= {syscall, *account.stacks.waiting(stack)}:
            woken[name] += own_ns * _thinning(account, syscall)
    return woken


def _thinning(account: WorkloadAccount, syscall: str) -> float:
    """Only waits with a stack have a waker, and they stand for the others."""
    waits = account.span.table("waits")
    waits = waits[(waits["syscall"] == syscall).to_numpy()]
    return float(waits["blocked_ns"].sum() / (waits["blocked_ns"][waits["stack"] > 0].sum() or 1))


def _time_of(account: WorkloadAccount, name: str, unit_ns: float) -> dict[Entry, float]:
    """That of the threads of one name, per unit of work and working thread."""
    span, names = account.span, _names(account)
    own = names.index[(names == name).to_numpy()]
    per_unit = 1 / span.work / max(account.concurrency, 1.0)
    samples, times = account.record.pool.samples, span.rows("thread_time")
    cpu_ns = float((times["cpu_ns"] * times["share"])[times["thread"].isin(own)].sum()) * per_unit
    cells = samples.cells
    is_own = cells["thread"].isin(own) & (cells["node"] == account.record.pool.home)
    sums = samples.sums_by_site(np.where(is_own, 0, -1), span.per_row(cells, span.slices["share"]))
    entries: dict[Entry, float] = defaultdict(float)
    for _, entry, ns in cpu_times([ThreadGroup(name)], [cpu_ns], sums, account.stacks):
        if entry[0] not in frames.PROBES:
            entries[entry] += ns
    # A kernel thread's sleep cannot be told from its idling. Any other lasts longer when the job
    # does, so only its share of the time counts.
    waits = span.rows("waits")
    waits = waits[waits["thread"].isin(own.intersection(account.threads.index))]
    blocked = (waits["blocked_ns"] * waits["share"]).groupby([waits["syscall"], waits["stack"]])
    for (syscall, stack), ns in blocked.sum().items():
        entry = frames.WAIT, (name, *filter(None, [syscall]), *account.stacks.waiting(stack))
        if stack and syscall not in frames.IDLE_CALLS and not frames.is_peer_wait(*entry):
            entries[entry] += ns * per_unit * unit_ns / account.total_ns
    return entries
