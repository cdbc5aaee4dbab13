"""Simulated IOR runs in time slices, whose true costs are known. Nothing here was measured."""

from dataclasses import dataclass
from itertools import accumulate, count

import numpy as np

from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Capture, HostSnapshots, Manifest, Run
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.simulation import ENTRY, HOST

SLICE_NS = 100e6
_HEADER = """\
IOR-4.0.0: MPI Coordinated Test of Parallel I/O
api                 : POSIX
nodes               : {nodes}
tasks               : {nodes}
xfersize            : {transfer} bytes
access bw(MiB/s) IOPS Latency(s) block(KiB) xfer(KiB) open(s) wr/rd(s) close(s) total(s) iter
"""
_SUMMARY = "Operation Max(MiB) Min(MiB) Mean(MiB) StdDev Mean(s) Test# reps xsize aggsize\n"


@dataclass
class Stage:
    """One thread spends `ns` in `call`, of which `entry_ns` entering and leaving the kernel."""

    call: str
    ns: float
    ops: int = 0
    entry_ns: float = 0.0
    blocked: bool = False


def ior(
    write_ns=10_000, read_ns=5_000, entry_ns=0, sync_ns=0, ops=200_000, seed=0, pairs=4, **settings
):
    """Costs are per operation, but `sync_ns`. `delay_ns` holds each line of output back."""
    settings = {"transfer": 4096, "nodes": 1, "delay_ns": 1e6, "command": ["ior"]} | settings
    chance, builder, runs, outputs = np.random.default_rng(seed), TableBuilder(), [], []
    for index in range(2 * pairs):
        scale = ops * (1 + 0.005 * chance.standard_normal())
        stages = [
            Stage("mmap", settings.get("start_up_ns", 4e8) + chance.uniform(0, SLICE_NS)),
            Stage("write", (write_ns + entry_ns) * scale, ops, entry_ns * scale),
            Stage("fsync", sync_ns, blocked=True),
            Stage("read", (read_ns + entry_ns) * scale, ops, entry_ns * scale),
            Stage("unlink", 3e8),
        ]
        ends = [*accumulate(stage.ns for stage in stages)]
        run = Run(pair=index // 2, traced=bool(index % 2), wall_s=ends[-1] / 1e9, exit_code=0)
        lines = _output(ends, ops, settings)
        offsets = accumulate(len(text) for text, _ in lines)
        builder.rows["output_times"] += [
            (index, offset, int(min(ns + settings["delay_ns"], ends[-1])))
            for offset, (_, ns) in zip(offsets, lines, strict=True)
        ]
        if run.traced:
            run.captures = [Capture(event="cpu-clock", frequency_hz=1000)]
            _trace(builder, index, stages, ends, settings["transfer"])
        runs.append(run)
        outputs.append("".join(text for text, _ in lines).encode())
    manifest = Manifest(
        written_by="simulation", created="2026-01-01T00:00:00+00:00", source="libbpf", runs=runs
    )
    manifest.command = settings["command"]
    hosts = [[HostSnapshots(before=HOST, after=HOST)] for _ in runs]
    return Side.of(f"side {seed}", [Recording(manifest, outputs, hosts, builder.tables())])


def _output(ends, ops, settings):
    transfer = settings["transfer"]
    size = ops * transfer * settings["nodes"]
    lines, summary = [(_HEADER.format(**settings), ends[0])], _SUMMARY
    for access, start, end in (("write", ends[0], ends[2]), ("read", ends[2], ends[3])):
        seconds = f"{(end - start) / 1e9:.6f}"
        rate = f"{size / 2**20 / float(seconds):.2f}"
        row = f"{access} {rate} 1.0 0.0 1 {transfer / 1024:.2f} 0.0 {seconds} 0.0 {seconds} 0\n"
        lines.append((row, end))
        summary += f"{access} {rate} {rate} {rate} 0.00 {seconds} 0 1 {transfer} {size}\n"
    return [*lines, (f"Summary of all tests:\n{summary}Finished            : now\n", ends[-1])]


def _trace(builder, run, stages, ends, transfer):
    def add(table, **cells):
        blank = {field.name: "" if field.type == "string" else 0 for field in SCHEMAS[table]}
        builder.rows[table].append(tuple((blank | {"run": run} | cells).values()))

    def stack(frames):
        return builder.stack_id(tuple((name, "") for name in f"{ENTRY};{frames}".split(";")))

    add("threads", thread=1, name="ior", process="ior", kind="workload", end_ns=int(ends[-1]))
    for number in count():
        low, high = number * SLICE_NS, (number + 1) * SLICE_NS
        if low >= ends[-1]:
            return
        add("slices", slice=number, start_ns=int(low), end_ns=int(high))
        time = {"cpu_ns": 0, "blocked_ns": 0, "syscalls": 0}
        for stage, end in zip(stages, ends, strict=True):
            first, last = (np.clip(at - end + stage.ns, 0, stage.ns) for at in (low, high))
            if last == first:
                continue
            where = {"slice": number, "thread": 1, "syscall": stage.call}
            time["blocked_ns" if stage.blocked else "cpu_ns"] += int(last - first)
            calls = round(stage.ops * last / stage.ns) - round(stage.ops * first / stage.ns)
            time["syscalls"] += calls
            add("syscalls", slice=number, name=stage.call, count=calls, bytes=calls * transfer)
            if not stage.blocked:
                samples, entering = (last - first) / 1e5, stage.entry_ns / stage.ns
                own = {"stack": stack(f"do_{stage.call}"), "count": round(samples * (1 - entering))}
                add("samples", **where, place="kernel", **own)
                add("samples", **where, place="return", count=round(samples * entering))
            elif end <= high:
                waiting = stack("wait_for_disk;schedule;__schedule")
                add(
                    "waits",
                    **where,
                    stack=waiting,
                    thinned=False,
                    count=1,
                    blocked_ns=int(stage.ns),
                )
        add("thread_time", slice=number, thread=1, **time)
