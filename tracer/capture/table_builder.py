"""Turns what the collector streamed into the tables of a recording."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.capture.coarsening import SlicedRows, coarsen_alike
from kptiprof.tracer.capture.probe_rows import Cell, Frames, ProbeRows, Row
from kptiprof.tracer.capture.sources import Source
from kptiprof.tracer.capture.user_paths import application_path
from kptiprof.tracer.capture.user_symbols import function_at
from kptiprof.tracer.recording import gaps
from kptiprof.tracer.recording.manifest import Calibration, Capture
from kptiprof.tracer.recording.table_writer import TableWriter
from kptiprof.tracer.recording.tables import CUT_FRAME, SCHEMAS
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

_LINES_PER_BATCH = 100_000
_UNKNOWN_SYMBOL = ("[unknown]", "")


class Reading(NamedTuple):
    capture: Capture
    sliced: SlicedRows
    unsliced: dict[str, pa.Table]


class _Waiting(NamedTuple):
    """Its slices may yet be merged, to match those of another node."""

    captures: list[Capture]
    sliced: SlicedRows
    unsliced: Callable[[], Mapping[str, pa.Table]]


class TableBuilder:
    """Collects the rows of every run. Equal stacks share one id throughout a recording."""

    def __init__(self) -> None:
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self._writer = TableWriter()
        self._waiting: dict[int, list[_Waiting]] = defaultdict(list)  # by run
        self._stack_ids: dict[Frames, int] = {(): 0}

    def stack_id(self, frames: Frames) -> int:
        return self._stack_ids.setdefault(frames, len(self._stack_ids))

    @property
    def stacks(self) -> list[Frames]:
        """By id."""
        return list(self._stack_ids)

    def add_capture(
        self,
        lines: Iterable[bytes],
        run: int,
        clock: Alignment | int,
        node: int = 0,
        has_programs: bool = True,
        run_ns: int | None = None,
    ) -> Capture:
        """A number for `clock` is when the run started, on the collector's monotonic clock.

        Unless this machine `has_programs` of that node, user frames name only their file.
        """
        clock = Alignment(clock) if isinstance(clock, int) else clock
        return self._add(run, self._read(lines, run, clock, node, has_programs, run_ns))

    def add_source(self, source: Source) -> Capture:
        return self._add(source.run, self.read(source))

    def read(self, source: Source) -> Reading:
        """Adds nothing but its stacks."""
        facts = source.run, source.clock, source.node, source.has_programs, source.run_ns
        reading = self._read(source.lines(), *facts)
        reading.capture.scope = source.scope
        return reading

    def add_rows(self, name: str, rows: pa.Table) -> None:
        self._writer.add(name, rows)

    def add_sliced(
        self,
        run: int,
        captures: list[Capture],
        sliced: SlicedRows,
        unsliced: Callable[[], Mapping[str, pa.Table]],
    ) -> None:
        self._waiting[run].append(_Waiting(captures, sliced, unsliced))

    def _add(self, run: int, reading: Reading) -> Capture:
        self.add_sliced(run, [reading.capture], reading.sliced, lambda: reading.unsliced)
        return reading.capture

    def _read(
        self,
        lines: Iterable[bytes],
        run: int,
        clock: Alignment,
        node: int,
        has_programs: bool,
        run_ns: int | None,
    ) -> Reading:
        reader = _CaptureReader(self, clock, has_programs)
        capture = reader.capture
        capture.node, capture.clock_error_ns = node, clock.error_ns
        widths_ns = (each.sliced.width_ns for each in self._waiting[run])
        sliced = SlicedRows(run_ns, max(widths_ns, default=0))
        unsound, due = 0, _LINES_PER_BATCH

        def as_tables(rows: dict[str, list[Row]]) -> dict[str, pa.Table]:
            nonlocal unsound
            tables = {
                name: _table_of_sound_rows(name, [(run, node, *row) for row in own])
                for name, own in rows.items()
            }
            unsound += sum(map(len, rows.values())) - sum(map(len, tables.values()))
            return tables

        for count, text in enumerate(lines, 1):
            reader.take(line := stream.decode_line(text))
            # An hour's rows, or a thousand nodes', would not fit in memory as Python objects.
            if count >= due and isinstance(line, stream.Complete):
                sliced.add(as_tables(reader.complete_rows()))
                due = count + _LINES_PER_BATCH
        sliced.add(as_tables(reader.complete_rows()))
        sliced.fit()
        unsliced = as_tables(reader.finish())
        capture.lost["lines"] += unsound
        return Reading(capture, sliced, unsliced)

    def last_slice_end_ns(self, run: int) -> int:
        return max((each.sliced.last_end_ns() for each in self._waiting[run]), default=0)

    def end_run(self, run: int) -> None:
        """Compresses its rows. This also tells each capture how coarse it has become."""
        if waiting := self._waiting.pop(run, []):
            coarsen_alike([each.sliced for each in waiting])
        while waiting:
            captures, sliced, unsliced = waiting.pop(0)
            for capture in captures:
                capture.merged_slice_ns = sliced.width_ns
                capture.rpc_thinning = 1 << sliced.thinning
            for name, rows in unsliced().items():
                self.add_rows(name, rows)
            for name, parts in sliced.tables().items():
                for rows in parts:
                    self.add_rows(name, rows)
        self._writer.end_run()

    def tables(self) -> MutableMapping[str, pa.Table]:
        """Ends every run. Nothing can be added afterwards."""
        return self._finished

    @cached_property
    def _finished(self) -> MutableMapping[str, pa.Table]:
        for run in list(self._waiting):
            self.end_run(run)
        self.rows["stacks"] = [
            (stack, [name for name, _ in frames], [module for _, module in frames])
            for frames, stack in self._stack_ids.items()
        ]
        for name, rows in self.rows.items():
            self.add_rows(name, _table(name, rows))
        return self._writer.finish()


def _table(name: str, rows: list[Row]) -> pa.Table:
    if not rows:
        return SCHEMAS[name].empty_table()
    return pa.table([list(column) for column in zip(*rows, strict=True)], SCHEMAS[name])


def _table_of_sound_rows(name: str, rows: list[Row]) -> pa.Table:
    """One node's nonsense must not cost the recording."""
    try:
        return _table(name, rows)
    except (OverflowError, ValueError):
        width = len(SCHEMAS[name])
        return _table(name, [row for row in rows if len(row) == width and all(map(_fits, row))])


def _fits(cell: Cell) -> bool:
    return not isinstance(cell, int) or abs(cell) < 2**63


class _CaptureReader:
    def __init__(self, builder: TableBuilder, clock: Alignment, has_programs: bool) -> None:
        self.capture = Capture(event="", frequency_hz=0)
        self._builder = builder
        self._clock = clock
        self._has_programs = has_programs
        self._sliced: dict[str, list[Row]] = defaultdict(list)  # each row starts with its slice
        self._samples: Counter[tuple[int | str, ...]] = Counter()
        self._symbols: dict[int, tuple[str, str]] = {}
        self._stacks = {0: 0}
        self._objects: dict[int, str] = {}
        self._user_frames = {(0, 0): ("", "")}
        self._user_paths: dict[int, str] = {}
        self._threads: dict[int, stream.Thread] = {}
        self._slice_ends: dict[int, int] = {}
        self._complete: set[object] = set()
        self._probed = ProbeRows(builder.stack_id)
        self._event_counts: list[Row] = []
        self._ended = False
        self._bad_lines = 0
        self._counted_ns = 0

    def take(self, line: stream.Line | None) -> None:
        match line:
            case stream.Sample():
                where = (line.slice, line.thread, line.syscall, line.place)
                user_frame = self._user_frame(line.object, line.offset)
                user_frame = (stream.readable(line.function) or user_frame[0], user_frame[1])
                self._samples[*where, self._stacks.get(line.stack, 0), *user_frame] += line.count
            case stream.Thunk():
                self._take_thunk(line)
            case stream.UserPath():
                path = [(*self._user_frame(*frame), frame[1]) for frame in line.frames]
                self._user_paths[line.id] = application_path(path, bool(line.is_whole))
            case stream.Site():
                site = (line.slice, line.thread, line.syscall)
                amounts = (line.samples, line.count, line.total_ns, line.bytes)
                callers = self._user_paths.get(line.path, CUT_FRAME)
                self._sliced["call_sites"].append((*site, callers, *amounts))
            case stream.Wait():
                wait = (line.slice, line.thread, line.syscall, self._stacks.get(line.stack, 0))
                self._sliced["waits"].append(
                    (*wait, bool(line.thinned), line.count, line.blocked_ns)
                )
                if line.waker:
                    self._sliced["wakers"].append((*wait, line.waker, line.woken_ns))
            case stream.Time():
                self._take_time(line)
            case stream.Attributed() | stream.Point() | stream.Counters():
                self._probed.take(line)
            case stream.Syscall():
                self._take_syscall(line)
            case stream.Symbol():
                self._symbols[line.id] = (stream.readable(line.name), stream.readable(line.module))
            case stream.Stack():
                frames = (self._symbols.get(symbol, _UNKNOWN_SYMBOL) for symbol in line.symbols)
                self._stacks[line.id] = self._builder.stack_id(tuple(frames))
            case stream.Object():
                self._objects[line.id] = line.path
            case stream.Thread():
                self._threads[line.id] = line
            case stream.Slice():
                self._slice_ends[line.slice] = line.end_ns
                start_ns, end_ns = map(self._clock.since_start, (line.start_ns, line.end_ns))
                self._sliced["slices"].append((line.slice, start_ns, end_ns))
            case stream.Window():
                self.capture.light |= not line.is_whole
                self._counted_ns += line.open_ns
                self._sliced["windows"].append((line.slice, line.open_ns))
            case stream.Complete():
                self._complete.add(line.slice)
            case _:
                self._take_fact(line)

    def _take_fact(self, line: stream.Line | None) -> None:
        match line:
            case stream.Ready():
                self.capture.event, self.capture.frequency_hz = line.event, line.frequency_hz
            case stream.Source():
                self.capture.backend, self.capture.unmeasured = line.backend, line.unmeasured
            case stream.Following():
                self.capture.followed = line.way
            case stream.Count():
                times = (line.enabled_ns, line.running_ns)
                self._event_counts.append((line.event, line.mode, line.count, *times))
            case stream.Build():
                self.capture.builds[stream.readable(line.module)] = line.id
            case stream.Lost():
                self.capture.lost[line.kind] = line.count
            case stream.Polled():
                self.capture.polled = True
            case stream.Budget():
                self.capture.budget_pct = line.ppm / 1e4
            case stream.Shed():
                when_ns = line.monotonic_ns and self._clock.since_start(line.monotonic_ns)
                self.capture.shed.setdefault(line.what, max(when_ns, 0))
            case stream.Fallback():
                self.capture.fallbacks.append(line.feature)
            case stream.Collector():
                ns_per_cpu = line.cpu_ns // max(line.online_cpus, 1)
                if line.slice is None:
                    self.capture.collector_ns_per_cpu = ns_per_cpu
                else:
                    self._sliced["collector_time"].append((line.slice, line.cpu_ns, ns_per_cpu))
            case stream.Calibration():
                self.capture.calibration = Calibration(
                    syscall_plain_ns=line.syscall_plain_ps / 1000,
                    syscall_traced_ns=line.syscall_traced_ps / 1000,
                    switch_plain_ns=line.switch_plain_ps / 1000,
                    switch_traced_ns=line.switch_traced_ps / 1000,
                    kprobe_call_ns=line.function_probe_ns(
                        line.kprobe_plain_ps, line.kprobe_traced_ps
                    ),
                    fentry_call_ns=line.function_probe_ns(
                        line.fentry_plain_ps, line.fentry_traced_ps
                    ),
                    sample_ns=line.sample_ns or None,
                    refill_ns=None if line.refill_ps is None else line.refill_ps / 1000,
                )
            case stream.End():
                self._ended = True
            case None:
                self._bad_lines += 1

    def _take_thunk(self, line: stream.Thunk) -> None:
        where = (line.slice, line.thread, line.syscall, self._stacks.get(line.stack, 0))
        caller = self._symbols.get(line.caller, _UNKNOWN_SYMBOL)
        target = self._symbols.get(line.target, ("", ""))
        self._sliced["thunks"].append(
            (*where, line.kind, *caller, line.offset, *target, line.count)
        )

    def _take_time(self, line: stream.Time) -> None:
        counters, hits = (
            line.counters[: len(THREAD_COUNTERS)],
            line.counters[len(THREAD_COUNTERS) :],
        )
        self._sliced["thread_time"].append((line.slice, line.thread, *counters))
        if any(hits):
            self._sliced["function_hits"].append((line.slice, line.thread, *hits))

    def _take_syscall(self, line: stream.Syscall) -> None:
        call = (line.slice, line.abi, line.name)
        self._sliced["syscalls"].append(
            (*call, line.count, line.errors, line.bytes, line.timed, line.total_ns)
        )
        self._sliced["syscall_latency"] += [
            (*call, log2_ns, count) for log2_ns, count in enumerate(line.latency) if count
        ]

    def _user_frame(self, object_id: int, offset: int) -> tuple[str, str]:
        if (object_id, offset) not in self._user_frames:
            path = self._objects.get(object_id, "")
            file = Path(os.fsdecode(stream.raw_bytes(path)))
            function = function_at(file, offset) if self._has_programs else ""
            self._user_frames[object_id, offset] = function, stream.readable(Path(path).name)
        return self._user_frames[object_id, offset]

    def complete_rows(self) -> dict[str, list[Row]]:
        """Gives up the rows of every slice that has arrived whole."""
        self._sliced["samples"] += [(*key, count) for key, count in self._samples.items()]
        self._samples.clear()
        for name, rows in self._probed.take_sliced().items():
            self._sliced[name] += rows
        whole = {}
        for name, rows in self._sliced.items():
            whole[name] = [row for row in rows if row[0] in self._complete]
            rows[:] = [row for row in rows if row[0] not in self._complete]
        return whole

    def finish(self) -> dict[str, list[Row]]:
        """The rows that belong to no slice."""
        points = self.capture.points = self._probed.points
        if points and not any(point.mechanism for point in points):
            self.capture.fallbacks.append("function-probes")
        for point in points if gaps.FUNCTIONS in self.capture.shed else ():
            point.mechanism, point.refusal = "", point.refusal or "shed"
        if self.capture.light:
            uncounted = [] if self._counted_ns else [gaps.SYSCALLS, gaps.THREAD_SYSCALLS]
            self.capture.unmeasured = [gaps.SYSCALL_RESULTS, *uncounted]
        self.capture.lost["lines"] = self._bad_lines
        self.capture.lost["collector"] = int(not self._ended)
        totals = {"counters": self._probed.counters, "event_counts": self._event_counts}
        return {"threads": self._thread_rows(), **totals}

    def _thread_rows(self) -> list[Row]:
        last_ns = max(self._slice_ends.values(), default=self._clock.origin_ns)
        leaders: dict[int, str] = {}
        rows: list[Row] = []
        # In order of birth, so that a pid that was used again names the right process.
        for thread in self._threads.values():
            name = stream.readable(thread.name)
            if thread.pid == thread.tid:
                leaders[thread.pid] = name
            identity = (thread.id, thread.pid, thread.tid, name, leaders.get(thread.pid, name))
            life = (thread.start_ns, thread.end_ns or last_ns)
            rows.append((*identity, thread.kind, *map(self._clock.since_start, life)))
        return rows
