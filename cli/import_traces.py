"""The part of `kptiprof import` that reads other tracers' files."""

import os
import re
import shutil
import tempfile
from datetime import datetime
from pathlib import Path

from kptiprof.analysis.render.documents.host import BpftraceFileDoc, ProfileFileDoc, TraceFileDoc
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.text import amount, counted, listed, printable
from kptiprof.cli.trace_text import first_lines, text_lines
from kptiprof.tracer.backends import perf_data
from kptiprof.tracer.backends.bpftrace_json import BpftraceOutput
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.bpftrace import bpftrace_recording
from kptiprof.tracer.importers.kinds import Kind, kind_of_text
from kptiprof.tracer.importers.profiles import (
    ProfileFile,
    profile_recording,
    read_bcc_text,
    read_bpftrace_text,
    read_folded,
    read_perf_report,
    read_perf_script,
)
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Node, Snapshot
from kptiprof.tracer.system.privilege import user_names
from kptiprof.tracer.version import VERSION

MAX_TEXT_BYTES = 1 << 30
MAX_SCRIPT_BYTES = 8 << 30  # it repeats its stacks, and each is kept once
MAX_BPFTRACE_BYTES = 512 << 20
_READERS = {
    Kind.PERF_SCRIPT: read_perf_script,
    Kind.PERF_REPORT: read_perf_report,
    Kind.FOLDED: read_folded,
    Kind.BCC: read_bcc_text,
    Kind.BPFTRACE_STACKS: read_bpftrace_text,
}


def kind_of(path: Path) -> Kind:
    """By content. What cannot be read passes for a log, whose reader says what is wrong."""
    _keep_pipe(path)
    try:
        if not path.is_file():
            return Kind.LOG
        with path.open("rb") as file:
            if file.read(8) in perf_data.MAGIC:
                return Kind.PERF_DATA
        lines = first_lines(path)
    except (OSError, KptiprofError):
        return Kind.LOG
    if any(line.startswith(('["state",', '["ready",')) for line in lines[:40]):
        raise KptiprofError(
            f"{path} is a collector's capture.",
            "`kptiprof merge` joins it to a job's recording, or makes a recording of it alone.",
        )
    return kind_of_text(lines)


def _keep_pipe(path: Path) -> None:
    """A pipe can be read only once, so its descriptor is pointed at a copy."""
    named = re.fullmatch(r"/dev/(?:stdin|fd/(\d+))", str(path))
    if named and path.is_fifo():
        try:
            with path.open("rb") as pipe, tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                os.dup2(copy.fileno(), int(named[1] or 0))
        except OSError as error:
            raise KptiprofError(
                f"There is no room for {path} in {tempfile.gettempdir()}: {error.strerror}.",
                "Free some space there, or set TMPDIR to another folder.",
            ) from error


class TraceImport:
    """`runs` describes each file for JSON, and `lines` for people."""

    def __init__(self, label: str, state: Snapshot | None) -> None:
        self.runs: list[TraceFileDoc] = []
        self.lines: list[str] = []
        self.warnings: list[str] = []
        self._state = state
        self._manifest = Manifest(
            written_by=VERSION,
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            source="import",
            label=printable(label),
            users=[printable(name) for name in user_names()],
            nodes=[Node(name="imported")],
        )

    def read(self, files: list[tuple[Path, Kind]], event: str | None) -> Recording:
        path, kind = next(file for file in files if file[1] is not Kind.LOG)
        alike = {kind} if kind is Kind.BPFTRACE else {Kind.PERF_DATA, *_READERS}
        if others := [other for other, own in files if own not in alike]:
            raise KptiprofError(
                f"{path} is {kind.value}, but {others[0]} is not.", "Import each kind by itself."
            )
        if kind is Kind.BPFTRACE:
            recording = self._read_bpftrace([path for path, _ in files], event)
        else:
            profiles = [self._read_profile(path, kind, event) for path, kind in files]
            recording = profile_recording(profiles, self._manifest)
        if self._state:
            hosts = HostSnapshots(before=self._state, after=self._state)
            recording.hosts = [[hosts] for _ in files]
        return recording

    def _read_bpftrace(self, paths: list[Path], event: str | None) -> Recording:
        if event:
            raise KptiprofError("bpftrace's output holds one event.", "Leave out --event.")
        limit = (MAX_BPFTRACE_BYTES, "Give the script fewer keys.", self.warnings)
        outputs = [BpftraceOutput(text_lines(path, *limit), str(path)) for path in paths]
        recording = bpftrace_recording(outputs, self._manifest)
        for path, run in zip(paths, recording.manifest.runs, strict=True):
            kind = Kind.BPFTRACE.value
            self.runs.append(BpftraceFileDoc(printable(str(path)), kind, run.wall_s))
            self.lines.append(f"{path.name}: {kind}, {amount((run.wall_s or 0) * 1e9, 'ns')}")
        self.warnings += describe_losses(recording.manifest.runs)
        return recording

    def _read_profile(self, path: Path, kind: Kind, event: str | None) -> ProfileFile:
        if kind is Kind.PERF_DATA:
            said: list[bytes] = []
            file = read_perf_script(perf_data.script_lines(path, [], said), path, event)
            if lost := perf_data.lost_chunks(said):
                self.warnings.append(f"{path}: perf lost {counted(lost, 'chunk')} of samples.")
        else:
            most_bytes = MAX_SCRIPT_BYTES if kind is Kind.PERF_SCRIPT else MAX_TEXT_BYTES
            cure = "Profile for a shorter time or less often, or split it into several files."
            file = _READERS[kind](text_lines(path, most_bytes, cure, self.warnings), path, event)
        self.warnings += [f"{path}: {text}" for text in file.warnings]
        sampling = file.sampling
        where = {"file": printable(str(path)), "format": kind.value}
        self.runs.append(ProfileFileDoc.of(file, **where, event=sampling.event or None))
        taken = f"{counted(file.samples[sampling.event], 'sample')} of " if file.samples else ""
        whole = f", {amount(file.weight, sampling.unit)} in all" * (sampling.unit != "samples")
        self.lines.append(
            f"{path.name}: {kind.value}, {taken}{sampling.event or 'an unknown event'}{whole}"
        )
        if others := [name for name in file.samples or () if name != sampling.event]:
            self.warnings.append(f"{path}: {listed(others[:8])} left out; --event chooses.")
        if file.unread_lines:
            self.warnings.append(f"{path}: {counted(file.unread_lines, 'line')} could not be read.")
        return file
