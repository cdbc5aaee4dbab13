"""One phase's ledger: its buckets, its call paths, and the tiers and nodes beneath it."""

from collections.abc import Callable, Iterator

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import Blocks, CallPath, Gauge, Heading, Table, picture
from kptiprof.analysis.render.scales import WITHIN_NOISE, TimeScale
from kptiprof.analysis.render.views.nodes import spread_blocks
from kptiprof.analysis.render.views.parts import (
    DELTA_TITLES,
    add_totals,
    aside,
    count_text,
    noise_style,
    path_key,
    traced_operations,
)
from kptiprof.analysis.render.views.tiers import tier_delta_blocks
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.text import duration, factor_text, percent


def ledger_blocks(ledger: PhaseLedger, paths: int = 5, detail: Blocks | None = None) -> Blocks:
    """`detail` stands in place of the call paths."""
    yield from client_blocks(ledger, 0 if detail else paths)
    yield from detail or ()
    if ledger.by_tier:
        yield from tier_delta_blocks(ledger.by_tier, ledger)
    yield from spread_blocks({"base": ledger.base_spread, "new": ledger.new_spread}, ledger.name)


def client_blocks(ledger: PhaseLedger, paths: int) -> Blocks:
    if ledger.buckets and ledger.working_threads != (0, 0):
        yield from bucket_blocks(ledger, ledger.name)
        yield from map(aside, _facts(ledger))
        yield from path_blocks(ledger, paths, ledger.loss.points) if paths else ()


def bucket_blocks(ledger: Ledger, title: str, is_checked: bool = True) -> Blocks:
    """One that plain runs cannot check has no `unexplained`."""
    scale = TimeScale.of(ledger)
    few = ", from too few runs to check it" * ledger.provisional
    yield Heading(f"Ledger, {title}: {scale.unit} per {ledger.unit}{few}")
    yield picture(lambda: charts.ledger.waterfall(ledger, is_checked))
    table = Table("bucket", *DELTA_TITLES)
    echoes = (frames.WAIT, frames.RUN_QUEUE) * ledger.waiting_follows_cpu(ledger.sign)
    widest = max(abs(each.extra) for each in ledger.buckets if each.name not in echoes) or 1.0
    for bucket in sorted(ledger.buckets, key=lambda each: each.name in echoes):
        if bucket.size:
            *cells, mark = scale.cells(bucket)
            last = "an echo" if bucket.name in echoes else Gauge(bucket.extra / widest)
            table.add(bucket.name, *cells, mark or last, style=noise_style(bucket))
    if is_checked:
        add_totals(table, ledger, scale)
    else:
        table.add("all", *scale.cells(ledger), style="bold")
    yield table


def _from_to(base: str, new: str) -> str:
    return base if base == new else f"{base} -> {new}"


def _facts(ledger: PhaseLedger) -> Iterator[str]:
    least_ns = ledger.matrix.smallest_ns / 2 if ledger.matrix else 0.0
    if (diffuse := ledger.diffuse) and diffuse.significant and abs(diffuse.extra) >= least_ns:
        yield (
            f"An even change: {diffuse.functions_agreeing} of {diffuse.functions} well-sampled "
            f"functions changed alike, by {factor_text(diffuse.factor)}. That is "
            f"{duration(diffuse.extra, signed=True)} of the above."
        )
    counts = [
        f"{count.name} {_from_to(count_text(count.base), count_text(count.new))}"
        for count in ledger.counts[:6]
        if count.size >= 0.005
    ]
    if cpu := ledger.cpu_ns:
        counts.append(f"CPU {_from_to(duration(cpu.base), duration(cpu.new))}")
    yield f"Per {ledger.unit}: {', '.join(counts)}."
    if (crossing := ledger.crossing) and crossing.on_cpu_ns.significant is not False:
        yield (
            f"Per kernel crossing: {duration(crossing.on_cpu_ns.extra, True)} of CPU in all; "
            f"entry-exit {duration(crossing.entry_exit_ns.extra, True)} a syscall."
        )
    if ledger.probe_ns and ledger.working_threads:
        threads = _from_to(*(f"{round(each, 1):g}" for each in ledger.working_threads))
        yield (
            f"Working threads: {threads}. Probes taken out: {duration(ledger.probe_ns.base)} and "
            f"{duration(ledger.probe_ns.new)}. {WITHIN_NOISE} is within noise."
        )
    yield " ".join(_loss_facts(ledger))


def _loss_facts(ledger: PhaseLedger) -> Iterator[str]:
    loss = ledger.loss
    if loss.predicted_pct is not None and loss.independent:
        verb, sign = ("gained", -1) if loss.measured_pct < 0 else ("lost", 1)
        yield (
            f"Throughput {verb}{' over the whole run' * (not ledger.split)}: "
            f"{percent(sign * loss.measured_pct, signed=False)} measured, "
            f"{percent(sign * loss.predicted_pct, signed=False)} predicted."
        )
    if extents := ledger.split.extents if ledger.split else ():
        yield f"Covers {min(extent.coverage or 0.0 for extent in extents):.0%} of the phase."
        if traced := traced_operations(extents[1]):
            yield f"Traced {traced} of {extents[1].operations or 0:,.0f} ops."


def path_blocks(
    ledger: Ledger, most: int, points: Callable[[float], float | None] | None = None
) -> Blocks:
    moved, scale = ledger.moved_paths[:most], TimeScale.of(ledger)
    verb = "grew" if ledger.sign > 0 else "shrank"
    if not any(path.beyond_noise() for path in ledger.moved_paths):
        even = " beyond the even change" * bool(ledger.diffuse and ledger.diffuse.significant)
        yield Heading(f"No call path {verb} measurably{even}.")
        return
    also = ", and throughput lost" * bool(points)
    yield Heading(f"Call paths that {verb} most: {scale.unit} per {ledger.unit}{also}")
    table = Table(*DELTA_TITLES[2:], *[">lost"] * bool(points), "bucket", "path")
    for path in moved:
        lost = points and points(path.extra)
        cells = ["" if lost is None else percent(lost, signed=False)] * bool(points) + [path.bucket]
        table.add(
            *scale.extra(path),
            *cells,
            CallPath(path.frames, path.waits_for),
            style=noise_style(path),
        )
    yield table
    yield from path_key(moved)
