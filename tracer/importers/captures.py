"""Opens a recording, a spool folder, or the capture of a collector that ran alone."""

import os
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

from kptiprof.tracer.backends.probing import choose_probes, facts_of
from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.cluster.plan import with_detected
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.decoding import as_utf8
from kptiprof.tracer.recording.archive import Recording, read_recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Node, Run
from kptiprof.tracer.recording.nodes import CLIENT
from kptiprof.tracer.system.host import MOUNTS, snapshot_of
from kptiprof.tracer.version import VERSION

_MIB, _MOST_MIB = 1 << 20, 4096
MAX_CAPTURE_BYTES = _MOST_MIB * _MIB
_COLLECT = "Give .kprof files, or what a server's `collect` script wrote, uncompressed."
_FACTS = (b'["state"', b'["ready"', b'["error"', b'["following"')


def open_input(path: Path) -> Recording:
    if Spool.is_at(path):
        recording = pack(Spool(path))
    else:
        try:
            with path.open("rb") as file:
                if file.peek(2).startswith(b"PK"):
                    return read_recording(path)
                is_small = os.fstat(file.fileno()).st_size <= MAX_CAPTURE_BYTES
                content = b"".join(
                    islice(iter(partial(file.read, _MIB), b""), _MOST_MIB * is_small)
                )
                if file.read(1):
                    raise KptiprofError(
                        f"{path} is larger than {_MOST_MIB:,} MiB, the limit for one capture.",
                        "Collect for a shorter time, or record the server with --mds or --oss.",
                    )
                recording = _read_capture(path, b"".join(as_utf8(content)))
        except OSError as error:
            raise KptiprofError(f"Cannot read {path}: {error.strerror}.", _COLLECT) from error
    recording.path = path
    return recording


def _read_capture(path: Path, content: bytes) -> Recording:
    lines = [line for line in content.splitlines() if line.strip()]
    facts = [stream.decode_line(line) for line in lines if line.startswith(_FACTS)]
    if content.count(b'["ready",') > 1:
        raise KptiprofError(
            f"{path} holds more than one capture.",
            "Give each its own file: write it with > rather than >>.",
        )
    states = {fact.when: fact.readable() for fact in facts if isinstance(fact, stream.State)}
    ready = _ready(path, facts, "before" in states)
    files = states["before"]
    builder = TableBuilder()
    capture = builder.add_capture(lines, 0, ready.monotonic_ns, has_programs=False)
    if not any(isinstance(fact, stream.Following) for fact in facts):
        capture.scope = "machine"
    probing = choose_probes(node=facts_of(files.get("/proc/modules", ""), files.get(MOUNTS, "")))
    started = datetime.fromtimestamp(ready.realtime_ns / 1e9, UTC).isoformat()
    run = Run(traced=True, started=started, captures=[capture])
    run.wall_s = min(builder.last_slice_end_ns(0) / 1e9, 1e9)
    name = "".join(files.get("uname", "").split("\n")[1:2]) or path.stem
    served = with_detected([], probing.roles)
    manifest = Manifest(
        written_by=VERSION,
        created=started,
        source="libbpf",
        packs=list(probing.packs),
        nodes=[Node(name=name, roles=served if capture.scope == "machine" else [CLIENT])],
        runs=[run],
    )
    hosts = HostSnapshots(before=snapshot_of(files), after=snapshot_of(states.get("after", {})))
    return Recording(manifest, [b""], [[hosts]], builder.tables())


def _ready(path: Path, facts: list[stream.Line | None], has_state: bool) -> stream.Ready:
    for fact in facts:
        if isinstance(fact, stream.Error):
            reason = os.strerror(min(fact.errno, 4095))
            raise KptiprofError(
                f"{path} holds no trace: its collector failed at {fact.step!r} ({reason}).",
                "Run it as root there. docs/install.md says what a kernel needs.",
            )
        if isinstance(fact, stream.Ready) and has_state:
            if fact.version != stream.STREAM_VERSION:
                raise KptiprofError(
                    f"{path} is from another version of the collector.",
                    "Merge it with the kptiprof that made that collector's kit.",
                )
            return fact
    raise KptiprofError(f"{path} is neither a recording nor a collector's capture.", _COLLECT)
