"""Sorts threads into classes. Those of a class are summed, on all of a crowd's nodes.

The analysis tells working threads from idle ones by their activity, and steps of a job by their
lives. So a class holds only threads that are alike in both.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kptiprof.tracer.capture.crowds.columns import Integers, Lookup, numbers, with_columns
from kptiprof.tracer.recording.idling import CHILD_WAITS, ONLY_WAITING

_WORKLOAD = "workload"
# A thread's level is how many of these shares of its node's busiest it falls short of.
_LEVELS = (1 / 4, 1 / 16, 1 / 64)
_MOST_LEVEL_AT_WORK = 1
_PARENT = len(_LEVELS) + 1
_FEWEST_IO_CALLS = 100
_STAGES = 8  # of a run
_KEY = ["kind", "process_class", "name_class", "is_leader", "level", "born", "ended"]

ClassKey = tuple[str | int | bool, ...]


@dataclass(frozen=True)
class ThreadClass:
    """It goes by the ids and names of its first thread, and lives as long as any."""

    pid: int
    tid: int
    name: str
    process: str
    kind: str
    start_ns: int
    end_ns: int
    threads: int

    def joined(self, other: "ThreadClass") -> "ThreadClass":
        return replace(
            self,
            start_ns=min(self.start_ns, other.start_ns),
            end_ns=max(self.end_ns, other.end_ns),
            threads=self.threads + other.threads,
        )


class Classes:
    """Those of some nodes' threads. A class's number is its place in `found`, from 1."""

    def __init__(self, tables: Mapping[str, pa.Table], run_ns: int) -> None:
        threads = tables["threads"]
        self._threads = Lookup(threads, "thread")
        is_workload = pc.equal(threads["kind"], _WORKLOAD).to_numpy()
        levels = _levels(threads, is_workload, self._totals(tables))
        keyed = _with_keys(threads, is_workload, levels, run_ns)
        groups = keyed.group_by(_KEY, use_threads=False).aggregate(
            [("row", "list"), ("row", "min"), ("start_ns", "min"), ("end_ns", "max")]
        )
        members = groups["row_list"].combine_chunks()
        sizes = members.value_lengths().to_numpy()
        # With one more, for any thread that is unknown.
        self._numbers = np.zeros(len(threads) + 1, np.int64)
        self._numbers[members.flatten().to_numpy()] = np.repeat(np.arange(len(sizes)) + 1, sizes)
        firsts = threads.take(groups["row_min"]).select(["pid", "tid", "name", "process", "kind"])
        lives = groups.select(["start_ns_min", "end_ns_max"])
        facts = zip(*firsts.to_pydict().values(), *lives.to_pydict().values(), strict=True)
        keys = zip(*groups.select(_KEY).to_pydict().values(), strict=True)
        self.found: dict[ClassKey, ThreadClass] = {
            key: ThreadClass(*(*own, size))
            for key, own, size in zip(keys, facts, sizes.tolist(), strict=True)
        }
        # By number: whether its threads may be ranks, whose pace is compared between nodes.
        self.may_work = np.zeros(len(sizes) + 1, bool)
        self.may_work[self._numbers[:-1]] = is_workload & (levels <= _MOST_LEVEL_AT_WORK)

    def numbers(self, rows: pa.Table, column: str = "thread") -> Integers:
        """0 for a thread that is unknown."""
        return np.asarray(self._numbers[self._threads.positions(rows, column)])

    def _totals(self, tables: Mapping[str, pa.Table]) -> dict[str, np.ndarray]:
        """Of each thread."""
        times, waits = tables["thread_time"], tables["waits"]
        waits = waits.filter(pc.is_in(waits["syscall"], pa.array(CHILD_WAITS)))
        size, at = len(tables["threads"]) + 1, self._threads.positions(times) + 1
        names = "cpu_ns", "blocked_ns", "runnable_ns", "io_calls"
        totals = {name: np.bincount(at, numbers(times, name), size)[1:] for name in names}
        at = self._threads.positions(waits) + 1
        return totals | {"child_wait_ns": np.bincount(at, numbers(waits, "blocked_ns"), size)[1:]}


def _levels(
    threads: pa.Table, is_workload: np.ndarray, totals: Mapping[str, np.ndarray]
) -> Integers:
    """Outside the workload, all that matters is whether a thread ran."""
    nodes = np.unique(numbers(threads, "node"), return_inverse=True)[1]
    cpu_ns, io_calls = totals["cpu_ns"], totals["io_calls"]
    life_ns = cpu_ns + totals["blocked_ns"] + totals["runnable_ns"]
    is_eligible = is_workload & (totals["child_wait_ns"] < ONLY_WAITING * life_ns)
    shares = np.zeros(len(threads))
    for amounts, fewest in ((cpu_ns, 1), (io_calls, _FEWEST_IO_CALLS)):
        most = np.zeros(nodes.max(initial=0) + 1)
        np.maximum.at(most, nodes, amounts * is_eligible)
        shares = np.maximum(shares, amounts / np.where(most < fewest, np.inf, most)[nodes])
    levels = np.where(is_eligible, (shares[:, None] < np.array(_LEVELS)).sum(axis=1), _PARENT)
    return np.where(is_workload, levels, cpu_ns == 0)


def _with_keys(
    threads: pa.Table, is_workload: np.ndarray, levels: Integers, run_ns: int
) -> pa.Table:
    def stage(edge: str) -> Integers:
        stages = np.rint(numbers(threads, edge).clip(0, run_ns) * (_STAGES / max(run_ns, 1)))
        return np.asarray(stages.astype(np.int64) * is_workload)

    keyed = with_columns(
        threads,
        row=np.arange(len(threads)),
        is_leader=is_workload & (numbers(threads, "pid") == numbers(threads, "tid")),
        level=levels,
        born=stage("start_ns"),
        ended=stage("end_ns"),
    )
    for column in ("process", "name"):
        coded = pc.dictionary_encode(threads[column]).combine_chunks()
        # A kernel numbers its threads, and a job's are known by their whole names.
        unnumbered = pc.replace_substring_regex(coded.dictionary, r"\d+", "0").take(coded.indices)
        names = pc.if_else(is_workload, coded.dictionary.take(coded.indices), unnumbered)
        keyed = keyed.append_column(f"{column}_class", names)
    return keyed
