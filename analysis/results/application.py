"""What a benchmark's loss means for an application that spends part of its time on such I/O."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.stats.delta import Delta


@dataclass(frozen=True)
class Application:
    io_share_pct: float  # of its run time before the change
    node_hours: float | None = None


@dataclass(frozen=True, kw_only=True)
class ApplicationCost:
    """If all the application's I/O is like the figure `name`, and none overlaps computation."""

    name: str
    io_share_pct: float
    longer_pct: Delta
    node_hours: float | None

    @property
    def extra_node_hours(self) -> Delta:
        return self.longer_pct.scaled(self.node_hours / 100) if self.node_hours else Delta()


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
    return sorted(
        costs, key=lambda cost: (cost.longer_pct.significant is False, -cost.longer_pct.extra)
    )


def _cost(application: Application, name: str, row: Throughput) -> ApplicationCost | None:
    more = None if row.change_pct is None else _more_time(row.change_pct, row.higher_is_better)
    if more is None:
        return None
    share = application.io_share_pct
    # A loss of all the throughput would take for ever.
    reach = (_more_time(end, row.higher_is_better) for end in row.ci_pct or ())
    ends = sorted(math.inf if end is None else share * end for end in reach)
    longer = Delta(extra=share * more, ci=(ends[0], ends[1]) if ends else None)
    return ApplicationCost(
        name=name, io_share_pct=share, longer_pct=longer, node_hours=application.node_hours
    )
