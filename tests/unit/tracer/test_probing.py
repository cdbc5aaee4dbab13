"""Which function probes a node gets, and how the collector's lines about them are read."""

import pytest

from kptiprof.probes.catalog import Mount
from kptiprof.tracer.backends import probing
from kptiprof.tracer.backends.probing import choose_probes
from kptiprof.tracer.capture.probe_rows import nid_text
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import Manifest
from kptiprof.tracer.recording.packs import catalog_of

LOCAL = Mount("ext4", "/dev/sda1")
LUSTRE = Mount("lustre", "10.0.0.1@tcp:/fs")


@pytest.fixture
def node(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def has(*mounts, modules=()):
        monkeypatch.setattr(probing, "detect_here", lambda packs: packs.detect(modules, mounts))

    has(LOCAL)
    return has


def test_a_local_file_system_gets_no_probes_or_kernel_threads_unasked(node):
    assert choose_probes().arguments() == []
    asked = choose_probes("vfs")
    assert "vmlinux:vfs_mkdir" in asked.functions
    assert not asked.kernel_threads
    assert choose_probes(kernel_threads=True).arguments() == ["--kernel-threads"]


def test_a_lustre_client_gets_its_own_roles_points(node):
    node(LOCAL, LUSTRE, modules=["lnet"])
    chosen = choose_probes()
    assert (chosen.packs, chosen.roles) == (("lustre",), ("client", "lnet"))
    assert {"--rpcs=lustre", "--kernel-threads"} < set(chosen.arguments())
    assert chosen.functions[0] == "lustre:ll_fsync"
    assert "ptlrpc:tgt_brw_read" not in chosen.functions
    assert "lustre:ll_mkdir" in choose_probes("lustre:calls").functions
    assert set(chosen.functions) < set(choose_probes("lustre:full,auto").functions)
    assert choose_probes("none").arguments() == ["--kernel-threads"]


def test_a_users_pack_travels_with_the_recording(node, tmp_path):
    path = tmp_path / "ceph.toml"
    path.write_text('[layers]\nceph = { tier = "client", modules = ["ceph"] }\n')
    own_packs = list(choose_probes(str(path)).own_packs)
    path.unlink()
    manifest = Manifest(written_by="", created="", source="libbpf", own_packs=own_packs)
    assert catalog_of(manifest).layer_of("ceph_read_iter", "ceph") == "ceph"
    manifest.own_packs = [("ceph.toml", "[[[")]
    with pytest.raises(KptiprofError, match="damaged"):
        catalog_of(manifest)


def test_own_probes_take_globs_and_need_no_module(node):
    assert choose_probes(own=["osd-zfs:osd_*", "vfs_read"]).own == ("osd_zfs:osd_*", "*:vfs_read")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--probes", "lustr", "true"], "no probe pack called 'lustr'"),
        (["--probes", "lustre:most", "true"], "no set of probes called 'most'"),
        (["--probes", "missing.toml", "true"], "Could not read"),
        (["--probe", "a:b\nc", "true"], "does not name a function"),
        (["--probe", "foo.isra.0", "true"], "clones are found"),
        (["--duration", "1", "true"], "not both"),
        (["--duration", "nan"], "number of seconds"),
        (["--pid", "1", "--repeat", "2"], "needs --duration"),
        (["--pid", "1", "--mitigate", "ssbd"], "only to a command"),
        (["--pid", str(2**31 - 1)], "no running process"),
    ],
)
def test_bad_choices_are_explained(node, cli, tmp_path, arguments, message):
    outcome = cli("record", "-o", tmp_path / "a.kprof", *arguments)
    assert outcome.status in (2, 125)
    assert message in outcome.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("000200000a000001", "10.0.0.1@tcp"),
        ("00050003c0a80102", "192.168.1.2@o2ib3"),
        ("0009000000000000", "0@lo"),
        ("0c020000fd00" + "00" * 13 + "01", "fd00::1@tcp"),
        ("", ""),
    ],
)
def test_nids_are_spelled_as_lustre_does(raw, text):
    assert nid_text(raw.ljust(40, "0")) == text


def test_no_kernel_address_is_kept_from_the_name_of_a_counter_file():
    builder = TableBuilder()
    line = b'["counters","before","/lustre/llite/fs-ffff8db00d1be800/stats",""]'
    builder.add_capture([line], 0, 0)
    assert builder.tables()["counters"]["source"].to_pylist() == ["/lustre/llite/fs-0/stats"]
