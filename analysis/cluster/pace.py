"""How fast each rank and each server worked in one traced run.

Ranks that meet at barriers all take equally long. The slow one is the one that waits least for
the others, so a rank's pace is its time without that waiting.
"""

import numpy as np
import pandas as pd

from kptiprof.analysis.cluster import names
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.spans import Span, ratio, sum_by
from kptiprof.analysis.runs.sums import Slices
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stacks.samples import Location
from kptiprof.analysis.stats.welch import Floats

_POLLING_CALLS = frozenset({"sched_yield", "poll", "ppoll", "epoll_wait", "epoll_pwait"})
# Fewer I/O calls than this say nothing about how much of the work a rank did.
_FEWEST_IO_CALLS = 100
_FEWEST_RPCS = 20


def rank_paces(account: WorkloadAccount) -> pd.DataFrame:
    """By working thread of the main program: `host`, its `rank` there, and `ns` per unit."""
    span, threads = account.span, account.threads
    chosen = threads["working"].to_numpy()
    if chosen.any():
        processes = pd.factorize(threads["process"], sort=True)[0]
        busiest = np.bincount(processes[chosen], 1 + threads["cpu_ns"].to_numpy()[chosen]).argmax()
        chosen = chosen & (processes == busiest)
    index = threads.index[chosen]
    hosts, cpu_ns, runnable_ns, blocked_ns, io_calls = (
        threads[name].to_numpy()[chosen]
        for name in ("host", "cpu_ns", "runnable_ns", "blocked_ns", "io_calls")
    )
    # A thread that spins is as likely to be waiting for a CPU then as at any other time.
    on_cpu_ns = (cpu_ns + runnable_ns) * (1 - _polling_share(span, index))
    busy_ns = on_cpu_ns + blocked_ns * (1 - _idle_share(span, index))
    usual_calls = np.median(io_calls) if len(index) else 0.0
    if span.record.work and usual_calls >= _FEWEST_IO_CALLS:
        # In a time-limited run a slow rank is busy no longer, but does less.
        busy_ns *= usual_calls / io_calls.clip(1)
    order, ranks = np.argsort(hosts, kind="stable"), np.zeros(len(hosts), int)
    ranks[order] = np.arange(len(hosts)) - np.searchsorted(hosts[order], hosts[order])
    return pd.DataFrame({"host": hosts, "ns": busy_ns / span.work, "rank": ranks}, index)


def _is_polling(at: Location) -> bool:
    if at.place == "user":
        return frames.is_mpi_progress(at.user_function, at.user_object)
    return at.syscall in _POLLING_CALLS


def _polling_share(span: Span, threads: pd.Index) -> Floats:
    pool = span.record.pool
    cells = pool.samples.cells
    polling = pool.samples.per_cell_where(_is_polling)
    weights = span.per_row(cells, span.slices["share"]) * (cells["node"].to_numpy() == pool.home)
    return _share_by_thread(threads, cells, polling * weights, cells["count"].to_numpy() * weights)


def _idle_share(span: Span, threads: pd.Index) -> Floats:
    waits = span.table("waits")
    blocked_ns = waits["blocked_ns"].to_numpy() * span.per_row(waits, span.slices["share"])
    idle = waits["syscall"].isin(frames.IDLE_CALLS).to_numpy()
    return _share_by_thread(threads, waits, blocked_ns * idle, blocked_ns)


def _share_by_thread(threads: pd.Index, rows: pd.DataFrame, part: Floats, whole: Floats) -> Floats:
    positions = threads.get_indexer(rows["thread"].to_numpy())
    return ratio(sum_by(positions, part, len(threads)), sum_by(positions, whole, len(threads)))


def server_paces(span: Span) -> pd.DataFrame:
    """By `host`, `tier` and `rpc`: the mean `ns` from arrival to reply, whoever sent it."""
    record = span.record
    rows = record.pool.everywhere("rpcs")
    rows = rows[(rows["side"] == "server") & (rows["node"] != record.pool.home)]
    if not len(rows):
        return pd.DataFrame(columns=["host", "tier", "rpc", "total_ns", "ns"])
    slices, places = Slices(record), places_of(record.recording)
    amounts = ["count", "total_ns", "queued", "queue_ns"]
    rows[amounts] = rows[amounts].mul(slices.shares(span)[slices.positions(rows)], axis=0)
    kinds = ["node", "protocol", "opcode", "service", "thread_class"]
    rows = rows.groupby(kinds)[amounts].sum().reset_index()
    rows["rpc"] = list(map(names.rpc_name, rows["protocol"], rows["opcode"], rows["service"]))
    rows["tier"] = [places.role("kernel", name)[1] for name in rows["thread_class"]]
    sums = rows.groupby(["node", "tier", "rpc"])[amounts].sum().reset_index()
    sums = sums[sums["count"] >= _FEWEST_RPCS].rename(columns={"node": "host"})
    queue_ns = ratio(sums["queue_ns"].to_numpy(), sums["queued"].to_numpy())
    return sums.assign(ns=sums["total_ns"] / sums["count"] + queue_ns)
