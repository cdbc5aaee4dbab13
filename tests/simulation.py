"""Simulated recordings, whose true costs are known exactly. Nothing here was measured."""

from dataclasses import dataclass, field

import numpy as np

from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Capture, HostSnapshots, Manifest, Run
from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS

OPS = 1_000_000
ENTRY = "entry_SYSCALL_64_after_hwframe;do_syscall_64"
FLAWS = "/sys/devices/system/cpu/vulnerabilities/"
HOST = {
    FLAWS + "meltdown": "Vulnerable",
    FLAWS + "spectre_v2": "Vulnerable",
    "uname": "Linux\nnode\n6.1.0\n#1\nx86_64",
    "/proc/cpuinfo": "model name: Some CPU\nflags: fpu\nmicrocode: 0x1",
    "/proc/sys/kernel/random/boot_id": "boot",
}
PTI = {FLAWS + "meltdown": "Mitigation: PTI"}
RETPOLINES = {FLAWS + "spectre_v2": "Mitigation: Retpolines"}
# Nanoseconds per operation, by "syscall:frames", "syscall:return", or "user:function@object".
READ_LOOP = {
    "read:return": 100,
    f"read:{ENTRY};ksys_read": 100,
    f"read:{ENTRY};ksys_read;vfs_read": 150,
    f"read:{ENTRY};ksys_read;vfs_read;filemap_read": 150,
    f"read:{ENTRY};ksys_read;vfs_read;filemap_read;copy_to_user": 400,
    "user:main@bench": 100,
}


@dataclass
class Thread:
    """It is blocked in `waits` for whatever part of the run it does not spend on `cpu`."""

    cpu: dict = field(default_factory=lambda: dict(READ_LOOP))
    waits: dict = field(default_factory=dict)
    name: str = "bench"
    reads: float = 1.0
    life: tuple = (0.0, 1.0)  # as shares of the run
    waker: int = 0  # the thread that ends its waits, counted from 1

    @property
    def busy_ns(self):
        return sum(self.cpu.values()) + sum(self.waits.values())


def simulate(*threads, pairs=5, seed=0, noise=0.01, host=None, boots=1, ops=OPS, **settings):
    """A side. `probe_ns` is added to traced runs, and `plain_ns` to plain ones."""
    threads = threads or (Thread(),)
    chance, builder, runs, outputs, hosts = np.random.default_rng(seed), TableBuilder(), [], [], []
    boot_speeds = 1 + settings.get("boot_noise", 0) * chance.standard_normal(boots)
    for pair in range(pairs):
        for traced in settings.get("kinds", (False, True)):
            scale = ops * boot_speeds[pair % boots] * (1 + noise * chance.standard_normal())
            added_ns = settings.get("probe_ns" if traced else "plain_ns", 0)
            longest = max(each.busy_ns / (each.life[1] - each.life[0]) for each in threads)
            wall_ns = (longest + added_ns) * scale
            run = Run(pair=pair, traced=traced, wall_s=float(wall_ns) / 1e9, exit_code=0)
            if traced:
                run.captures = [
                    Capture(event=settings.get("event", "cpu-clock"), frequency_hz=1000)
                ]
                _trace(builder, len(runs), threads, added_ns, scale, wall_ns, ops, chance)
            runs.append(run)
            line = f"kptiprof-workload: kind=read ops={ops} bytes=0 seconds={run.wall_s:.9f}\n"
            outputs.append(line.encode())
            boot = {"/proc/sys/kernel/random/boot_id": f"boot {seed} {pair % boots}"}
            snapshot = HOST | (host or {}) | (boot if boots > 1 else {})
            hosts.append([HostSnapshots(before=snapshot, after=snapshot)])
    manifest = Manifest(
        written_by="simulation", created="2026-01-01T00:00:00+00:00", source="libbpf", runs=runs
    )
    manifest.command = settings.get("command", ["bench"])
    return Side.of(f"side {seed}", [Recording(manifest, outputs, hosts, builder.tables())])


def _trace(builder, run, threads, probe_ns, scale, wall_ns, ops, chance):
    def add(table, *row):
        builder.rows[table].append((run, 0, *row))

    def stack(frames):
        return builder.stack_id(tuple((name, "") for name in frames.split(";")))

    add("slices", 0, 0, int(wall_ns))
    reads = int(ops * sum(thread.reads for thread in threads))
    add("syscalls", 0, "x86_64", "read", reads, 0, 0, reads, 0)
    for number, thread in enumerate(threads, 1):
        start_ns, end_ns = (int(wall_ns * share) for share in thread.life)
        add(
            "threads",
            number,
            number,
            number,
            thread.name,
            thread.name,
            "workload",
            start_ns,
            end_ns,
        )
        cpu = thread.cpu | {f"read:{ENTRY};bpf_trace_run2": probe_ns * thread.reads}
        cpu_ns = int(sum(cpu.values()) * scale)
        counters = dict.fromkeys(THREAD_COUNTERS, 0)
        counters |= {"cpu_ns": cpu_ns, "blocked_ns": max(end_ns - start_ns - cpu_ns, 0)}
        counters |= dict.fromkeys(("syscalls", "io_calls"), int(ops * thread.reads))
        add("thread_time", 0, number, *counters.values())
        shares = np.array(list(cpu.values())) / sum(cpu.values())
        for where, count in zip(cpu, chance.multinomial(cpu_ns // 10**6, shares), strict=True):
            call, _, frames = where.partition(":")
            if call == "user":
                sample = ("", "user", 0, *frames.split("@"))
            else:
                place = "return" if frames == "return" else "kernel"
                sample = (call, place, stack(frames) * (place == "kernel"), "", "")
            if count:
                add("samples", 0, number, *sample, int(count))
        for where, ns in thread.waits.items():
            call, _, frames = where.partition(":")
            blocked_ns = int(counters["blocked_ns"] * ns / sum(thread.waits.values()))
            add(
                "waits",
                0,
                number,
                call,
                stack(f"{frames};schedule;__schedule"),
                False,
                1,
                blocked_ns,
            )
            if thread.waker:
                waiting = stack(f"{frames};schedule;__schedule")
                add("wakers", 0, number, call, waiting, thread.waker, blocked_ns)


def plus(costs, **fields):
    """The read loop with these costs added."""
    added = {where: READ_LOOP.get(where, 0) + ns for where, ns in costs.items()}
    return Thread(cpu=READ_LOOP | added, **fields)
