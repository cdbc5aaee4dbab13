"""Real Lustre on the instruction clock, with a cause planted in a server."""

import re
from functools import cache

import pytest

from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from tests.support import DATA

BASE, OSS, LOCK = (DATA / f"lustre-planted-{name}.kprof" for name in ("base", "oss", "lock"))
PLANTED_NS = 4000


@cache
def compared(new):
    return compare(load_side(BASE), load_side(new))


def ledger_of(new, role, rpc):
    return next(s for s in compared(new).phases[0].servers if (s.role, s.rpc) == (role, rpc))


def test_the_verdict_reads_down_to_the_role_the_rpc_and_the_path():
    verdict = compared(OSS).verdict
    (finding,) = verdict.findings
    assert (finding.role, finding.rpc, finding.frames[-1]) == ("oss", "ost_write", "planted_work")
    assert finding.extra == pytest.approx(PLANTED_NS, rel=0.15)
    assert "of the loss is in the OSS. There, each ost_write takes" in verdict_text(verdict)
    assert verdict.tier == "oss"


def test_the_other_roles_are_charged_nothing():
    for role in ("mds", "lnet"):
        assert abs(ledger_of(OSS, role, None).extra) < 0.1 * PLANTED_NS


def test_a_handlers_wait_is_split_by_what_it_waited_for():
    reint, write = ledger_of(LOCK, "mds", "mds_reint"), ledger_of(LOCK, "oss", "ost_write")
    assert [each.name for each in reint.waits] == ["an LDLM lock"]
    assert reint.waits[0].extra == pytest.approx(reint.bucket("wait").extra)
    assert [each.name for each in write.waits] == ["a bulk transfer"]
    assert "waiting for an LDLM lock on the MDS" in verdict_text(compared(LOCK).verdict)


def test_json_has_each_servers_ledger_and_its_sizes(cli):
    servers = cli("diff", BASE, OSS, "--json").json["phases"][0]["servers"]
    for each in servers:
        assert sum(bucket["extra_ns"] for bucket in each["buckets"]) == pytest.approx(
            each["extra_ns"]
        )
    (write,) = (each for each in servers if each["rpc"] == "ost_write")
    assert [(size["bytes"], size["count"]) for size in write["sizes"]] == [(65536, 1000)]


def test_the_joined_graph_runs_from_the_syscall_into_the_handler_and_keeps_its_width(cli):
    def stacks(*options):
        lines = cli("flamegraph", OSS, "--format=folded", "-o-", *options).out.splitlines()
        return {stack: float(ps) for stack, ps in (line.rsplit(" ", 1) for line in lines)}

    joined = stacks("--joined")
    assert sum(joined.values()) == pytest.approx(sum(stacks().values()), rel=0.001)
    way = r"perl;mkdir;.*;ll_new_node;.*ptlrpc_set_wait;\[LNet];\[MDS mds_reint];.*;osd_\w+"
    assert any(re.match(way, stack) for stack in joined)
    handlers = stacks("--rpc", "ost_write")
    planted_ps = sum(ps for stack, ps in handlers.items() if stack.endswith("planted_work"))
    assert planted_ps == pytest.approx(1000 * PLANTED_NS, rel=0.15)
    assert "It has" in cli("flamegraph", OSS, "--rpc", "ost_wrote", "-o-").err


def test_a_role_draws_none_of_anothers_threads_on_a_shared_server(cli):
    pair = DATA / "lustre-pair-off.kprof"
    roots = {
        line.partition(";")[0]
        for line in cli("flamegraph", pair, "--role=mds", "--format=folded", "-o-").out.splitlines()
    }
    assert "MDS service" in roots
    assert "OSS service" not in roots
