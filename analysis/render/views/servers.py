"""The servers' ledgers beneath a phase, and what their CPU time means for its throughput."""

from kptiprof.analysis.cluster.capacity import Capacity
from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.cluster.servers import ServerLedger
from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import Blocks, Folded, Heading, Paragraph, Table, picture
from kptiprof.analysis.render.prose.servers import (
    capacity_sentence,
    nodes_title,
    service_row,
    standout_sentence,
)
from kptiprof.analysis.render.scales import Scale, TimeScale
from kptiprof.analysis.render.views.ledger import bucket_blocks, client_blocks, path_blocks
from kptiprof.analysis.render.views.parts import DELTA_TITLES, aside, count_text, noise_style
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.text import duration, percent, quantity

_MOST_PATHS = 5
_MOST_STANDOUTS = 3


def server_blocks(phase: PhaseLedger, chosen: ServerLedger | None) -> Blocks:
    """A line for each, and the `chosen` one in full."""
    if not phase.servers:
        return
    table = Table("server", f">per {phase.unit}", *DELTA_TITLES, "largest part")
    for each in phase.servers:
        largest = max(each.buckets, key=lambda bucket: bucket.beyond_noise(phase.sign))
        name = service_row(each.role, each.rpc)
        part = largest.name * (min(largest.beyond_noise(phase.sign), each.toward(phase.sign)) > 0)
        table.add(name, f"{each.per_unit:.3g}", *Scale().cells(each), part, style=noise_style(each))
    yield from (Heading("The servers' time per RPC"), table)
    if chosen:
        yield from server_ledger_blocks(chosen)
    for each in (each for each in phase.servers if each is not chosen):
        yield from _standouts(each)
    if phase.capacity and phase.capacity.has_servers:
        yield from capacity_blocks(phase, phase.capacity)


def server_ledger_blocks(ledger: ServerLedger) -> Blocks:
    yield from bucket_blocks(ledger, ledger.title, is_checked=False)
    scale = TimeScale.of(ledger)
    table = Table("waiting for", *DELTA_TITLES)
    for wait in sorted(ledger.waits, key=lambda each: -each.size):
        table.add(wait.name, *scale.cells(wait), style=noise_style(wait))
    yield table
    yield from path_blocks(ledger, _MOST_PATHS)
    if ledger.sizes:
        table = Table(">up to", ">RPCs", *DELTA_TITLES)
        for size in ledger.sizes:
            table.add(quantity(size.bytes, "B"), count_text(size.count), *Scale().cells(size))
        yield from (Heading(f"Queue and handling of {ledger.rpc}, by size"), table)
    yield from _standouts(ledger)


def _standouts(ledger: ServerLedger) -> Blocks:
    for each in ledger.standouts[:_MOST_STANDOUTS]:
        yield Paragraph(standout_sentence(each, ledger.rpc or ""))


def capacity_blocks(phase: PhaseLedger, capacity: Capacity) -> Blocks:
    table = Table("nodes", ">CPUs", ">busy", *DELTA_TITLES)
    for each in capacity.nodes:
        cells = nodes_title(each.on), str(each.cpus), f"{each.utilisation:.0%}"
        table.add(*cells, *Scale().cells(each), style=noise_style(each))
    yield from (Heading(f"CPU time per {phase.unit} on each kind of node"), table)
    if not capacity.curve:
        return
    table = Table("working threads", *(f">{each.clients:,.0f}" for each in capacity.curve))
    marked = (percent(p.loss_pct, signed=False) + "*" * p.is_extrapolated for p in capacity.curve)
    table.add("predicted loss", *marked)
    measured = percent(phase.loss.measured_pct, signed=False)
    table.add("measured", *(measured * (not each.is_extrapolated) for each in capacity.curve))
    yield from (table, aside("* is extrapolated: the CPU time per RPC is taken to stay the same."))
    yield picture(lambda: charts.losses.against_clients(capacity, phase.loss))


def folded_tiers(phase: PhaseLedger) -> Blocks:
    """For a page: a line for each tier, which opens to its ledger."""
    if not phase.servers:
        return
    if phase.capacity and phase.capacity.has_servers:
        yield Paragraph(capacity_sentence(phase.capacity, phase.unit))
    yield aside(f"The phase {phase.name}. Click a line to open its ledger.")
    yield Folded(_summary("Client", phase, phase.unit), list(client_blocks(phase, _MOST_PATHS)))
    for role in (each for each in phase.servers if not each.rpc):
        kinds = [
            Folded(_summary(each.rpc, each, each.unit), list(server_ledger_blocks(each)))
            for each in phase.servers
            if each.rpc and each.role == role.role
        ]
        summary = _summary(f"{role.title}, CPU time", role, role.unit)
        yield Folded(summary, [*server_ledger_blocks(role), *kinds])


def _summary(title: str, change: Delta, unit: str) -> str:
    noise = ", within noise" * (change.significant is False)
    extra = duration(change.extra, signed=True)
    return f"{title}: {extra} on {duration(change.base)} per {unit}{noise}"
