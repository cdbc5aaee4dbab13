"""Reads what our bpftrace script prints with `-f json`, and writes it as the collector's stream."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from kptiprof.tracer.backends.bpftrace_script import MAP_KEYS
from kptiprof.tracer.backends.call_sites import syscall_in
from kptiprof.tracer.backends.symbol_names import name_at, without_offset
from kptiprof.tracer.backends.syscall_names import syscall_numbered
from kptiprof.tracer.backends.writer import StreamWriter, Symbol, as_sent
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording import gaps

NAME = "bpftrace"
GREETING = re.compile(r"kptiprof-bpftrace (\d+) (x86_64|arm64) ([1-9]\d{0,5}) (\d+) ([\w,-]+)")
_VERSION = "1"
_UNSAMPLED = ("[bpftrace]", "")
_UNMEASURED = (gaps.USER_FUNCTIONS, gaps.SLICES, gaps.FUNCTION_PATHS, gaps.RPCS, gaps.PROBE_COST)
_COUNTERS = {
    "cpu_ns": "cpu_ns",
    "runnable_ns": "runnable_ns",
    "minor_faults": "minor_faults",
    "major_faults": "major_faults",
    "sleeps": "voluntary_switches",
    "preemptions": "involuntary_switches",
}
_STILL = {0: "cpu_ns", 1: "runnable_ns", 2: "blocked_ns"}  # by the script's @off
_ADDRESS = re.compile(r"0x[0-9a-f]+")
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError)
_LARGEST = 1 << 62
_USUAL_KEYS = 4096  # where the script's own limit did not reach bpftrace


class _Line(msgspec.Struct):
    type: str
    data: Any = None  # a helper's error has none


class BpftraceOutput:
    """`pid` is the script's argument: 0 for the whole machine. A map had room for `keys`."""

    def __init__(self, lines: Iterable[str], source: str, keys: int = MAP_KEYS) -> None:
        self._source = source
        self._maps: dict[str, Any] = {}
        greetings = []
        for text in lines:
            try:
                line = msgspec.json.decode(text, type=_Line)
            except msgspec.MsgspecError:
                if text.lstrip().startswith("{"):
                    raise self._damaged("a line is cut short") from None
                continue  # a warning
            if line.type == "printf" and (greeting := GREETING.match(str(line.data))):
                greetings.append(greeting)
            elif line.type in ("map", "hist", "stats") and isinstance(line.data, dict):
                self._maps |= {name.removeprefix("@"): own for name, own in line.data.items()}
        if len(greetings) != 1 or greetings[0][1] != _VERSION:
            raise KptiprofError(
                f"{source} is not the output of one run of this kptiprof's bpftrace script.",
                "`kptiprof probes PACK --emit bpftrace` writes it. Run it with `-f json`, "
                "and give each run its own file.",
            )
        self.abi, self.frequency_hz, self.pid = greetings[0][2], *map(int, greetings[0].group(3, 4))
        self.packs = [name for name in greetings[0][5].split(",") if name != "-"]
        # Attaching can take seconds, so the first sample is the better start.
        self._maps["start_ns"] = self._maps.get("first_ns") or self._maps.get("start_ns")
        times = [self._maps.get(name) for name in ("start_ns", "end_ns", "zz_printed")]
        if not all(isinstance(ns, int) and 0 <= ns < _LARGEST for ns in times):
            raise self._damaged("its totals are missing")
        self.start_ns: int = self._maps["start_ns"]
        self.end_ns: int = self._maps["end_ns"]
        self.ahead_ns = 0  # of the clock on which its times are to be written
        sizes = (len(own) for own in self._maps.values() if isinstance(own, dict))
        self.full_maps = sum(size in (keys, _USUAL_KEYS) for size in sizes)

    def _damaged(self, why: object) -> KptiprofError:
        return KptiprofError(
            f"{self._source} is not whole ({why}).",
            "End bpftrace with one Ctrl-C, and let it finish printing.",
        )

    def write(
        self, writer: StreamWriter, is_workload: bool, modules: Mapping[str, str], end_ns: int
    ) -> None:
        """`modules` gives the module of each function, which bpftrace does not print."""
        try:
            _Conversion(self, self._maps, writer, modules, end_ns).write(is_workload)
        except _DAMAGE as error:
            raise self._damaged(repr(error)) from error


def _count(value: Any) -> int:
    if not (isinstance(value, int) and 0 <= value < _LARGEST):
        raise ValueError(f"{str(value)[:40]} is no count")
    return value


class _Conversion:
    def __init__(
        self,
        output: BpftraceOutput,
        maps: dict[str, Any],
        writer: StreamWriter,
        modules: Mapping[str, str],
        end_ns: int,
    ) -> None:
        self._output, self._maps, self._writer = output, maps, writer
        self._modules, self._end_ns = modules, end_ns + output.ahead_ns
        self._counters: dict[int, Counter[str]] = defaultdict(Counter)
        self._lost = Counter(samples=0, stacks=0, syscalls=0, bpftrace_maps=output.full_maps)
        self._names = {tid: str(name) for tid, _, name in self._rows("name")}

    def _rows(self, name: str) -> Iterator[tuple[int, str, Any]]:
        """The first key, which is a tid or a syscall's number, then any second one."""
        for key, value in self._maps.get(name, {}).items():
            first, _, second = key.partition(",")
            if abs(int(first)) < _LARGEST:
                yield int(first), second, value

    def _by_key(self, name: str) -> dict[int, int]:
        return {key: _count(value) for key, _, value in self._rows(name)}

    def write(self, is_workload: bool) -> None:
        output, writer = self._output, self._writer
        unmeasured = [*_UNMEASURED, *[gaps.KERNEL_THREADS] * is_workload]
        writer.write(
            stream.Ready(stream.STREAM_VERSION, "cpu-clock", output.frequency_hz, 0, 0),
            stream.Source(NAME, unmeasured),
        )
        for name, counter in _COUNTERS.items():
            for tid, count in self._by_key(name).items():
                self._counters[tid][counter] += count
        self._write_syscalls()
        self._write_waits()
        self._write_samples()
        kinds = self._write_threads(is_workload)
        self._write_functions(kinds)
        bounds = (min(output.start_ns, self._end_ns), self._end_ns)
        writer.finish([ns - output.ahead_ns for ns in bounds], self._lost)

    def _write_syscalls(self) -> None:
        abi, counts = self._output.abi, Counter[int]()
        for tid, key, count in self._rows("calls"):
            counts[int(key)] += _count(count)
            self._counters[tid]["syscalls"] += count
            if syscall_numbered(abi, int(key)).kind != "OTHER":
                self._counters[tid]["io_calls"] += count
        self._lost["syscalls"] = max(_count(self._maps.get("all_calls", 0)) - counts.total(), 0)
        errors, total_ns = self._by_key("errors"), self._by_key("call_ns")
        # A sum of addresses, as mmap returns, may have wrapped.
        results = {number: value for number, _, value in self._rows("results")}
        histograms = {number: bins for number, _, bins in self._rows("latency")}
        for number, count in counts.items():
            call, latency = syscall_numbered(abi, number), _latency(histograms.get(number, []))
            size = _count(results.get(number, 0)) if call.kind == "DATA" else 0
            totals = (count, errors.get(number, 0), size, sum(latency), total_ns.get(number, 0))
            self._writer.write(stream.Syscall(0, abi, call.name, *totals, latency))

    def _frames(self, stack: str) -> list[Symbol]:
        lines = stack.replace("\\n", "\n").splitlines()  # 0.23 escapes a key's stack twice
        names = [without_offset(line.split()[0]) for line in reversed(lines) if line.strip()]
        names = [name_at(int(name, 16)) if _ADDRESS.fullmatch(name) else name for name in names]
        return [(name, self._modules.get(name, "")) for name in names]

    def _write_waits(self) -> None:
        waits = [
            (tid, stack, own["count"], own["total"]) for tid, stack, own in self._rows("waits")
        ]
        # What each thread was still doing at the end.
        ended, off = self._by_key("ended"), self._by_key("off")
        stacks = {tid: stack for tid, _, stack in self._rows("blocked_at")}
        for tid, since_ns in self._by_key("since").items():
            ns = 0 if tid in ended else max(self._end_ns - since_ns, 0)
            if _STILL[off.get(tid, 0)] == "blocked_ns":
                waits.append((tid, stacks.get(tid, ""), 0, ns))
            else:
                self._counters[tid][_STILL[off.get(tid, 0)]] += ns
        for tid, stack, count, ns in waits:
            self._counters[tid].update(blocked_ns=_count(ns), wakeups=_count(count))
            frames = self._frames(stack)
            where = (syscall_in([name for name, _ in frames]), self._writer.stack(frames))
            self._lost["stacks"] += not frames
            self._writer.write(stream.Wait(0, tid, *where, 0, count, ns))

    def _write_samples(self) -> None:
        taken: Counter[int] = Counter()
        for name, place in (("kernel", "kernel"), ("returns", "return"), ("user", "user")):
            for tid, stack, count in self._rows(name):
                frames = self._frames(stack)
                taken[tid] += _count(count)
                self._lost["stacks"] += place == "kernel" and not frames
                where = (
                    syscall_in([name for name, _ in frames]),
                    place,
                    self._writer.stack(frames),
                )
                self._writer.write(stream.Sample(0, tid, *where, 0, 0, count))
        self._lost["samples"] = max(_count(self._maps.get("all_samples", 0)) - taken.total(), 0)
        if not self._lost["samples"]:
            self._write_unsampled(taken)

    def _write_unsampled(self, taken: Counter[int]) -> None:
        """No sample is taken inside a tracepoint's program, so those missing are the probes'."""
        missing: dict[str, float] = defaultdict(float)
        busiest = {}
        for tid, own in sorted(self._counters.items(), key=lambda row: row[1]["cpu_ns"]):
            name = self._names.get(tid, "")
            missing[name] += own["cpu_ns"] * self._output.frequency_hz / 1e9 - taken[tid]
            busiest[name] = tid
        for name, count in missing.items():
            if count >= 1 and taken[busiest[name]]:
                stack = self._writer.stack([_UNSAMPLED])
                self._writer.write(
                    stream.Sample(0, busiest[name], "", "kernel", stack, 0, 0, int(count))
                )

    def _write_threads(self, is_workload: bool) -> dict[int, str]:
        pids, ended, kinds = self._by_key("pid"), self._by_key("ended"), {}
        in_user = {*self._by_key("user"), *self._by_key("returns")}
        # Leaders first, as they name their processes.
        for tid in sorted(self._counters, key=lambda tid: pids.get(tid, tid) != tid):
            own, end_ns = self._counters[tid], ended.get(tid, self._end_ns) - self._output.ahead_ns
            is_program = own["syscalls"] or own["minor_faults"] or tid in in_user
            kinds[tid] = "workload" if is_workload else "other" if is_program else "kernel"
            life_ns = own["cpu_ns"] + own["blocked_ns"] + own["runnable_ns"]
            identity = (tid, pids.get(tid, tid), tid, as_sent(self._names.get(tid, "[unknown]")))
            self._writer.write(stream.Thread(*identity, kinds[tid], end_ns - life_ns, end_ns))
            self._writer.time(0, tid, own)
        return kinds

    def _write_functions(self, kinds: dict[int, str]) -> None:
        """A function that was never called may not have attached, so it is not listed."""
        returns = {(tid, name): own for tid, name, own in self._rows("function_ns")}
        ids: dict[str, int] = {}
        for tid, symbol, entries in self._rows("function_calls"):
            if symbol not in ids:
                ids[symbol] = len(ids) + 1
                name, module = as_sent(symbol), as_sent(self._modules.get(symbol, ""))
                request = f"{module or 'vmlinux'}:{name}"
                self._writer.write(stream.Point(ids[symbol], request, name, module, "kprobe", ""))
            own = returns.get((tid, symbol), {"count": 0, "total": 0})
            kind, thread = kinds.get(tid, "other"), self._names.get(tid, "")
            thread = re.sub(r"\d", "0", thread) if kind == "kernel" else thread
            origin = (0, kind, as_sent(thread), "", "", 0, "")
            totals = (_count(entries), _count(own["count"]), _count(own["total"]), 0, 0)
            self._writer.write(stream.Function(*origin, [ids[symbol]], *totals, []))
            # One call of each thread may simply be under way at the end.
            self._lost["function_returns"] += max(entries - own["count"] - 1, 0)


def _latency(bins: list[dict[str, int]]) -> list[int]:
    counts = [0] * 32
    for each in bins:
        counts[min(max(each.get("min", 1), 1).bit_length() - 1, 31)] += _count(each["count"])
    return counts
