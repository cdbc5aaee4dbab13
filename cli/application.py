"""The --io-share and --node-hours options, which turn a benchmark's loss into a job's."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from kptiprof.analysis.results.application import Application
from kptiprof.cli.numbers import number_that

_Command = TypeVar("_Command", bound=Callable[..., Any])


def application_options(command: _Command) -> _Command:
    """Adds the parameters `io_share` and `node_hours`."""
    command = click.option(
        "--node-hours",
        metavar="N",
        callback=number_that(lambda n: 0 < n <= 1e15, "a number of hours above 0, such as 50000"),
        help="With --io-share: what the change costs jobs that used N node-hours.",
    )(command)
    return click.option(
        "--io-share",
        metavar="PCT",
        callback=number_that(
            lambda pct: 0 < pct <= 100, "a percentage above 0 and up to 100, such as 5", "%"
        ),
        help="Say how much longer a job runs that spent PCT percent of its time on such I/O.",
    )(command)


def application_of(io_share: float | None, node_hours: float | None) -> Application | None:
    if io_share is None and node_hours is not None:
        raise click.UsageError("--node-hours needs --io-share: the jobs' share of time in I/O.")
    return None if io_share is None else Application(io_share, node_hours)
