"""The collector's stream, and each layer of a recording's archive."""

import io
import zipfile
import zlib
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.capture.storage import CaptureReader
from kptiprof.tracer.capture.table_builder import TableBuilder, _CaptureReader
from kptiprof.tracer.importers.captures import _read_capture
from kptiprof.tracer.recording import archive
from kptiprof.tracer.recording.manifest import Capture, Manifest, Node, Run
from kptiprof.tracer.recording.packed import PackedTables
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.fuzz.target import Target, in_memory

WHO = (0, "workload", "app", "read", "lustre", 4, "job")
START = [
    stream.State("before", [("uname", "Linux\nn1\n6.1\n#1\nx86_64")]),
    stream.Ready(stream.STREAM_VERSION, "cpu-clock", 99, 100, 100),
    stream.Thread(1, 7, 7, "app", "workload", 100, 0),
]
END = [stream.Slice(0, 100, 200), stream.Complete(0), stream.End()]
MIDDLES = [
    [
        *(stream.Symbol(1, "f", ""), stream.Stack(1, [1]), stream.Object(1, "/a")),
        stream.Sample(0, 1, "read", "kernel", 1, 1, 8, 2),
        stream.Thunk(0, 1, "read", 1, "call", 1, 4, 1, 2),
        stream.Wait(0, 1, "read", 1, 0, 2, 50, 1, 9),
        stream.Time(0, 1, [1] * 12),
        stream.Syscall(0, "x86_64", "read", 2, 0, 8, 2, 9, [0, 2]),
    ],
    [
        stream.Point(1, "m:f", "f", "m", "kprobe", ""),
        stream.Function(*WHO, [1], 2, 2, 9, 9, 0, [3, 2]),
        stream.Rpcs(*WHO, "client", 0, 2, 9, 9, 9, 0, 0, [3, 2]),
        stream.Handled(*WHO, "server", 0, *[1] * 9),
        stream.Rpc(*WHO, "client", 0, "00020000c0000201".ljust(40, "0"), 5, 9, 9, 0),
    ],
    [
        *(stream.Counters("before", "/a", "b 1"), stream.Count("cycles", "user", 1, 1, 1)),
        *(stream.Window(0, 5), stream.Lost("samples", 1), stream.Collector(5, 2, 0)),
        *(stream.Following("user"), stream.Calibration(1, 2, 3, 4), stream.Fallback("f")),
    ],
]
CAPTURES = [msgspec.json.Encoder().encode_lines([*START, *each, *END]) for each in MIDDLES]
MANIFEST = msgspec.json.encode(
    Manifest(
        written_by="1",
        created="",
        source="libbpf",
        nodes=[Node(name="n1")],
        runs=[Run(wall_s=1, captures=[Capture(event="cpu-clock", frequency_hz=99)])],
    )
)


def capture(data):
    reader = _CaptureReader(TableBuilder(), Alignment(100), has_programs=False)
    for line in data.splitlines():
        reader.take(stream.decode_line(line))
    reader.complete_rows()
    reader.finish()
    if zlib.crc32(data) % 256 == 0:  # making tables costs many times as much as reading
        _read_capture(Path("input"), data)


def pieces(data):
    with in_memory(data).open("rb") as file:
        assert sum(map(len, CaptureReader(file).lines(0))) <= len(data)


def zipped(manifest, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as file:
        file.writestr(zipfile.ZipInfo("manifest.json"), manifest, method)
    return packed.getvalue()


def parquet(name, **cells):
    table = pa.table([[cells.get(each.name, 1)] for each in SCHEMAS[name]], SCHEMAS[name])
    pq.write_table(table, packed := io.BytesIO(), store_schema=False, compression="zstd")
    return packed.getvalue()


def table(data):
    tables = PackedTables(lambda error: archive._damaged(Path("input"), error))
    try:
        tables.add_parquet("stacks", data)
    except archive._DAMAGE as error:
        raise archive._damaged(Path("input"), error) from error


TARGETS = [
    Target("stream", capture, CAPTURES, [str(2**63 - 1), "\\u00ff", "\\ud800", "null", "[]"], 900),
    Target("node-pieces", pieces, [b"\0\0\0\0\3\0\0\0a\nb" * 2], most_bytes=100, is_text=False),
    Target(
        "zip",
        lambda data: archive.read_manifest(in_memory(data)),
        [zipped(MANIFEST, zipfile.ZIP_DEFLATED)],
        most_bytes=800,
        is_text=False,
    ),
    Target(
        "manifest",
        lambda data: archive.read_manifest(in_memory(zipped(data))),
        [MANIFEST],
        ["[" * 300, '{"a":', "null", "\\ud800"],
        1200,
    ),
    Target(
        "table",
        table,
        [parquet("stacks", frames=["f"], modules=["m"])],
        most_bytes=1500,
        is_text=False,
    ),
]
