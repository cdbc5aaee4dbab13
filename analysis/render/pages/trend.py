"""The pages of `kptiprof trend`."""

from kptiprof.analysis.render.blocks import Block, Figure, Paragraph, chapter
from kptiprof.analysis.render.charts.ascii_dates import LEGEND
from kptiprof.analysis.render.charts.dates import by_date
from kptiprof.analysis.render.charts.losses import NodeLoss, against_nodes
from kptiprof.analysis.render.formats.html import write_document
from kptiprof.analysis.render.formats.transcript import Transcript, cut
from kptiprof.analysis.render.views.trend import print_dates, print_scale
from kptiprof.analysis.results.trend.dates import DateTrend
from kptiprof.analysis.results.trend.scale import ScaleTrend
from kptiprof.analysis.text import printable

# Beyond these, only a series with a step or a drift is drawn.
_MOST_QUIET_CHARTS = 20


def trend_page(trend: DateTrend | ScaleTrend, notes: list[str]) -> str:
    charts: list[tuple[str, Figure | None]]
    if isinstance(trend, DateTrend):
        title, shown = "by date", Transcript(lambda out: print_dates(out, trend, notes))
        charts = [
            (
                f"{each.metric.name}: ",
                by_date(each) if each.shifts or at < _MOST_QUIET_CHARTS else None,
            )
            for at, each in enumerate(trend.series)
        ]
    else:
        title, shown = "by nodes", Transcript(lambda out: print_scale(out, trend, notes))
        charts = [
            (
                f"{each.group.title}: {each.metric.name}",
                against_nodes(
                    {"": [NodeLoss(r.nodes, r.loss_pct, r.loss_ci_pct) for r in each.rungs]}
                ),
            )
            for each in trend.ladders
        ]
    rest = [block for block in shown.body if block != Paragraph(LEGEND, "dim")]
    body: list[Block] = []
    for start, figure in charts:
        before, rest = cut(rest, printable(start))
        body += [*before, *rest[:1], *filter(None, [figure])]
        rest = rest[1:]
    chapters = chapter(f"Figures {title}", *body, *rest)
    return write_document(f"kptiprof trend {title}", shown.lead, shown.notes, chapters)
