"""Hardware event counts on a terminal."""

from rich.console import Console

from kptiprof.analysis.ledger.events import EventChanges, EventCount
from kptiprof.analysis.render.formats.terminal import add_row, heading, make_table
from kptiprof.analysis.render.views.parts import noise_mark
from kptiprof.analysis.text import number


def print_event_counts(console: Console, rows: list[EventCount], unit: str) -> None:
    if rows:
        heading(console, f"Events per {unit}, the tracer's own included")
        table = make_table("event", "in", ">count", ">counted for")
        for row in rows:
            add_row(table, row.event, row.mode, number(row.count), f"{row.coverage:.0%}")
        console.print(table)


def print_event_changes(console: Console, changes: EventChanges) -> None:
    if changes.rows:
        heading(console, f"Events per {changes.unit}, whole run, the tracer's own included")
        table = make_table("event", "in", ">base", ">new", ">extra", "")
        for row in changes.rows:
            figures = (number(row.base), number(row.new), number(row.extra, signed=True))
            add_row(table, row.event, row.mode, *figures, noise_mark(row.significant))
        console.print(table)
