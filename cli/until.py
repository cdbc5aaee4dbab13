"""`--until`, which `record` and `sweep` share."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

from kptiprof.cli.numbers import number_that
from kptiprof.cli.output import tell

if TYPE_CHECKING:
    from kptiprof.analysis.runs.precision import Precision

_Command = TypeVar("_Command", bound=Callable[..., int])
_USUAL_LIMIT_S = 1800


def until_options(command: _Command) -> _Command:
    until = click.option(
        "--until",
        metavar="PCT",
        callback=number_that(lambda pct: pct > 0, "a percentage above 0, such as 2 or 0.5", "%"),
        help="Add runs until a comparison's 95% interval is no wider than ±PCT percent.",
    )
    limit = click.option(
        "--time-limit",
        metavar="SECONDS",
        callback=number_that(lambda seconds: seconds > 0, "a number of seconds above 0", "s"),
        help=f"With --until: add no runs that would end later. [default: {_USUAL_LIMIT_S}]",
    )
    return until(limit(command))


def precision_of(until: float | None, time_limit: float | None) -> "Precision | None":
    if until is None:
        if time_limit:
            raise click.UsageError("--time-limit needs --until.")
        return None
    # Imported here, since `record` otherwise starts without the large libraries.
    from kptiprof.analysis.runs.precision import Precision

    return Precision(until, time_limit or _USUAL_LIMIT_S)


def report_precision(precision: "Precision | None") -> None:
    if precision is None or math.isinf(precision.widest[0]):
        return
    pct, name = precision.widest
    if precision.is_reached:
        tell(f"reached ±{precision.pct:g}%: the widest interval is ±{pct:.2g}%, for {name}")
    else:
        tell(
            f"warning: stopped at the time limit with ±{pct:.2g}% for {name}, before "
            f"±{precision.pct:g}% was sure; raise --time-limit"
        )
