"""How fast each rank and each server worked in one traced run.

Ranks that meet at barriers all take equally long. The slow one is the one that waits least for
the others, so a rank's pace is its time without that waiting.
"""

import numpy as np
import pandas as pd

from kptiprof.analysis.cluster import names
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.spans import Span, ratio, sum_by
from kptiprof.analysis.runs.sums import slices_of, step_shares
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import groups_of
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stacks.samples import Location
from kptiprof.analysis.stats.welch import Floats
from kptiprof.tracer.recording.idling import is_spinning
from kptiprof.tracer.recording.tables import NODE_TIMES

# Fewer I/O calls than this say nothing about how much of the work a rank did.
_FEWEST_IO_CALLS = 100
_FEWEST_RPCS = 20


def rank_paces(account: WorkloadAccount) -> pd.DataFrame:
    """By working thread of the main program: `host`, its `rank` there, and `ns` per unit.

    A node in a crowd has one row for the mean of its ranks, whose `rank` is -1.
    """
    span, threads = account.span, account.threads
    chosen = threads["working"].to_numpy()
    if chosen.any():
        processes = pd.factorize(threads["process"], sort=True)[0]
        busiest = np.bincount(processes[chosen], 1 + threads["cpu_ns"].to_numpy()[chosen]).argmax()
        chosen = chosen & (processes == busiest)
    is_summed = threads["host"].isin(list(span.record.pool.crowds)).to_numpy()
    rows = _of_ranks(span, threads[chosen & ~is_summed])
    if (chosen & is_summed).any():
        rows = pd.concat([rows, _of_summed_ranks(span, threads[chosen & is_summed])])
    busy_ns, io_calls = rows["busy_ns"].to_numpy(), rows["io_calls"].to_numpy()
    usual_calls = np.median(io_calls) if len(rows) else 0.0
    if span.record.work and usual_calls >= _FEWEST_IO_CALLS:
        # In a time-limited run a slow rank is busy no longer, but does less.
        busy_ns = busy_ns * usual_calls / io_calls.clip(1)
    return rows[["host", "rank"]].assign(ns=busy_ns / span.work)


def _busy_ns(times: pd.DataFrame, polling: Floats, idle: Floats) -> Floats:
    """A thread that spins is as likely to be waiting for a CPU then as at any other time."""
    on_cpu_ns = (times["cpu_ns"].to_numpy() + times["runnable_ns"].to_numpy()) * (1 - polling)
    return np.asarray(on_cpu_ns + times["blocked_ns"].to_numpy() * (1 - idle))


def _of_ranks(span: Span, threads: pd.DataFrame) -> pd.DataFrame:
    index, hosts = threads.index, threads["host"].to_numpy()
    busy_ns = _busy_ns(threads, _polling_share(span, index), _idle_share(span, index))
    order, ranks = np.argsort(hosts, kind="stable"), np.zeros(len(hosts), int)
    ranks[order] = np.arange(len(hosts)) - np.searchsorted(hosts[order], hosts[order])
    return threads[["host", "io_calls"]].assign(rank=ranks, busy_ns=busy_ns)


def _of_summed_ranks(span: Span, classes: pd.DataFrame) -> pd.DataFrame:
    pool = span.record.pool
    rows = pool.of_each_node("node_time")
    shares = step_shares(rows, span) * rows["thread"].isin(classes.index).to_numpy()
    rows, shares = rows[shares > 0], shares[shares > 0]
    at, hosts = pd.factorize(rows["node"].to_numpy())
    sums = pd.DataFrame({name: np.bincount(at, rows[name] * shares) for name in NODE_TIMES})
    firsts = groups_of(at, pd.factorize(rows["thread"].to_numpy())[0])[1]
    ranks = np.bincount(at[firsts], rows["threads"].to_numpy()[firsts]).clip(1)
    polling = ratio(sums["spinning"].to_numpy(), sums["samples"].to_numpy())
    idle = ratio(sums["idle_ns"].to_numpy(), sums["waited_ns"].to_numpy())
    busy_ns, io_calls = _busy_ns(sums, polling, idle) / ranks, sums["io_calls"] / ranks
    return pd.DataFrame({"host": hosts, "io_calls": io_calls, "rank": -1, "busy_ns": busy_ns})


def _is_polling(at: Location) -> bool:
    return is_spinning(at.syscall, at.place, at.user_function, at.user_object)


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
    pool, places = record.pool, places_of(record.recording)
    rows = pool.everywhere("rpcs")
    rows = rows[(rows["side"] == "server") & ~rows["node"].isin([pool.home, *pool.crowds])]
    slices = slices_of(record)
    rows = rows.assign(share=slices.shares(span)[slices.positions(rows)])
    if pool.crowds:
        summed = pool.of_each_node("node_rpcs")
        summed = summed[~summed["node"].isin(pool.clients)]
        rows = pd.concat([rows, summed.assign(share=step_shares(summed, span))])
    if not len(rows):
        return pd.DataFrame(columns=["host", "tier", "rpc", "total_ns", "ns"])
    amounts = ["count", "total_ns", "queued", "queue_ns"]
    rows[amounts] = rows[amounts].mul(rows["share"].to_numpy(), axis=0)
    kinds = ["node", "protocol", "opcode", "service", "thread_class"]
    rows = rows.groupby(kinds)[amounts].sum().reset_index()
    rows["rpc"] = list(map(names.rpc_name, rows["protocol"], rows["opcode"], rows["service"]))
    rows["tier"] = [places.role("kernel", name)[1] for name in rows["thread_class"]]
    sums = rows.groupby(["node", "tier", "rpc"])[amounts].sum().reset_index()
    sums = sums[sums["count"] >= _FEWEST_RPCS].rename(columns={"node": "host"})
    queue_ns = ratio(sums["queue_ns"].to_numpy(), sums["queued"].to_numpy())
    return sums.assign(ns=sums["total_ns"] / sums["count"] + queue_ns)
