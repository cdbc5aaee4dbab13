"""Real recordings, stripped of what a poorer back end would not have measured."""

import pyarrow as pa

from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import Side
from kptiprof.tracer.backends.kernel_symbols import matching
from kptiprof.tracer.recording import gaps
from kptiprof.tracer.recording.archive import read_recording
from tests.support import EXAMPLES, ROOT


def lacking(path, *unmeasured):
    recording = read_recording(path)
    for capture in (each for run in recording.manifest.runs for each in run.captures):
        capture.backend, capture.unmeasured = "perf", list(unmeasured)
    calls = recording.table("syscalls")
    zeros = pa.array([0] * len(calls), pa.int64())
    tables = {name: recording.table(name) for name in recording.tables}
    tables["syscalls"] = calls.set_column(calls.schema.get_field_index("bytes"), "bytes", zeros)
    recording.tables = tables
    return Side.of(path.name, [recording])


def test_phases_are_found_by_counts_where_bytes_are_unmeasured():
    phases = survey(lacking(ROOT / "tests/data/ior-4k.kprof", gaps.SYSCALL_RESULTS)).phases
    assert [(phase.name, phase.obstacle) for phase in phases[1:]] == [
        ("write", None),
        ("read", None),
    ]


def test_phases_need_time_slices():
    overview = survey(lacking(ROOT / "tests/data/ior-4k.kprof", gaps.SLICES))
    assert all(
        "change over time" in phase.no_ledger_because
        for phase in report_document(overview).phases[1:]
    )


def test_no_mitigation_is_named_without_the_kernels_stacks():
    sides = (lacking(EXAMPLES / f"kpti/{pti}.kprof", gaps.KERNEL_STACKS) for pti in ("off", "on"))
    comparison = compare(*sides)
    assert (comparison.verdict.mitigations, comparison.verdict.suspects) == ([], ["pti"])
    assert "entry-exit" not in [bucket.name for bucket in comparison.phases[0].buckets]
    assert comparison.phases[0].crossing is None


def test_requests_match_whole_clones_in_their_module():
    known = {"a_b": "", "a_c.isra.0": "mdt", "a_c.cold": "mdt", "__pfx_a_c": "mdt", "a_d": "osc"}
    assert matching("mdt:a_*", known) == ["a_c.isra.0"]
    assert matching("ext4:a_b", known) == ["a_b"]
    assert matching("mdt:a_d", known) == []
