"""Reaches the verdict: how much was lost, where it went, and what took it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kptiprof.analysis.cluster.nodes import missing_nodes
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.cluster.silence import silent_probes
from kptiprof.analysis.ledger.events import EventDeltas
from kptiprof.analysis.ledger.findings import Finding
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.profiles import Weights
from kptiprof.analysis.runs.drift import cpu_share, drift_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import WALL_TIME, Throughput
from kptiprof.analysis.runs.trials import are_paired, took_turns
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.state.mechanisms import DIFFUSE
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.stats.welch import discoveries
from kptiprof.analysis.verdict.cause import Evidence, attribute
from kptiprof.analysis.verdict.model import UNCHANGED_PCT, Answer, HiddenCpu, Tally, Verdict
from kptiprof.analysis.verdict.places import (
    MOST,
    Location,
    causes,
    causes_first,
    findings_in,
    locate,
    locate_findings,
    locate_in_profile,
    unfound_place,
)
from kptiprof.analysis.verdict.servers import InServers, find_in_servers
from kptiprof.analysis.verdict.tiers import explaining_tier

# With one run a side, a smaller change than this is as likely to be noise.
_PROVISIONAL_PCT = 5.0
# Between identical recordings on a shared machine, one bucket alone can change 1.3 times.
_DRIFT_FACTOR = 1.5
_OTHER_WORK, _FEW_CALLS = 0.05, 1000
_EVEN_SLOWDOWN = 1.03
_LEAST_IN_SERVERS = 0.3
# Of the change. A workload can feel a busy sibling thread more than the control does.
_STILL = 0.33


def reach_verdict(
    base: Side,
    new: Side,
    throughput: list[Throughput],
    changes: list[StateChange],
    phases: Sequence[PhaseLedger],
    events: EventDeltas | None = None,
) -> Verdict:
    verdict = replace(
        judge([row for row in throughput if row.headline], changes),
        silent={side.name: silent_probes(side.traced) for side in (base, new)},
        missing_nodes=list(dict.fromkeys(e.nodes for e in missing_nodes(base.runs + new.runs))),
    )
    if verdict.answer is Answer.NO_THROUGHPUT:
        tiers = phases[0].by_tier if phases else None
        return replace(verdict, handled=tiers.rpcs if tiers else [])
    has_moved, figure = verdict.answer is Answer.CHANGED, verdict.figures[0]
    known = [phase for phase in phases if phase.buckets]
    ledger = next(iter([p for p in known if has_moved and p.name == figure.phase] + known), None)
    if ledger:
        verdict = replace(verdict, hidden_cpu=_hidden_cpu(ledger, len(phases) > 1))
    if not has_moved:
        is_timed_only = [row.name for row in throughput if row.headline] == [WALL_TIME]
        if calls := _more_or_fewer_calls(ledger) if ledger and is_timed_only else None:
            return replace(verdict, answer=Answer.OTHER_WORK, syscalls=calls)
        verdict = _by_findings(verdict, known)
        if verdict.answer is not Answer.FOUND:
            return verdict
    elif ledger:
        verdict = _through_servers(_placed(verdict, ledger, has_phases=len(phases) > 2), ledger)
    diffuse = phases[0].diffuse if phases and verdict.place else None
    # Counters cover the whole run, so they speak only where that slowed evenly.
    if (
        events
        and diffuse
        and diffuse.beyond_noise()
        and diffuse.factor**verdict.sign >= _EVEN_SLOWDOWN
    ):
        verdict = replace(verdict, counter_clue=events.explain_slowdown(verdict.sign))
    may_drift = _like_drift(verdict) and not took_turns(base.usable, new.usable)
    if may_drift and not verdict.in_servers and (control := _still_control(verdict, base, new)):
        # A neighbour that takes only memory bandwidth would not show in the control.
        return _with_cause(replace(verdict, control=control), base, new, is_unsure=True)
    return _with_cause(verdict, base, new, verdict.provisional, may_drift)


def reach_profile_verdict(
    base: Weights, new: Weights, ledger: Ledger, changes: list[StateChange]
) -> Verdict:
    if base.sees_kernel != new.sees_kernel:
        return Verdict(answer=Answer.NO_KERNEL_FRAMES, provisional=True)
    total = Throughput(
        base=ledger.base,
        new=ledger.new,
        extra=ledger.extra,
        ci=ledger.ci,
        base_runs=len(base.runs),
        new_runs=len(new.runs),
        change_pct=100 * ledger.extra / ledger.base if ledger.base else None,
        name="the total",
        unit=base.sampling.unit,
        higher_is_better=False,
    )
    verdict = judge([total], changes)
    if verdict.answer is not Answer.CHANGED:
        return verdict
    location = locate_in_profile(ledger, ledger.sign, base.sees_exit and new.sees_exit)
    # Nothing shows that both profiles cover the same work, so the cause is never certain.
    return _with_cause(replace(verdict, location=location), base.side, new.side, is_unsure=True)


def reach_joint_verdict(
    figures: Sequence[tuple[str, Throughput]], verdicts: Mapping[str, Verdict]
) -> Verdict:
    """Over several configurations, whose names come with the `figures`.

    Among many figures some move by chance, so they are held to a false-discovery rate.
    """
    tested = [each for each in figures if each[1].p_welch is not None]
    stands = discoveries([row.p_welch or 0.0 for _, row in tested])
    found = [each for each, is_real in zip(tested, stands, strict=True) if is_real]
    worse = [each for each in found if each[1].loss_pct > 0]
    lead, figure = max(figures, key=lambda each: each[1].loss_pct)
    within_pct = _reach_pct(row for _, row in tested) if tested else None
    answer = Answer.TOO_FEW_RUNS
    if within_pct is not None:
        answer = Answer.UNCHANGED if within_pct <= UNCHANGED_PCT else Answer.TOO_NOISY
    verdict = Verdict(
        answer=answer, provisional=not tested, figures=[figure], within_pct=within_pct
    )
    if found:
        lead = max(worse or found, key=lambda each: abs(each[1].loss_pct))[0]
        verdict = verdicts[lead]
    tally = Tally(
        figures=len(figures),
        configurations=len(verdicts),
        worse=len(worse),
        better=len(found) - len(worse),
        untested=len(figures) - len(tested),
        by_chance=not found and any(row.significant for _, row in tested),
        lead=lead,
    )
    silent = {name: own for each in verdicts.values() for name, own in each.silent.items() if own}
    return replace(verdict, tally=tally, silent=silent)


def judge(figures: list[Throughput], changes: list[StateChange]) -> Verdict:
    """Whether anything changed, by the benchmark's own figures."""
    provisional = all(row.significant is None for row in figures)
    moved = sorted(filter(_has_moved, figures), key=lambda row: -row.loss_pct)
    nearest = sorted(figures, key=lambda row: -abs(row.loss_pct))[:1]
    within_pct = None
    if moved:
        answer, moved = Answer.CHANGED, moved[:: -1 if moved[0].loss_pct < 0 else 1]
    elif not figures:
        answer = Answer.NO_THROUGHPUT
    elif nearest[0].significant is None:
        answer = Answer.TOO_FEW_RUNS
    else:
        within_pct = _reach_pct(figures)
        answer = Answer.UNCHANGED if within_pct <= UNCHANGED_PCT else Answer.TOO_NOISY
        if answer is Answer.TOO_NOISY:
            nearest = [
                max(figures, key=lambda row: (_reach_pct([row]) > UNCHANGED_PCT, abs(row.loss_pct)))
            ]
    return Verdict(
        answer=answer,
        provisional=provisional,
        figures=moved or nearest,
        changes=changes,
        within_pct=within_pct,
    )


def _reach_pct(figures: Iterable[Throughput]) -> float:
    """The largest change that their intervals leave open."""
    return max(max(map(abs, row.ci_pct or (math.inf,))) for row in figures)


def _by_findings(verdict: Verdict, ledgers: Sequence[PhaseLedger]) -> Verdict:
    """The throughput shows nothing, but a part of the run may. A loss comes before a gain."""
    searched = sum(len(each.servers) for each in ledgers)
    for sign in (1, -1):
        found = [
            (causes_first(own), each, None)
            for each in ledgers
            if (own := causes(each, sign)) and not own[0].is_echo
        ]
        served = ((each, find_in_servers(each, sign)) for each in ledgers)
        answers: list[tuple[list[Finding], PhaseLedger, InServers | None]] = [
            (servers.findings, each, servers)
            for each, servers in served
            if servers and any(own.stands_among(searched) for own in servers.findings[:1])
        ]
        # The client's wait is then only their echo.
        answers += (each for each in found if not answers or each[0][0].bucket in frames.ON_CPU)
        if answers:
            findings, ledger, servers = max(answers, key=lambda each: abs(each[0][0].cost_pct))
            location = (
                Location(ledger, is_relative=True) if servers else locate_findings(ledger, sign)
            )
            return replace(
                verdict,
                answer=Answer.FOUND,
                findings=findings,
                location=location,
                in_servers=servers,
            )
    return verdict


def _through_servers(verdict: Verdict, ledger: PhaseLedger) -> Verdict:
    """Their findings come before the client's wait, which they explain."""
    servers = find_in_servers(ledger, sign := verdict.sign)
    if not servers or servers.share < _LEAST_IN_SERVERS:
        return verdict
    own = [
        replace(each, is_echo=each.bucket not in frames.ON_CPU)
        for each in verdict.findings
        if not each.in_helper
    ]
    findings = sorted(own + servers.findings, key=lambda each: (each.is_echo, -each.toward(sign)))
    return replace(
        verdict, in_servers=servers, findings=[replace(each, behind=None) for each in findings]
    )


def _has_moved(row: Throughput) -> bool:
    if row.significant is None:
        return abs(row.loss_pct) >= _PROVISIONAL_PCT
    return row.significant


def _placed(verdict: Verdict, ledger: PhaseLedger, has_phases: bool) -> Verdict:
    figure = verdict.figures[0]
    sign = 1 if figure.loss_pct > 0 else -1
    location = locate(ledger, sign)
    if location.established and has_phases and figure.phase not in (None, ledger.name):
        location = replace(location, stands_in_for=figure.phase)
    tiers = ledger.by_tier if location.established else None
    slower, faster = (ledger.new_spread, ledger.base_spread)[::sign]
    known = {node.name for spread in faster for node in spread.stragglers}
    return replace(
        verdict,
        provisional=verdict.provisional or ledger.provisional,
        findings=findings_in(location, sign, unfound_place(location)),
        location=location,
        in_tier=explaining_tier(tiers, sign) if tiers else None,
        stragglers=[
            replace(spread, nodes=late)
            for spread in slower
            if (late := [node for node in spread.stragglers if node.name not in known])
        ],
    )


def _with_cause(
    verdict: Verdict, base: Side, new: Side, is_unsure: bool, may_be_drift: bool = False
) -> Verdict:
    location = verdict.location
    places, shares, in_servers = _places_with_servers(verdict)
    seen = Evidence(
        new_is_slower=verdict.sign > 0,
        places=places,
        shares=shares,
        in_servers=in_servers,
        other_work=location.ledger.other_work if location else None,
        spills_over=bool(
            location and location.established and _spills_over(location, verdict.sign)
        ),
        is_relative=any([f.bucket] == places[:1] and f.is_relative for f in verdict.findings),
        is_paired=verdict.throughput == "changed" and are_paired(base.plain, new.plain),
        counted=verdict.counter_clue.mechanisms if verdict.counter_clue else frozenset(),
        tier=verdict.tier,
        stragglers={node.name for spread in verdict.stragglers for node in spread.nodes},
        provisional=is_unsure,
        may_be_drift=may_be_drift,
    )
    return replace(verdict, cause=attribute(base, new, verdict.changes, seen))


def _places_with_servers(verdict: Verdict) -> tuple[list[str], Counter[str], bool]:
    """The leading places, the shares of all, and whether the servers hold more than the clients."""
    location, behind = verdict.location, _behind_waits(verdict)
    shares: Counter[str] = Counter()
    for place, share in location.shares.items() if location else ():
        shares.update({behind.get(place, place): share})
    places = [behind.get(place, place) for place in location.established] if location else []
    if not (servers := verdict.in_servers):
        return places, shares, False
    del shares[frames.WAIT], shares[frames.RUN_QUEUE]
    in_servers = servers.share >= sum(shares.values()) * bool(places)
    shares = Counter() if in_servers else shares
    shares.update({place: ns / servers.whole_ns for place, ns in servers.places.items()})
    places = [place for place, share in shares.most_common(2) if share >= _LEAST_IN_SERVERS / 2]
    return places, shares, in_servers


def _behind_waits(verdict: Verdict) -> dict[str, str]:
    """A wait for a helper that runs a mitigation's own code counts as that code."""
    wait = next((each for each in verdict.findings if each.bucket == frames.WAIT), None)
    own = wait and wait.behind
    if wait and own and own.bucket in frames.MITIGATED and own.extra / wait.extra >= MOST:
        return {frames.WAIT: own.bucket}
    return {}


def _spills_over(location: Location, sign: int) -> bool:
    """No change in the kernel's code slows user code. Emptied TLBs and predictors do."""
    factors = {
        bucket.name: (bucket.new / bucket.base) ** sign
        for bucket in location.ledger.buckets
        if bucket.significant and bucket.toward(sign) > 0 and min(bucket.base, bucket.new) > 0
    }
    if not factors.keys() >= {frames.ENTRY_EXIT, frames.KERNEL, frames.USER}:
        return False
    return bool(factors[frames.ENTRY_EXIT] > max(factors[frames.KERNEL], _DRIFT_FACTOR))


def _like_drift(verdict: Verdict) -> bool:
    location = verdict.in_servers.location if verdict.in_servers else verdict.location
    if not (location and location.established):
        return False
    if location.established[0] == DIFFUSE:
        return True
    bucket = location.ledger.bucket(location.established[0])
    return bucket.size < _DRIFT_FACTOR * min(bucket.base, bucket.new)


def _still_control(verdict: Verdict, base: Side, new: Side) -> Delta | None:
    """The control's change, where that is too small to explain the workload's."""
    drift = drift_of(base, new)
    if not (drift and drift.ci and verdict.throughput == "changed" and cpu_share(base) >= MOST):
        return None
    least_pct = min(map(abs, verdict.figures[0].ci_pct or (0.0,)))
    return drift if 100 * max(map(abs, drift.ci)) <= _STILL * least_pct else None


def _more_or_fewer_calls(ledger: Ledger) -> Delta | None:
    """An unknown command that runs for a fixed time keeps its wall time, and loses work."""
    calls = next(iter(ledger.counts), None)
    if calls and abs(calls.beyond_noise()) >= max(_OTHER_WORK * calls.base, _FEW_CALLS):
        return calls
    return None


def _hidden_cpu(ledger: Ledger, has_phases: bool) -> HiddenCpu | None:
    cpu, peers, traced = ledger.cpu_ns, ledger.peer_wait_ns, ledger.traced
    if not (cpu and peers and traced and cpu.base) or ledger.only_launchers:
        return None
    waits_ns = sum(bucket.base for bucket in ledger.buckets if bucket.name not in frames.ON_CPU)
    if (share := (waits_ns - peers.base) / traced.base) < MOST:
        return None
    is_one = has_phases and ledger.name == WHOLE_RUN
    return HiddenCpu(ledger=ledger, waiting_share=share, is_one_of_several=is_one)
