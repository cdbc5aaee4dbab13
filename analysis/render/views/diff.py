"""`kptiprof diff` on a terminal: the answer first, then the evidence."""

from collections.abc import Sequence

from rich.console import Console

from kptiprof.analysis.ledger.compare import PhaseLedger
from kptiprof.analysis.ledger.loss import PhaseLoss
from kptiprof.analysis.ledger.paths import PathChange
from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.render.views.events import print_event_changes
from kptiprof.analysis.render.views.nodes import print_spreads
from kptiprof.analysis.render.views.parts import (
    WITHIN_NOISE,
    TimeScale,
    count_text,
    describe_runs,
    ledger_scale,
    noise_mark,
    noise_style,
    print_path_key,
    short_path,
)
from kptiprof.analysis.render.views.phases import loss_facts, prediction_cells, prediction_titles
from kptiprof.analysis.render.views.tiers import print_tier_changes
from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.text import duration, factor_text, percent, quantity

_MOST_FIGURES = 8
_BAR_CELLS = 12


def verdict_ledgers(comparison: Comparison) -> list[PhaseLedger]:
    """The one that the verdict speaks of, else the whole run's, if there is any."""
    own = [ledger for ledger in comparison.phases if ledger.name == comparison.verdict.phase]
    return own or comparison.phases[:1]


def print_diff(
    console: Console,
    comparison: Comparison,
    ledgers: list[PhaseLedger],
    paths: int,
    of_average: bool = False,
    costs: Sequence[ApplicationCost] = (),
) -> None:
    console.print(plain(comparison.verdict.text, "bold"))
    for cost in costs[:1]:
        console.print(plain(cost.text))
    console.print()
    for role, side in (("base", comparison.base), ("new ", comparison.new)):
        label = f" ({side.label})" if side.label else ""
        console.print(plain(f"{role}  {side.name}{label}: {describe_runs(side)}", "dim"))
    if comparison.throughput:
        _print_throughput(console, comparison, of_average)
    _print_states(console, comparison)
    for ledger in ledgers:
        if ledger.buckets and ledger.working_threads != (0, 0):
            _print_ledger(console, ledger)
            for line in loss_facts(comparison, ledger.name):
                console.print(plain(line, "dim"))
            _print_paths(console, ledger, paths, comparison.losses[ledger.name])
        if ledger.by_tier:
            print_tier_changes(console, ledger.by_tier, ledger.unit)
        print_spreads(console, {"base": ledger.base_spread, "new": ledger.new_spread}, ledger.name)
    print_event_changes(console, comparison.events)
    print_notes(console, [note for note in comparison.notes if note not in comparison.verdict.text])


def _print_throughput(console: Console, comparison: Comparison, of_average: bool) -> None:
    rows, added = comparison.throughput, prediction_titles(comparison, console.width)
    console.print()
    change = ">change, of average" if of_average else ">change"
    table = make_table("Throughput", ">base", ">new", change, ">95% interval", "", *added)
    shown = [row for row in rows if row.headline]
    if len(shown) > _MOST_FIGURES:
        shown = sorted(shown, key=lambda row: -abs(row.loss_pct))[:_MOST_FIGURES]
    for row in shown:
        pct = row.change_pct_of_average if of_average else row.change_pct
        ci = row.ci_pct_of_average if of_average else row.ci_pct
        loss = comparison.losses.get(row.phase or "")
        add_row(
            table,
            row.name,
            quantity(row.base, row.unit),
            quantity(row.new, row.unit),
            "from zero" if pct is None else percent(pct),
            f"{percent(ci[0])} to {percent(ci[1])}" if ci else "unknown",
            noise_mark(row.significant),
            *prediction_cells(loss, row, of_average)[: len(added)],
            style=noise_style(row.significant),
        )
    console.print(table)
    if hidden := sum(row.headline for row in rows) - len(shown):
        console.print(plain(f"{hidden} more figures changed less; --json has all.", "dim"))
    if (fit := comparison.crossing_fit) and fit.significant and fit.ns_per_crossing > 0:
        console.print(plain(fit.text, "dim"))


def _print_states(console: Console, comparison: Comparison) -> None:
    console.print()
    if comparison.state_changes:
        print_state_changes(console, comparison.state_changes)
    else:
        known = comparison.base.state and comparison.new.state
        console.print(plain(f"The two states are {'the same' if known else 'not both recorded'}."))


def print_state_changes(console: Console, changes: Sequence[StateChange]) -> None:
    table = make_table("What differs", "base", "new", "")
    for change in changes:
        unrelated = change.kind == "unrelated"
        kind = "unrelated" if unrelated else ""
        add_row(table, change.title, change.base, change.new, kind, style="yellow" * unrelated)
    console.print(table)


def _print_ledger(console: Console, ledger: PhaseLedger) -> None:
    scale = ledger_scale(ledger)
    provisional = ", provisional" if ledger.provisional else ""
    heading(console, f"Ledger, {ledger.name}: {scale.unit} per {ledger.unit}{provisional}")
    table = make_table("bucket", ">base", ">new", ">extra", ">95% interval", "")
    widest = max(abs(bucket.extra_ns) for bucket in ledger.buckets) or 1.0
    cell = "#" if console.options.ascii_only else "\u2588"
    for bucket in ledger.buckets:
        if bucket.base_ns or bucket.new_ns:
            bar = cell * round(_BAR_CELLS * max(bucket.extra_ns, 0.0) / widest)
            add_row(
                table,
                bucket.name,
                scale(bucket.base_ns),
                scale(bucket.new_ns),
                scale(bucket.extra_ns, signed=True),
                scale.interval(bucket.ci_ns),
                noise_mark(bucket.significant) or bar,
                style=noise_style(bucket.significant),
            )
    gap = "unknown" if ledger.unexplained_ns is None else scale(ledger.unexplained_ns, True)
    add_row(table, "unexplained", "", "", gap, scale.interval(ledger.unexplained_ci_ns), "")
    add_row(
        table,
        "traced total" if ledger.unexplained_ns is None and _adds_up(ledger) else "measured",
        scale(ledger.base_ns),
        scale(ledger.new_ns),
        scale(ledger.extra_ns, signed=True),
        scale.interval(ledger.ci_ns),
        noise_mark(ledger.significant),
        style="bold",
    )
    console.print(table)
    for line in _ledger_facts(ledger):
        console.print(plain(line, "dim"))


def _adds_up(ledger: PhaseLedger) -> bool:
    return abs(sum(bucket.base_ns for bucket in ledger.buckets) / ledger.base_ns - 1) < 1e-9


def _ledger_facts(ledger: PhaseLedger) -> list[str]:
    facts = []
    if ledger.diffuse and ledger.diffuse.significant:
        diffuse = ledger.diffuse
        facts.append(
            f"Diffuse: {diffuse.functions_agreeing} of {diffuse.functions} well-sampled functions "
            f"changed alike, by {factor_text(diffuse.factor)}; that is "
            f"{duration(diffuse.extra_ns, signed=True)} of the above."
        )
    counts = [
        f"{count.name} {_from_to(count_text(count.base), count_text(count.new))}"
        for count in ledger.counts[:6]
        if max(count.base, count.new) >= 0.005
    ]
    if ledger.cpu_ns:
        counts.append(f"CPU {_from_to(duration(ledger.cpu_ns.base), duration(ledger.cpu_ns.new))}")
    facts.append(f"Per {ledger.unit}: {', '.join(counts)}.")
    if ledger.crossing and ledger.crossing.on_cpu_ns.significant is not False:
        crossing = ledger.crossing
        facts.append(
            f"Per kernel crossing: {duration(crossing.on_cpu_ns.extra, True)} of CPU in all; "
            f"entry-exit {duration(crossing.entry_exit_ns.extra, True)} a syscall."
        )
    if ledger.probe_ns and ledger.working_threads:
        threads = _from_to(*(f"{round(each, 1):g}" for each in ledger.working_threads))
        facts.append(
            f"Working threads: {threads}. Probes taken out: {duration(ledger.probe_ns.base)} and "
            f"{duration(ledger.probe_ns.new)}. {WITHIN_NOISE} is within noise."
        )
    return facts


def _from_to(base: str, new: str) -> str:
    return base if base == new else f"{base} -> {new}"


def _print_paths(console: Console, ledger: PhaseLedger, most: int, loss: PhaseLoss) -> None:
    sign = -1 if ledger.extra_ns < 0 and ledger.significant is not False else 1
    moved = [path for path in ledger.paths if path.extra_ns * sign > 0]
    moved.sort(key=lambda path: (not path.significant, -path.extra_ns * sign))
    scale = ledger_scale(ledger)
    verb = "grew" if sign > 0 else "shrank"
    if not any(path.significant is not False for path in moved):
        even = " beyond the even change" if ledger.diffuse and ledger.diffuse.significant else ""
        heading(console, f"No call path {verb} measurably{even}.")
        return
    measures = f"{scale.unit} per {ledger.unit}, and points of throughput lost"
    heading(console, f"Call paths that {verb} most: {measures}")
    rows = [_path_cells(path, scale, loss) for path in moved[:most]]
    titles = ("extra", "95% interval", "", "points", "bucket")
    used = sum(max(map(len, column)) + 2 for column in zip(titles, *rows, strict=True))
    table = make_table(">extra", ">95% interval", "", ">points", "bucket", "path")
    for path, cells in zip(moved, rows, strict=False):
        text = short_path(path.frames, console.width - used - 1, path.waits_for)
        add_row(table, *cells, text, style=noise_style(path.significant))
    console.print(table)
    print_path_key(console, moved[:most])


def _path_cells(path: PathChange, scale: TimeScale, loss: PhaseLoss) -> tuple[str, ...]:
    extra = scale(path.extra_ns, signed=True)
    points = loss.points(path.extra_ns)
    lost = "" if points is None else f"{points:.1f}"
    return extra, scale.interval(path.ci_ns), noise_mark(path.significant), lost, path.bucket
