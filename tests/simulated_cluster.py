"""Spreads a simulated recording over several nodes. Nothing here was measured."""

import pyarrow as pa
from msgspec.structs import replace

from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.recording.manifest import HostSnapshots, Node
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.simulation import HOST, Thread, simulate

AT_THE_BARRIER = {"futex:futex_wait": 1e-6}


def rank(thread=None):
    """It sleeps at a barrier until the slowest one is done."""
    thread = thread or Thread()
    return Thread(thread.cpu, thread.waits or AT_THE_BARRIER, reads=thread.reads)


def simulate_cluster(*ranks, hosts=None, **settings):
    """A controller with no capture, and the clients c1, c2, ... with one rank each."""
    side = simulate(*map(rank, ranks), **settings)
    recording, nodes = side.recordings[0], range(1, len(ranks) + 1)
    for name in ("threads", "thread_time", "samples", "waits"):
        _rewrite(recording, name, lambda row: [row | {"node": row["thread"], "thread": 1}])
    # Each node numbers its own slices.
    _rewrite(recording, "slices", lambda row: [row | {"node": node} for node in nodes])
    shares = [each.reads / sum(each.reads for each in ranks) for each in ranks]
    _rewrite(
        recording,
        "syscalls",
        lambda row: [
            row | {"node": node, "count": round(row["count"] * share)}
            for node, share in zip(nodes, shares, strict=True)
        ],
    )
    for name in ("slices", "thread_time", "samples", "waits", "syscalls"):
        _rewrite(recording, name, lambda row: [row | {"slice": 10 * row["node"]}])
    recording.manifest.nodes = [Node(name="login")]
    for run, snapshots in zip(recording.manifest.runs, recording.hosts, strict=True):
        run.captures = [replace(each, node=node) for each in run.captures for node in nodes]
        snapshots[:] = [HostSnapshots(before=HOST, after=HOST)]
    for node in nodes:
        name = f"c{node}"
        _add_state(
            recording, name, "client", (settings.get("host") or {}) | (hosts or {}).get(name, {})
        )
    return Side.of(side.name, [recording])


def add_server(side, name, role, host=None):
    """Returns its node number."""
    recording = side.recordings[0]
    node = _add_state(recording, name, role, host or {})
    for run in recording.manifest.runs:
        run.captures += [replace(each, node=node, scope="machine") for each in run.captures[:1]]
    first = min(recording.table("slices")["node"].to_pylist())
    _rewrite(
        recording,
        "slices",
        lambda row: [row, row | {"node": node, "slice": 0}][: 1 + (row["node"] == first)],
    )
    return node


def _add_state(recording, name, role, host):
    node = len(recording.manifest.nodes)
    recording.manifest.nodes.append(Node(name=name, roles=[role]))
    snapshot = HOST | {
        "uname": f"Linux\n{name}\n6.1.0\n#1\nx86_64",
        "/proc/cmdline": f"ro ip=10.0.0.{node} hostname={name}",
        "/proc/sys/kernel/random/boot_id": f"boot of {name}",
    }
    for snapshots in recording.hosts:
        snapshots.append(HostSnapshots(node=node, before=snapshot | host, after=snapshot | host))
    return node


def _rewrite(recording, name, rows_for):
    rows = [new for row in recording.table(name).to_pylist() for new in rows_for(row)]
    recording.tables[name] = pa.Table.from_pylist(rows, SCHEMAS[name])
