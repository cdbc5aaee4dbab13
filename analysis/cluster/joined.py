"""Continues a client's waits for RPCs through the network and into the servers' handlers."""

from collections import defaultdict
from collections.abc import Mapping

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.accounts import TierAccount, open_tier_account, prepared
from kptiprof.analysis.cluster.rpcs import Kind
from kptiprof.analysis.cluster.served import ServerAccount, Service, open_server_accounts
from kptiprof.analysis.ledger.account import Account
from kptiprof.analysis.ledger.wait_names import WaitNames
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry, Frames
from kptiprof.analysis.stacks.places import places_of

_QUEUE, _UNRECORDED = "[queue]", "[not recorded]"


def joined_account(workload: WorkloadAccount) -> Account:
    """It adds up to the client's time: the servers' is scaled into the waits that it explains."""
    tiers = open_tier_account(workload)
    servers = open_server_accounts(tiers)
    beyond = {kind: _beyond_client(tiers, servers, kind) for kind in tiers.waits}
    joined = Account(entries=defaultdict(float, workload.entries))
    for (path, kind), ns in _waits_by_rpc(tiers).items():
        joined.enter((frames.WAIT, path), -ns)
        for (bucket, rest), share in beyond[kind].items():
            joined.enter((bucket, path + rest), ns * share)
    least_ns = 1e-9 * workload.total_ns
    return Account(entries={entry: ns for entry, ns in joined.entries.items() if ns > least_ns})


def _waits_by_rpc(tiers: TierAccount) -> dict[tuple[Frames, Kind], float]:
    """A thread's own RPCs go under the syscall that sent them, and helpers' under what is left."""
    workload = tiers.workload
    places, named = places_of(tiers.record.recording), WaitNames(tiers.record)
    left = {
        path: ns
        for (bucket, path), ns in workload.entries.items()
        if bucket == frames.WAIT and places.is_in_network_file_system(path)
    }
    slices, _, rpcs, _ = prepared(workload)
    by_syscall = rpcs.waited_by_syscall(slices.shares(workload.span))
    waited_ns = sum(sum(kinds.values()) for kinds in by_syscall.values())
    scale = (sum(tiers.waits.values()) - tiers.shared_out_ns) / (waited_ns or 1.0)
    owed, placed = dict(tiers.waits), defaultdict[tuple[Frames, Kind], float](float)

    def place(paths: list[Frames], kinds: Mapping[Kind, float]) -> None:
        room = {path: left[path] for path in paths}
        whole_ns = max(sum(room.values()), sum(kinds.values()))
        for path, room_ns in room.items() if whole_ns > 0 else ():
            for kind, kind_ns in kinds.items():
                placed[path, kind] += (ns := room_ns * kind_ns / whole_ns)
                left[path] -= ns
                owed[kind] -= ns

    for syscall, kinds in by_syscall.items():
        own = [path for path in left if path[1] == syscall and not named.of_path(path)]
        place(own, {kind: ns * scale for kind, ns in kinds.items() if kind in owed})
    place(list(left), {kind: ns for kind, ns in owed.items() if ns > 0})
    return placed


def _beyond_client(
    tiers: TierAccount, servers: Mapping[Service, ServerAccount], kind: Kind
) -> dict[Entry, float]:
    """The shares of such an RPC's time in flight."""
    cost, network = tiers.rpcs[kind], (f"[{names.tier_title(names.NETWORK, tiers.protocols)}]",)
    server = (*network, f"[{names.tier_title(kind[0])} {kind[1]}]")
    if cost.handling_ns is None:
        return {(frames.WAIT, (*server, _UNRECORDED)): 1.0}
    times = Account()
    network_ns = cost.network_ns or 0.0
    if handler := servers.get(kind):
        # Its account has the wait for a bulk transfer, which `cost` gives to the network.
        network_ns = max(network_ns + cost.handling_ns - handler.total_ns - handler.probe_ns, 0.0)
        for (bucket, path), ns in handler.entries.items():
            times.enter((bucket, server + path[1:]), ns)
    else:
        for path, ns in (cost.paths or {(): cost.handling_ns}).items():
            times.enter((frames.KERNEL, server + path), ns)
    times.enter((frames.KERNEL, (*server, _QUEUE)), cost.queue_ns or 0.0)
    if threads := servers.get((names.LNET, None)):
        share = min(network_ns / threads.total_ns, 1.0)
        for (bucket, path), ns in threads.entries.items():
            times.enter((bucket, network + path), ns * share)
        network_ns -= share * threads.total_ns
    times.enter((frames.WAIT, network), network_ns)
    total_ns = times.total_ns or 1.0
    return {entry: ns / total_ns for entry, ns in times.entries.items()}
