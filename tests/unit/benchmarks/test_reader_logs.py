"""Logs as people keep them read as clean ones do, or say why not."""

import bz2
import gzip
import io
import lzma
import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kptiprof.analysis.benchmarks import lines, read_results
from kptiprof.tracer.errors import KptiprofError
from tests.benchmark_logs import FIO, IOR, LOGS, MDTEST, WORKLOAD

NOISE = "[1515403800.1] [n1:42:0] sock.c:344  UCX  ERROR recv(fd=5) failed: Connection reset\n"


def each_line(form):
    return lambda log: "".join(form.format(line) for line in log.split("\n")[:-1]).encode()


FORMS = {
    "srun -l": each_line(" 0: {}\n"),
    "mpiexec -l": each_line("[0] {}\n"),
    "tag-output": each_line("[1,0]<stdout>:{}\n"),
    "tag-output 5": each_line("[prterun-n1-42@1,0]<stdout>: {}\n"),
    "timestamp-output": each_line("Mon Jan  8 11:11:11 2018[1,0]<stdout>:{}\n"),
    "pdsh": each_line("oss-1.site: {}\n"),
    "timestamps": each_line("2018-01-08T11:11:11.123Z {}\n"),
    "colour": each_line("\x1b[1;32m{}\x1b[0m\n"),
    "warnings": each_line("{}\n" + NOISE),
    "other ranks": each_line("0: {}\n1: " + NOISE),
    "crlf": each_line("{}\r\n"),
    "blank lines": each_line("{}\r\r\n"),
    "no-break spaces": lambda log: log.replace(" ", "\xa0"),
    "bom": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.encode("utf-16"),
    "utf-16 without bom": lambda log: log.encode("utf-16-be"),
    "latin-1": lambda log: b"R\xe9sultats\n" + log.encode(),
    "gzip": lambda log: gzip.compress(log.encode("utf-16")),
    "bzip2": lambda log: bz2.compress(log.encode(), 1),
    "xz": lambda log: lzma.compress(log.encode(), preset=0),
    "stream": lambda log: io.BytesIO(log.encode()),
    "text stream": io.StringIO,
    "bare lines": str.splitlines,
    "whole lines": lambda log: log.encode().splitlines(keepends=True),
}


def comparable(results):
    return [replace(r, phases=[replace(p, end_offset=0) for p in r.phases]) for r in results]


@pytest.mark.parametrize("form", FORMS)
def test_same_as_the_clean_log(form):
    for name, (log, *_) in LOGS.items():
        assert comparable(read_results(FORMS[form](log))) == comparable(read_results(log)), name


def test_every_benchmark_twice_in_one_log():
    # LNet's samples have no mark between runs.
    parts = [log for name, (log, *_) in LOGS.items() for _ in range(1 if name == "lnet" else 2)]
    expected = [result for log in parts for result in read_results(log)]
    assert comparable(read_results("".join(parts))) == comparable(expected)


@pytest.mark.parametrize("labels", [("n1: ", "n2: "), ("0: ", "1: ")])
def test_hosts_that_run_side_by_side(labels):
    pairs = zip(FIO.splitlines(), FIO.replace("80.0MiB", "70.0MiB").splitlines(), strict=True)
    log = "".join(f"{labels[0]}{one}\n{labels[1]}{other}\n" for one, other in pairs)
    assert [result.metric("read").value / 2**20 for result in read_results(log)] == [80, 70]


def test_a_killed_run_does_not_spoil_the_next():
    first, second = read_results(IOR[: IOR.index("Summary")] + IOR)
    assert "cut short" in first.failure
    assert second.metrics == read_results(IOR)[0].metrics


@pytest.mark.parametrize("name", LOGS)
def test_a_cut_never_makes_a_figure(name):
    log = LOGS[name][0]
    whole = {metric.name: metric.value for metric in read_results(log)[0].metrics}
    # These report on as many samples or rows as there are, so a cut at a line's end is a log too.
    printed = {"lnet": {100.0 * 2**20}, "obdfilter": {400.0 * 2**20, 900.0 * 2**20}}.get(name, ())
    for end in (found.end() for found in re.finditer(r"[\d.\n]", log)):
        for result in read_results(log[:end]):
            assert bool(result.failure) != bool(result.metrics)
            for metric in result.metrics:
                assert metric.value in (whole.get(metric.name), *printed), log[:end][-80:]


def test_a_missing_last_newline_loses_nothing_that_is_plainly_whole():
    for name, (log, *_) in LOGS.items():
        (result,) = read_results(log.rstrip())
        assert result.metrics == read_results(log)[0].metrics or name == "testdfsio"


def test_a_garbled_mdtest_row_is_named_and_leaves_the_work_unknown():
    (result,) = read_results(MDTEST.replace("4000.000          0", "40" + NOISE + "  0"))
    assert (result.metric("file stat"), result.work) == (None, None)
    assert "File stat" in result.warnings[0]


def test_compressed_and_cut_or_damaged():
    packed = gzip.compress((IOR + MDTEST).encode())
    assert "compressed file is cut short" in read_results(packed[:-40])[-1].warnings[-1]
    with pytest.raises(KptiprofError, match="damaged"):
        read_results(packed[:-8] + bytes(8))
    with pytest.raises(KptiprofError, match="zip archive"):
        read_results(b"PK\x03\x04....")


def test_offsets_hold_across_chunks_and_overlong_lines(monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 7)
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    log = ("x" * 1000 + "\n" + WORKLOAD).replace("\n", "\r\n")
    assert read_results(log)[0].phases[0].end_offset == len(log)


def test_long_runs_of_one_character_do_not_hang():
    for log, *_ in LOGS.values():
        for filler in " 9":
            rows = [row[: len(row) // 2] + filler * 20_000 for row in log.splitlines()]
            assert read_results(log + "\n".join(rows) + "\n")


WORDS = [
    "0",
    "9" * 30,
    "1e99",
    "1e-99",
    "-1",
    "nan",
    "inf",
    "",
    " ",
    "\n",
    "{",
    "}",
    "[",
    '"',
    "²",
    "٣",
]
EDITS = st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(WORDS) | st.text(max_size=4))


@pytest.mark.parametrize("name", LOGS)
@settings(max_examples=40)
@given(edits=st.lists(EDITS, min_size=1, max_size=6), order=st.none() | st.randoms())
def test_garbled_input_never_crashes(name, edits, order):
    tokens = re.findall(r"[\d.]+|[^\d.]+", LOGS[name][0])
    for place, count, word in edits:
        start = int(place * len(tokens))
        tokens[start : start + count] = [word]
    rows = "".join(tokens).splitlines(keepends=True)
    if order:
        order.shuffle(rows)
    for result in read_results("".join(rows), [r"n=time (\S+)"]):
        assert bool(result.failure) != bool(result.metrics)
        assert all(math.isfinite(metric.value) for metric in result.metrics)


@given(st.sampled_from([b"", b"\x1f\x8b", b"\xff\xfe", b"BZh9", b"\xfd7zXZ"]), st.binary())
def test_random_bytes_give_nothing_or_a_message(magic, data):
    try:
        outcome = read_results(magic + data)
    except KptiprofError as error:
        outcome = error.problem
    assert outcome == [] or "damaged" in outcome


def test_a_few_bytes_cannot_ask_for_millions_of_phases():
    start, end = MDTEST.index("4 tasks"), MDTEST.index("-- finished")
    rounds = MDTEST[start:end].replace("of 1 iterations", "of 900 iterations") * 50
    tests = "".join(f"write 1 1 1 0 1 1 1 0 1.0 {n} 4 2 900 1 8 8 1 POSIX 0\n" for n in range(50))
    for log in (MDTEST[:start] + rounds, IOR.splitlines(keepends=True)[-4] + tests):
        (result,) = read_results(log)
        assert (bool(result.metrics), result.phases, result.work) == (True, (), None)
