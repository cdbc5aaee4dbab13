"""A long capture's slices are merged while it is packed."""

import json

import pandas as pd
import pytest

from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.tracer.capture import coarsening
from kptiprof.tracer.capture import table_builder as captures
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.manifest import Run

SECOND = 10**9
SLICES = 200
LOST_SLICE = 77
RUN_NS = 180 * SECOND + SECOND // 2


def lines(threads, side, offset_ns):
    """Slices of a second, from before the run until after it. Each is complete a slice late."""
    for at in range(SLICES):
        start_ns = (at - 10) * SECOND + offset_ns
        yield ["slice", at, 100 * SECOND + start_ns, 101 * SECOND + start_ns]
        for thread in range(threads):
            yield ["time", at, thread, [at + thread] * 10]
            yield ["sample", at, thread, f"call{at % 3}", "return", 0, 0, 0, 1 + at % 5]
        for xid in range(8 * at, 8 * at + 8 if side == "server" or at % 4 == 0 else 0):
            origin = [at, "workload", "a", "", "lustre", 4, ""]
            yield ["rpc", *origin, side, 6, "0" * 40, 64 * xid, 9, 1, 0]
        if at and at - 1 != LOST_SLICE:
            yield ["complete", at - 1]


def pack():
    builder = TableBuilder()
    run = Run()
    for node, shape in enumerate([(1, "client", -1000), (8, "server", -2000)]):
        stream = (json.dumps(line).encode() for line in lines(*shape))
        run.captures.append(builder.add_capture(stream, 0, 100 * SECOND, node, run_ns=RUN_NS))
    return {name: table.to_pandas() for name, table in builder.tables().items()}, run


def test_a_short_capture_is_left_alone():
    tables, run = pack()
    assert len(tables["slices"]) == 2 * (SLICES - 2)
    assert [each.lost["lines"] for each in run.captures] == [0, 0]
    assert [(each.merged_slice_ns, each.rpc_thinning) for each in run.captures] == [(0, 1)] * 2


@pytest.mark.parametrize(("budget", "width_s"), [(3000, 16), (1, 64)])
def test_slices_merge_alike_on_every_node_and_sums_stay_exact(monkeypatch, budget, width_s):
    fine, _ = pack()
    monkeypatch.setattr(captures, "_LINES_PER_BATCH", 300)
    monkeypatch.setattr(coarsening, "BUDGET", budget)
    monkeypatch.setattr(coarsening, "MOST_RPC_SAMPLES", 500)
    tables, run = pack()
    widths = {each.merged_slice_ns for each in run.captures}
    assert len(widths) == 1
    assert widths.pop() >= width_s * SECOND
    assert "slices were merged" in " ".join(describe_losses([run]))

    slices = tables["slices"]
    client, server = (slices[slices["node"] == node] for node in (0, 1))
    assert len(client) >= coarsening.FEWEST_SLICES
    assert (client["end_ns"] - 1000).tolist() == server["end_ns"].tolist()
    assert (client["end_ns"] - client["start_ns"]).sum() == (SLICES - 2) * SECOND
    for edge in (0, RUN_NS):
        across = client[(client["start_ns"] < edge) & (client["end_ns"] > edge)]
        assert (across["end_ns"] - across["start_ns"]).tolist() == [SECOND]

    for name, keys in (("thread_time", []), ("samples", ["syscall", "place"])):
        timed = fine[name].merge(fine["slices"]).drop(columns="slice").sort_values("start_ns")
        moved = pd.merge_asof(
            timed,
            slices[["node", "slice", "start_ns"]].sort_values("start_ns"),
            "start_ns",
            by="node",
        )
        amounts = ["cpu_ns", "wakeups"] if name == "thread_time" else ["count"]
        key = ["node", "slice", "thread", *keys]
        assert (
            tables[name]
            .set_index(key)[amounts]
            .sort_index()
            .equals(moved.groupby(key)[amounts].sum())
        )

    rpcs = tables["rpc_samples"]
    sent, served = (set(rpcs["xid"][rpcs["side"] == side]) for side in ("client", "server"))
    assert 250 < len(served) <= 500
    assert sent == {xid for xid in served if xid // 64 // 8 % 4 == 0}
    assert set(rpcs["slice"]) <= set(slices["slice"])
    assert [each.rpc_thinning for each in run.captures] == [4, 4]
