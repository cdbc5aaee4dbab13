"""What the views of `report` and `diff` say about a benchmark's phases."""

from rich.console import Console

from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.render.formats.terminal import add_row, make_table
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.overview import Breakdown
from kptiprof.analysis.runs.phases.split import Extent
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import Throughput
from kptiprof.analysis.text import duration, percent

_WIDE = 96


def prediction_titles(comparison: Comparison, width: int) -> list[str]:
    """The columns that the phases add to the table of figures."""
    if not any(name != WHOLE_RUN for name in comparison.matrices):
        return []
    return [">predicted", "mostly"][: 1 + (width >= _WIDE)]


def prediction_cells(loss: PhaseLoss | None, row: Throughput, of_average: bool) -> list[str]:
    if loss is None or loss.predicted_pct is None:
        return ["no ledger", ""]
    change = 0.0 - loss.predicted_pct
    if not row.higher_is_better:
        change = 100 * loss.predicted_pct / (100 - loss.predicted_pct)
    change *= 200 / (200 + change) if of_average else 1
    return [percent(change), loss.largest_bucket or ""]


def loss_facts(comparison: Comparison, name: str) -> list[str]:
    loss, split = comparison.losses[name], comparison.splits.get(name)
    facts = []
    if loss.predicted_pct is not None and loss.independent and (split or not comparison.splits):
        verb, sign = ("gained", -1) if loss.measured_pct < 0 else ("lost", 1)
        facts.append(
            f"Throughput {verb}: {percent(sign * loss.measured_pct, signed=False)} measured, "
            f"{percent(sign * loss.predicted_pct, signed=False)} predicted."
        )
    if split:
        coverage = min(extent.coverage or 0.0 for extent in split.extents)
        facts.append(f"Covers {coverage:.0%} of the phase.")
        if traced := _traced(split.extents[1]):
            facts.append(f"Traced {traced} of {split.extents[1].operations or 0:,.0f} ops.")
    return [" ".join(facts)] if facts else []


def _traced(extent: Extent) -> str:
    if extent.traced_operations is None:
        return ""
    return f"{'about ' * extent.count_is_apportioned}{extent.traced_operations:,.0f}"


def print_phase_rows(console: Console, phases: list[Breakdown]) -> None:
    rows = [(phase, phase.extent) for phase in phases if phase.extent]
    if not rows:
        return
    console.print()
    table = make_table("phase", ">time", ">operations", ">traced", ">each", "mostly")
    for phase, extent in rows:
        top = max(phase.buckets, key=lambda bucket: bucket["ns"], default=None)
        add_row(
            table,
            phase.name,
            duration(extent.seconds * 1e9),
            f"{extent.operations:,.0f}" if extent.operations else "",
            _traced(extent) or "n/a",
            f"{duration(phase.total_ns)}/{phase.unit}" if top else "",
            f"{top['name']} {top['ns'] / phase.total_ns:.0%}" if top else "no ledger",
        )
    console.print(table)
