"""The page of `kptiprof sweep`."""

from kptiprof.analysis.render.blocks import Block, Figure, Items, Paragraph, chapter
from kptiprof.analysis.render.charts.canvas import BAR_KEY
from kptiprof.analysis.render.charts.flames import differential_flames
from kptiprof.analysis.render.charts.ledger import Bar, bars, change_bar
from kptiprof.analysis.render.charts.runs import box_plots, panel, runs_remark
from kptiprof.analysis.render.formats.html import write_document
from kptiprof.analysis.render.formats.transcript import Transcript, cut, put_after
from kptiprof.analysis.render.pages.diff import ledger_blocks
from kptiprof.analysis.render.views.diff import verdict_ledgers
from kptiprof.analysis.render.views.parts import ledger_scale
from kptiprof.analysis.render.views.setting import setting_table
from kptiprof.analysis.render.views.sweep import print_sweep
from kptiprof.analysis.results.sweep.costs import SweepResult
from kptiprof.analysis.runs.throughput import timing_runs


def sweep_page(result: SweepResult) -> str:
    shown = Transcript(lambda out: print_sweep(out, result))
    about, costs = cut(shown.body, "Cost over ")
    costs = put_after(put_after(costs, "Cost over ", _costs(result)), "Throughput", _runs(result))
    unmeasured = [block for block in about + costs if isinstance(block, Items)]
    body = chapter("Costs", *(block for block in costs if block not in unmeasured))
    for each in result.states:
        if comparison := each.comparison:
            blocks: list[Block] = [Paragraph(comparison.verdict.text, "bold")]
            ledgers = verdict_ledgers(comparison)
            blocks += ledger_blocks(comparison, ledgers)
            blocks += differential_flames(comparison, [ledger.name for ledger in ledgers])
            body += chapter(each.state.name, *blocks)
    body += chapter("Setting", setting_table({result.baseline.state.name: result.baseline.side}))
    title = f"kptiprof sweep: {result.folder}"
    return write_document(title, shown.lead + about + unmeasured * bool(costs), shown.notes, body)


def _costs(result: SweepResult) -> Figure | None:
    ledgers = [each.ledger for each in result.states if each.ledger]
    rows = [
        change_bar(each.state.name, ledger.extra_ns, ledger.ci_ns, ledger.significant)
        if (ledger := each.ledger)
        else Bar(each.state.name, 0.0, "not measured")
        for each in result.states
    ]
    if not ledgers:
        return None
    caption, scale = f"Each state's cost, with its 95% interval. {BAR_KEY}", ledger_scale(*ledgers)
    return bars("costs", caption, rows, f"{scale.unit} per {ledgers[0].unit}", scale.size)


def _runs(result: SweepResult) -> Figure | None:
    compared = {each.state.name: each.comparison for each in result.states if each.comparison}
    groups = {}
    for name, comparison in compared.items():
        groups[result.baseline.state.name], groups[name] = timing_runs(
            comparison.base, comparison.new
        )
    units = {row.name: row.unit for each in result.states for row in each.figures}
    panels = [panel(name, name, unit, groups) for name, unit in units.items()]
    return box_plots(panels, runs_remark(list(compared.values())))
