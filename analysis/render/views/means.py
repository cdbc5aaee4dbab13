"""`kptiprof diff --summary`: a table of means, compared."""

import itertools
from collections import Counter

from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import Blocks, Heading, Paragraph, Style, Table, View, picture
from kptiprof.analysis.render.prose.results import means_notes
from kptiprof.analysis.results.means import ComparedRow, MeansComparison, row_name
from kptiprof.analysis.text import counted, percent, percent_interval

_STYLES: dict[str, Style] = {"worse": "red", "better": "green", "different": "yellow"}
_SECTION_LABELS = ("system", "application", "benchmark")


def means_view(name: str, comparison: MeansComparison) -> View:
    rows, notes = comparison.rows, means_notes(comparison)
    tally = ", ".join(f"{count} {word}" for word, count in Counter(map(_word, rows)).most_common())
    whole = "average of the two means" if comparison.of_average else "mean before"
    is_tested = any(row.change.significant is not None for row in rows)
    method = (
        "Verdicts are Welch's test at 5%."
        if is_tested
        else "Whether any is more than noise is unknown."
    )
    lead = [
        Paragraph(f"{counted(len(rows), 'figure')}: {tally}.", "bold"),
        Paragraph(f"Changes are relative to the {whole}. {method}"),
    ]
    body = [block for shared, own in _sections(rows) for block in _section(shared, own)]
    body.append(picture(lambda: charts.ledger.means_bars(rows)))
    if any(row.change.runs_needed for row in rows):
        notes.append("`try N` is the number of runs a side that would probably settle that row.")
    return View(f"kptiprof diff: {name}", lead, {"Throughput": body}, notes)


def _word(row: ComparedRow) -> str:
    if row.change.significant is not None:
        return row.verdict
    return f"{row.leaning} but untested" if row.leaning else "untested"


def _sections(rows: list[ComparedRow]) -> list[tuple[dict[str, str], list[ComparedRow]]]:
    """Neighbouring rows under the labels that they share, unless that makes many small tables."""

    def split(columns: tuple[str, ...]) -> list[list[ComparedRow]]:
        groups = itertools.groupby(rows, lambda row: [row.row.labels.get(c) for c in columns])
        return [list(group) for _, group in groups]

    splits = (split(columns) for columns in (_SECTION_LABELS, _SECTION_LABELS[:1]))
    groups = next((found for found in splits if len(found) * 5 <= len(rows)), [rows])
    return [(_shared_labels(group), group) for group in groups]


def _shared_labels(rows: list[ComparedRow]) -> dict[str, str]:
    first = rows[0].row.labels
    shared = {
        column: text
        for column, text in first.items()
        if all(row.row.labels.get(column) == text for row in rows)
    }
    return {} if shared == first else shared


def _section(shared: dict[str, str], rows: list[ComparedRow]) -> Blocks:
    units = {row.row.unit for row in rows}
    common_unit = units.pop() if len(units) == 1 else ""
    title = _with_unit(row_name(shared), common_unit)
    if title:
        yield Heading(title)
    table = Table("figure", ">before", ">after", ">change", ">95% interval", ">verdict")
    for row in rows:
        own = {column: text for column, text in row.row.labels.items() if column not in shared}
        advice = f", try {row.change.runs_needed}" if row.change.runs_needed else ""
        table.add(
            _with_unit(row_name(own) or row.name, "" if common_unit else row.row.unit),
            _mean(row.change.base),
            _mean(row.change.new),
            "" if row.change_pct is None else percent(row.change_pct),
            percent_interval(row.ci_pct),
            _word(row) + advice,
            style=_STYLES.get(row.verdict, ""),
        )
    yield table


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})".strip() if unit else name


def _mean(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}"
