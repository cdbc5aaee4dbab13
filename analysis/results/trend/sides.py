"""Decides which runs are the base and which are new, for `trend --by nodes`."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kptiprof.analysis.results.trend.load import Observation
from kptiprof.tracer.errors import KptiprofError

_BASE_LABEL = re.compile(r"(?i)(?<![a-z])(?:before|base|baseline|off|old|pre|unpatched)(?![a-z])")


@dataclass(frozen=True)
class Sides:
    paired_by: str
    base_name: str
    new_name: str
    base: list[Observation]
    new: list[Observation]


def given_sides(runs: Sequence[Observation], base: Sequence[Path], new: Sequence[Path]) -> Sides:
    """`base` and `new` are the files of each side."""
    files = [{path.resolve() for path in side} for side in (base, new)]
    if both := files[0] & files[1]:
        raise KptiprofError(f"{min(both)} is in both --base and --new.", "Give it to one side.")
    sides = [[run for run in runs if run.path.resolve() in side] for side in files]
    for option, side in zip(("--base", "--new"), sides, strict=True):
        if not side:
            raise KptiprofError(
                f"{option} holds no usable run.", "`kptiprof trend` on those files says why."
            )
    return Sides("--base and --new", "base", "new", *sides)


def find_sides(runs: Sequence[Observation], arguments: Sequence[Path]) -> Sides:
    """By mitigation state, by label, or by folder: the first that gives exactly two sides."""
    if all(run.state for run in runs):
        if split := _in_two(runs, lambda run: run.state and run.state.active):
            return _by_mitigations(*split)
        if split := _in_two(
            runs, lambda run: run.state and (run.state.active, run.state.microcode)
        ):
            base, new = (f"microcode {side[0].state and side[0].state.microcode}" for side in split)
            return Sides("microcode", base, new, *split)
    if all(run.label for run in runs) and (split := _in_two(runs, lambda run: run.label)):
        first, second = sorted(split, key=lambda side: not _BASE_LABEL.search(side[0].label))
        return Sides("label", first[0].label, second[0].label, first, second)
    if len(arguments) == 2 and (
        split := _in_two(runs, lambda run: run.path.is_relative_to(arguments[0]))
    ):
        first, second = sorted(split, key=lambda s: not s[0].path.is_relative_to(arguments[0]))
        return Sides("order of the arguments", str(arguments[0]), str(arguments[1]), first, second)
    states = len({run.state.active for run in runs if run.state})
    labels = len({run.label for run in runs if run.label})
    raise KptiprofError(
        "Cannot tell the base runs from the new ones: that takes two mitigation states or two "
        f"labels, at the same node count and with no run left over (states: {states}, labels: "
        f"{labels}).",
        "Name the sides: kptiprof trend --by nodes --base before/ --new after/",
    )


def _in_two(
    runs: Sequence[Observation], key: Callable[[Observation], object]
) -> tuple[list[Observation], list[Observation]] | None:
    """The earlier side first. None unless there are two, and they meet at some node count."""
    sides = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.when.timestamp()):
        sides[key(run)].append(run)
    if len(sides) != 2:
        return None
    first, second = sides.values()
    return (first, second) if {r.nodes for r in first} & {r.nodes for r in second} else None


def _by_mitigations(first: list[Observation], second: list[Observation]) -> Sides:
    was, now = (side[0].state.active if side[0].state else frozenset() for side in (first, second))
    if now < was:
        return _by_mitigations(second, first)
    only_base, only_new = ", ".join(sorted(was - now)), ", ".join(sorted(now - was))
    base_name = f"with {only_base}" if only_base else f"without {only_new}"
    return Sides("mitigation state", base_name, f"with {only_new}", first, second)
