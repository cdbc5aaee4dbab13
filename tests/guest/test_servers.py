"""An NFS server's ledgers, with CPU time planted in it, on the instruction clock."""

from pathlib import Path

import pytest

from benchmarks.servers.planting import (
    PLANTED_FUNCTION,
    Planted,
    compared,
    headers_for,
    record_planted,
)
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.tracer.guests import Guest
from tests.guest.kernels import SUPPLIED, kernel_for
from tests.support import ROOT, require

ROUNDS = 600
PLANTED = {
    "handler": Planted("nfsd_create_locked", 6000, "server", "nfs4_compound"),
    "transport": Planted("svc_tcp_sendto", 3000, "server", None),
}
pytestmark = pytest.mark.skipif(bool(SUPPLIED), reason="it needs the headers of Debian's kernel")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    kernel, made = kernel_for("6.1"), tmp_path_factory.mktemp("planted")
    require(headers_for(kernel).exists(), "the guest kernel's headers are not installed")
    guest = Guest(kernel, ("mitigations=off",), setup=Path(__file__).with_name("nfs-up.sh"))
    arguments = ["--repeat=2", "--frequency=19997", "--slice-ms=1000"]
    arguments += ["--prepare", "cd /mnt/nfs; [ ! -e work ] || mv work old$$; mkdir work", "--"]
    arguments += ["perl", str(ROOT / "benchmarks/servers/work.pl"), "/mnt/nfs/work", str(ROUNDS)]
    record_planted(guest, made, arguments, PLANTED)
    return made


@pytest.mark.parametrize(("name", "per_round"), [("handler", 1), ("transport", None)])
def test_planted_time_is_charged_to_its_role_rpc_and_path(folder, name, per_round):
    comparison, planted = compared(folder, name), PLANTED[name]
    first = comparison.verdict.findings[0]
    assert (first.role, first.rpc, first.frames[-1]) == (
        planted.role,
        planted.rpc,
        PLANTED_FUNCTION,
    )
    ledger = next(each for each in comparison.phases[0].servers if each.rpc == planted.rpc)
    per_rpc = per_round / ledger.per_unit if per_round else 1
    assert ledger.findings[0].extra == pytest.approx(planted.instructions * per_rpc, rel=0.2)
    assert PLANTED_FUNCTION in verdict_text(comparison.verdict)


def test_the_joined_graph_reaches_the_planted_time_and_adds_up(folder, cli):
    def stacks(*options):
        text = cli("flamegraph", folder / "handler.kprof", "--format=folded", "-o-", *options).out
        return {
            stack: float(ns) for stack, ns in (line.rsplit(" ", 1) for line in text.splitlines())
        }

    joined = stacks("--joined")
    assert sum(joined.values()) == pytest.approx(sum(stacks().values()), rel=0.01)
    # NFSv4 has one kind of RPC, so its handlers' time is shared out over every wait for one.
    # On one CPU the server may preempt a mkdir before it blocks; a write always waits.
    reaching = [stack for stack in joined if stack.endswith(PLANTED_FUNCTION)]
    assert any(stack.startswith("perl;write;") for stack in reaching)
    assert all(";[network];[server nfs4_compound];" in stack for stack in reaching)
    assert any(stack.endswith(PLANTED_FUNCTION) for stack in stacks("--rpc", "nfs4_compound"))
