"""What the views of `report` and `diff` share."""

from collections.abc import Iterable, Sequence

from rich.console import Console

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.ledger.paths import PathChange
from kptiprof.analysis.render.formats.terminal import plain
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.text import counted, number, time_unit

WITHIN_NOISE = "~"
_STEP = " > "
_GAP = "..."


def noise_mark(significant: bool | None) -> str:
    return WITHIN_NOISE if significant is False else ""


def print_path_key(console: Console, paths: Iterable[PathChange]) -> None:
    """Where a path is marked although its own interval leaves out zero."""
    if any(p.significant is False and p.ci_ns and p.ci_ns[0] * p.ci_ns[1] > 0 for p in paths):
        key = "also marks a path that is tiny, part of an even change, or may be chance among many."
        console.print(plain(f"{WITHIN_NOISE} {key}", "dim"))


def noise_style(significant: bool | None) -> str:
    return "dim" if significant is False else ""


def short_path(frames: Sequence[str], width: int, waits_for: str | None = None) -> str:
    """Keeps the syscall and as many of the innermost frames as fit."""
    if waits_for:
        return f"{short_path(frames, width - len(waits_for) - 7)} (for {waits_for})"
    if len(_STEP.join(frames)) <= width or len(frames) <= 2:
        return _STEP.join(frames)
    for skipped in range(len(frames) - 2):
        text = _STEP.join([frames[1], *[_GAP] * bool(skipped), *frames[2 + skipped :]])
        if len(text) <= width:
            break
    return text


def describe_runs(side: Side) -> str:
    kinds = [(len(side.plain), "plain"), (len(side.traced), "traced")]
    text = " + ".join(f"{count} {kind}" for count, kind in kinds if count) or "no usable"
    text += " run" if len(side.usable) == 1 else " runs"
    boots = len({record.boot for record in side.usable})
    text += f" in {counted(boots, 'boot')}" if boots > 1 else ""
    return text + (f" on {counted(len(side.fleet.members), 'node')}" * side.fleet.is_cluster)


class TimeScale:
    """One unit and one number of decimals for a whole table, so that its columns can be added."""

    def __init__(self, largest_ns: float) -> None:
        self.unit, self.size = time_unit(largest_ns / 10)
        scaled = abs(largest_ns) / self.size
        self._decimals = 0 if scaled >= 300 else 1 if scaled >= 30 else 2

    def __call__(self, ns: float, signed: bool = False) -> str:
        value = round(ns / self.size, self._decimals)
        return f"{value:{'+' if signed else ''},.{self._decimals}f}" if value else "0"

    def interval(self, ends: tuple[float, float] | None) -> str:
        return f"{self(ends[0], True)} to {self(ends[1], True)}" if ends else ""


def ledger_scale(*ledgers: PhaseLedger) -> TimeScale:
    """Tables and charts under one heading share its unit."""
    return TimeScale(max(max(each.base_ns, each.new_ns) for each in ledgers))


def count_text(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else number(value)
