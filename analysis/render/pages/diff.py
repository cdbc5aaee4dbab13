"""The pages of `kptiprof diff`: for two recordings, for a study and for a table of means."""

from collections import defaultdict
from collections.abc import Sequence

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.render.blocks import Block, Figure, Heading, Paragraph, chapter
from kptiprof.analysis.render.charts.canvas import BAR_KEY, BLUE, GREY, SIDES, VERMILION
from kptiprof.analysis.render.charts.flames import differential_flames
from kptiprof.analysis.render.charts.latency import latency_charts
from kptiprof.analysis.render.charts.ledger import Bar, bars, waterfall
from kptiprof.analysis.render.charts.losses import NodeLoss, against_crossings, against_nodes
from kptiprof.analysis.render.charts.runs import box_plots, comparison_panels, runs_remark
from kptiprof.analysis.render.charts.timeline import timeline
from kptiprof.analysis.render.formats.html import write_document
from kptiprof.analysis.render.formats.transcript import Transcript, cut, put_after
from kptiprof.analysis.render.views.diff import print_diff, verdict_ledgers
from kptiprof.analysis.render.views.means import print_summary
from kptiprof.analysis.render.views.setting import setting_table
from kptiprof.analysis.render.views.study import print_study
from kptiprof.analysis.results import means as summary
from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.study import Study
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.text import percent

_PATHS = 5
_MOST_BARS = 80


def diff_page(
    comparison: Comparison,
    first: Sequence[PhaseLedger],
    paths: int,
    of_average: bool,
    costs: Sequence[ApplicationCost],
) -> str:
    """`first` are the ledgers that the terminal would show. The others follow at the end."""
    base, new = comparison.base, comparison.new
    shown = Transcript(lambda out: print_diff(out, comparison, [], paths, of_average, costs))
    sides, figures = cut(shown.body, "Throughput")
    runs = box_plots(comparison_panels(comparison), runs_remark([comparison])) if figures else None
    names = [ledger.name for ledger in first]
    others = [ledger for ledger in comparison.phases if ledger.name not in names]
    losses = {name: comparison.losses[name] for name in comparison.splits}
    traced = dict(zip(SIDES, (base.traced, new.traced), strict=True))
    body = [
        *chapter("Throughput", *put_after(figures, "Throughput", runs)),
        *chapter("Where the time went", *ledger_blocks(comparison, first, paths)),
        *chapter("Flame graph", *differential_flames(comparison, names or [WHOLE_RUN])),
        *chapter("Latency", *latency_charts(list(traced.values()))),
        *chapter("Timeline", timeline(traced, list(comparison.splits.values()))),
        *chapter("Crossings", against_crossings(losses, comparison.crossing_fit)),
        *chapter("Other phases", *ledger_blocks(comparison, others, paths)),
        *chapter("Setting", setting_table(dict(zip(SIDES, (base, new), strict=True)))),
    ]
    return write_document(_title(base, new), shown.lead + sides, shown.notes, body)


def ledger_blocks(
    comparison: Comparison, ledgers: Sequence[PhaseLedger], paths: int = _PATHS
) -> list[Block]:
    """What the terminal adds for each ledger, with its waterfall."""

    def printed(*chosen: PhaseLedger) -> list[Block]:
        return Transcript(lambda out: print_diff(out, comparison, [*chosen], paths)).body

    common, blocks = printed(), []
    for ledger in ledgers:
        own = [block for block in printed(ledger) if block not in common]
        blocks += put_after(own, "Ledger", waterfall(ledger))
    return blocks


def study_page(study: Study, of_average: bool, costs: list[ApplicationCost]) -> str:
    shown = Transcript(lambda out: print_study(out, study, of_average, costs))
    sides, figures = cut(shown.body, "Configuration")
    comparisons = study.comparisons
    panels = [
        panel
        for name, each in comparisons.items()
        for panel in comparison_panels(each, f"{name}: ")
    ]
    losses = {id(row.loss): (row.name, row.loss) for row in study.rows if row.loss}
    ledgers: list[Block] = []
    for name, each in comparisons.items():
        ledgers += [Heading(name), Paragraph(each.verdict.text)]
        ledgers += ledger_blocks(each, verdict_ledgers(each), paths=3)
    body = [
        *chapter("Throughput", *figures, box_plots(panels, runs_remark([*comparisons.values()]))),
        *chapter("Crossings", against_crossings(dict(losses.values()), study.fit)),
        *chapter("Nodes", _study_nodes(study)),
        *chapter("Each configuration", *ledgers),
        *chapter("Setting", setting_table({"base": study.base, "new": study.new})),
    ]
    return write_document(_title(study.base, study.new), shown.lead + sides, study.notes, body)


def _study_nodes(study: Study) -> Figure | None:
    """A line joins the configurations that differ in nothing but their size."""
    lines: dict[tuple[object, ...], list[NodeLoss]] = defaultdict(list)
    names: dict[tuple[object, ...], str] = {}
    configurations = {each.name: each for each in study.configurations}
    for row in study.rows:
        configuration, figure = configurations[row.configuration], row.figure
        settings = configuration.settings
        if not isinstance(nodes := settings.pop("nodes", None), int) or nodes < 1:
            continue
        ranks = settings.pop("ranks", None)
        each_node = ranks / nodes if isinstance(ranks, int) else None
        key = (configuration.tool, figure.name, each_node, *sorted(settings.items()))
        sign = -1 if figure.higher_is_better else 1
        ci = figure.ci_pct and (sign * figure.ci_pct[0], sign * figure.ci_pct[1])
        lines[key].append(NodeLoss(nodes, figure.loss_pct, ci))
        names.setdefault(key, f"{figure.name}, as in {row.configuration}")
    # Two points at one size differ in something that the benchmark does not print.
    single = {k: own for k, own in lines.items() if len({p.nodes for p in own}) == len(own)}
    return against_nodes({names[key]: own for key, own in single.items()})


def summary_page(name: str, comparison: summary.Comparison) -> str:
    shown = Transcript(lambda out: print_summary(out, comparison))
    colours = {"worse": VERMILION, "better": BLUE}
    rows = [
        Bar(
            row.name,
            row.change_pct,
            f"{percent(row.change_pct)}, {row.verdict}",
            row.ci_pct,
            row.change.significant,
            colours.get(row.verdict, GREY),
        )
        for row in comparison.rows
        if row.change_pct is not None
    ]
    caption = f"Each figure's change, with its 95% interval. {BAR_KEY}"
    if len(rows) > _MOST_BARS:
        caption += f" The {_MOST_BARS} largest are drawn."
        rows = sorted(rows, key=lambda bar: -abs(bar.size))[:_MOST_BARS]
    body = chapter("Throughput", *shown.body, bars("changes", caption, rows, "change in percent"))
    return write_document(f"kptiprof diff: {name}", shown.lead, shown.notes, body)


def _title(base: Side, new: Side) -> str:
    if base.label and new.label and base.label != new.label:
        return f"kptiprof diff: {base.label} → {new.label}"
    return f"kptiprof diff: {base.name} → {new.name}"
