"""Advice on the mitigations themselves: doing without, a cheaper form, or PCID."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from kptiprof.analysis.cluster.names import CLIENT, LNET
from kptiprof.analysis.ledger.account import Account
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.results.advice import levers
from kptiprof.analysis.results.advice.levers import Lever
from kptiprof.analysis.results.advice.model import Gain, Setting
from kptiprof.analysis.results.advice.setback import Setback
from kptiprof.analysis.results.estimate.likely import Range, likely_cpu_ns
from kptiprof.analysis.results.estimate.places import Places, null_syscall
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import MECHANISMS, HostState
from kptiprof.analysis.state.changes import StateChange, changed_mechanisms, changed_nodes
from kptiprof.analysis.state.fleet import typical
from kptiprof.analysis.state.mechanisms import DIFFUSE
from kptiprof.analysis.verdict.cause import PAID_BY_CROSSING
from kptiprof.analysis.verdict.servers import worth_of

# Of KPTI's cost outside the entry code, which is TLB refills. Some refills are sampled inside it.
_KEPT_BY_PCID, _REFILLS_IN_ENTRY = Range(0.4, 1.0), 0.5
# Where no other mitigation lands, the growth there is this one's cost, to within so much.
_AS_SAMPLED = Range(0.8, 1.2)
# Where one setting wins this much of it, more protection is not worth giving up.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class _Nodes:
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


def setting_advice(setback: Setback) -> Iterator[Setting]:
    groups = list(_changed_nodes(setback))
    for nodes in groups:
        measured = setback.measured if setback.is_all_theirs and len(groups) == 1 else None
        for lever, gain in _gains(setback, nodes, measured):
            yield Setting(
                kind=lever.kind,
                gain=gain,
                side=setback.slower,
                lever=lever,
                host=nodes.host,
                nodes=changed_nodes(nodes.changes),
                roles=nodes.roles,
            )


def _changed_nodes(setback: Setback) -> Iterator[_Nodes]:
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
            yield _Nodes(changes, host, faster, roles)


def _hosts(side: Side, roles: Sequence[str]) -> list[HostState]:
    members = [each for each in side.fleet.members if not set(roles).isdisjoint(each.roles)]
    if not members:
        return list(filter(None, [side.state]))
    return [each.likeness for each in (typical(members), *members)]


def _gains(setback: Setback, nodes: _Nodes, measured: Gain | None) -> Iterator[tuple[Lever, Gain]]:
    """`measured` is the gain from undoing all that was added."""
    added = [key for key in nodes.added if not (nodes.are_servers and key in PAID_BY_CROSSING)]
    if not setback.suspects_among(added):
        return
    offered = levers.levers_for(nodes.host, added)
    if measured and (form := levers.other_form(nodes.host, nodes.faster)):
        yield form, measured
        offered = [lever for lever in offered if lever.kind != levers.CHEAPER_FORM]
    whole = [lever for lever in offered if lever.kind != levers.CHEAPER_FORM]
    everything = levers.together(whole)
    # Only then is the faster side what following the advice would lead to.
    is_undone = (
        set(everything.mechanisms) == set(added) and nodes.faster.active <= nodes.host.active
    )
    pcid = levers.pcid_lever(nodes.host) if "pti" in added else None
    best_pct = 0.0
    for lever in filter(None, [*offered, pcid]):
        is_alone = is_undone and len(whole) == 1
        if not (cost := measured if measured and is_alone else _estimate(setback, nodes, lever)):
            continue
        if lever in whole:
            best_pct = max(best_pct, cost.pct)
            yield lever, cost
        else:
            yield lever, cost.part(_refill_share(setback) if lever is pcid else lever.saves)
    is_one_boot = len(whole) > 1 and all(each.parameters for each in whole)
    if measured and is_undone and is_one_boot and best_pct < _NEARLY_ALL * measured.pct:
        yield everything, measured


def _refill_share(setback: Setback) -> Range:
    grown = {b.name: max(b.toward(setback.sign), 0.0) for b in setback.phase.buckets}
    cpu_ns = sum(grown.get(name, 0.0) for name in frames.ON_CPU)
    entry = grown.get(frames.ENTRY_EXIT, 0.0) / cpu_ns if cpu_ns else 1.0
    return _KEPT_BY_PCID.times(1 - entry) + Range(0.0, _REFILLS_IN_ENTRY * entry)


def _estimate(setback: Setback, nodes: _Nodes, lever: Lever) -> Gain | None:
    """As `estimate` would give it, but only if the ledger grew where their cost lands."""
    keys, grown_ns, likely = frozenset(lever.mechanisms), 0.0, Range()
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
    rivals = {key for key in nodes.added if key not in keys and _places([key]) & _places(keys)}
    if rivals:
        gain = setback.gain((likely.low + likely.high) / 2, likely)
    else:
        seen = _AS_SAMPLED.times(grown_ns)
        gain = setback.gain(grown_ns, Range(min(likely.low, seen.low), max(likely.high, seen.high)))
    lost = setback.measured
    if lost and lost.ci and gain.ci and setback.is_all_theirs and keys <= set(nodes.added):
        return Gain.within(min(gain.pct, lost.pct), Range(*gain.ci).within(Range(0.0, lost.ci[1])))
    return gain


def _sampling_noise(matrix: Matrix, accounts: Sequence[Account], keys: frozenset[str]) -> float:
    """The 95% margin of the samples that a thunk's cost is taken from, as a share of it."""
    ns = fmean(each.bucket_ns(frames.THUNKS) for each in accounts)
    if frames.THUNKS not in _places(keys) or not ns:
        return 0.0
    return min(2 * math.sqrt(matrix.sample_ns / ns), 1.0)


def _ledgers(setback: Setback, nodes: _Nodes) -> list[tuple[Ledger, float]]:
    """Each with what a nanosecond of its CPU time adds to the workload's time."""
    phase = setback.phase
    if not nodes.are_servers:
        return [(phase, phase.matrix.stretch)] if phase.matrix else []
    return [
        (each, worth_of(phase, each, frames.KERNEL))
        for each in phase.servers
        if not each.rpc and each.role in (*nodes.roles, LNET)
    ]


def _places(keys: Sequence[str] | frozenset[str]) -> set[str]:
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
