"""Reads and writes `.kprof` files."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import whole_file
from kptiprof.tracer.recording.limits import (
    OverLimit,
    check_archive,
    check_nodes,
    check_states,
    read_member,
)
from kptiprof.tracer.recording.manifest import (
    FORMAT_NAME,
    FORMAT_VERSION,
    HostSnapshots,
    Manifest,
)
from kptiprof.tracer.recording.nodes import MOST_WHOLE_NODES
from kptiprof.tracer.recording.packed import PackedTables, of_run
from kptiprof.tracer.recording.states import States, as_changes, spelled_out
from kptiprof.tracer.recording.tables import CROWD_TABLES, SCHEMAS

SUFFIX = ".kprof"
_MANIFEST = "manifest.json"
_STATES = "states.json"
_MOST_INDENTED_BYTES = 1 << 20  # indenting doubles a large cluster's
# Any other table may be absent, and then reads as empty.
_REQUIRED_TABLES = ("slices", "threads", "thread_time", "syscalls", "samples", "waits", "stacks")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.MsgspecError,
    pa.ArrowException,
    EOFError,
    KeyError,
    NotImplementedError,
    OSError,
    RuntimeError,
    ValueError,
)


@dataclass(eq=False)
class Recording:
    """A recording in memory. `outputs` and `hosts` have one entry per run."""

    manifest: Manifest
    outputs: list[bytes]
    hosts: list[list[HostSnapshots]]
    tables: MutableMapping[str, pa.Table] = field(default_factory=dict)
    path: Path | None = None

    def table(self, name: str) -> pa.Table:
        return self.tables[name] if name in self.tables else SCHEMAS[name].empty_table()

    def column(self, name: str, column: str) -> pa.ChunkedArray:
        """Cheaper than `table` for a large one, whose lists then come dictionary-encoded."""
        if isinstance(self.tables, PackedTables) and name in self.tables:
            return self.tables.column(name, column)
        return self.table(name)[column]

    def rows_of_run(self, name: str, run: int) -> pa.Table:
        """Cheaper than `table` for a large one, whose text then comes dictionary-encoded."""
        if isinstance(self.tables, PackedTables) and name in self.tables:
            return self.tables.rows_of_run(name, run)
        return of_run(self.table(name), run)


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0
    written_by: str = "unknown"


def write_recording(recording: Recording, path: Path, force: bool = False) -> None:
    with whole_file(path, force) as draft:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            _write_members(recording, archive)
        try:
            check_archive(archive, draft.stat().st_size)
        except OverLimit as error:
            raise KptiprofError(
                f"{path} was not written, since it could not be read again: {error}.",
                "Record fewer nodes or runs at a time; `diff` takes folders of recordings.",
            ) from error


def _write_members(recording: Recording, archive: zipfile.ZipFile) -> None:
    manifest = msgspec.json.encode(recording.manifest)
    is_small = len(manifest) < _MOST_INDENTED_BYTES
    archive.writestr(_MANIFEST, msgspec.json.format(manifest) if is_small else manifest)
    listed = 1 if len(recording.manifest.nodes) > MOST_WHOLE_NODES else None
    for run, (output, hosts) in enumerate(zip(recording.outputs, recording.hosts, strict=True)):
        archive.writestr(f"runs/{run}/output.txt", output)
        archive.writestr(f"runs/{run}/hosts.json", msgspec.json.encode(hosts[:listed]))
    if listed:
        others = as_changes(hosts[listed:] for hosts in recording.hosts)
        archive.writestr(_STATES, msgspec.json.encode(others))
    for name in SCHEMAS:
        if name not in CROWD_TABLES or name in recording.tables:
            packed = _parquet(recording, name)
            archive.writestr(f"tables/{name}.parquet", packed, zipfile.ZIP_STORED)


def _parquet(recording: Recording, name: str) -> bytes:
    if isinstance(recording.tables, PackedTables) and (packed := recording.tables.packed(name)):
        return packed
    file = io.BytesIO()
    pq.write_table(recording.table(name), file, compression="zstd")
    return file.getvalue()


def read_recording(path: Path) -> Recording:
    with _opened(path) as archive:
        return _unpack(archive, path)


def read_manifest(path: Path) -> Manifest:
    with _opened(path) as archive:
        return _read_manifest(archive, path)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise KptiprofError(
            f"Cannot open {path}: {error.strerror}.", "Give the path of a .kprof recording."
        ) from error
    with file:
        if file.read(2) != b"PK":
            raise _not_a_recording(path)
        try:
            with zipfile.ZipFile(file) as archive:
                check_archive(archive, os.fstat(file.fileno()).st_size)
                yield archive
        except _DAMAGE as error:
            raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> KptiprofError:
    if isinstance(error, OverLimit):
        return KptiprofError(f"{path} is refused: {error}.", "docs/format.md lists the limits.")
    return KptiprofError(
        f"{path} is damaged or cut short ({error}).",
        "Copy it again from where it was made, or record again.",
    )


def _not_a_recording(path: Path) -> KptiprofError:
    return KptiprofError(
        f"{path} is not a kptiprof recording.",
        "Make one with `kptiprof record`, or from a benchmark's log with `kptiprof import`.",
    )


def _unpack(archive: zipfile.ZipFile, path: Path) -> Recording:
    manifest = _read_manifest(archive, path)
    runs = range(len(manifest.runs))
    tables = PackedTables(lambda error: _damaged(path, error))
    for name in SCHEMAS:
        if name in _REQUIRED_TABLES or f"tables/{name}.parquet" in archive.namelist():
            tables.add_parquet(name, read_member(archive, f"tables/{name}.parquet"))
    recording = Recording(
        manifest=manifest,
        outputs=[read_member(archive, f"runs/{run}/output.txt") for run in runs],
        hosts=[
            msgspec.json.decode(
                read_member(archive, f"runs/{run}/hosts.json"), type=list[HostSnapshots]
            )
            for run in runs
        ],
        tables=tables,
        path=path,
    )
    if _STATES in archive.namelist():
        states = msgspec.json.decode(read_member(archive, _STATES), type=States)
        check_states(states)
        others = spelled_out(states)
        recording.hosts = [own + more for own, more in zip(recording.hosts, others, strict=True)]
    check_nodes(manifest, recording.hosts)
    return recording


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> Manifest:
    if _MANIFEST not in archive.namelist():
        raise _not_a_recording(path)
    text = read_member(archive, _MANIFEST)
    header = msgspec.json.decode(text, type=_Header)
    if header.format != FORMAT_NAME:
        raise _not_a_recording(path)
    if header.version > FORMAT_VERSION:
        raise KptiprofError(
            f"{path} has format version {header.version}, from a newer kptiprof "
            f"({header.written_by}); this one reads up to version {FORMAT_VERSION}.",
            "Upgrade kptiprof.",
        )
    return msgspec.json.decode(text, type=Manifest)
