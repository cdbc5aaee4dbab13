"""The application's call sites, in simulated recordings."""

import pyarrow as pa
import pytest

from kptiprof.analysis.render.documents.diff import diff_document
from kptiprof.analysis.results.call_sites import call_sites_in, compare_call_sites
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import accounts_of
from kptiprof.tracer.capture.user_paths import application_path
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.simulation import OPS, PTI, plus, simulate
from tests.support import DATA

# Each with its samples, and the calls, time and bytes that they stand for: half of the truth.
SITES = {"main;small;read": (750, 375_000, 1000, 6_000_000), "[...];big": (250, 125_000, 3000, 0)}


def with_sites(side):
    recording, names = side.recordings[0], SCHEMAS["call_sites"].names
    calls = [row | {"total_ns": 800 * OPS} for row in recording.table("syscalls").to_pylist()]
    rows = [
        dict(zip(names, (call["run"], 0, 0, 1, "read", path, *amounts), strict=True))
        for call in calls
        for path, amounts in SITES.items()
    ]
    for name, own in (("syscalls", calls), ("call_sites", rows)):
        recording.tables[name] = pa.Table.from_pylist(own, SCHEMAS[name])
    return side


def slowed():
    return with_sites(simulate(plus({"read:return": 200}), host=PTI, seed=1))


def test_the_stacks_split_each_syscalls_exact_totals():
    big, small = call_sites_in(accounts_of(with_sites(simulate()))[1])
    assert (small.frames, small.is_cut, big.is_cut) == (("main", "small", "read"), False, True)
    assert (small.count.new, small.size.new) == pytest.approx((0.75 * OPS, 16))
    assert (small.inside_ns, big.inside_ns) == pytest.approx((200 * OPS, 600 * OPS))


def test_dearer_crossings_are_charged_to_the_sites_by_their_calls():
    small, big = compare_call_sites(compare(with_sites(simulate()), slowed()).phases[0])
    assert (small.time.extra, big.time.extra) == pytest.approx((150, 50), rel=0.1)
    assert small.time.significant
    assert not small.count.significant


def test_diff_lists_them_or_says_how_to_record_them(cli, tmp_path):
    paths = tmp_path / "base.kprof", tmp_path / "new.kprof"
    for side, path in zip((with_sites(simulate()), slowed()), paths, strict=True):
        write_recording(side.recordings[0], path)
    assert "read in bench > main > small > read" in cli("diff", *paths, "--by=call-site").out
    assert cli("diff", *paths, "--json").json["call_sites"][0]["new_bytes_per_call"] == 16
    assert "with --user-stacks" in cli("report", DATA / "read-off.kprof", "--by=call-site").out


@pytest.mark.parametrize("other", ["--light", "--backend=perf"])
def test_what_cannot_take_stacks_is_refused(cli, other):
    assert "--user-stacks needs" in cli("record", "--user-stacks", other, "true").err


def test_a_path_keeps_the_application_and_the_library_call_that_it_made():
    libc, start = ("", "libc-2.28.so", 1), ("_start", "app", 0)
    own = [("main", "app", 9), ("", "libmpi.so.40", 0x1F), ("fwrite", "libc-2.28.so", 5)]
    path = "main;[libmpi.so.40+0x1f];fwrite"
    assert application_path([start, libc, *own, libc, libc], True) == path
    assert application_path([*own, libc], False) == f"[...];{path}"
    assert application_path([], False) == "[...]"
    assert application_path([("", "ld-linux-x86-64.so.2", 1)], False) == "[dynamic loader]"


def test_the_advice_names_the_site_of_the_small_requests():
    advice = diff_document(compare(with_sites(simulate()), slowed())).advice
    (larger,) = (each for each in advice if each.kind == "larger-requests")
    assert "requests in main > small > read 16 times as large: 256 B in place" in larger.action
    assert "--user-stacks" in larger.confirm
    # Its three quarters of the calls lose 15/16 of their way in and out, at the least.
    assert 100 * 0.75 * 300 / 1200 * 15 / 16 < larger.gain_pct < 75
