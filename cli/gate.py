"""The --fail-above option, and what the gate says on stderr."""

import click

from kptiprof.analysis.stats.gate import Breach, Gate
from kptiprof.analysis.text import counted, listed, percent
from kptiprof.cli.numbers import number_that
from kptiprof.cli.output import tell

EXIT_REGRESSION = 1
EXIT_UNDECIDED = 3

fail_above_option = click.option(
    "--fail-above",
    metavar="PCT",
    callback=number_that(lambda pct: pct >= 0, "a percentage of 0 or more, such as 5 or 2.5", "%"),
    help="Exit with status 1 if a figure is worse by more than PCT percent, beyond noise.",
)
strict_option = click.option(
    "--strict",
    is_flag=True,
    help="With --fail-above: exit with status 3 if the runs cannot show whether the limit is kept.",
)


def report_gate(gate: Gate | None, strict: bool) -> int:
    """Explains the outcome, and returns the exit status."""
    if gate is None:
        return 0
    for breach in gate.within_noise:
        runs = breach.change.runs_needed
        advice = f"; about {runs} runs a side would settle it" if runs else ""
        tell(f"warning: {_moved(breach)}, but within noise{advice}")
    for breach in gate.failures:
        doubts = (
            ", with too few runs to rule out noise" if breach.change.significant is None else ""
        )
        if not breach.direction_known:
            doubts += ", and it is not known which direction is better"
        tell(f"over the limit: {_moved(breach)}{doubts}")
    is_proved = any(breach.change.significant for breach in gate.failures)
    if strict and gate.undecided and not (is_proved or gate.missing):
        tell(
            f"gate undecided: {listed(gate.undecided)} may be over the {gate.limit_pct:g}% limit, "
            "or may not; record more runs"
        )
        return EXIT_UNDECIDED
    if gate.missing:
        tell(
            f"gate failed: the new side has no figure for {listed(gate.missing)}; record that "
            "again, or compare with a base that lacks it too"
        )
    elif not gate.figures:
        tell("gate failed: there is no figure to compare")
    else:
        tell(
            f"gate {'passed' if gate.passed else 'failed'}: {len(gate.failures)} of "
            f"{counted(gate.figures, 'figure')} over the {gate.limit_pct:g}% limit"
            f"{' beyond noise' if gate.passed and gate.within_noise else ''}"
        )
    return 0 if gate.passed else EXIT_REGRESSION


def _moved(breach: Breach) -> str:
    by = "from zero" if breach.change_pct is None else f"by {percent(breach.change_pct)}"
    return f"{breach.name} changed {by}"
