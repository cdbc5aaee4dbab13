"""Real Lustre 2.15 on RHEL's kernels. tests/lustre/platform.py made the recordings."""

from functools import cache

import pytest

from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import load_side
from tests.support import DATA

RECORDINGS = sorted(path.stem for path in (DATA / "platforms").glob("*.kprof"))
DELAY_NS = 500e6


@cache
def surveyed(name):
    return survey(load_side(DATA / "platforms" / f"{name}.kprof"))


def modules_sampled(name):
    stacks = surveyed(name).side.recordings[0].table("stacks")
    return {module for stack in stacks["modules"].to_pylist() for module in stack}


def test_the_recordings_cover_each_platform_that_the_readme_claims():
    fleets = [surveyed(name).side.fleet for name in RECORDINGS]
    states = [member.likeness for fleet in fleets for member in fleet.members]
    assert {state.kernel[:4] for state in states} == {"4.18", "5.14"}
    assert all("2.15" in state.lustre for state in states)
    modules = set().union(*map(modules_sampled, RECORDINGS))
    assert {"osd_ldiskfs", "osd_zfs", "ko2iblnd", "ksocklnd"} <= modules


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_probes_count_as_lustre_does(cli, name):
    report = cli("report", DATA / "platforms" / f"{name}.kprof", "--json").json
    assert len(report["counter_checks"]) >= 8
    assert all(check["agrees"] for check in report["counter_checks"])
    assert report["silent_probes"] == []
    assert not report["lost"]["function_returns"] + report["lost"]["rpcs"]


@pytest.mark.parametrize("name", [name for name in RECORDINGS if name.endswith("ior")])
def test_each_bulk_rpc_is_timed_at_both_ends(name):
    rpcs = {rpc.name: rpc for rpc in surveyed(name).phases[0].by_tier.rpcs}
    for rpc in (rpcs["ost_read"], rpcs["ost_write"]):
        assert min(rpc.per_rpc["network"], rpc.per_rpc["handling"]) > 0


@pytest.mark.parametrize(
    ("name", "waits"),
    [
        ("el8-ldiskfs-tcp-ior", ["a journal commit", "a bulk transfer"]),
        ("el8-zfs-o2ib-ior", ["a ZFS transaction group", "an RDMA completion"]),
    ],
)
def test_a_servers_waits_have_names_that_an_administrator_knows(cli, name, waits):
    lines = cli("report", DATA / "platforms" / f"{name}.kprof").out.splitlines()
    for wait in waits:
        assert any(line.startswith("OSS service") and wait in line for line in lines)


@pytest.mark.parametrize(
    ("back_end", "function"), [("ldiskfs", "osd_read_prep"), ("zfs", "osd_bufs_get")]
)
def test_a_slow_disk_is_charged_to_the_backing_store(back_end, function):
    prompt, delayed = (
        load_side(DATA / "slow-disk" / f"{back_end}-{state}.kprof")
        for state in ("prompt", "delayed")
    )
    comparison = compare(prompt, delayed)
    tiers = {tier.name: tier for tier in comparison.phase("read").by_tier.tiers}
    assert comparison.verdict.tier == "backing-store"
    assert tiers["backing-store"].extra == pytest.approx(DELAY_NS, rel=0.15)
    assert f"in {function}, waiting for a disk read" in verdict_text(comparison.verdict)


def test_operations_that_outlast_a_slice_are_not_charged_for_a_neighbour():
    sides = (load_side(DATA / "slow-disk" / f"ldiskfs-{s}.kprof") for s in ("prompt", "delayed"))
    ledger = compare(*sides).phase("read")
    assert ledger.traced.new == pytest.approx(ledger.new, rel=0.05)
    assert ledger.by_tier.rpcs[0].per_unit.new == pytest.approx(1)


def test_kpti_on_a_rhel_client_is_named_though_the_recorder_crowded_its_one_cpu():
    comparison = compare(*(load_side(DATA / "client-kpti" / f"{s}.kprof") for s in ("off", "on")))
    assert comparison.verdict.mitigations == ["pti"]
    assert "run-queue" not in comparison.verdict.location.established
    assert comparison.phase("read").by_tier.rpcs[0].name == "ost_read"
