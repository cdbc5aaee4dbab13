"""Advice on the mitigations themselves: doing without, a cheaper form, or PCID."""

from collections.abc import Iterator

from kptiprof.analysis.results.advice import levers
from kptiprof.analysis.results.advice.costs import Nodes, estimate_cost, nodes_that_differ
from kptiprof.analysis.results.advice.levers import Lever
from kptiprof.analysis.results.advice.model import Gain, Setting
from kptiprof.analysis.results.advice.setback import Setback
from kptiprof.analysis.results.estimate.likely import Range
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state.changes import changed_nodes
from kptiprof.analysis.verdict.cause import PAID_BY_CROSSING

# Of KPTI's cost outside the entry code, which is TLB refills. Some refills are sampled inside it.
_KEPT_BY_PCID, _REFILLS_IN_ENTRY = Range(0.4, 1.0), 0.5
# Where one setting wins this much of it, more protection is not worth giving up.
_NEARLY_ALL = 0.9


def setting_advice(setback: Setback) -> Iterator[Setting]:
    groups = list(nodes_that_differ(setback))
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


def _gains(setback: Setback, nodes: Nodes, measured: Gain | None) -> Iterator[tuple[Lever, Gain]]:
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
        cost = (
            measured if measured and is_alone else estimate_cost(setback, nodes, lever.mechanisms)
        )
        if not cost:
            continue
        if lever in whole:
            best_pct = max(best_pct, cost.pct)
            yield lever, cost
        else:
            yield lever, cost.part(_refill_share(setback) if lever is pcid else lever.saves)
    is_one_boot = len(whole) > 1 and all(each.parameters for each in whole)
    if is_one_boot:
        cost = (
            measured
            if measured and is_undone
            else estimate_cost(setback, nodes, everything.mechanisms)
        )
        if cost and best_pct < _NEARLY_ALL * cost.pct:
            yield everything, cost


def _refill_share(setback: Setback) -> Range:
    grown = {b.name: max(b.toward(setback.sign), 0.0) for b in setback.phase.buckets}
    cpu_ns = sum(grown.get(name, 0.0) for name in frames.ON_CPU)
    entry = grown.get(frames.ENTRY_EXIT, 0.0) / cpu_ns if cpu_ns else 1.0
    return _KEPT_BY_PCID.times(1 - entry) + Range(0.0, _REFILLS_IN_ENTRY * entry)
