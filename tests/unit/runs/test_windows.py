"""Counts from --light's windows, on simulated streams whose true rates are known."""

import json

import numpy as np
import pytest

from kptiprof.analysis.cluster.nodes import syscalls_by_node
from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.windows import count_margins
from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import (
    SENT,
    RawRun,
    Spool,
    SpooledCapture,
    SpooledPlan,
    SpooledRun,
)
from kptiprof.tracer.capture.storage import CaptureWriter
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Node, Run

SLICE_NS, WINDOW_NS = 100_000_000, 1_000_000


def light_lines(counted, probe_ns, wall_ns, whole=0):
    """One thread, and for each slice the calls in its window, or None if it had none."""
    lines = [["ready", 1, "cpu-clock", 251, 0, 0], ["thread", 1, 1, 1, "bench", "workload", 0, 0]]
    for at, calls in enumerate(counted):
        start_ns, end_ns, count = at * SLICE_NS, min((at + 1) * SLICE_NS, wall_ns), calls or 0
        lines += [
            ["time", at, 1, [end_ns - start_ns, 0, 0, count, count, *[0] * 7]],
            *[["syscall", at, "x86_64", "read", count, 0, 0, 0, 0, [0] * 32]] * bool(count),
            ["window", at, SLICE_NS, 1]
            if at < whole
            else ["window", at, 0 if calls is None else WINDOW_NS],
            ["slice", at, start_ns, end_ns],
            ["complete", at],
        ]
    lines += [["calibration", 500_000, 500_000 + 1000 * probe_ns, 0, 0], ["end"]]
    return [json.dumps(line).encode() for line in lines]


def light_side(counted, probe_ns=0, last_share=1.0, whole=0):
    wall_ns = int((len(counted) - 1 + last_share) * SLICE_NS)
    builder = TableBuilder()
    capture = builder.add_capture(light_lines(counted, probe_ns, wall_ns, whole), 0, 0)
    run = Run(traced=True, wall_s=wall_ns / 1e9, exit_code=0, captures=[capture])
    manifest = Manifest(written_by="simulation", created="", source="libbpf", runs=[run])
    return Side.of("light", [Recording(manifest, [b""], [[]], builder.tables())])


def test_the_probes_own_delay_is_taken_off_the_window():
    # A call takes 1000 ns, and 1250 while it is counted.
    overview = survey(light_side([800] * 5, probe_ns=250))
    (row,) = overview.syscalls
    assert row.count == 500_000
    assert row.count_ci[0] < row.count < row.count_ci[1]
    assert overview.processes[0].counters["syscalls"] == 500_000
    assert (row.errors, row.bytes, row.total_ns) == (None, None, None)
    assert any("estimates" in note for note in report_document(overview).notes)


def test_summed_nodes_have_the_counts_of_whole_ones(tmp_path):
    nodes, spool = range(40), Spool(tmp_path)
    named = [Node(name=f"c{at}", roles=["client"]) for at in nodes]
    spool.begin(
        SpooledPlan(Manifest(written_by="simulation", created="", source="", nodes=named), 1)
    )
    hosts = [HostSnapshots(node=at, before={}, after={}) for at in nodes]
    captures = [SpooledCapture(at, "job", Alignment(0), sent=True) for at in nodes]
    raw = RawRun(SpooledRun(Run(traced=True, wall_s=0.5, exit_code=0), 0, hosts, captures))
    raw.files[SENT] = spool.open_capture(SENT)
    for at in nodes:
        writer = CaptureWriter(raw.files[SENT], at)
        writer.write(b"\n".join(light_lines([800] * 5, 250, 5 * SLICE_NS)))
        writer.flush()
    spool.add(raw)
    side = Side.of("light", [pack(spool)])
    assert side.traced[0].pool.crowds == {0: list(nodes)}
    assert survey(side).syscalls[0].count == 40 * 500_000
    assert syscalls_by_node(side.traced)["c9"] == {"read": 500_000}


def test_a_last_slice_with_no_window_borrows_its_neighbours():
    assert survey(light_side([1000, 2000, None], last_share=0.5)).syscalls[0].count == 400_000


def test_a_run_with_no_window_has_no_counts_rather_than_zero():
    document = vars(report_document(survey(light_side([None], last_share=0.1))))
    assert not document["syscalls"]
    assert "syscalls" in document["unmeasured"]


@pytest.mark.parametrize("burstiness", [0, 1])
def test_intervals_hold_the_true_count(burstiness):
    chance, held = np.random.default_rng(1), 0
    for _ in range(20):
        rates = 50 * (1 + burstiness * chance.uniform(-1, 1, 12))
        windows = light_side(chance.poisson(rates).tolist()).traced[0].pool.windows
        count = sum(windows.estimated("syscalls")["count"].to_pylist())
        held += abs(count - 50 * 100 * 12) <= count_margins([windows], 1)["read", "x86_64"]
    assert held >= 17


def test_slices_from_before_a_budget_shed_the_probes_are_not_scaled():
    side = light_side([80_000, 80_000, 800, 800], probe_ns=250, whole=2)
    assert survey(side).syscalls[0].count == 2 * 80_000 + 2 * 100_000


def test_a_budget_that_shed_nothing_leaves_the_counts_exact():
    (row,) = survey(light_side([80_000] * 3, probe_ns=250, whole=3)).syscalls
    assert (row.count, row.count_ci, row.errors) == (240_000, None, 0)
