"""Tells the threads that do the work from launchers and idle helpers.

An idle thread waits longer whenever the job runs longer. That is an effect, not a cause.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kptiprof.analysis.runs.spans import Span, positions_in_sorted, sum_by
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.idling import CHILD_WAITS, ONLY_WAITING
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

LAUNCHERS = frozenset(
    {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prte", "prted", "srun", "salloc"}
    | {"mpirun.openmpi", "mpiexec.openmpi", "mpiexec.hydra", "hydra_pmi_proxy", "hydra_bstrap_pr"}
    | {"mpirun.mpich", "mpirun_rsh", "mpispawn", "aprun", "jsrun", "slurmstepd", "sbatch"}
    | {"sshd", "sshd-session"}
)
_HELPERS = frozenset({"sh", "bash", "dash", "ssh", "env", "time"})
# Of the busiest thread's CPU time or I/O calls.
_REAL_SHARE = 0.15
# Any program makes some I/O calls as it starts.
_FEWEST_IO_CALLS = 1000
# Of the span. A step that only waits, and for less than this, passes for start-up.
_SHORTEST_STEP = 0.02
_NAME_SHIFT = 32


def counters_of(times: pd.DataFrame) -> Floats:
    """The rows of `thread_time`, with a column for each of THREAD_COUNTERS."""
    return np.array([times[name].to_numpy() for name in THREAD_COUNTERS], dtype=float).T


def thread_totals(span: Span) -> pd.DataFrame:
    """By thread of the workload: its process and life, and its counters within the span.

    In a crowd, a row is the sum of so many `threads`.
    """
    times, threads = span.thread_time(), span.table("threads")
    numbers, first = np.unique(threads["thread"].to_numpy(), return_index=True)
    index = pd.Index(numbers, name="thread")
    inside = times.counters * times.shares[:, None]
    totals = sum_by(positions_in_sorted(numbers, times.threads), inside, len(index))
    columns = dict(zip(THREAD_COUNTERS, totals.T, strict=True))
    columns["life_ns"] = columns["cpu_ns"] + columns["blocked_ns"] + columns["runnable_ns"]
    waits = span.table("waits")
    for_children = waits["blocked_ns"].to_numpy() * waits["syscall"].isin(CHILD_WAITS).to_numpy()
    for_children = for_children * span.shares_of(waits)
    waiters = positions_in_sorted(numbers, waits["thread"].to_numpy())
    columns["child_wait_ns"] = sum_by(waiters, for_children, len(index))
    kept = (threads["kind"].array == "workload")[first] & (columns["life_ns"] > 0)
    facts = ("process", "host", "start_ns", "end_ns", "threads")
    columns = {name: values[kept] for name, values in columns.items()}
    columns |= {name: threads[name].values[first[kept]] for name in facts}
    return pd.DataFrame(columns, index[kept], copy=False)


def only_launchers(threads: pd.DataFrame) -> bool:
    processes = set(threads["process"].unique())
    return bool(processes & LAUNCHERS) and processes <= LAUNCHERS | _HELPERS


def mark_working(runs: Sequence[pd.DataFrame], spans: Sequence[Span]) -> None:
    """Adds the column `working` to each run's thread totals.

    All the runs of both sides decide together: a thread near the line that counted on one side
    only would shift every bucket. Threads correspond by name, and by rank within the name.
    """
    scores = [_scores(threads) for threads in runs]
    for threads, span, own in zip(runs, spans, scores, strict=True):
        own[_waiting_steps(threads, own >= _REAL_SHARE, span)] = 1.0
    if not runs:
        return
    processes = pd.factorize(np.concatenate([each["process"].to_numpy() for each in runs]))[0]
    processes = np.split(processes, np.cumsum([len(threads) for threads in runs])[:-1])
    rankings = list(map(_Ranking, processes, scores, runs))
    for threads, own, ranking in zip(runs, scores, rankings, strict=True):
        pooled = np.nanmean([other.scores_at(ranking.places) for other in rankings], axis=0)
        working = pooled >= _REAL_SHARE
        threads["working"] = working if working.any() else own >= _REAL_SHARE


class _Ranking:
    """One run's threads of each name, the busiest first. A place is a name and a rank in one."""

    def __init__(self, processes: NDArray[np.intp], scores: Floats, threads: pd.DataFrame) -> None:
        order = np.lexsort([-scores, processes])
        names, sizes = processes[order], threads["threads"].to_numpy()[order]
        before = np.cumsum(sizes) - sizes
        self._firsts = (names << _NAME_SHIFT) + before - before[np.searchsorted(names, names)]
        self._ends, self._scores = np.append(self._firsts + sizes, 0), np.append(scores[order], 0)
        # For a sum of threads, that of the middle one.
        self.places = (self._firsts + sizes // 2)[np.argsort(order)]

    def scores_at(self, places: NDArray[np.intp]) -> Floats:
        """NaN where this run has no such thread."""
        at = np.searchsorted(self._firsts, places, "right") - 1
        return np.where(places < self._ends[at], self._scores[at], np.nan)


def _waiting_steps(threads: pd.DataFrame, busy: NDArray[np.bool_], span: Span) -> NDArray[np.bool_]:
    """Threads that do little but hold the job up, as `sync` does in `dd ...; sync`.

    While no busy thread is alive, the job is waiting for its youngest one.
    """
    if not len(threads):
        return busy
    edges = threads[["start_ns", "end_ns"]].to_numpy(float)
    moments = np.unique(edges)
    first, end = np.searchsorted(moments, edges).T
    lengths = np.diff(sum(moments.clip(*interval) for interval in span.intervals))
    alive = np.bincount(first[busy], minlength=len(moments))
    alive -= np.bincount(end[busy], minlength=len(moments))
    gaps = np.flatnonzero((np.cumsum(alive)[:-1] == 0) & (lengths > 0))
    if lengths[gaps].sum() < _SHORTEST_STEP * span.wall_ns:
        return np.zeros(len(threads), dtype=bool)
    youngest = np.full(len(gaps), -1)
    low, high = np.searchsorted(gaps, first), np.searchsorted(gaps, end)
    order = np.argsort(edges[:, 0], kind="stable")
    for at in order[(high > low)[order]].tolist():
        youngest[low[at] : high[at]] = at
    alone_ns = sum_by(youngest, lengths[gaps], len(threads))
    steps = alone_ns >= threads["life_ns"].to_numpy() / threads["threads"].to_numpy() / 2
    steps &= ~threads["process"].isin(LAUNCHERS | {"ssh"}).to_numpy()
    names = pd.factorize(threads["process"])[0]
    return np.asarray(
        steps & (np.bincount(names, alone_ns * steps)[names] >= _SHORTEST_STEP * span.wall_ns)
    )


def _scores(threads: pd.DataFrame) -> Floats:
    names, processes = pd.factorize(threads["process"])
    eligible = np.array([name not in LAUNCHERS for name in processes], dtype=bool)[names]
    eligible &= (threads["child_wait_ns"] < ONLY_WAITING * threads["life_ns"]).to_numpy()
    eligible |= not eligible.any()
    names, sizes = names[eligible], threads["threads"].to_numpy()[eligible]
    life_ns, cpu_ns, io_calls = (
        threads[name].to_numpy()[eligible] / sizes for name in ("life_ns", "cpu_ns", "io_calls")
    )
    amounts = [cpu_ns, io_calls] if io_calls @ sizes >= _FEWEST_IO_CALLS else [cpu_ns]
    scores = np.zeros(len(threads))
    scores[eligible] = np.max(
        [_share_of_busiest(each, life_ns, names, sizes) for each in amounts], axis=0
    )
    return scores


def _share_of_busiest(
    amount: Floats, life_ns: Floats, names: NDArray[np.intp], sizes: NDArray[np.intp]
) -> Floats:
    """Brief, busy threads of one name, such as the commands of a shell loop, stand together."""
    if not amount.any():
        return amount
    pace = amount / life_ns
    in_series = (life_ns < _REAL_SHARE * life_ns.max()) & (
        pace >= _REAL_SHARE * pace[amount.argmax()]
    )
    standing = np.where(in_series, np.bincount(names, amount * sizes * in_series)[names], amount)
    return np.asarray(standing / standing.max())
