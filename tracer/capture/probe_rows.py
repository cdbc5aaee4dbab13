"""Turns the collector's lines about functions, RPCs and counters into rows."""

import ipaddress
import re
from collections import Counter, defaultdict
from collections.abc import Callable

from kptiprof.probes.catalog import KERNEL
from kptiprof.tracer.capture import stream
from kptiprof.tracer.recording.manifest import ProbePoint

Cell = int | float | str | bool | list[str]
Row = tuple[Cell, ...]
Frames = tuple[tuple[str, str], ...]

_NETWORKS = {2: "tcp", 5: "o2ib", 9: "lo", 13: "gni", 16: "kfi"}
_IP_NETWORKS = ("tcp", "o2ib")
# Lustre names a mount after a kernel address.
_ADDRESS = re.compile(r"(?<=-)[0-9a-f]{16}(?=/)")


def probe_point(line: stream.Point) -> ProbePoint:
    return ProbePoint(
        request=stream.readable(line.request),
        symbol=stream.readable(line.symbol),
        module=stream.readable(line.module) or KERNEL,
        mechanism=line.mechanism,
        refusal=line.refusal,
    )


def nid_text(hexadecimal: str) -> str:
    """An LNet address as Lustre prints it. Its bytes: extra size, type, number, address."""
    raw = bytes.fromhex(hexadecimal)
    if not any(raw):
        return ""
    address, number = raw[4 : 8 + raw[0]], int.from_bytes(raw[2:4])
    network = _NETWORKS.get(raw[1], f"type{raw[1]}-")
    is_ip = network in _IP_NETWORKS and len(address) in (4, 16)
    host = ipaddress.ip_address(address) if is_ip else int.from_bytes(address)
    return f"{host}@{network}{number or ''}"


class ProbeRows:
    def __init__(self, stack_id: Callable[[Frames], int]) -> None:
        self.points: list[ProbePoint] = []
        self.counters: list[Row] = []
        self._stack_id = stack_id
        self._functions: dict[int, tuple[str, str]] = {}
        self._mounts: dict[str, str] = {}
        self._sliced: dict[str, list[Row]] = defaultdict(list)
        self._latency: dict[str, Counter[tuple[int | str, ...]]] = defaultdict(Counter)

    def take(self, line: stream.Point | stream.Counters | stream.Attributed) -> None:
        match line:
            case stream.Point():
                point = probe_point(line)
                self.points.append(point)
                self._functions[line.function] = (point.function, stream.readable(line.module))
            case stream.Counters():
                source = _ADDRESS.sub(self._mount_number, stream.readable(line.path))
                self.counters.append((line.when, source, stream.readable(line.text)))
            case stream.Function() if line.path:
                self._take_function(line)
            case stream.Rpcs():
                times = (line.total_ns, line.client_ns, line.waited_ns, line.queued, line.queue_ns)
                self._sliced["rpcs"].append((*_rpc_key(line), line.count, *times))
                self._add_latency("rpc_latency", _rpc_key(line), line.latency)
            case stream.Handled():
                amounts = (line.count, line.total_ns, line.queue_ns, line.cpu_ns, line.runnable_ns)
                events = (line.switches, line.kprobe_hits, line.fentry_hits)
                self._sliced["handlers"].append(
                    (*_rpc_key(line), line.log2_bytes, *amounts, *events)
                )
            case stream.Rpc():
                times_ns = (line.total_ns, line.client_ns, line.queue_ns)
                self._sliced["rpc_samples"].append(
                    (*_rpc_key(line), nid_text(line.peer), line.xid, *times_ns)
                )

    def _mount_number(self, address: re.Match[str]) -> str:
        return self._mounts.setdefault(address[0], str(len(self._mounts)))

    def _take_function(self, line: stream.Function) -> None:
        frames = tuple(self._functions.get(each, ("[unknown]", "")) for each in line.path)
        name, module = frames[-1]
        key = (*_origin(line), name, module or KERNEL)
        totals = (line.entries, line.returns, line.total_ns, line.self_ns, line.blocked_ns)
        self._sliced["functions"].append((*key, self._stack_id(frames), *totals))
        self._add_latency("function_latency", key, line.latency)

    def _add_latency(self, table: str, key: tuple[int | str, ...], pairs: list[int]) -> None:
        for log2_ns, count in zip(pairs[::2], pairs[1::2], strict=False):
            self._latency[table][*key, log2_ns] += count

    def take_sliced(self) -> dict[str, list[Row]]:
        """Those since the last call. Each row starts with its slice."""
        histograms: dict[str, list[Row]] = {
            name: [(*key, count) for key, count in counts.items()]
            for name, counts in self._latency.items()
        }
        rows = self._sliced | histograms
        self._sliced.clear()
        self._latency.clear()
        return rows


def _origin(line: stream.Attributed) -> tuple[int | str, ...]:
    thread, job = stream.readable(line.thread), stream.readable(line.job)
    return line.slice, line.kind, thread, line.syscall, line.protocol, line.opcode, job


def _rpc_key(line: stream.Rpcs | stream.Rpc | stream.Handled) -> tuple[int | str, ...]:
    return *_origin(line), line.side, line.service
