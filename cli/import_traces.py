"""The part of `kptiprof import` that reads other tracers' files."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import Enum
from pathlib import Path

from kptiprof.analysis.benchmarks.lines import LogLines
from kptiprof.analysis.benchmarks.results import open_log
from kptiprof.analysis.render.documents.host import BpftraceFileDoc, ProfileFileDoc, TraceFileDoc
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.text import amount, counted, listed, printable
from kptiprof.tracer.backends import perf_data, perf_script
from kptiprof.tracer.backends.bpftrace_json import BpftraceOutput
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers import folded
from kptiprof.tracer.importers.bpftrace import bpftrace_recording
from kptiprof.tracer.importers.profiles import (
    ProfileFile,
    profile_recording,
    read_folded,
    read_perf_script,
)
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Node, Snapshot
from kptiprof.tracer.system.privilege import user_names
from kptiprof.tracer.version import VERSION

_LINES_LOOKED_AT = 2000
_LINES_THAT_DECIDE = 40
_MOST_BPFTRACE_BYTES = 512 << 20
_PERF_FRAME = re.compile(r"\s[0-9a-f]+ .*\(.*\)\s*$|^\s+[0-9a-f]{4,16} \S")
_BPFTRACE = re.compile(r'\s*\{"type": ?"(attached_probes|printf|map)"|kptiprof-bpftrace \d')


class Kind(Enum):
    LOG = "a benchmark's log"
    PERF_DATA = "perf.data"
    PERF_SCRIPT = "perf script text"
    FOLDED = "folded stacks"
    BPFTRACE = "bpftrace's JSON"


def kind_of(path: Path) -> Kind:
    """By content. What cannot be read passes for a log, whose reader says what is wrong."""
    _keep_pipe(path)
    try:
        if not path.is_file():
            return Kind.LOG
        with path.open("rb") as file:
            if file.read(8) in perf_data.MAGIC:
                return Kind.PERF_DATA
        start = itertools.islice(_lines(path, []), _LINES_LOOKED_AT)
        lines = [line.rstrip() for line in start if line.strip() and not line.startswith("#")]
    except (OSError, KptiprofError):
        return Kind.LOG
    first = lines[:_LINES_THAT_DECIDE]
    if any(line.startswith(('["state",', '["ready",')) for line in first):
        raise KptiprofError(
            f"{path} is a collector's capture.",
            "`kptiprof merge` joins it to a job's recording, or makes a recording of it alone.",
        )
    if any(_BPFTRACE.match(line) for line in lines):
        return Kind.BPFTRACE
    if any(map(perf_script.is_header, first)) and _mostly([_PERF_FRAME.search(x) for x in lines]):
        return Kind.PERF_SCRIPT
    stacks = [folded.split_line(line) for line in first]
    if _mostly(stacks) and any(";" in stack[0] for stack in stacks if stack):
        return Kind.FOLDED
    return Kind.LOG


def _mostly(matches: Sequence[object]) -> bool:
    return 3 * sum(map(bool, matches)) >= len(matches)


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


def _lines(path: Path, warnings: list[str]) -> Iterator[str]:
    with open_log(path) as log:
        lines = LogLines(log)
        for line in lines:
            yield _decoded(line.raw)
        if lines.damage:
            warnings.append(f"{path}: {lines.damage}")


def _whole_lines(path: Path) -> Iterator[str]:
    """bpftrace prints each map on one line, which can be far longer than any in a log."""
    text = bytearray()
    with open_log(path) as log:
        for chunk in LogLines(log).chunks():
            text += chunk
            if len(text) > _MOST_BPFTRACE_BYTES:
                raise KptiprofError(
                    f"{path} holds more than {_MOST_BPFTRACE_BYTES >> 20} MiB of text.",
                    "Give the script fewer keys.",
                )
    return map(_decoded, text.splitlines())


def _decoded(line: bytes | bytearray) -> str:
    return line.decode(errors="backslashreplace").lstrip("\ufeff").replace("\xa0", " ")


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
        alike = {kind} if kind is Kind.BPFTRACE else {Kind.PERF_DATA, Kind.PERF_SCRIPT, Kind.FOLDED}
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
        outputs = [BpftraceOutput(_whole_lines(path), str(path)) for path in paths]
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
            read = read_folded if kind is Kind.FOLDED else read_perf_script
            file = read(_lines(path, self.warnings), path, event)
        sampling = file.sampling
        where = {"file": printable(str(path)), "format": kind.value}
        self.runs.append(ProfileFileDoc.of(file, **where, event=sampling.event or None))
        taken = f"{counted(file.samples[sampling.event], 'sample')} of " if file.samples else ""
        self.lines.append(
            f"{path.name}: {kind.value}, {taken}{sampling.event or 'an unknown event'}, "
            f"{amount(file.weight, sampling.unit)} in all"
        )
        if others := [name for name in file.samples or () if name != sampling.event]:
            self.warnings.append(f"{path}: {listed(others[:8])} left out; --event chooses.")
        if file.unread_lines:
            self.warnings.append(f"{path}: {counted(file.unread_lines, 'line')} could not be read.")
        return file
