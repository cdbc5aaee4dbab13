"""Importing perf's text and folded stacks, and comparing them."""

import csv
import gzip
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from kptiprof.analysis import api
from kptiprof.tracer.backends.perf_script import PerfScript, plain_event
from tests.support import EXAMPLES, shared

KERNEL = "([kernel.kallsyms])"
SITE = "\t   f80a2 read+0x12 (/usr/lib/libc.so.6)\n\t    1190 main+0x20 (/bin/app)\n"
ENTRY = (
    f"\tffffffff81a00010 do_syscall_64+0x5 {KERNEL}\n"
    f"\tffffffff81c00000 entry_SYSCALL_64_after_hwframe+0x6e {KERNEL}\n"
)
STACKS = {
    "kernel": "\tffffffffc0100000 ll_file_read_iter+0x4 ([lustre])\n"
    f"\tffffffff81300000 __x64_sys_read+0x4 {KERNEL}\n{ENTRY}{SITE}",
    "entry": ENTRY + SITE,
    "exit": SITE,
    "user": "\t    1200 compute+0x9 (/bin/app)\n\t    1190 main+0x20 (/bin/app)\n",
}
FLAWS = "/sys/devices/system/cpu/vulnerabilities/"


def script(event="cpu-clock", **counts):
    header = f"my app 7/8 [001] 100.000001:    1000000 {event}: \n"
    return "".join(f"{header}{STACKS[name]}\n" * count for name, count in counts.items())


@pytest.fixture
def imported(cli, tmp_path):
    def make(name, *texts, options=()):
        files = [tmp_path / f"{name}{at}.txt" for at in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        outcome = cli("import", "-o", tmp_path / f"{name}.kprof", *options, *files)
        assert outcome.status == 0, outcome.err
        return tmp_path / f"{name}.kprof"

    return make


def buckets(document, figure="weight"):
    return {row["name"]: row[figure] for row in document["profile"]["buckets"]}


def test_the_public_files_have_their_expected_totals(cli, tmp_path):
    corpus = shared("corpus/stacks")
    rows = list(csv.DictReader((corpus / "expected.tsv").open(), delimiter="\t"))
    assert len(rows) > 20
    for row in rows:
        output, event = tmp_path / "out.kprof", row["metric"].partition("samples.")[2]
        options = ["--force", "--json", *(["--event", event] if event else [])]
        document = cli("import", corpus / row["file"], "-o", output, *options).json
        (stored,) = cli("report", output, "--json").json["runs"]
        found = stored["samples"] if event else stored["weight"]
        found = document["runs"][0]["stacks"] if row["metric"] == "distinct_stacks" else found
        assert found == int(row["value"]), row
        assert not [text for text in document["warnings"] if "could not be read" in text]


def test_samples_where_a_syscall_returns_are_its_exit(cli, imported):
    path = imported("a", script(kernel=4, entry=2, exit=3, user=1))
    report = cli("report", path, "--json").json
    assert buckets(report) == {"entry-exit": 5e6, "kernel": 4e6, "user": 1e6}
    assert (report["syscalls"], report["runs"][0]["wall_s"]) == (None, None)
    folded = cli("flamegraph", path, "--format", "folded", "-o", "-").out
    assert "my app;main;read;ll_file_read_iter 4000000\n" in folded
    assert "my app;main;read;[entry-exit] 5000000\n" in folded


def test_diff_names_kpti_from_profiles_and_states(cli, imported, tmp_path):
    sides = []
    for name, meltdown, more in (("off", "Vulnerable", 0), ("on", "Mitigation: PTI", 300)):
        (tmp_path / "state").write_text(f"{FLAWS}meltdown:{meltdown}\n")
        texts = [script(kernel=400 + at, entry=50, exit=50 + more, user=99) for at in range(3)]
        sides.append(imported(name, *texts, options=["--state", tmp_path / "state"]))
    diff = cli("diff", *sides, "--json").json
    assert (diff["verdict"]["place"], diff["verdict"]["mitigations"]) == ("entry-exit", ["pti"])
    assert diff["verdict"]["only_likely"]
    assert buckets(diff, "significant") == {"entry-exit": True, "kernel": False, "user": False}
    assert "+300 ms" in cli("diff", *sides).out
    assert api.diff(*sides)["buckets"]["extra"].sum() == 300e6
    assert cli("diff", *sides, "--fail-above", "5").status == 2


def test_a_longer_profile_blames_no_place(cli, imported):
    sides = [imported(f"x{n}", script(kernel=80 * n, exit=10 * n, user=10 * n)) for n in (1, 2)]
    verdict = cli("diff", *sides, "--json").json["verdict"]
    assert (verdict["place"], verdict["provisional"]) == (None, True)


def test_different_events_and_kinds_are_not_compared(cli, imported):
    timer = imported("timer", script(user=3))
    others = imported("cycles", script("cycles:ppp", user=3)), imported("folded", "a;b 3\n")
    for other in others:
        for command in (["diff"], ["flamegraph", "-o", "-"]):
            outcome = cli(*command, timer, other)
            assert (outcome.status, outcome.out) == (125, "")
            assert "not compared" in outcome.err
    assert "no timings" in cli("diff", timer, EXAMPLES / "kpti/on.kprof").err


def test_counts_are_never_drawn_as_time(cli, imported):
    sides = [imported(f"x{n}", f"app;<main>;entry_SYSCALL_64;vfs_read {n}\n") for n in (70, 90)]
    assert buckets(cli("report", sides[0], "--json").json) == {"kernel": 70}
    text = "".join(ET.fromstring(cli("flamegraph", *sides, "-o", "-").out).itertext())
    assert "+20 counts (70 counts → 90 counts)" in text


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.expandtabs().encode(),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"# captured on: today\n#\n{text.rstrip()}".encode(),
    ],
)
def test_text_reads_the_same_however_it_was_saved(cli, imported, change):
    path = imported("a", change(script(kernel=2, user=1)))
    assert buckets(cli("report", path, "--json").json) == {"kernel": 2e6, "user": 1e6}


def test_a_profile_can_be_piped_in(cli, tmp_path):
    command = [sys.executable, "-m", "kptiprof.cli.main", "import", "-", "-o", tmp_path / "a"]
    subprocess.run(command, input=script(user=2).encode(), check=True)
    assert buckets(cli("report", tmp_path / "a", "--json").json) == {"user": 2e6}


@pytest.mark.parametrize(
    ("texts", "options", "words"),
    [
        (["a;b 1 2\na;c 3 4\n"], [], "already a difference"),
        (["a;b 0\n"], [], "no weight"),
        ([script(user=1)], ["--event", "cycles"], "Its events are: cpu-clock"),
        ([script(user=1), script("cycles", user=1)], [], "not repeats"),
        ([script(user=1), "hello\n"], [], "each kind by itself"),
        (["PERFILE2 and no more"], [], "perf"),
    ],
)
def test_bad_profiles_are_explained(cli, tmp_path, texts, options, words):
    files = [tmp_path / str(at) for at in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    outcome = cli("import", "-o", tmp_path / "out.kprof", *options, *files)
    assert outcome.status == 125
    assert words in outcome.err
    assert not (tmp_path / "out.kprof").exists()


def test_lines_without_call_graphs_and_with_awkward_names():
    lines = [
        f"              dd 12 [000]  5.000001:  9 cycles:  ffffffff81000000 vfs_read+0x1 {KERNEL}",
        "  GC Thread 2 13 [000]  5.5:  9 cycles:u:  10 f(int, void (*)()) (/a (b)/c (deleted))",
        "what is this",
    ]
    parsed = PerfScript(lines)
    first, second = parsed
    assert (first.name, first.time_ns, first.frames[0].in_kernel) == ("dd", 5_000_001_000, True)
    assert (second.name, second.tid, second.event) == ("GC Thread 2", 13, "cycles:u")
    assert second.frames[0][1:] == ("f(int, void (*)())", "/a (b)/c (deleted)", False)
    assert parsed.unread == 1


def test_event_names_lose_what_does_not_change_their_meaning():
    names = ["cycles:ppp", "cpu/cycles/P", "cpu_core/cpu-cycles/", "cycles:uk"]
    assert set(map(plain_event, [*names, "cpu_atom/cycles:P/"])) == {"cycles"}
    assert plain_event("cpu_core/cycles:Pu/") == "cycles:u"
    assert plain_event("sched:sched_switch") == "sched:sched_switch"


def test_a_weight_in_awks_notation_is_not_left_out(cli, tmp_path):
    (tmp_path / "a").write_text("app;main;hot 2.5e+09\napp;main;cold 7\n")
    document = cli("import", tmp_path / "a", "-o", tmp_path / "a.kprof", "--json").json
    assert (document["runs"][0]["weight"], document["warnings"]) == (2_500_000_007, [])
