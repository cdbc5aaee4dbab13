"""The verdict in words: one short sentence, then what it rests on."""

import math

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.compare import RpcDelta
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.events import CounterClue
from kptiprof.analysis.ledger.matrix import SMALLEST_FINDING
from kptiprof.analysis.render.blocks import Block, Paragraph
from kptiprof.analysis.render.prose.cause import cause_clause, cause_sentences, changed_names
from kptiprof.analysis.render.prose.findings import (
    finding_clause,
    findings_sentence,
    size_sentence,
)
from kptiprof.analysis.render.prose.nodes import straggler_sentence
from kptiprof.analysis.render.prose.places import location_sentences, tier_sentence
from kptiprof.analysis.render.prose.probes import silence_warning
from kptiprof.analysis.render.prose.servers import capacity_sentence, servers_sentence
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state.names import brief
from kptiprof.analysis.stats.delta import Delta, Interval
from kptiprof.analysis.text import (
    capitalised,
    counted,
    duration,
    first_few,
    listed,
    number,
    percent,
    percent_interval,
)
from kptiprof.analysis.verdict.model import Answer, HiddenCpu, Tally, Verdict
from kptiprof.analysis.verdict.places import MOST, Location

_MOST_FIGURES = 2


def verdict_text(verdict: Verdict) -> str:
    return " ".join(
        filter(None, [silence_warning(verdict.silent), headline(verdict), *details(verdict)])
    )


def verdict_blocks(verdict: Verdict) -> list[Block]:
    return [
        Paragraph(silence_warning(verdict.silent), "red"),
        Paragraph(headline(verdict), "bold"),
        *map(Paragraph, details(verdict)),
    ]


def headline(verdict: Verdict) -> str:
    match verdict.answer:
        case Answer.CHANGED:
            figure = verdict.figures[0]
            scope = f"in {verdict.tally.lead}, " if verdict.tally else ""
            scope = scope or "in one run a side, " * (figure.significant is None)
            return f"{capitalised(scope + movement(figure))}{cause_clause(verdict)}."
        case Answer.FOUND:
            return f"{capitalised(finding_clause(verdict.findings[0]))}{cause_clause(verdict)}."
        case Answer.UNCHANGED:
            changed = changed_names(verdict.changes)
            return f"No measurable difference{f' from {changed}' * bool(changed)}{_bound(verdict)}."
        case Answer.TOO_FEW_RUNS:
            return "There are too few runs to show a difference."
        case Answer.TOO_NOISY if verdict.figures[0].drift_pct:
            return "The machine's own speed changed, so a difference cannot be told yet."
        case Answer.TOO_NOISY:
            return "The runs vary too much to show a difference yet."
        case Answer.OTHER_WORK:
            return "The runs took as long, but did not do the same work."
        case Answer.NO_THROUGHPUT:
            return "No command was recorded, so there is no throughput to compare."
        case Answer.NO_KERNEL_FRAMES:
            return "Only one side has kernel frames, so the totals do not compare."


def details(verdict: Verdict) -> list[str]:
    """A paragraph each."""
    sign, location = verdict.sign, verdict.location
    missing = brief(",".join(verdict.missing_nodes))
    findings = location and verdict.findings and _findings(verdict, location.ledger.unit)
    is_found, servers = verdict.answer is Answer.FOUND, verdict.in_servers
    phase = location.ledger if location and isinstance(location.ledger, PhaseLedger) else None
    capacity, unit = phase and phase.capacity, phase.unit if phase else ""
    paragraphs = [
        findings if is_found else _figures(verdict),
        verdict.tally and _tally(verdict.tally),
        location and not location.is_relative and _on_client(verdict, location),
        servers and servers_sentence(servers, sign, not is_found),
        capacity
        and capacity.has_servers
        and (servers or not is_found)
        and capacity_sentence(capacity, unit),
        not is_found and findings,
        is_found and _figures(verdict),
        verdict.in_tier
        and verdict.in_tier.tier == verdict.tier
        and not (servers and servers.share > MOST)
        and tier_sentence(verdict.in_tier, sign),
        *map(straggler_sentence, verdict.stragglers),
        verdict.counter_clue and _counter_clue(verdict.counter_clue),
        verdict.cause and cause_sentences(verdict.cause, verdict.changes),
        verdict.control and _control(verdict.control),
        not servers and verdict.hidden_cpu and _hidden_cpu(verdict.hidden_cpu),
        missing and f"Data from {missing} is missing; see the notes.",
    ]
    return [text for text in paragraphs if isinstance(text, str) and text]


def _on_client(verdict: Verdict, location: Location) -> str:
    """Where the servers explain it, the client's own ledger has only a wait to show."""
    if verdict.in_servers and (location.doubt or verdict.place not in frames.ON_CPU):
        return ""
    return location_sentences(location, verdict.sign)


def _findings(verdict: Verdict, unit: str) -> str:
    first, *others = verdict.findings
    if not any(each.is_relative for each in verdict.findings):
        return ""  # the sentence on where the time went has said it
    if verdict.answer is Answer.FOUND and not others:
        return size_sentence(first, unit)
    return findings_sentence(verdict.findings, unit)


def _bound(verdict: Verdict) -> str:
    within = verdict.within_pct
    return f": any change is under {math.ceil(within * 10) / 10:g}%" if within else ""


def _name(row: Throughput) -> str:
    name = "I/O" if row.name == "io" else row.name
    return f"{name} throughput" if row.unit in ("B/s", "ops/s") else name


def movement(row: Throughput) -> str:
    size = percent(abs(row.loss_pct), signed=False)
    return f"{_name(row)} {'rose' if row.extra > 0 else 'fell'} {size}"


def _unsigned(ends: Interval) -> str:
    return " to ".join(percent(end, signed=False) for end in sorted(map(abs, ends)))


def _figures(verdict: Verdict) -> str:
    if verdict.syscalls:
        return _other_work(verdict.syscalls)
    if not verdict.figures:
        return _handling(verdict.handled)
    first, *others = verdict.figures
    if verdict.answer is not Answer.CHANGED:
        scope = f"In {verdict.tally.lead}, " if verdict.tally else ""
        doubt = ", which may be noise" * (first.significant is None)
        ends = f" (95% interval {percent_interval(first.ci_pct)})" if first.ci_pct else doubt
        if verdict.answer is Answer.FOUND:
            scope = (
                f"The throughput does not show that{' yet' * (verdict.throughput == 'unknown')}: "
            )
        text = capitalised(
            f"{scope}{_name(first)} changed by {percent(first.change_pct or 0)}{ends}."
        )
        if first.drift_pct:
            return (
                f"{text} The time of a control loop, which no mitigation can slow, changed by "
                f"{percent(first.drift_pct)}. Let the states take turns, as `kptiprof sweep` does."
            )
        more = verdict.more_runs
        return text + (
            f" About {counted(more, f'more {first.trial}')} a side would settle it." if more else ""
        )
    sentences = [f"The 95% interval is {_unsigned(first.ci_pct)}."] if first.ci_pct else []
    rest = [movement(row) + (f" ({_unsigned(row.ci_pct)})" if row.ci_pct else "") for row in others]
    if rest:
        sentences.append(
            f"{capitalised(listed(first_few(rest, _MOST_FIGURES - 1, '{} more changed')))}."
        )
    return " ".join(sentences)


def _tally(tally: Tally) -> str:
    scope = (
        f"{counted(tally.figures, 'figure')} in {counted(tally.configurations, 'configuration')}"
    )
    text = f"Of {scope}, {tally.worse} got worse and {tally.better} better"
    text += ", once chance is allowed for" * tally.by_chance
    return f"{text}." + f" {tally.untested} had too few runs for a test." * bool(tally.untested)


def _other_work(calls: Delta) -> str:
    change = percent(100 * abs(calls.extra) / (calls.base or 1), signed=False)
    return (
        f"They made {change} {'more' if calls.extra > 0 else 'fewer'} syscalls, as when a "
        "time-limited command does more or less work. Give its figure with --metric, and its work "
        "with --metric NAME:work=."
    )


def _handling(rpcs: list[RpcDelta]) -> str:
    def moved_ns(rpc: RpcDelta) -> float:
        return abs(rpc.per_rpc["handling"].beyond_noise()) * rpc.per_unit.new

    rpc = max(rpcs, key=moved_ns, default=None)
    if rpc is None or not moved_ns(rpc):
        return "No RPC's handling changed measurably." * any(
            r.per_rpc["handling"].size for r in rpcs
        )
    change = rpc.per_rpc["handling"]
    return (
        f"The largest change in handling is {duration(change.extra, signed=True)} for each "
        f"{rpc.name} RPC on the {names.tier_title(rpc.tier)}"
        f"{', which may be noise' * (not change.significant)}."
    )


def _control(change: Delta) -> str:
    within = percent(100 * max(map(abs, change.ci or ())), signed=False)
    return f"A control loop, which follows the machine's own speed, held still within {within}."


def _counter_clue(clue: CounterClue) -> str:
    if not clue.misses:
        return "The cycle count did not change, which points to a lower clock or stolen time."
    found = [
        f"{each.name} ({each.share:.0%} of the extra cycles)"
        if each.count is None
        else f"{each.name} ({number(each.count)} more per {clue.unit})"
        for each in clue.misses
    ]
    return f"Hardware counters point to {listed(found)}."


def _hidden_cpu(hidden: HiddenCpu) -> str:
    cpu = hidden.ledger.cpu_ns or Delta()
    is_noise = abs(cpu.beyond_noise()) < SMALLEST_FINDING * cpu.base
    return (
        f"{'Over the whole run, the' if hidden.is_one_of_several else 'The'} workload waits for "
        f"{hidden.waiting_share:.0%} of its time, which hides CPU cost. CPU time per "
        f"{hidden.ledger.unit} went from {duration(cpu.base)} to {duration(cpu.new)}"
        f"{', which is within noise' * is_noise}."
    )
