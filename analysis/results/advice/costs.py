"""What some of the mitigations that differ cost, where the two sides do not measure just them."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.cluster.names import CLIENT, LNET
from kptiprof.analysis.ledger.account import Account
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.results.advice.model import Gain
from kptiprof.analysis.results.advice.setback import Setback
from kptiprof.analysis.results.estimate.likely import Range, likely_cpu_ns
from kptiprof.analysis.results.estimate.places import Places, null_syscall
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import MECHANISMS, HostState
from kptiprof.analysis.state.changes import StateChange, changed_mechanisms
from kptiprof.analysis.state.fleet import typical
from kptiprof.analysis.state.mechanisms import DIFFUSE
from kptiprof.analysis.verdict.servers import worth_of
from kptiprof.analysis.verdict.thunks import thunk_shares

# Where no other mitigation lands, the growth there is this one's cost, to within so much.
_AS_SAMPLED = Range(0.8, 1.2)


@dataclass(frozen=True)
class Nodes:
    """The clients or the servers, where some mechanisms run on the slower side alone."""

    changes: list[StateChange]
    host: HostState
    faster: HostState
    roles: tuple[str, ...]

    @property
    def are_servers(self) -> bool:
        return bool(self.roles) and CLIENT not in self.roles

    @property
    def added(self) -> list[str]:
        added = self.host.active - self.faster.active
        return [key for key in changed_mechanisms(self.changes) if key in added]


def nodes_that_differ(setback: Setback) -> Iterator[Nodes]:
    groups: dict[bool, list[StateChange]] = {}
    for change in (each for each in setback.verdict.changes if each.mechanisms):
        groups.setdefault(CLIENT in (change.roles or [CLIENT]), []).append(change)
    for changes in groups.values():
        roles = tuple(dict.fromkeys(role for change in changes for role in change.roles))
        keys = set(changed_mechanisms(changes))
        host = max(_hosts(setback.slower, roles), key=lambda h: len(h.active & keys), default=None)
        faster = min(
            _hosts(setback.faster, roles), key=lambda h: len(h.active & keys), default=None
        )
        if host and faster:
            yield Nodes(changes, host, faster, roles)


def _hosts(side: Side, roles: Sequence[str]) -> list[HostState]:
    members = [each for each in side.fleet.members if not set(roles).isdisjoint(each.roles)]
    if not members:
        return list(filter(None, [side.state]))
    return [each.likeness for each in (typical(members), *members)]


def estimate_cost(setback: Setback, nodes: Nodes, mechanisms: Collection[str]) -> Gain | None:
    """As `estimate` would give it, but only if the ledger grew where their cost lands."""
    keys, grown_ns, likely = frozenset(mechanisms), 0.0, Range()
    rivals = {key for key in nodes.added if key not in keys and _places([key]) & _places(keys)}
    if share := _share_of_thunks(setback, keys, rivals):
        all_of_them = estimate_cost(setback, nodes, keys | rivals)
        return all_of_them and all_of_them.part(_AS_SAMPLED.times(share).within(Range(0.0, 1.0)))
    for ledger, worth in _ledgers(setback, nodes):
        assert ledger.matrix
        accounts = ledger.matrix.sides[setback.sign > 0]
        null = None if nodes.are_servers else null_syscall(accounts)
        places = (Places(each, nodes.host, null, not nodes.are_servers) for each in accounts)
        costs = [likely_cpu_ns(each, keys, nodes.host.active) for each in places]
        noise = _sampling_noise(ledger.matrix, accounts, keys)
        low, high = fmean(c.low for c in costs), fmean(c.high for c in costs)
        likely += Range(low * (1 - noise), high * (1 + noise)).times(worth)
        grown_ns += worth * _growth(ledger, keys, setback.sign)
    if not (grown_ns and setback.suspects_among(keys)):
        return None
    if rivals:
        gain = setback.gain((likely.low + likely.high) / 2, likely, nodes.are_servers)
    else:
        seen = _AS_SAMPLED.times(grown_ns)
        gain = setback.gain(
            grown_ns,
            Range(min(likely.low, seen.low), max(likely.high, seen.high)),
            nodes.are_servers,
        )
    lost = setback.measured
    if lost and lost.ci and gain.ci and setback.is_all_theirs and keys <= set(nodes.added):
        return Gain.within(min(gain.pct, lost.pct), Range(*gain.ci).within(Range(0.0, lost.ci[1])))
    return gain


def _share_of_thunks(setback: Setback, keys: Collection[str], rivals: Collection[str]) -> float:
    """Where the samples tell their thunks from those of the rivals; else 0."""
    is_in_thunks = any(frames.THUNKS in _places([key]) for key in rivals)
    shares = (
        thunk_shares(setback.slower, setback.faster)
        if is_in_thunks and frames.THUNKS in _places(keys)
        else {}
    )
    own, theirs = (sum(shares.get(key, 0.0) for key in each) for each in (keys, rivals))
    is_sampled = all(MECHANISMS[key].sampled for key in (*keys, *rivals))
    return own / (own + theirs) if own and theirs and is_sampled else 0.0


def _sampling_noise(matrix: Matrix, accounts: Sequence[Account], keys: frozenset[str]) -> float:
    """The 95% margin of the samples that a thunk's cost is taken from, as a share of it."""
    ns = fmean(each.bucket_ns(frames.THUNKS) for each in accounts)
    if frames.THUNKS not in _places(keys) or not ns:
        return 0.0
    return min(2 * math.sqrt(matrix.sample_ns / ns), 1.0)


def _ledgers(setback: Setback, nodes: Nodes) -> list[tuple[Ledger, float]]:
    """Each with what a nanosecond of its CPU time adds to the workload's time."""
    phase = setback.phase
    if not nodes.are_servers:
        return [(phase, phase.matrix.stretch)] if phase.matrix else []
    return [
        (each, worth_of(phase, each, frames.KERNEL))
        for each in phase.servers
        if not each.rpc and each.role in (*nodes.roles, LNET)
    ]


def _places(keys: Collection[str]) -> set[str]:
    """Where their own code runs, or else where they slow other code."""
    buckets = {bucket for key in keys for bucket in MECHANISMS[key].buckets}
    return buckets & set(frames.MITIGATED) or buckets


def _growth(ledger: Ledger, keys: frozenset[str], sign: int) -> float:
    places = {bucket for key in keys for bucket in MECHANISMS[key].buckets}
    grown = {each.name: max(each.beyond_noise(sign), 0.0) for each in ledger.buckets}
    for place in (place for place in grown if not grown[place]):
        grown[place] = sum(max(f.toward(sign), 0.0) for f in ledger.findings if f.bucket == place)
    grown[DIFFUSE] = max(ledger.diffuse.beyond_noise(sign), 0.0) if ledger.diffuse else 0.0
    return sum(grown.get(place, 0.0) for place in places)
