"""A real Lustre client and its servers, recorded together in two guests. See data/README.md."""

from kptiprof.tracer.recording.archive import read_recording
from tests.support import ROOT

OFF, SERVER_PTI = (ROOT / f"tests/data/lustre-pair-{name}.kprof" for name in ("off", "server-pti"))


def test_kpti_on_the_servers_alone_is_reported_for_them(cli):
    (change,) = cli("diff", OFF, SERVER_PTI, "--json").json["state_changes"]
    facts = [change[key] for key in ("name", "base", "new", "nodes")]
    assert facts == ["KPTI", "off", "on", "server"]
    assert set(change["roles"]) == {"mds", "oss"}


def test_each_side_of_an_rpc_was_seen_on_its_own_node():
    rpcs = read_recording(OFF).table("rpcs").to_pandas().query("job.str.startswith('ior')")
    sent, served = (
        rpcs[(rpcs["node"] == node) & (rpcs["side"] == side)].groupby("opcode")["count"].sum()
        for node, side in ((0, "client"), (1, "server"))
    )
    assert len(sent) > 3
    assert sent.to_dict() == served.to_dict()
