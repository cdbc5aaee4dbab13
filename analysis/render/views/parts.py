"""The cells and tables that several views share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.paths import PathDelta
from kptiprof.analysis.ledger.profiles import is_profile
from kptiprof.analysis.render.blocks import Blocks, Paragraph, Style, Table
from kptiprof.analysis.render.scales import WITHIN_NOISE, Scale, noise_mark
from kptiprof.analysis.runs.phases.split import Extent
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.state.host import HostState
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.text import (
    abridged_pair,
    counted,
    number,
    percent,
    percent_interval,
    quantity,
)

DELTA_TITLES = (">base", ">new", ">extra", ">95% interval", "")


def noise_style(change: Delta) -> Style:
    return "dim" if change.significant is False else ""


def aside(text: str) -> Paragraph:
    return Paragraph(text, "dim")


def count_text(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else number(value)


def figure_cells(row: Throughput, of_average: bool = False) -> list[str]:
    """Under the titles base, new, change, interval and one for the mark of noise."""
    pct = row.change_pct_of_average if of_average else row.change_pct
    ci = row.ci_pct_of_average if of_average else row.ci_pct
    return [
        quantity(row.base, row.unit),
        quantity(row.new, row.unit),
        "from zero" if pct is None else percent(pct),
        percent_interval(ci) or "unknown",
        noise_mark(row),
    ]


def path_key(paths: Iterable[PathDelta]) -> Blocks:
    """Where a path is marked although its own interval leaves out zero."""
    if any(replace(path, may_be_chance=False).significant and path.may_be_chance for path in paths):
        key = "also marks a path that is tiny, part of an even change, or perhaps chance."
        yield aside(f"{WITHIN_NOISE} {key}")


def side_name(side: Side) -> str:
    return side.name + f" ({side.label})" * bool(side.label)


def describe_runs(side: Side) -> str:
    if is_profile(side):
        return (
            f"{counted(len(side.runs), 'imported profile')}, {side.recordings[0].manifest.sampling}"
        )
    kinds = [(len(side.plain), "plain"), (len(side.traced), "traced")]
    text = " + ".join(f"{count} {kind}" for count, kind in kinds if count) or "no usable"
    text += " run" if len(side.usable) == 1 else " runs"
    boots = len({record.boot for record in side.usable})
    text += f" in {counted(boots, 'boot')}" if boots > 1 else ""
    return text + (f" on {counted(len(side.fleet.members), 'node')}" * side.fleet.is_cluster)


def sides_table(base: Side, new: Side) -> Table:
    table = Table("", "")
    for role, side in (("base", base), ("new", new)):
        table.add(role, f"{side_name(side)}: {describe_runs(side)}", style="dim")
    return table


def diff_title(base: Side, new: Side) -> str:
    if base.label and new.label and base.label != new.label:
        return f"kptiprof diff: {base.label} → {new.label}"
    return f"kptiprof diff: {base.name} → {new.name}"


def changes_table(changes: Sequence[StateChange]) -> Table:
    table = Table("What differs", "base", "new", "")
    for change in changes:
        kind = "unrelated" * (change.kind == "unrelated")
        sides = abridged_pair(change.base, change.new)
        table.add(change.title, *sides, kind, style="yellow" if kind else "")
    return table


def running_names(state: HostState) -> str:
    running = names_of(key for key in MECHANISMS if key in state.active)
    return running or ("none" if state.vulnerabilities else "none known")


def traced_operations(extent: Extent) -> str:
    if extent.traced_operations is None:
        return ""
    return f"{'about ' * extent.count_is_apportioned}{extent.traced_operations:,.0f}"


def add_totals(table: Table, ledger: Ledger, scale: Scale) -> None:
    """The rows that lead from the parts of the traced runs' time to the measured change."""
    if ledger.traced and ledger.traced.base != ledger.base:
        table.add("traced runs", *scale.cells(ledger.traced))
    rest = scale.extra(ledger.unexplained)[:2] if ledger.unexplained else ["unknown", ""]
    table.add("unexplained", "", "", *rest, "")
    is_traced = ledger.traced and ledger.traced.base == ledger.base
    table.add("traced runs" if is_traced else "measured", *scale.cells(ledger), style="bold")
