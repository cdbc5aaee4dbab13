"""What a benchmark's loss means for an application that spends part of its time on such I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

from kptiprof.analysis.render.formats.export import ExportTable
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.text import number, percent


@dataclass(frozen=True)
class Application:
    io_share_pct: float  # of its run time before the change
    node_hours: float | None = None


@dataclass(frozen=True, kw_only=True)
class ApplicationCost:
    """If all the application's I/O is like the figure `name`, and none overlaps computation."""

    name: str
    io_share_pct: float
    longer_pct: float
    longer_ci_pct: Interval | None
    significant: bool | None
    node_hours: float | None
    extra_node_hours: float | None
    extra_node_hours_ci: Interval | None

    @property
    def text(self) -> str:
        way = "longer" if self.longer_pct >= 0 else "shorter"
        text = (
            f"A job that spent {self.io_share_pct:g}% of its time on I/O like {self.name} runs "
            f"{percent(abs(self.longer_pct), signed=False)} {way}"
        )
        if self.longer_ci_pct:
            text += f" (95% interval {' to '.join(map(percent, self.longer_ci_pct))})"
        if self.node_hours is not None and self.extra_node_hours is not None:
            text += f": {number(self.extra_node_hours, signed=True)} node-hours"
            text += f" on {self.node_hours:,.10g}"
        doubt = {None: " That is provisional.", False: " That is within noise.", True: ""}
        return f"{text}.{doubt[self.significant]}"


def _more_time(change_pct: float, higher_is_better: bool) -> float | None:
    """A loss of 40% of throughput makes the same work take 67% more time."""
    if not higher_is_better:
        return change_pct / 100
    return 100 / (100 + change_pct) - 1 if change_pct > -100 else None


def application_costs(
    application: Application | None, figures: Iterable[tuple[str, Throughput]]
) -> list[ApplicationCost]:
    """Changes beyond noise first, and the dearest first among those."""
    if application is None:
        return []
    costs = [cost for name, row in figures if (cost := _cost(application, name, row))]
    return sorted(costs, key=lambda cost: (cost.significant is False, -cost.longer_pct))


def cost_tables(costs: list[ApplicationCost]) -> list[ExportTable]:
    own = ["name", "io_share_pct", "longer_pct", "significant", "node_hours", "extra_node_hours"]
    rows = [
        [*(getattr(cost, column) for column in own), *(cost.longer_ci_pct or (None, None))]
        for cost in costs
    ]
    columns = [*own, "longer_ci_pct_low", "longer_ci_pct_high"]
    return [ExportTable("application", columns, rows)] if costs else []


def _cost(application: Application, name: str, row: Throughput) -> ApplicationCost | None:
    more = None if row.change_pct is None else _more_time(row.change_pct, row.higher_is_better)
    if more is None:
        return None
    share, hours = application.io_share_pct, application.node_hours
    reach = (_more_time(end, row.higher_is_better) for end in row.ci_pct or ())
    ends = sorted(share * end for end in reach if end is not None)
    ci = (ends[0], ends[1]) if len(ends) == 2 else None
    return ApplicationCost(
        name=name,
        io_share_pct=share,
        longer_pct=share * more,
        longer_ci_pct=ci,
        significant=row.significant,
        node_hours=hours,
        extra_node_hours=None if hours is None else hours * share * more / 100,
        extra_node_hours_ci=(hours * ci[0] / 100, hours * ci[1] / 100) if hours and ci else None,
    )
