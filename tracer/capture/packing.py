"""Packs a spool into a recording."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

import msgspec

from kptiprof.tracer.capture.spool import OWN, SENT, Spool, SpooledCapture, SpooledRun
from kptiprof.tracer.capture.storage import CaptureReader
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording

_SYSTEM = "/etc/os-release"


def pack(spool: Spool) -> Recording:
    """User frames are named from this machine's files, so pack where the programs are."""
    try:
        recording = _pack(spool)
    except (OSError, msgspec.MsgspecError) as error:
        raise KptiprofError(f"{spool.folder} is damaged ({error}).", "Record again.") from error
    if not recording.manifest.runs:
        raise KptiprofError(f"{spool.folder} holds no finished run.", "Record again.")
    return recording


def _pack(spool: Spool) -> Recording:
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
        for each, lines in _captures(spooled, path):
            has_programs = _runs_our_programs(spooled, each)
            run_ns = None if run.wall_s is None else int(run.wall_s * 1e9)
            capture = builder.add_capture(
                lines, index, each.alignment, each.node, has_programs, run_ns
            )
            capture.scope = each.scope
            run.captures.append(capture)
            run.partial |= bool(capture.lost["collector"])
        if run.wall_s is None:  # kptiprof was killed during it
            run.wall_s = builder.last_slice_end_ns(index) / 1e9
        runs.append(run)
        recording.outputs.append(output)
        recording.hosts.append(spooled.hosts)
    plan.manifest.partial = len(runs) < plan.planned_runs or any(run.cut_short for run in runs)
    recording.tables = builder.tables()
    return recording


def _captures(spooled: SpooledRun, path: Path) -> Iterator[tuple[SpooledCapture, Iterable[bytes]]]:
    with ExitStack() as files:
        sent = None
        for capture in spooled.captures:
            if capture.sent:
                sent = sent or CaptureReader(files.enter_context(path.with_suffix(SENT).open("rb")))
                yield capture, sent.lines(capture.node)
            else:
                yield capture, files.enter_context(path.with_suffix(OWN).open("rb"))


def _runs_our_programs(spooled: SpooledRun, capture: SpooledCapture) -> bool:
    """An offset in another system's libc would get a wrong name from ours."""
    if not capture.node:
        return True
    here, there = (spooled.hosts[node].before.get(_SYSTEM) for node in (0, capture.node))
    return capture.scope == "job" and here == there
