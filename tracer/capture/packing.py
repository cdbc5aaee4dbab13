"""Packs a spool into a recording."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import msgspec

from kptiprof.tracer.capture.crowds.gathering import gather
from kptiprof.tracer.capture.crowds.reading import grid_of, results_of, tasks_of
from kptiprof.tracer.capture.sources import Source
from kptiprof.tracer.capture.spool import OWN, SENT, Spool, SpooledCapture, SpooledRun
from kptiprof.tracer.capture.storage import CaptureReader
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Capture, Node
from kptiprof.tracer.recording.nodes import MOST_WHOLE_NODES

_SYSTEM = "/etc/os-release"
MOST_WHOLE_PEERS = 4


def pack(spool: Spool, every_node: bool = False) -> Recording:
    """User frames are named from this machine's files, so pack where the programs are.

    A large cluster's nodes are summed by role, unless `every_node` is to keep its own rows.
    """
    try:
        recording = _pack(spool, every_node)
    except (OSError, msgspec.MsgspecError) as error:
        raise KptiprofError(f"{spool.folder} is damaged ({error}).", "Record again.") from error
    if not recording.manifest.runs:
        raise KptiprofError(f"{spool.folder} holds no finished run.", "Record again.")
    return recording


def _pack(spool: Spool, every_node: bool) -> Recording:
    plan = spool.read_plan()
    recording = Recording(plan.manifest, outputs=[], hosts=[])
    runs, builder = plan.manifest.runs, TableBuilder()
    for index, (spooled, output, path) in enumerate(spool.read_runs()):
        run = spooled.run
        ends = accumulate(length for length, _ in spooled.output_times)
        builder.rows["output_times"] += [
            (index, end, time_ns - spooled.start_ns)
            for end, (_, time_ns) in zip(ends, spooled.output_times, strict=True)
        ]
        captures: list[Capture] = []
        for peers in _by_roles(_sources(spooled, index, path), plan.manifest.nodes, every_node):
            is_crowd = len(peers) > MOST_WHOLE_PEERS
            captures += (
                _summed(builder, index, peers) if is_crowd else map(builder.add_source, peers)
            )
        run.captures += sorted(captures, key=lambda capture: capture.node)
        run.partial |= any(capture.lost["collector"] for capture in captures)
        if run.wall_s is None:  # kptiprof was killed during it
            run.wall_s = builder.last_slice_end_ns(index) / 1e9
        builder.end_run(index)
        runs.append(run)
        recording.outputs.append(output)
        recording.hosts.append(spooled.hosts)
    plan.manifest.partial = len(runs) < plan.planned_runs or any(run.cut_short for run in runs)
    recording.tables = builder.tables()
    return recording


def _sources(spooled: SpooledRun, index: int, path: Path) -> list[Source]:
    places = {}
    if any(each.sent for each in spooled.captures):
        with path.with_suffix(SENT).open("rb") as file:
            places = CaptureReader(file).places
    own, sent, wall_s = path.with_suffix(OWN), path.with_suffix(SENT), spooled.run.wall_s
    return [
        Source(
            path=sent if each.sent else own,
            places=places[each.node] if each.sent else None,
            run=index,
            run_ns=None if wall_s is None else int(wall_s * 1e9),
            node=each.node,
            scope=each.scope,
            clock=each.alignment,
            has_programs=_runs_our_programs(spooled, each),
        )
        for each in spooled.captures
    ]


def _by_roles(sources: list[Source], nodes: Sequence[Node], every_node: bool) -> list[list[Source]]:
    if every_node or len(nodes) <= MOST_WHOLE_NODES:
        return [[source] for source in sources]
    peers: dict[frozenset[str], list[Source]] = defaultdict(list)
    for source in sources:
        peers[frozenset(nodes[source.node].roles)].append(source)
    return list(peers.values())


def _summed(builder: TableBuilder, run: int, sources: list[Source]) -> list[Capture]:
    grid = grid_of(sources)
    return gather(builder, run, grid, results_of(tasks_of(sources, grid)))


def _runs_our_programs(spooled: SpooledRun, capture: SpooledCapture) -> bool:
    """An offset in another system's libc would get a wrong name from ours."""
    if not capture.node:
        return True
    here, there = (spooled.hosts[node].before.get(_SYSTEM) for node in (0, capture.node))
    return capture.scope == "job" and here == there
