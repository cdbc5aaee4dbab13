import csv

import pytest

from kptiprof.probes.catalog import Mount, PackError
from kptiprof.probes.pack_files import load_catalog, pack_name, user_folder
from tests.support import shared

CATALOG = load_catalog(user_packs=False)
LUSTRE = CATALOG.pack("lustre")
COUNTED_BY_LUSTRE = {
    *("ll_file_read_iter", "ll_file_write_iter", "ll_file_open", "ll_file_release", "ll_getattr"),
    *("ll_mkdir", "ll_rmdir", "ll_unlink", "ll_rename", "mdc_enqueue_base", "mdc_close"),
    *("mdt_reint_open", "mdt_close", "mdt_reint_create"),
    *("tgt_brw_read", "tgt_brw_write", "tgt_request_handle"),
}
OWN_PACK = """
[roles.client]
filesystems = ["ceph"]

[layers.ceph]
tier = "client"
modules = ["ceph", "lib-ceph"]

[[points]]
layer = "ceph"
module = "ceph"
roles = ["client"]
functions = ["ceph_read_iter"]
"""


@pytest.fixture(autouse=True)
def own_config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def lustre_symbols():
    lines = shared("lustre/symbols-2.17.txt").read_text().splitlines()
    return {tuple(line.split()) for line in lines}


def test_lustre_points_exist_in_a_real_build():
    symbols = lustre_symbols()
    built = {module for _, module in symbols}
    required = {(p.function, p.module) for p in LUSTRE.points if not p.optional}
    missing = required - symbols
    assert {module for _, module in missing} == {"osd_ldiskfs", "osd_zfs"}
    assert built.isdisjoint({"osd_ldiskfs", "osd_zfs"})


def test_every_function_of_a_real_lustre_has_a_layer():
    assert [symbol for symbol in lustre_symbols() if not CATALOG.layer_of(*symbol)] == []


def test_the_default_lustre_set_is_lean_and_can_be_cross_checked():
    default, calls = ({each.function for each in LUSTRE.select(s)} for s in ("default", "calls"))
    assert calls >= COUNTED_BY_LUSTRE
    assert default & COUNTED_BY_LUSTRE == {"tgt_brw_read", "tgt_brw_write"}
    assert sum(not name.startswith("osd_") for name in calls) <= 26
    assert sum(point.module == "osd_zfs" for point in LUSTRE.select("calls")) <= 8
    assert not any(point.optional for point in LUSTRE.select("calls"))


def test_measured_points_are_in_the_pack_and_the_hottest_are_opt_in():
    with shared("lustre/probe-points.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    sets = {(point.module, point.function): point.set for point in LUSTRE.points}
    for row in rows:
        per_page = row["hits_ior"] != "NA" and int(row["hits_ior"]) > 10_000
        assert sets[row["module"], row["function"]] == "per-page" or not per_page


def test_sets_nest_and_roles_narrow_them():
    assert set(LUSTRE.select()) < set(LUSTRE.select("full")) < set(LUSTRE.select("per-page"))
    on_mds = {point.function for point in LUSTRE.select("calls", roles=["mds"])}
    assert {"mdt_close", "tgt_request_handle"} <= on_mds
    assert on_mds.isdisjoint({"ll_mkdir", "ofd_commitrw"})


@pytest.mark.parametrize(
    ("modules", "mounts", "found"),
    [
        ({"lustre", "lnet"}, [Mount("lustre", "10.0.0.1@tcp:/fs")], {"lustre": ("client", "lnet")}),
        ({"lustre", "mdt"}, [Mount("lustre", "/dev/sdb")], {"lustre": ("mds",)}),
        ({"ofd", "zfs"}, [], {"lustre": ("oss",), "zfs": ("store",)}),
        ({"nfsd"}, [Mount("nfs4", "a:/b")], {"nfs": ("client", "server")}),
        (set(), [Mount("gpfs"), Mount("xfs")], {"gpfs": ("client",), "vfs": ("local", "store")}),
        ({"nfs"}, [Mount("proc")], {}),
    ],
)
def test_detection(modules, mounts, found):
    assert CATALOG.detect(modules, mounts) == found


@pytest.mark.parametrize(
    ("function", "module", "role", "layer", "tier"),
    [
        ("ll_anything", "lustre", None, "llite", "client"),
        ("ldlm_lock_put", "ptlrpc", "oss", "ldlm", "oss"),
        ("ptl_send_rpc.cold", "ptlrpc", "client", "ptlrpc-client", "client"),
        ("lustre_msg_buf", "ptlrpc", None, "ptlrpc", None),
        ("osd_create", "osd_zfs", "mds", "osd-zfs", "backing-store"),
        ("tcp_sendmsg", "", "client", "tcp", "network"),
        ("ext4_map_blocks", "vmlinux", None, "ext4", "backing-store"),
        ("vfs_write", "vmlinux", "server", "vfs", "server"),
        ("anything", "mmfs26", None, "gpfs", "client"),
        ("tcp_like", "another_module", None, None, None),
    ],
)
def test_layers_and_tiers(function, module, role, layer, tier):
    assert CATALOG.layer_of(function, module) == layer
    assert CATALOG.tier_of(layer, role) == tier


def test_threads_are_matched_by_their_whole_name():
    for comm in ("mdt00_003", "mdt_rdpg00_001", "mdt_io00_000", "osp-syn-0-0"):
        assert CATALOG.threads_of(comm).roles == ("mds",)
    assert CATALOG.threads_of("ll_ost_create00").roles == ("oss",)
    assert CATALOG.threads_of("kworker/u4:1").name == "kworkers"
    for comm in ("mdtest", "mdt_test", "ior", "nfsdcld"):
        assert CATALOG.threads_of(comm) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_user_adds_a_pack(encoding):
    user_folder().mkdir(parents=True)
    (user_folder() / "ceph.toml").write_text(OWN_PACK, encoding, newline="\r\n")
    catalog = load_catalog()
    assert catalog.detect((), [Mount("ceph")]) == {"ceph": ("client",)}
    assert [point.function for point in catalog.pack("ceph").select()] == ["ceph_read_iter"]
    assert catalog.layer_of("f", "lib_ceph") == "ceph"


def test_a_user_extends_one_of_ours(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(
        'extends = "lustre"\nlayers.llite.modules = ["site"]\n[[points]]\nlayer = "llite"\n'
        'module = "lustre"\nroles = ["client"]\nset = "full"\nfunctions = ["ll_mkdir", "ll_link"]'
    )
    catalog = load_catalog([path])
    pack = catalog.pack(pack_name(path))
    assert len(pack.points) == len(LUSTRE.points) + 1
    assert "ll_mkdir" not in {point.function for point in pack.select()}
    assert catalog.layer_of("f", "site") == catalog.layer_of("f", "lustre") == "llite"
    assert catalog.tier_of("llite") == "client"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a = [", "not valid TOML"),
        ("\udcff", "not UTF-8"),
        ('extends = "luster"', "'luster', which does not exist.*lustre"),
        (OWN_PACK.replace("functions", "function"), r"unknown field `function` at `points\[0\]`"),
        (OWN_PACK + 'set = "all"', "'all'.*choose from default, calls, full, per-page"),
        (OWN_PACK.replace('tier = "client"', 'tier = "x"'), "layers.ceph.*choose from client"),
        (OWN_PACK.replace("_iter", "_iter\\n"), r"plain name at `points\[0\].functions\[0\]`"),
        (OWN_PACK.replace('layer = "ceph"', 'layer = "cef"'), "layer 'cef'"),
        (OWN_PACK.replace('["client"]', '["mds"]'), "role 'mds'"),
        (OWN_PACK.replace('"ceph_read_iter"', '"f", "f"'), "ceph:f twice"),
    ],
)
def test_a_malformed_pack_is_explained(tmp_path, text, message):
    path = tmp_path / "mine.toml"
    path.write_text(text, errors="surrogateescape")
    with pytest.raises(PackError, match=f"mine.toml.*{message}"):
        load_catalog([path])


def test_missing_packs_are_explained(tmp_path):
    with pytest.raises(PackError, match="No such file"):
        load_catalog([tmp_path / "none.toml"])
    with pytest.raises(PackError, match="Choose from gpfs, lustre, nfs, vfs, zfs"):
        CATALOG.pack("none")


@pytest.mark.parametrize("osd", ["osd_ldiskfs", "osd_zfs"])
@pytest.mark.parametrize("role", ["mds", "oss"])
def test_every_way_to_wait_for_storage_is_a_main_function_on_both_servers(osd, role):
    points = LUSTRE.select("calls", roles=[role])
    waits = {"osd_bufs_get", "osd_read_prep", "osd_trans_stop", "osd_object_sync", "osd_sync"}
    assert waits <= {point.function for point in points if point.module == osd}
    assert {"tgt_brw_read", "tgt_brw_write"} <= {point.function for point in points}


@pytest.mark.parametrize(
    ("path", "networks", "name"),
    [
        ("osd_trans_stop", (), "a disk write"),
        ("osd_trans_stop mutex_lock", (), None),
        ("osd_trans_stop jbd2_journal_stop jbd2_log_wait_commit", (), "a journal commit"),
        ("osd_object_sync txg_wait_synced cv_wait_common", (), "a ZFS transaction group"),
        ("tgt_brw_write target_bulk_io", {"o2ib"}, "an RDMA completion"),
        ("tgt_brw_write target_bulk_io", {"o2ib", "tcp"}, "a bulk transfer"),
        ("tgt_brw_write target_bulk_io", (), "a bulk transfer"),
    ],
)
def test_waits_are_named_by_their_innermost_known_frame(path, networks, name):
    assert CATALOG.wait_of(path.split(), networks) == name
