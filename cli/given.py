"""Refuses options that would otherwise be ignored without a word."""

import click
from click.core import ParameterSource

_NEED_TIMINGS = ("--phase", "--fail-above", "--io-share", "--node-hours")
OUTPUT_OPTIONS = ("--json", "--csv", "--markdown", "--html", "--force")


def given_options() -> list[str]:
    """The long names of those on the command line."""
    context = click.get_current_context()
    return [
        max(option.opts, key=len)
        for option in context.command.params
        if isinstance(option, click.Option)
        and context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
    ]


def allow_only(option: str, *others: str) -> None:
    """For an option that puts the command to another use."""
    if stray := [name for name in given_options() if name not in (option, *others)]:
        raise click.UsageError(f"{stray[0]} does nothing with {option}. Leave out one of them.")


def refuse_for_profiles() -> None:
    if stray := [name for name in given_options() if name in _NEED_TIMINGS]:
        raise click.UsageError(f"{stray[0]} needs timings, which a profile lacks.")
