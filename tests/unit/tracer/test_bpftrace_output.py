"""What our bpftrace script prints, here made up, as versions and machines differ in it."""

import io
import json
import time

import pytest

from kptiprof.tracer.backends import bpftrace, child
from kptiprof.tracer.backends.bpftrace_json import BpftraceOutput
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.archive import read_recording

START_NS, SECOND = 10**13, 10**9
STACK = "\n    vfs_read+4\n    __x64_sys_read+8\n    do_syscall_64+16\n"


def printed(stacks):
    maps = {
        "start_ns": START_NS,
        "end_ns": START_NS + SECOND,
        "zz_printed": 1,
        "name": {"7": "app"},
        "cpu_ns": {"7": SECOND // 2},
        "all_samples": len(stacks),
        "ended": {"7": START_NS + SECOND // 2},
        "kernel": {f"7,{stack}": 1 for stack in stacks},
    }
    lines = [{"type": "printf", "data": "kptiprof-bpftrace 1 x86_64 2 7 -\n"}]
    lines += [{"type": "helper_error", "helper": "map_delete_elem", "retcode": -2}]
    lines += [{"type": "map", "data": {f"@{name}": value}} for name, value in maps.items()]
    return [json.dumps(line) for line in lines]


@pytest.fixture
def imported(cli, tmp_path):
    def run(stacks):
        (tmp_path / "a.json").write_text("\n".join(printed(stacks)))
        outcome = cli("import", tmp_path / "a.json", "-o", tmp_path / "a.kprof")
        assert outcome.status == 0, outcome.err
        return read_recording(tmp_path / "a.kprof"), outcome.err

    return run


@pytest.mark.parametrize("newline", ["\n", "\\n"])
def test_a_stack_is_read_however_its_newlines_are_escaped(imported, newline):
    recording, _ = imported([STACK.replace("\n", newline)])
    frames = recording.table("stacks")["frames"].to_pylist()
    assert frames == [[], ["do_syscall_64", "__x64_sys_read", "vfs_read"]]


def test_a_map_of_many_megabytes_is_read_and_a_full_one_is_a_warning(imported):
    recording, messages = imported([f"\n    {'f' * 1200}+{n}{STACK}" for n in range(4096)])
    assert sum(recording.table("samples")["count"].to_pylist()) == 4096
    assert "bpftrace maps filled up" in messages


def test_time_spent_suspended_is_taken_off_its_clock(monkeypatch):
    monkeypatch.setattr(time, "monotonic_ns", lambda: 0)
    monkeypatch.setattr(time, "clock_gettime_ns", lambda _: START_NS)
    assert bpftrace._clock_lead_ns(-SECOND) == 0  # a kernel that gives it the monotonic clock
    output, capture, builder = BpftraceOutput(printed([STACK]), ""), io.BytesIO(), TableBuilder()
    output.ahead_ns = bpftrace._clock_lead_ns(output.start_ns - SECOND)
    output.write(StreamWriter(capture), True, {}, SECOND)
    builder.add_capture(capture.getvalue().splitlines(), 0, 0)
    for table, end_ns in (("slices", SECOND), ("threads", SECOND // 2)):
        (row,) = builder.tables()[table].to_pylist()
        assert (row["start_ns"], row["end_ns"]) == (0, end_ns)


@pytest.mark.parametrize(("allowed", "words"), [("/", ["/usr/bin/env", "KEYS=9"]), ("/opt", [])])
def test_its_limit_on_keys_passes_through_sudo_where_that_is_allowed(monkeypatch, allowed, words):
    def command(path):
        return ["sudo", "--"] * path.is_relative_to(allowed) + [str(path)]

    monkeypatch.setattr(child, "privileged_command", command)
    monkeypatch.setattr(child, "find_program", lambda name: f"/opt/{name}")
    assert child.runner_for("bpftrace", {"KEYS": "9"}) == ["sudo", "-n", "--", *words]


def test_a_refusal_gives_its_cause_and_not_the_warnings():
    warning = b"WARNING: couldn't set RLIMIT_MEMLOCK for bpftrace\n"
    unmounted = bpftrace._refusal(warning + b"ERROR: tracepoint not found: sched:sched_switch", 1)
    assert "mount -t tracefs" in unmounted.cure
    assert "MEMLOCK" not in bpftrace._refusal(warning + b"ERROR: syntax error", 1).cure
    assert "status -11" in bpftrace._refusal(warning, -11).problem
