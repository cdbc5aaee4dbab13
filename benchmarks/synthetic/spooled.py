"""Writes a synthetic cluster as `record --raw` would: the lines that its collectors sent."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from benchmarks.synthetic.cluster import Cluster
from kptiprof.probes.catalog import KERNEL
from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.capture.spool import (
    SENT,
    RawRun,
    Spool,
    SpooledCapture,
    SpooledPlan,
    SpooledRun,
)
from kptiprof.tracer.capture.storage import CaptureWriter
from kptiprof.tracer.recording.manifest import Capture

_ORIGIN_NS = 10**13
_FRAME_BYTES = 1 << 16


def write_spool(cluster: Cluster, folder: Path, runs: int | None = None) -> Spool:
    """Of the first few `runs`, or of all."""
    folder.mkdir(parents=True)
    spool, manifest = Spool(folder), cluster.manifest()
    planned, manifest.runs = manifest.runs[:runs], []
    spool.begin(SpooledPlan(manifest, len(planned)))
    stacks = {row["stack"]: row for row in cluster.real.table("stacks").to_pylist()}
    for at, run in enumerate(planned):
        raw = RawRun(SpooledRun(run, 0, list(cluster.hosts(at)), []))
        output, pieces = cluster.output(at)
        for length, time_ns in pieces:
            raw.output.add(output[:length], time_ns)
            output = output[length:]
        if run.traced:
            file = raw.files[SENT] = spool.open_capture(SENT)
            for capture, tables in _each_node(cluster, at):
                text = msgspec.json.Encoder().encode_lines(list(_Lines(capture, tables, stacks)))
                writer = CaptureWriter(file, capture.node)
                for start in range(0, len(text), _FRAME_BYTES):
                    writer.write(text[start : start + _FRAME_BYTES])
                writer.flush()
                clock = Alignment(_ORIGIN_NS, error_ns=capture.clock_error_ns)
                raw.facts.captures.append(SpooledCapture(capture.node, capture.scope, clock, True))
        spool.add(raw)
    return spool


def _each_node(cluster: Cluster, run: int) -> Iterator[tuple[Capture, dict[str, pa.Table]]]:
    for role in cluster.counts:
        for captures, tables in cluster.captures(run, role):
            for capture in captures:
                is_own = pc.field("node") == capture.node
                yield capture, {name: rows.filter(is_own) for name, rows in tables.items()}


class _Lines:
    """What `TableBuilder` would make these rows from."""

    def __init__(self, capture: Capture, tables: dict[str, pa.Table], stacks: dict) -> None:
        self._capture, self._tables, self._stacks = capture, tables, stacks
        self._symbols: dict[tuple[str, str], int] = {}

    def _rows(self, name: str) -> list[tuple]:
        """Without `run` and `node`."""
        columns = self._tables[name].columns[2:] if name in self._tables else []
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def __iter__(self) -> Iterator[stream.Line]:
        capture = self._capture
        yield stream.Ready(stream.STREAM_VERSION, capture.event, capture.frequency_hz, 0, 0)
        yield from map(stream.Fallback, capture.fallbacks)
        yield from (stream.Build(*each) for each in capture.builds.items())
        yield from self._threads()
        yield from self._stack_lines()
        yield from self._samples_and_waits()
        yield from self._probed()
        for number, start_ns, end_ns in self._rows("slices"):
            yield stream.Slice(number, _ORIGIN_NS + start_ns, _ORIGIN_NS + end_ns)
            yield stream.Complete(number)
        yield from (stream.Window(*row) for row in self._rows("windows"))
        yield from (stream.Counters(*row) for row in self._rows("counters"))
        yield from (stream.Lost(*each) for each in capture.lost.items())
        if own := capture.calibration:
            loops = [round(1000 * ns) for ns in astuple(own)[:4]]
            for ns in (own.kprobe_call_ns, own.fentry_call_ns):
                loops += [loops[0], loops[1] + round(1000 * ns)] if ns else [0, 0]
            yield stream.Calibration(*loops, round(own.sample_ns or 0))
        yield stream.End()

    def _threads(self) -> Iterator[stream.Line]:
        for thread, pid, tid, name, _, kind, *life in self._rows("threads"):
            yield stream.Thread(thread, pid, tid, name, kind, *(_ORIGIN_NS + ns for ns in life))
        hits = {row[:2]: row[2:] for row in self._rows("function_hits")}
        for row in self._rows("thread_time"):
            yield stream.Time(*row[:2], [*row[2:], *hits.get(row[:2], ())])
        for number, cpu_ns, ns_per_cpu in self._rows("collector_time"):
            yield stream.Collector(cpu_ns, max(round(cpu_ns / max(ns_per_cpu, 1)), 1), number)
        latency: dict[tuple, list[int]] = defaultdict(lambda: [0] * 40)
        for row in self._rows("syscall_latency"):
            latency[row[:3]][row[3]] += row[4]
        yield from (
            stream.Syscall(*row, latency.pop(row[:3], [])) for row in self._rows("syscalls")
        )

    def _symbol(self, name: str, module: str) -> int:
        return self._symbols.setdefault((name, module), len(self._symbols) + 1) if name else 0

    def _stack_lines(self) -> Iterator[stream.Line]:
        tables = (self._tables[n] for n in ("samples", "waits", "thunks") if n in self._tables)
        used = {stack for rows in tables for stack in rows["stack"].to_pylist()} - {0}
        lines: list[stream.Line] = [
            stream.Stack(row["stack"], list(map(self._symbol, row["frames"], row["modules"])))
            for row in map(self._stacks.get, sorted(used))
        ]
        for *where, function, module, offset, target, its_module, count in self._rows("thunks"):
            ends = self._symbol(function, module), offset, self._symbol(target, its_module)
            lines.append(stream.Thunk(*where, *ends, count))
        yield from (stream.Symbol(number, *symbol) for symbol, number in self._symbols.items())
        yield from lines

    def _samples_and_waits(self) -> Iterator[stream.Line]:
        objects = {"": 0}
        for *where, function, library, count in self._rows("samples"):
            if library not in objects:
                objects[library] = len(objects)
                yield stream.Object(objects[library], library)
            yield stream.Sample(*where, objects[library], 0, count, function)
        wakers = {row[:4]: row[4:] for row in self._rows("wakers")}
        for row in self._rows("waits"):
            yield stream.Wait(*row[:4], int(row[4]), *row[5:], *wakers.pop(row[:4], ()))

    def _probed(self) -> Iterator[stream.Line]:
        ids: dict[str, int] = {}
        for point in self._capture.points:
            module = "" if point.module == KERNEL else point.module
            facts = point.request, point.symbol, module, point.mechanism, point.refusal
            yield stream.Point(ids.setdefault(point.function, len(ids) + 1), *facts)
        bins: dict[tuple, list[int]] = defaultdict(list)
        for row in self._rows("function_latency") + self._rows("rpc_latency"):
            bins[row[:9]] += row[9:]
        for row in self._rows("functions"):
            path = [ids.get(name, 0) for name in self._stacks[row[9]]["frames"]]
            yield stream.Function(*row[:7], path, *row[10:], bins.pop(row[:9], []))
        yield from (stream.Rpcs(*row, bins.pop(row[:9], [])) for row in self._rows("rpcs"))
        yield from (stream.Handled(*row) for row in self._rows("handlers"))
        for row in self._rows("rpc_samples"):
            yield stream.Rpc(*row[:9], _wire_nid(row[9]), *row[10:])


def _wire_nid(nid: str) -> str:
    if not nid.endswith("@tcp"):
        return "0" * 40
    return f"00020000{int(ipaddress.ip_address(nid.removesuffix('@tcp'))):08x}".ljust(40, "0")
