"""The parts of `record` that need no kernel."""

import errno
import json

import pytest

from kptiprof.tracer.backends.refusals import Conditions, explain
from kptiprof.tracer.capture.stream import Error
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.capture.user_symbols import function_at
from kptiprof.tracer.session.recorder import schedule
from kptiprof.tracer.system import privilege
from kptiprof.tracer.system.relay import OutputLog


@pytest.mark.parametrize(
    ("step", "code", "conditions", "words"),
    [
        ("bpf", errno.EPERM, (False, "none", "0", "2"), "sudo -v"),
        ("bpf", errno.EPERM, (True, "none", "0", "2"), "container"),
        ("bpf", errno.EPERM, (True, "integrity", "0", "2"), "Secure Boot"),
        ("load", errno.EINVAL, (True, "confidentiality", "0", "2"), "lockdown=integrity"),
        ("bpf", errno.ENOSYS, (True, "none", "0", "2"), "CONFIG_BPF_SYSCALL"),
        ("symbols", errno.EPERM, (True, "none", "2", "2"), "kptr_restrict=1"),
        ("sampler", errno.EACCES, (False, "none", "0", "3"), "perf_event_paranoid=2"),
        ("attach", errno.ENOENT, (True, "none", "0", "2"), "doctor"),
    ],
)
def test_each_refusal_has_its_own_cure(step, code, conditions, words):
    assert words in explain(Error(step, code, ""), Conditions(*conditions)).cure


def test_the_order_within_a_pair_is_random():
    order = schedule(40)
    assert sorted(order) == [(pair, traced) for pair in range(40) for traced in (False, True)]
    assert {traced for _, traced in order[::2]} == {False, True}


def test_a_long_output_keeps_both_ends_and_counts_the_rest():
    log = OutputLog(limit=30)
    for number in range(100):
        log.add(b"line %04d\n" % number, number)
    assert [time for _, time in log.pieces()] == [0, 1, 2, 97, 98, 99]
    assert log.cut_bytes == 94 * 10


def test_short_lines_are_not_kept_by_the_million_unless_a_metric_may_need_them():
    for any_lines, least, most in ((False, 200_000, 300_000), (True, 2_000_000, 2_000_000)):
        log = OutputLog(any_lines=any_lines)
        log.add_file(b"y\n" * 2_000_000, 0)
        kept = sum(len(piece) for piece, _ in log.pieces())
        assert least <= kept // 2 <= most
        assert kept + log.cut_bytes == 4_000_000


def test_a_large_results_file_is_cut_like_output():
    log, text = OutputLog(limit=100_000), b"".join(b"line %06d\n" % n for n in range(100_000))
    log.add_file(text, 0)
    kept = b"".join(piece for piece, _ in log.pieces())
    assert len(kept) == len(text) - log.cut_bytes < 400_000
    assert {text[:11], text[-12:-1]} < set(kept.splitlines()) < set(text.splitlines())


def test_a_capture_that_was_cut_keeps_its_whole_slices_and_says_so():
    lines = [
        ["thread", 1, 5, 5, "caf\u00c3\u00a9", "workload", 100, 0],
        ["sample", 0, 1, "read", "return", 0, 0, 0, 7],
        ["slice", 0, 100, 200],
        ["complete", 0],
        ["sample", 1, 1, "read", "return", 0, 0, 0, 9],
    ]
    builder = TableBuilder()
    stream = [*(json.dumps(line).encode() for line in lines), b'["sample",1,']
    capture = builder.add_capture(stream, 0, 100)
    tables = builder.tables()
    assert (capture.lost["lines"], capture.lost["collector"]) == (1, 1)
    assert tables["samples"]["count"].to_pylist() == [7]
    assert tables["threads"]["process"].to_pylist() == ["café"]


def test_a_damaged_program_gives_no_name_and_no_error(counts_program, tmp_path):
    data = counts_program.read_bytes()
    names = {function_at(counts_program, offset) for offset in range(0, 0x4000, 8)}
    assert {"main", "call_getppid"} <= names
    (tmp_path / "cut").write_bytes(data[:5000])
    assert function_at(tmp_path / "cut", 0x1200) == ""


@pytest.mark.parametrize(("status", "through_sudo"), [(0, True), (1, False)])
def test_sudo_is_used_only_where_it_would_allow_the_collector(
    monkeypatch, tmp_path, status, through_sudo
):
    sudo, collector = tmp_path / "sudo", tmp_path / "collector"
    sudo.write_text(f'#!/bin/sh\n[ "$1 $2" = "-n -l" ] && exit {status}\nexit 1\n')
    sudo.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(privilege.os, "geteuid", lambda: 1000)
    prefix = [str(sudo), "--"] * through_sudo
    assert privilege.privileged_command(collector) == [*prefix, str(collector)]
