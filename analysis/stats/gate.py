"""The rule of `--fail-above`. See docs/statistics.md."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kptiprof.analysis.stats.change import Change

_SLACK_PCT = 1e-9  # so that exactly 5% is not above 5% by a rounding error


@dataclass(frozen=True)
class Figure:
    name: str
    change: Change
    higher_is_better: bool | None  # None when it is not known


@dataclass(frozen=True)
class Breach(Figure):
    """A figure that is worse by more than the limit."""

    change_pct: float | None  # None for a change from zero

    @property
    def direction_known(self) -> bool:
        return self.higher_is_better is not None


@dataclass(frozen=True)
class Gate:
    limit_pct: float
    passed: bool
    figures: int
    failures: list[Breach]
    within_noise: list[Breach]
    undecided: list[str]  # the figures that may be over the limit, or may not
    missing: list[str]  # what the base side has a figure for, and the new side has not


def apply_gate(
    figures: Iterable[Figure],
    limit_pct: float,
    of_average: bool = False,
    missing: Sequence[str] = (),
) -> Gate:
    """Fails on a figure that is worse by more than the limit, unless the test puts that in noise.

    Missing knowledge never opens the gate. A loss with too few runs to test fails; so does a
    move either way in a figure whose good direction is unknown; so does a missing figure.
    """
    figures = list(figures)
    breaches = [breach for figure in figures if (breach := _breach(figure, limit_pct, of_average))]
    failures = [breach for breach in breaches if breach.change.significant is not False]
    proved = {breach.name for breach in failures if breach.change.significant}
    return Gate(
        limit_pct=limit_pct,
        passed=bool(figures) and not failures and not missing,
        figures=len(figures),
        failures=failures,
        within_noise=[breach for breach in breaches if breach.change.significant is False],
        undecided=[
            figure.name
            for figure in figures
            if figure.name not in proved and _may_breach(figure, limit_pct, of_average)
        ],
        missing=list(missing),
    )


def _breach(figure: Figure, limit_pct: float, of_average: bool) -> Breach | None:
    """One wild run must not hide what all the others show."""
    found = []
    for change in filter(None, (figure.change, figure.change.without_outliers)):
        percent = change.change_pct_of_average if of_average else change.change_pct
        improved = figure.higher_is_better == (change.new > change.base)
        is_over = not improved and (percent is None or abs(percent) > limit_pct + _SLACK_PCT)
        if is_over and (change is figure.change or change.significant):
            found.append(Breach(figure.name, change, figure.higher_is_better, percent))
    return min(found, key=lambda breach: breach.change.significant is False, default=None)


def _may_breach(figure: Figure, limit_pct: float, of_average: bool) -> bool:
    ci = figure.change.ci_pct_of_average if of_average else figure.change.ci_pct
    if ci is None:
        return True
    losses = {True: [-ci[0]], False: [ci[1]], None: [-ci[0], ci[1]]}[figure.higher_is_better]
    return max(losses) > limit_pct + _SLACK_PCT
