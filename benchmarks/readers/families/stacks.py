"""Other tracers' text. Every stack is a new one, which is the worst case for memory."""

import json

from benchmarks.readers.case import Case, padded, text_of
from kptiprof.cli import import_traces
from tests import stack_texts as texts
from tests.unit.tracer.test_bpftrace_output import STACK, printed


def read(path):
    traces = import_traces.TraceImport("", None)
    recording = traces.read([(path, import_traces.kind_of(path))], None)
    assert len(recording.table("stacks")) > 1


def one(number):
    return {(texts.CALLER, (*texts.WRITE, f"f{number % 997}", f"g{number // 997}")): 1}


def report_row(number):
    *_, row = texts.perf_report(one(number), "flat").split("\n", 3)
    return row.replace("100.00%", "0.01%").replace("  iobench", "  1  iobench", 1)


def own_script(path, size):
    stacks = [f"\n    f{number}+4{STACK}" for number in range(size // 90 + 1)]
    path.write_text("\n".join(printed(stacks)) + "\n")


def json_map(path, size):
    entries = {f"app,\n    f{number}+4{STACK}": 1 for number in range(size // 90 + 1)}
    path.write_text(json.dumps({"type": "map", "data": {"@": entries}}))


def case(name, write, limit=import_traces.MAX_TEXT_BYTES):
    return Case(name, write, read, usual=500_000, limit=limit, write_too_large=padded(write))


REPORT_TITLES = (
    "# Event count (approx.): 10000000\n# Overhead  Period  Command  Shared Object  Symbol\n"
)
CASES = [
    case(
        "perf-script", text_of(lambda n: texts.perf_script(one(n))), import_traces.MAX_SCRIPT_BYTES
    ),
    case("perf-report", text_of(report_row, REPORT_TITLES)),
    case("folded", text_of(lambda n: texts.folded(one(n)))),
    case("bcc", text_of(lambda n: texts.bcc(one(n)).split("\n", 2)[2])),
    case("bpftrace-text", text_of(lambda n: texts.bpftrace(one(n)).split("\n", 3)[3])),
    case("bpftrace-json", json_map),
    case("bpftrace-script", own_script, import_traces.MAX_BPFTRACE_BYTES),
]
