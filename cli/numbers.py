"""Options that take a number, which may be written with its unit."""

import math
from collections.abc import Callable

import click

_Callback = Callable[[click.Context, click.Parameter, str | None], float | None]


def number_that(is_valid: Callable[[float], bool], wanted: str, unit: str = "") -> _Callback:
    """An option's callback. `wanted` ends the sentence "TEXT is not ..."."""

    def parse(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
        if text is None:
            return None
        try:
            value = float(text.strip().removesuffix(unit))
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and is_valid(value)):
            raise click.BadParameter(f"{text!r} is not {wanted}.")
        return value

    return parse
