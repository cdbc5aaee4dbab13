"""`kptiprof diff` of two recordings: the answer first, then the evidence."""

from collections.abc import Sequence
from functools import partial

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.cluster.servers import ServerLedger
from kptiprof.analysis.ledger.events import EventDeltas
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import (
    Block,
    Blocks,
    Heading,
    OnPage,
    Paragraph,
    Table,
    View,
    picture,
)
from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.throughput import cost_sentence, fit_sentence
from kptiprof.analysis.render.prose.verdict import verdict_blocks
from kptiprof.analysis.render.scales import Scale
from kptiprof.analysis.render.views.advice import advice_blocks
from kptiprof.analysis.render.views.breakdowns import BREAKDOWNS, BY_PATH
from kptiprof.analysis.render.views.ledger import ledger_blocks
from kptiprof.analysis.render.views.parts import (
    DELTA_TITLES,
    aside,
    changes_table,
    diff_title,
    figure_cells,
    noise_style,
    sides_table,
)
from kptiprof.analysis.render.views.servers import folded_tiers, server_blocks
from kptiprof.analysis.render.views.setting import setting_table
from kptiprof.analysis.results.advice import advise
from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.text import number, percent
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.analysis.verdict.servers import find_in_servers

_MOST_FIGURES = 8
_WHOLE_RUN = 0.99
_SIDES = ("base", "new")


def verdict_ledgers(comparison: Comparison) -> list[PhaseLedger]:
    return list(filter(None, [comparison.leading_phase]))


def diff_view(
    comparison: Comparison,
    ledgers: list[PhaseLedger],
    rows: int | None = None,
    of_average: bool = False,
    costs: Sequence[ApplicationCost] = (),
    by: str = BY_PATH,
) -> View:
    """A page has the other phases' ledgers too."""
    base, new = comparison.base, comparison.new
    chosen = [ledger.name for ledger in ledgers]
    others = [ledger for ledger in comparison.phases if ledger.name not in chosen]
    traced = dict(zip(_SIDES, (base.traced, new.traced), strict=True))
    losses = {phase.name: phase.loss for phase in comparison.phases if phase.split}
    breakdown = BREAKDOWNS[by]

    def blocks_of(ledger: PhaseLedger) -> Blocks:
        detail = breakdown.blocks(comparison, ledger, rows or breakdown.rows)
        return ledger_blocks(ledger, detail=detail)

    chapters: dict[str, list[Block]] = {
        "Tiers": [OnPage(partial(folded_tiers, ledger)) for ledger in ledgers[:1]],
        "Throughput": [*throughput_blocks(comparison, of_average), states_block(comparison)],
        "Where the time went": [
            *(block for ledger in ledgers for block in blocks_of(ledger)),
            *_events(comparison.events),
        ],
        "Servers": [
            block
            for ledger in ledgers
            for block in server_blocks(ledger, _chosen(comparison, ledger))
        ],
        "Advice": list(advice_blocks(advise(comparison))),
        "Flame graph": [OnPage(lambda: charts.flames.differential_flames(comparison, chosen))],
        "Latency": [OnPage(lambda: charts.latency.latency_charts(list(traced.values())))],
        "Timeline": [picture(lambda: charts.timeline.timeline(traced, comparison.splits))],
        "Crossings": [
            picture(lambda: charts.losses.against_crossings(losses, comparison.crossing_fit))
        ],
        "Other phases": [OnPage(partial(blocks_of, ledger)) for ledger in others],
        "Setting": [setting_table(dict(zip(_SIDES, (base, new), strict=True)))],
    }
    lead = answer_blocks(comparison.verdict, base, new, costs)
    return View(diff_title(base, new), lead, chapters, comparison_notes(comparison))


def _chosen(comparison: Comparison, phase: PhaseLedger) -> ServerLedger | None:
    """The one that the verdict speaks of, or would for this phase."""
    found = comparison.verdict.in_servers
    if phase.name != comparison.verdict.phase:
        found = find_in_servers(phase, phase.sign)
    return found.ledger if found else None


def answer_blocks(
    verdict: Verdict, base: Side, new: Side, costs: Sequence[ApplicationCost] = ()
) -> list[Block]:
    dearest = (Paragraph(cost_sentence(cost)) for cost in costs[:1])
    return [*verdict_blocks(verdict), *dearest, sides_table(base, new)]


def prediction_cells(loss: PhaseLoss | None, row: Throughput, of_average: bool) -> list[str]:
    if loss is None or loss.predicted_pct is None:
        return ["none" if loss and loss.independent else "no ledger", ""]
    change = 0.0 - loss.predicted_pct
    if not row.higher_is_better:
        change = 100 * loss.predicted_pct / (100 - loss.predicted_pct)
    change *= 200 / (200 + change) if of_average else 1
    return [percent(change), loss.largest_bucket or ""]


def throughput_blocks(comparison: Comparison, of_average: bool) -> Blocks:
    figures = shown = comparison.figures
    if len(figures) > _MOST_FIGURES:
        shown = sorted(figures, key=lambda row: -abs(row.loss_pct))[:_MOST_FIGURES]
    added = (">predicted", "largest part") * any(p.split and p.matrix for p in comparison.phases)
    change = ">change, of average" if of_average else ">change"
    table = Table(
        "Throughput", ">base", ">new", change, ">95% interval", "", *added, spare=["largest part"]
    )
    for row in shown:
        loss = phase.loss if (phase := comparison.phase(row.phase)) else None
        predicted = prediction_cells(loss, row, of_average)[: len(added)]
        table.add(row.name, *figure_cells(row, of_average), *predicted, style=noise_style(row))
    yield table
    if hidden := len(figures) - len(shown):
        yield aside(f"{hidden} more figures changed less; --json has all.")
    if (fit := comparison.crossing_fit) and fit.rises:
        yield aside(fit_sentence(fit))
    yield picture(lambda: charts.runs.compared_runs({"": comparison}))


def states_block(comparison: Comparison) -> Block:
    if comparison.state_changes:
        return changes_table(comparison.state_changes)
    known = comparison.base.state and comparison.new.state
    return Paragraph(f"The two states are {'the same' if known else 'not both recorded'}.")


def _events(changes: EventDeltas) -> Blocks:
    if changes.rows:
        yield Heading(f"Events per {changes.unit}, whole run, the tracer's own included")
        table = Table("event", "in", *DELTA_TITLES)
        for row in changes.rows:
            table.add(row.event, row.mode, *Scale(number).cells(row), style=noise_style(row))
        yield table
        if (least := min(row.coverage for row in changes.rows)) < _WHOLE_RUN:
            yield aside(
                f"The counters took turns, and are scaled up from {least:.0%} of a run or more."
            )
