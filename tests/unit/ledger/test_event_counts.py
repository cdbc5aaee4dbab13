"""Hardware counters in simulated recordings. Nothing here was measured."""

import pyarrow as pa
import pytest

from kptiprof.analysis.render.documents.diff import diff_document
from kptiprof.analysis.render.documents.report import report_document
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.simulation import FLAWS, OPS, PTI, READ_LOOP, Thread, simulate

BASE = {"cycles": 3000, "instructions": 2000, "branch-misses": 5, "dTLB-load-misses": 1}


def side(seed, factor=1.0, share=1.0, host=None, counts=None, **per_op):
    """Every counter has the PMU for `share` of the time."""
    slowed = Thread(cpu={place: ns * factor for place, ns in READ_LOOP.items()})
    made = simulate(slowed, seed=seed, host=host)
    counts = (
        BASE | (counts or {}) | {name.replace("_", "-"): count for name, count in per_op.items()}
    )
    half, times = OPS * share / 2, (10**9, int(10**9 * share))
    rows = [
        (record.index, 0, event, mode, int(count * (1 + record.index / 1e3) * half), *times)
        for record in made.traced
        for event, count in counts.items()
        for mode in ("user", "kernel")
    ]
    table = pa.table(list(map(list, zip(*rows, strict=True))), SCHEMAS["event_counts"])
    made.recordings[0].tables["event_counts"] = table
    return made


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cycles": 3900, "dTLB_load_misses": 21}, "point to TLB refills (20.1 more per op)."),
        ({"cycles": 3900, "branch_misses": 45}, "point to mispredicted branches"),
        ({}, "a lower clock"),
    ],
)
def test_counters_name_an_even_slowdown(changes, words):
    verdict = compare(side(1), side(2, 1.3, share=0.25, **changes)).verdict
    assert verdict.place == "diffuse"
    assert words in verdict_text(verdict)


@pytest.mark.parametrize(
    "changes",
    [
        {"cycles": 3900, "dTLB_load_misses": 1.5},  # too few to have taken the cycles
        {"cycles": 3900, "instructions": 2600, "branch_misses": 6.5},  # more work
    ],
)
def test_misses_that_cannot_explain_it_are_not_named(changes):
    assert "counters" not in verdict_text(compare(side(1), side(2, 1.3, **changes)).verdict)


def test_counts_are_scaled_for_their_turns_and_never_made_up():
    (cycles, *_) = survey(side(1, share=0.25)).event_counts
    assert (cycles.count, cycles.coverage) == (pytest.approx(1500, rel=0.01), 0.25)
    assert vars(report_document(survey(side(1, share=0))))["event_counts"] is None
    assert vars(diff_document(compare(side(1), simulate(seed=2))))["event_counts"] is None


SAFE_RET_AND_KPTI = PTI | {FLAWS + "spec_rstack_overflow": "Mitigation: Safe RET"}
SPECIFIC = {"ex_ret_near_ret_mispred": 1, "dtlb_load_misses.walk_active": 50}


@pytest.mark.parametrize(
    ("grown", "mitigation", "words"),
    [
        ({"ex_ret_near_ret_mispred": 31}, "srso-safe-ret", "mispredicted returns (30."),
        ({"dtlb_load_misses.walk_active": 770}, "pti", "TLB refills (80% of the extra cycles)"),
    ],
)
@pytest.mark.parametrize("way", [1, -1])
def test_counters_tell_two_mitigations_that_slow_all_code_apart(grown, mitigation, words, way):
    counts = SPECIFIC | grown | {"cycles": 3900}
    sides = side(1, counts=SPECIFIC), side(2, 1.3, 0.25, SAFE_RET_AND_KPTI, counts)
    verdict = compare(*sides[::way]).verdict
    assert (verdict.mitigations, verdict.only_likely) == ([mitigation], True)
    assert words in verdict_text(verdict)


def test_where_both_kinds_of_miss_grew_neither_mitigation_is_named():
    counts = {"ex_ret_near_ret_mispred": 16, "dtlb_load_misses.walk_active": 500, "cycles": 3900}
    verdict = compare(side(1, counts=SPECIFIC), side(2, 1.3, 1, SAFE_RET_AND_KPTI, counts)).verdict
    assert (verdict.mitigations, verdict.suspects) == ([], ["pti", "srso-safe-ret"])
