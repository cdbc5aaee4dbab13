"""A compared summary for the terminal, as JSON and as a table to export."""

import itertools
from collections import Counter
from typing import Any

from rich.console import Console

from kptiprof.analysis.benchmarks.means.read import FIGURE_COLUMNS
from kptiprof.analysis.render.formats.export import ExportTable
from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.results.means import ComparedRow, Comparison, row_name
from kptiprof.analysis.text import counted, percent

_STYLES = {"worse": "red", "better": "green", "different": "yellow"}
_BETTER = {True: "higher", False: "lower", None: None}
_SECTION_LABELS = ("system", "application", "benchmark")


def summary_document(comparison: Comparison) -> dict[str, Any]:
    return {
        "relative_to": "average" if comparison.of_average else "before",
        "throughput": [_row_document(row) for row in comparison.rows],
        "state_changes": [],
        "phases": [],
        "notes": comparison.notes,
    }


def _row_document(compared: ComparedRow) -> dict[str, Any]:
    row, change = compared.row, compared.change
    return {
        "name": compared.name,
        "unit": row.unit,
        "base": change.base,
        "new": change.new,
        "change_pct": compared.change_pct,
        "ci_pct": compared.ci_pct,
        "significant": change.significant,
        "verdict": compared.verdict,
        "higher_is_better": row.higher_is_better,
        "change_pct_of_before": change.change_pct,
        "change_pct_of_average": change.change_pct_of_average,
        "p_welch": change.p_welch,
        "base_runs": change.base_runs,
        "new_runs": change.new_runs,
        "runs_needed": change.runs_needed,
        "labels": row.labels,
        "line": row.line,
    }


def summary_table(comparison: Comparison) -> ExportTable:
    """Has the input's columns, so that `diff --summary` reads it again."""
    pct = "pct_of_average" if comparison.of_average else "pct"
    results = [f"change_{pct}", f"ci_{pct}_low", f"ci_{pct}_high", "p_welch", "verdict"]
    return ExportTable(
        "Throughput",
        ["name", "unit", "better", *FIGURE_COLUMNS, *results, "runs_needed"],
        [
            [
                compared.name,
                compared.row.unit,
                _BETTER[compared.row.higher_is_better],
                *(
                    figure
                    for side in (compared.row.base, compared.row.new)
                    for figure in (side.mean, side.deviation, side.count)
                ),
                compared.change_pct,
                *(compared.ci_pct or (None, None)),
                compared.change.p_welch,
                compared.verdict,
                compared.change.runs_needed,
            ]
            for compared in comparison.rows
        ],
    )


def print_summary(console: Console, comparison: Comparison) -> None:
    rows = comparison.rows
    verdicts = Counter(row.verdict for row in rows).most_common()
    tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts)
    console.print(plain(f"{counted(len(rows), 'figure')}: {tally}.", "bold"))
    whole = "average of the two means" if comparison.of_average else "mean before"
    console.print(plain(f"Changes are relative to the {whole}. Verdicts are Welch's test at 5%."))
    for title, section in _sections(rows):
        _print_section(console, title, section)
    notes = list(comparison.notes)
    if any(row.change.runs_needed for row in rows):
        notes.append("`try N` is the number of runs a side that would probably settle that row.")
    print_notes(console, notes)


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


def _print_section(console: Console, shared: dict[str, str], rows: list[ComparedRow]) -> None:
    units = {row.row.unit for row in rows}
    common_unit = units.pop() if len(units) == 1 else ""
    title = _with_unit(row_name(shared), common_unit)
    if title:
        heading(console, title)
    else:
        console.print()
    table = make_table("figure", ">before", ">after", ">change", ">95% interval", ">verdict")
    for row in rows:
        own = {column: text for column, text in row.row.labels.items() if column not in shared}
        advice = f", try {row.change.runs_needed}" if row.change.runs_needed else ""
        add_row(
            table,
            _with_unit(row_name(own) or row.name, "" if common_unit else row.row.unit),
            _mean(row.change.base),
            _mean(row.change.new),
            "" if row.change_pct is None else percent(row.change_pct),
            " to ".join(map(percent, row.ci_pct or ())),
            row.verdict + advice,
            style=_STYLES.get(row.verdict, ""),
        )
    console.print(table)


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})".strip() if unit else name


def _mean(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}"
