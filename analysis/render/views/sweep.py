"""A sweep's result on a terminal, and as tables to export."""

import shlex
from operator import attrgetter

from rich.console import Console

from kptiprof.analysis.cluster.silence import silence_warning
from kptiprof.analysis.render.formats.export import Cell, ExportTable
from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.render.views.parts import (
    WITHIN_NOISE,
    TimeScale,
    describe_runs,
    ledger_scale,
    noise_mark,
    print_path_key,
    short_path,
)
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.sweep.additivity import Additivity
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult
from kptiprof.analysis.stats.change import Interval
from kptiprof.analysis.text import duration, listed, percent, quantity
from kptiprof.analysis.verdict.cause import names_of

_WAYS = {"task": "per task", "guest": "in guests", "machine": "by reboots"}
_MOST_FIGURES = 4


def summary(result: SweepResult) -> str:
    measured = [each for each in result.states if each.comparison]
    if slower := [each for each in measured if each.slower]:
        text = _greatest_cost(result, slower)
    elif not measured:
        text = "No state could be measured."
    elif all(each.slower is None for each in measured):
        text = "Provisional: too few runs to tell a cost from noise."
    else:
        text = f"No measured state is measurably slower than {result.baseline.state.name}."
    if failed := [each.state.name for each in result.ineffective]:
        text += f" {listed(failed)} did not take effect."
    sides = {
        side.name: side
        for c in (each.comparison for each in measured)
        if c
        for side in (c.base, c.new)
    }
    text = f"{silence_warning(*sides.values())} {text}".strip()
    return text + " These are an emulator's timings." * result.emulated


def _greatest_cost(result: SweepResult, slower: list[StateResult]) -> str:
    """Of a single state, where one is slower by itself."""
    base, changed = result.baseline.state.name, [set(each.mechanisms) for each in result.states]

    def is_single(state: StateResult) -> bool:
        return not any(part and part < set(state.mechanisms) for part in changed)

    singles = [each for each in result.states if each.ledger and is_single(each)]
    state = max(slower, key=lambda each: (is_single(each), _extra_ns(each)))
    ledger, name = state.ledger, state.state.name
    subject = f"{name} ({names_of(state.mechanisms)})" if state.mechanisms else name
    if not (ledger and ledger.significant and ledger.extra_ns > 0):
        worst = max((row for row in state.figures if row.significant), key=attrgetter("loss_pct"))
        change = f"{worst.name} changed by {percent(worst.change_pct or 0.0)}"
        unseen = " The runs' time alone does not show it." * bool(ledger)
        return f"{subject} is slower than {base}: {change}.{unseen}"
    others = [each for each in singles if each is not state]
    is_most = bool(others) and is_single(state) and all(_costs_more(state, o) for o in others)
    return (
        f"{subject} adds {duration(ledger.extra_ns)} per {ledger.unit} to the "
        f"{duration(ledger.base_ns)} of {base}{', the most of any single state' * is_most}."
    )


def _costs_more(one: StateResult, other: StateResult) -> bool:
    """Only where their intervals do not overlap."""
    own, theirs = (each.ledger.ci_ns if each.ledger else None for each in (one, other))
    return bool(own and theirs and own[0] > theirs[1])


def _extra_ns(state: StateResult) -> float:
    return state.ledger.extra_ns if state.ledger else 0.0


def print_sweep(console: Console, result: SweepResult) -> None:
    console.print(plain(summary(result), "bold"))
    console.print()
    base, sweep = result.baseline, result.sweep
    console.print(plain(f"{shlex.join(sweep.command)}, {_WAYS[sweep.mode]}", "dim"))
    console.print(plain(f"baseline {base.state.name}: {describe_runs(base.side)}", "dim"))
    if ledgers := [each.ledger for each in result.states if each.ledger]:
        scale = ledger_scale(*ledgers)
        _print_costs(console, result, scale, ledgers[0].unit)
        _print_figures(console, result.states)
        _print_paths(console, result.states, scale, ledgers[0].unit)
    elif any(each.figures for each in result.states):
        _print_figures(console, result.states)
    if unmeasured := [each for each in result.states if each.problem]:
        reasons = [f"{each.state.name}: {each.problem}." for each in unmeasured]
        print_notes(console, reasons, "Not measured")
    print_notes(console, result.notes)


def _print_costs(console: Console, result: SweepResult, scale: TimeScale, unit: str) -> None:
    heading(console, f"Cost over {result.baseline.state.name}, whole run: {scale.unit} per {unit}")
    table = make_table("state", ">extra", ">95% interval", "", "lands in", "differs in")
    for each in result.states:
        if (ledger := each.ledger) and each.comparison:
            add_row(
                table,
                each.state.name,
                scale(ledger.extra_ns, signed=True),
                scale.interval(ledger.ci_ns) or "unknown",
                noise_mark(ledger.significant),
                _place(each.comparison),
                names_of(each.mechanisms) or "no mitigation",
            )
        else:
            add_row(table, each.state.name, "not measured", "", "", "", "", style="yellow")
    console.print(table)
    if result.additivity:
        console.print(plain(_sum_sentence(result.additivity)))
    console.print(plain(f"{WITHIN_NOISE} is within noise.", "dim"))


def _place(comparison: Comparison) -> str:
    """The verdict's, which may be that of one phase among several."""
    place, phase = comparison.verdict.place, comparison.verdict.phase
    is_part = len(comparison.splits) > 1 and phase in comparison.splits
    return f"{place} ({phase})" if place and is_part else place or ""


def _sum_sentence(sums: Additivity) -> str:
    def within(interval: Interval | None) -> str:
        if interval is None:
            return ""
        return f" ({duration(interval[0], True)} to {duration(interval[1], True)})"

    verdict = {None: "", False: ", which is within noise", True: ""}[sums.significant]
    if sums.only_in_whole:
        verdict += f". Only {sums.whole} has {names_of(sums.only_in_whole)}"
    elif sums.significant:
        verdict = ", so the costs " + ("compound" if sums.gap_ns > 0 else "overlap")
    return (
        f"The parts ({', '.join(sums.parts)}) add up to {duration(sums.parts_ns, True)}"
        f"{within(sums.parts_ci_ns)}. {sums.whole} differs from that by "
        f"{duration(sums.gap_ns, True)}{within(sums.gap_ci_ns)}{verdict}."
    )


def _print_figures(console: Console, states: list[StateResult]) -> None:
    heading(console, "Throughput")
    table = make_table("state", "figure", ">baseline", ">here", ">change", ">95% interval", "")
    for each in states:
        worst = sorted(each.figures, key=lambda row: -abs(row.loss_pct))[:_MOST_FIGURES]
        for at, row in enumerate(row for row in each.figures if row in worst):
            add_row(
                table,
                "" if at else each.state.name,
                row.name,
                quantity(row.base, row.unit),
                quantity(row.new, row.unit),
                "from zero" if row.change_pct is None else percent(row.change_pct),
                " to ".join(map(percent, row.ci_pct)) if row.ci_pct else "unknown",
                noise_mark(row.significant),
            )
    console.print(table)


def _print_paths(console: Console, states: list[StateResult], scale: TimeScale, unit: str) -> None:
    paths = [
        ("" if at else each.state.name, path)
        for each in states
        for at, path in enumerate(each.top_paths)
    ]
    if not paths:
        return
    heading(console, f"Top call paths: {scale.unit} per {unit}")
    titles = ("state", ">extra", ">95% interval", "", "bucket")
    rows = [
        (
            name,
            scale(p.extra_ns, True),
            scale.interval(p.ci_ns),
            noise_mark(p.significant),
            p.bucket,
        )
        for name, p in paths
    ]
    used = sum(max(map(len, column)) + 2 for column in zip(titles, *rows, strict=True))
    table = make_table(*titles, "path")
    for cells, (_, path) in zip(rows, paths, strict=True):
        add_row(table, *cells, short_path(path.frames, console.width - used - 1))
    console.print(table)
    print_path_key(console, (path for _, path in paths))


def _ends(interval: Interval | None) -> tuple[Cell, Cell]:
    return interval or (None, None)


def sweep_tables(result: SweepResult) -> list[ExportTable]:
    """Every row says whether it was emulated, as rows get copied without their notes."""

    def table(title: str, columns: str, rows: list[list[Cell]]) -> ExportTable:
        marked = [[*row, result.emulated] for row in rows]
        return ExportTable(title, [*columns.split(), "emulated"], marked)

    change = "unit extra_ns ci_ns_low ci_ns_high significant"
    costs: list[list[Cell]] = []
    figures: list[list[Cell]] = []
    paths: list[list[Cell]] = []
    for each in result.states:
        name, ledger = each.state.name, each.ledger
        cost: list[Cell] = [None] * len(change.split())
        if ledger:
            cost = [ledger.unit, ledger.extra_ns, *_ends(ledger.ci_ns), ledger.significant]
        costs.append([name, " ".join(each.mechanisms), *cost, each.problem])
        figures += [
            [name, f.name, f.unit, f.base, f.new, f.change_pct, *_ends(f.ci_pct), f.significant]
            for f in each.figures
        ]
        paths += [
            [
                name,
                p.bucket,
                ";".join(p.frames),
                cost[0],
                p.extra_ns,
                *_ends(p.ci_ns),
                p.significant,
            ]
            for p in each.top_paths
        ]
    sums: list[list[Cell]] = []
    if added := result.additivity:
        parts = " + ".join(added.parts)
        gap = f"{added.whole} - ({parts})"
        sums = [
            [parts, added.unit, added.parts_ns, *_ends(added.parts_ci_ns), None],
            [gap, added.unit, added.gap_ns, *_ends(added.gap_ci_ns), added.significant],
        ]
    return [
        table("costs", f"state mechanisms {change} problem", costs),
        table("additivity", f"state {change}", sums),
        table(
            "throughput",
            "state name unit base new change_pct ci_pct_low ci_pct_high significant",
            figures,
        ),
        table("paths", f"state bucket frames {change}", paths),
        ExportTable("notes", ["note"], [[note] for note in result.notes]),
    ]
