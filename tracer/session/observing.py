"""Everything that watches one run: the nodes' states around it, and their collectors during it."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from kptiprof.tracer.backends.choice import start_tracing
from kptiprof.tracer.backends.collector import Tracing
from kptiprof.tracer.backends.interface import Target, Tracer
from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.capture.spool import (
    OWN,
    SENT,
    RawRun,
    Spool,
    SpooledCapture,
    SpooledRun,
    pieces_of,
)
from kptiprof.tracer.capture.storage import CaptureReader
from kptiprof.tracer.cluster.nodes import Nodes
from kptiprof.tracer.recording.manifest import HostSnapshots, Run, Snapshot
from kptiprof.tracer.recording.nodes import node_set
from kptiprof.tracer.session import coverage
from kptiprof.tracer.system.relay import OutputLog

_END = b'["end"]\n'


class Observation:
    """Call `attach` unless the run is plain; then `begin`, `note_start`, `stop` and `result`."""

    def __init__(self, nodes: Nodes, spool: Spool | None, folders: Sequence[Path] = ()) -> None:
        self.here: Tracer | None = None
        self._nodes, self._spool, self._folders = nodes, spool, folders
        self._files: dict[str, IO[bytes]] = {}
        self._before = nodes.snapshots(folders)
        self._reconnected = nodes.reconnect()
        if self._reconnected:
            self._before = nodes.snapshots(folders)
        nodes.require_all()

    def attach(self, cleanup: ExitStack, target: Target) -> None:
        nodes = self._nodes
        if nodes.has_agents:
            nodes.start_tracing(self._open(SENT))
        if nodes.scope_here:
            target = target if nodes.scope_here == "job" else Target()
            tracing = start_tracing(nodes.trace_here, target, self._open(OWN))
            self.here = cleanup.enter_context(tracing)
        nodes.require_probes(self.here.points if isinstance(self.here, Tracing) else [])

    def begin(self) -> None:
        if self._nodes.has_agents:
            self._nodes.begin_run()
            if isinstance(self.here, Tracing):
                self.here.align_slices()

    def note_start(self, run: Run, start_ns: int) -> None:
        if self._spool and self._files:
            self._spool.note_start(self._facts(run, start_ns, [{} for _ in self._before]))

    def stop(self, calibrate: bool) -> None:
        if SENT in self._files:
            self._nodes.stop_tracing(calibrate)
        if self.here:
            self.here.stop(calibrate)
        if SENT in self._files:
            self._nodes.await_captures()

    def result(self, run: Run, start_ns: int, output: OutputLog) -> RawRun:
        facts = self._facts(run, start_ns, self._nodes.snapshots(self._folders))
        if self._reconnected:
            run.warnings.append(
                f"The connection to {node_set(self._reconnected)} dropped, and was made again."
            )
        run.partial |= any(
            each.sent and not self._nodes.finished(each.node) for each in facts.captures
        )
        if OWN in self._files and not _is_whole(self._files[OWN]):
            run.partial = True
            run.warnings.append(
                "The capture was cut short: the disk filled, or the collector died."
            )
        return RawRun(facts, output, self._files)

    def check_coverage(self, command: Sequence[str], mitigate: Sequence[str]) -> list[str]:
        """Once it has stopped."""
        nodes = self._nodes
        names: dict[int, set[str]] = {}
        if OWN in self._files and nodes.scope_here == "job":
            names[0] = coverage.process_names(pieces_of(self._files[OWN]))
        if SENT in self._files:
            reader = CaptureReader(self._files[SENT])
            for node in filter(nodes.finished, nodes.remote_clients):
                names[node] = coverage.process_names(reader.pieces(node))
        if nodes.names_clients:
            warnings = coverage.check_clients({nodes.described[n].name: names[n] for n in names})
        else:
            warnings = coverage.check_descendants(command, names.get(0, set()))
        return warnings + coverage.check_mitigations(
            mitigate, names.get(0, set()), any(nodes.remote_clients)
        )

    def _open(self, suffix: str) -> IO[bytes]:
        spool = self._spool
        file = spool.open_capture(suffix) if spool else tempfile.TemporaryFile()  # noqa: SIM115
        return self._files.setdefault(suffix, file)

    def _facts(self, run: Run, start_ns: int, after: list[Snapshot]) -> SpooledRun:
        nodes = self._nodes
        run.absent = nodes.absent
        captures = []
        if OWN in self._files and nodes.scope_here:
            captures.append(SpooledCapture(0, nodes.scope_here, Alignment(start_ns)))
        if SENT in self._files:
            end_ns = start_ns + round((run.wall_s or 0) * 1e9)
            captures += [
                SpooledCapture(node, nodes.scope(node), alignment, sent=True)
                for node, alignment in nodes.alignments(start_ns, end_ns).items()
            ]
        hosts = [
            HostSnapshots(node=node, before=before, after=after[node])
            for node, before in enumerate(self._before)
        ]
        return SpooledRun(run, start_ns, hosts, captures)


def _is_whole(capture: IO[bytes]) -> bool:
    with suppress(OSError):
        capture.flush()
    size = os.fstat(capture.fileno()).st_size
    return os.pread(capture.fileno(), len(_END), max(size - len(_END), 0)) == _END
