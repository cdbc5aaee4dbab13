"""`kptiprof sweep`: what each state costs."""

import shlex
from functools import partial

from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import (
    Block,
    Blocks,
    CallPath,
    Heading,
    Items,
    OnPage,
    Paragraph,
    Table,
    View,
    picture,
)
from kptiprof.analysis.render.prose.results import sweep_notes
from kptiprof.analysis.render.prose.sweep import sum_sentence, sweep_sentences
from kptiprof.analysis.render.prose.verdict import verdict_blocks
from kptiprof.analysis.render.scales import WITHIN_NOISE, Scale, TimeScale
from kptiprof.analysis.render.views.diff import verdict_ledgers
from kptiprof.analysis.render.views.ledger import ledger_blocks
from kptiprof.analysis.render.views.parts import (
    DELTA_TITLES,
    aside,
    describe_runs,
    figure_cells,
    path_key,
)
from kptiprof.analysis.render.views.servers import folded_tiers
from kptiprof.analysis.render.views.setting import setting_table
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.text import abridged, percent

WAYS = {
    "task": "per task",
    "guest": "in guests",
    "machine": "by reboots",
    "cluster": "by reboots of its nodes",
}
_MOST_FIGURES = 4


def sweep_view(result: SweepResult) -> View:
    base, sweep = result.baseline, result.sweep
    warning, answer, more = sweep_sentences(result)
    reasons = [f"{each.state.name}: {each.problem}." for each in result.states if each.problem]
    lead: list[Block] = [
        Paragraph(warning, "red"),
        Paragraph(answer, "bold"),
        Paragraph(more),
        aside(f"{abridged(shlex.join(sweep.command))}, {WAYS[sweep.mode]}"),
        aside(f"baseline {base.state.name}: {describe_runs(base.side)}"),
        Items("Not measured", reasons),
    ]
    chapters: dict[str, list[Block]] = {"Costs": list(_costs(result))}
    for each in result.states:
        if each.comparison:
            chapters[f"State {each.state.name}"] = [OnPage(partial(state_blocks, each.comparison))]
    chapters["Setting"] = [setting_table({base.state.name: base.side})]
    return View(f"kptiprof sweep: {result.folder}", lead, chapters, sweep_notes(result))


def state_blocks(comparison: Comparison) -> Blocks:
    yield from verdict_blocks(comparison.verdict)
    ledgers = verdict_ledgers(comparison)
    for ledger in ledgers:
        yield from folded_tiers(ledger) if ledger.servers else ledger_blocks(ledger)
    yield from charts.flames.differential_flames(comparison, [each.name for each in ledgers])


def _costs(result: SweepResult) -> Blocks:
    ledgers = [each.ledger for each in result.states if each.ledger]
    if not ledgers:
        yield from _figures(result)
        return
    scale = TimeScale.of(*ledgers)
    measure = f"{scale.unit} per {ledgers[0].unit}"
    yield Heading(f"Cost over {result.baseline.state.name}, whole run: {measure}")
    costs = {each.state.name: each.ledger for each in result.states}
    yield picture(lambda: charts.ledger.cost_bars(costs, measure, scale.size))
    table = Table("state", *DELTA_TITLES[2:], "lands in", "differs in")
    for each in result.states:
        if each.ledger and each.comparison:
            differs = names_of(each.mechanisms) or "no mitigation"
            table.add(
                each.state.name, *scale.extra(each.ledger), _place(each, each.comparison), differs
            )
        else:
            table.add(each.state.name, "not measured", "", "", "", "", style="yellow")
    yield table
    yield Paragraph(sum_sentence(result.additivity) if result.additivity else "")
    yield aside(f"{WITHIN_NOISE} is within noise.")
    yield from _roles(result.states)
    yield from _figures(result)
    yield from _paths(result.states, scale, measure)


def _place(state: StateResult, comparison: Comparison) -> str:
    """The verdict's, which may be that of one phase among several."""
    place, phase = state.place, comparison.verdict.phase
    is_part = len(comparison.splits) > 1 and phase != WHOLE_RUN
    return f"{place} ({phase})" if place and is_part else place or ""


def _roles(states: list[StateResult]) -> Blocks:
    table = Table("state", "role", *DELTA_TITLES[2:], ">change", "largest part")
    for each in states:
        for at, role in enumerate(each.roles):
            largest = max(role.buckets, key=lambda bucket: bucket.beyond_noise())
            cells = (
                percent(100 * role.extra / role.base),
                largest.name * (largest.beyond_noise() > 0),
            )
            table.add("" if at else each.state.name, role.title, *Scale().extra(role), *cells)
    if table.rows:
        yield from (Heading("Cost by role, whole run: CPU time per RPC"), table)


def _figures(result: SweepResult) -> Blocks:
    table = Table("state", "figure", ">baseline", ">here", ">change", ">95% interval", "")
    for each in result.states:
        worst = sorted(each.figures, key=lambda row: -abs(row.loss_pct))[:_MOST_FIGURES]
        for at, row in enumerate(row for row in each.figures if row in worst):
            table.add("" if at else each.state.name, row.name, *figure_cells(row))
    if table.rows:
        yield from (Heading("Throughput"), picture(lambda: charts.runs.swept_runs(result)), table)


def _paths(states: list[StateResult], scale: Scale, measure: str) -> Blocks:
    table = Table("state", *DELTA_TITLES[2:], "bucket", "path")
    for each in states:
        for at, path in enumerate(each.top_paths):
            named = CallPath(path.frames, path.waits_for)
            table.add("" if at else each.state.name, *scale.extra(path), path.bucket, named)
    if table.rows:
        yield from (Heading(f"Top call paths: {measure}"), table)
        yield from path_key(path for each in states for path in each.top_paths)
