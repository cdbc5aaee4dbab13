"""An imported profile, or the change between two, on a terminal."""

from rich.console import Console

from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.render.views.diff import print_state_changes
from kptiprof.analysis.render.views.parts import short_path
from kptiprof.analysis.results.profiles import Row, Summary
from kptiprof.analysis.text import amount, counted


def print_summary(console: Console, summary: Summary, rows: int) -> None:
    if summary.verdict:
        console.print(plain(summary.verdict.text, "bold"))
        console.print()
    for role, own in zip(
        ("base  ", "new   ") if summary.verdict else ("",), summary.sides, strict=True
    ):
        label = f" ({own.side.label})" if own.side.label else ""
        runs = counted(len(own.runs), "imported profile")
        console.print(plain(f"{role}{own.side.name}{label}: {runs}, {own.sampling}"))
    if summary.state_changes:
        console.print()
        print_state_changes(console, summary.state_changes)
    _print_weights(console, summary, rows)
    print_notes(console, summary.notes)


def _print_weights(console: Console, summary: Summary, rows: int) -> None:
    def figure(weight: float, signed: bool = False) -> str:
        unit = summary.sampling.unit
        return amount(weight, unit if unit == "ns" else "", signed)

    def cells(row: Row) -> list[str]:
        if not summary.verdict:
            return [figure(row["weight"]), f"{row['weight'] / summary.total['weight']:.0%}"]
        ends = " to ".join(figure(end, True) for end in row["ci"] or ())
        noise = " ~" * (row["significant"] is False)
        return [figure(row["base"]), figure(row["new"]), figure(row["extra"], True), ends + noise]

    titles = (
        [">base", ">new", ">extra", ">95% interval"] if summary.verdict else [">total", ">share"]
    )
    heading(console, f"Per profile: {summary.sampling}")
    table = make_table("bucket", *titles)
    for row in summary.buckets:
        add_row(table, row["name"], *cells(row))
    add_row(
        table, "all but idle" if summary.verdict else "all", *cells(summary.total), style="bold"
    )
    console.print(table)

    first = 2 if summary.verdict else 0
    shown = [row for row in summary.paths[:rows] if row.get("extra") != 0]
    if not shown:
        return
    heading(console, "Call paths that changed most" if summary.verdict else "Call paths")
    table = make_table(*titles[first:], "bucket", "path")
    figures = [[*cells(row)[first:], row["bucket"]] for row in shown]
    used = sum(
        max(map(len, column)) + 2
        for column in zip([*titles[first:], "bucket"], *figures, strict=True)
    )
    for row, own in zip(shown, figures, strict=True):
        add_row(table, *own, short_path(row["frames"], console.width - used - 1))
    console.print(table)
