"""`kptiprof diff` on a terminal, for folders that hold several configurations."""

from rich.console import Console

from kptiprof.analysis.render.formats.terminal import add_row, make_table, plain, print_notes
from kptiprof.analysis.render.views.parts import describe_runs
from kptiprof.analysis.render.views.phases import prediction_cells
from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.study import Study, StudyRow
from kptiprof.analysis.text import number, percent, quantity

_MOST_NOTES = 6
_TITLES = (
    *("Configuration", "figure", ">base", ">new", ">change", ">95% interval", ""),
    *(">predicted", ">crossings/s", "mostly"),
)
# The columns that a narrow terminal does without, in turn.
_SPARE = (">new", "mostly", ">base")


def print_study(
    console: Console, study: Study, of_average: bool, costs: list[ApplicationCost]
) -> None:
    console.print(plain(study.verdict.text, "bold"))
    for cost in costs[:1]:
        console.print(plain(cost.text))
    console.print()
    for role, side in (("base", study.base), ("new ", study.new)):
        label = f" ({side.label})" if side.label else ""
        console.print(plain(f"{role}  {side.name}{label}: {describe_runs(side)}", "dim"))
    console.print()
    _print_rows(console, study.rows, of_average)
    if study.fit:
        console.print(plain(study.fit.text))
    console.print(plain("~ is within noise. For a row's ledger, diff its two recordings.", "dim"))
    if changes := study.state_changes:
        console.print()
        table = make_table("What differs", "base", "new", "")
        for change in changes:
            kind = "unrelated" * (change.kind == "unrelated")
            add_row(table, change.title, change.base, change.new, kind, style="yellow" * bool(kind))
        console.print(table)
    notes = study.notes[:_MOST_NOTES]
    if more := len(study.notes) - len(notes):
        notes.append(f"{more} more; --json has all.")
    print_notes(console, notes)


def _print_rows(console: Console, rows: list[StudyRow], of_average: bool) -> None:
    cells = [_cells(row, of_average) for row in rows]
    for at in range(1, len(rows)):
        if rows[at].configuration == rows[at - 1].configuration:
            cells[at][0] = ""
    columns = dict(zip(_TITLES, zip(*cells, strict=True), strict=True))
    columns = {title: column for title, column in columns.items() if any(column)}
    for spare in _SPARE:
        if sum(max(map(len, (t.lstrip(">"), *c))) + 2 for t, c in columns.items()) > console.width:
            columns.pop(spare, None)
    table = make_table(*columns)
    for row, line in zip(rows, zip(*columns.values(), strict=True), strict=True):
        add_row(table, *line, style="dim" if row.figure.significant is False else "")
    console.print(table)


def _cells(row: StudyRow, of_average: bool) -> list[str]:
    figure, loss = row.figure, row.loss
    pct = figure.change_pct_of_average if of_average else figure.change_pct
    ci = figure.ci_pct_of_average if of_average else figure.ci_pct
    rate = loss.crossings_per_second if loss else None
    predicted, mostly = prediction_cells(loss, figure, of_average)
    return [
        row.configuration,
        figure.name,
        quantity(figure.base, figure.unit),
        quantity(figure.new, figure.unit),
        "from zero" if pct is None else percent(pct),
        f"{percent(ci[0])} to {percent(ci[1])}" if ci else "unknown",
        "~" * (figure.significant is False),
        predicted if loss and loss.predicted_pct is not None else "",
        number(rate) if rate else "",
        mostly,
    ]
