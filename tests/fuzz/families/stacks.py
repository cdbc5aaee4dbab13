"""Other tracers' text."""

import io
import math
import zlib
from pathlib import Path

from kptiprof.analysis.stacks import frames
from kptiprof.cli.trace_text import plain_lines
from kptiprof.tracer.backends.bpftrace_json import BpftraceOutput
from kptiprof.tracer.backends.interface import Target as Traced
from kptiprof.tracer.backends.perf_run import PerfRun
from kptiprof.tracer.backends.perf_script import PerfScript
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.importers import profiles
from kptiprof.tracer.importers.kinds import kind_of_text
from kptiprof.tracer.importers.spelling import read_frame
from kptiprof.tracer.recording.limits import check_cells
from kptiprof.tracer.recording.manifest import Manifest
from tests import stack_texts as texts
from tests.fuzz.target import Target
from tests.unit.tracer.test_bpftrace_output import STACK, printed

SMALL = {(("main",), ()): 1, (("write",), ("do_syscall_64", "vfs_write")): 1}
REPORTS = [
    texts.perf_report(SMALL, *style)
    for style in (("graph",), ("fractal", "caller", True), ("flat",), ("folded",))
]
NEWS = """app 7/7 1.000001: PERF_RECORD_COMM exec: app:7/7
app 7/7 1.000002: PERF_RECORD_FORK(8:8):(7:7)
app 7/7 1.000003: PERF_RECORD_SWITCH OUT preempt
app 7/7 1.000004: raw_syscalls:sys_enter: NR 1 (3, 0)
app 7/7 1.000005: 1000 cpu-clock:
\tffffffff81401230 do_syscall_64 ([kernel.kallsyms])
app 8/8 1.000006: PERF_RECORD_EXIT(8:8):(7:7)
"""
SPELLINGS = [
    *("ffffffff81401230 vfs_write.isra.0+0x1c/0x80 [lustre]_[k]", "vmlinux`f+21", "[k] .f"),
    *("[unknown <fffffe000005e01b>]", "f(int) (/lib/a.so (deleted))", "[[kernel.kallsyms]]"),
]


def lines_of(data):
    return data.decode(errors="backslashreplace").split("\n")


def profile(read):
    def parse(data):
        file = read(lines_of(data), Path("input"), None)
        assert 0 < file.weight < math.inf
        assert min(file.folded.values(), default=0) >= 0
        if zlib.crc32(data) % 32 == 0:  # making tables costs many times as much as reading
            manifest = Manifest(written_by="", created="", source="import")
            for name, table in profiles.profile_recording([file], manifest).tables.items():
                check_cells(name, table, 0)

    return parse


def frame(data):
    name = frames.plain_name(read_frame(data.decode(errors="replace")).name)
    assert frames.classify_alone(name)[0]
    for names in vars(frames).values():
        if isinstance(names, frames._Names):
            names.clear()


def perf_backend(data):
    run = PerfRun(Traced(launcher=7), "x86_64", [10**9, 10**9 + 4000, 10**9 + 9000], 1000)
    run.read(PerfScript(lines_of(data)), on_our_clock=True)
    run.write(StreamWriter(io.BytesIO()), [])


def own_bpftrace(data):
    output = BpftraceOutput(lines_of(data), "input")
    output.write(StreamWriter(io.BytesIO()), True, {}, output.end_ns)


def kind(data):

    kind_of_text(list(plain_lines([data[:100], data[100:]])))


SCRIPTS = [
    texts.perf_script(SMALL),
    texts.perf_script(SMALL, ("comm", "period", "event"), graphs=False),
    texts.perf_script(SMALL, ()).expandtabs(),
]
MAPS = ["@waits", "@calls", "@latency", "@function_ns", "@function_calls", "@since", "@user"]
TARGETS = [
    Target("perf-script", profile(profiles.read_perf_script), SCRIPTS, ["ABI:2", " |OP "], 700),
    Target("perf-backend", perf_backend, [NEWS], ["IN", "_CPU_WIDE", "-1"], 500),
    Target(
        "perf-report",
        profile(profiles.read_perf_report),
        REPORTS,
        ["Samples", "Period", "Pid:Command", " / ", "sys", "K", "[...]", "%", ","],
        800,
    ),
    Target("folded", profile(profiles.read_folded), [texts.folded(SMALL)], [";-;", "e+09"], 300),
    Target("bcc", profile(profiles.read_bcc_text), [texts.bcc(SMALL, ["--"])], ["WARNING: "], 500),
    Target(
        "bpftrace-stacks",
        profile(profiles.read_bpftrace_text),
        [texts.bpftrace(SMALL), texts.bpftrace_json(SMALL)],
        most_bytes=400,
    ),
    Target(
        "bpftrace-script",
        own_bpftrace,
        ["\n".join(printed([STACK]))],
        [name[1:] for name in MAPS] + ['{"count": 1, "total": 2}', "[]", "null"],
        1000,
    ),
    Target("frame", frame, SPELLINGS, most_bytes=200),
    Target(
        "kind",
        kind,
        [*SCRIPTS[1:], "> a;b 1\n> a;c 2\n", "n1: @[\nn1:  f\nn1: ]: 1\n", "f\n- a (1)\n2\n"],
        ["\x1b[0m", "10:00:00 "],
        300,
    ),
]
