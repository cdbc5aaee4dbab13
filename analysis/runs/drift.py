"""How the machine's own speed changed between two sides, by the control that `record` times."""

from statistics import fmean

from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.runs.trials import Trials, took_turns
from kptiprof.analysis.stats.delta import Delta


def _is_controlled(record: RunRecord) -> bool:
    run = record.run
    return bool(run.control_ps and run.wall_s and run.cpu_s is not None)


def cpu_share(side: Side) -> float:
    """How much of the plain runs' time can follow the speed of the machine that timed them."""
    runs = [each.run for each in side.plain if _is_controlled(each)]
    return (
        fmean(min((run.cpu_s or 0.0) / (run.wall_s or 1.0), 1.0) for run in runs) if runs else 0.0
    )


def drift_of(base: Side, new: Side) -> Delta | None:
    """The control's time as a share of the base side's. None where the sides shared any drift."""
    runs = [list(filter(_is_controlled, side.plain)) for side in (base, new)]
    if min(map(len, runs)) < 2 or took_turns(base.usable, new.usable):
        return None
    change = Trials(runs[0], runs[1], lambda run: run).compare(lambda r: fmean(r.run.control_ps))
    return change.scaled(1 / change.base)
