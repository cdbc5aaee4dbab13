"""What the tiers, the parts of a wait and the protocols' opcodes are called."""

import re
from functools import lru_cache

CLIENT = "client"
NETWORK = "network"
BACKING_STORE = "backing-store"
UNKNOWN_TIER = "unknown"
TIERS = (CLIENT, NETWORK, "mds", "oss", "server", BACKING_STORE, UNKNOWN_TIER)
LNET = "lnet"  # the role of the threads in the tier NETWORK
SERVER_ROLES = ("mds", "oss", "server")
_SERVED = re.compile(r"rpc (\d) (\d{1,4})")
_TIER_TITLES = {"mds": "MDS", "oss": "OSS", BACKING_STORE: "backing store"}

# The parts of the client's time. All but the first add up to the ledger's `wait`.
RUNNING = "running"
OTHER_WAIT = "other-wait"
CLIENT_STACK = "client-stack"
QUEUE = "server-queue"
HANDLING = "server-handling"
UNSPLIT = "unsplit"
WAIT_PARTS = (CLIENT_STACK, NETWORK, QUEUE, HANDLING, UNSPLIT, OTHER_WAIT)
PART_TITLES = {
    RUNNING: "running or runnable",
    OTHER_WAIT: "other waits",
    CLIENT_STACK: "waits in the client stack",
    NETWORK: "in transit",
    QUEUE: "queue",
    HANDLING: "handling",
    UNSPLIT: "round trips, not split",
}


def _numbered(prefix: str, first: int, names: str) -> dict[int, str]:
    return {first + at: prefix + name for at, name in enumerate(names.split()) if name != "-"}


# As Lustre's own statistics spell them.
_LUSTRE_OPCODES = {
    **_numbered("ost_", 1, "getattr setattr read write create destroy get_info connect"),
    **_numbered("ost_", 9, "disconnect punch open close statfs - - sync set_info quotacheck"),
    **_numbered("ost_", 19, "quotactl - ladvise fallocate seek"),
    **_numbered("mds_", 33, "getattr getattr_lock close reint readpage connect disconnect"),
    **_numbered("mds_", 40, "get_root statfs - - sync - set_info quotacheck quotactl getxattr"),
    **_numbered("mds_", 50, "setxattr writepage is_subdir get_info"),
    **_numbered("mds_hsm_", 54, "state_get state_set action progress request"),
    **_numbered("mds_", 61, "swap_layouts rmfid batch"),
    **_numbered("ldlm_", 101, "enqueue convert cancel bl_callback cp_callback gl_callback"),
    **_numbered("mgs_", 250, "connect disconnect exception target_reg target_del set_info"),
    256: "mgs_config_read",
    400: "obd_ping",
    601: "quota_acquire",
    700: "seq_query",
    900: "fld_query",
    901: "fld_read",
    1000: "out_update",
}
# Version 4 has only the first two.
_NFS3_PROCEDURES = _numbered(
    "nfs_",
    0,
    "null getattr setattr lookup access readlink read write create mkdir symlink mknod remove "
    "rmdir rename link readdir readdirplus fsstat fsinfo pathconf commit",
)
_LUSTRE_PORTAL_TIERS = {
    **dict.fromkeys((6, 7, 28, 31), "oss"),
    **dict.fromkeys((12, 13, 23, 24, 26, 29, 30, 32), "mds"),
}
# When a helper thread sends one of these, no process is waiting for it.
BACKGROUND_RPCS = frozenset(
    {"ost_create", "ost_destroy", "ost_statfs", "mds_statfs", "obd_ping", "ldlm_cancel"}
    | {"ldlm_bl_callback", "ldlm_cp_callback", "ldlm_gl_callback", "out_update"}
)
# A handler waits in this for the data to cross the network.
BULK_TRANSFER = "target_bulk_io"
LUSTRE_HANDLER = "tgt_request_handle"
HANDLERS = frozenset({LUSTRE_HANDLER, "nfsd_dispatch"})


def tier_title(tier: str, protocols: tuple[str, ...] = ()) -> str:
    if tier == NETWORK and protocols == ("lustre",):
        return "LNet"
    return _TIER_TITLES.get(tier, tier)


def rpc_name(protocol: str, opcode: int, service: int) -> str:
    """`service` is NFS's version; Lustre's opcodes need none."""
    if protocol == "lustre":
        return _LUSTRE_OPCODES.get(opcode, f"opcode_{opcode}")
    if service == 4 and opcode == 1:
        return "nfs4_compound"
    known = _NFS3_PROCEDURES if service == 3 or opcode == 0 else {}
    return known.get(opcode, f"nfs{service}_procedure_{opcode}")


def destination(protocol: str, service: int) -> str:
    """The tier that a client sent an RPC to."""
    return _LUSTRE_PORTAL_TIERS.get(service, UNKNOWN_TIER) if protocol == "lustre" else "server"


@lru_cache(maxsize=4096)
def served_rpc(call: str) -> str | None:
    """In place of a syscall, a server's thread has `rpc VERSION OPCODE`. Lustre's version is 0."""
    if not (found := _SERVED.fullmatch(call)):
        return None
    return rpc_name("nfs" if int(found[1]) else "lustre", int(found[2]), int(found[1]))


def is_idling(stack: tuple[str, ...]) -> bool:
    """Of one of Lustre's service threads."""
    return "ptlrpc_main" in stack and HANDLERS.isdisjoint(stack)


def role_title(role: str) -> str:
    return "LNet" if role == LNET else tier_title(role)
