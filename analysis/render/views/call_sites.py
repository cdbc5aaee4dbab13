"""`--by call-site`: the application's functions that make the syscalls."""

import math

from kptiprof.analysis.render.blocks import Blocks, CallPath, Heading, Paragraph, Table
from kptiprof.analysis.render.scales import TimeScale
from kptiprof.analysis.render.views.parts import aside, noise_style
from kptiprof.analysis.results.call_sites import CallSite
from kptiprof.analysis.text import duration, number, quantity
from kptiprof.tracer.recording.tables import CUT_FRAME

_FEW_SAMPLES = 100


def call_site_blocks(sites: list[CallSite] | None, most: int) -> Blocks:
    yield Heading("The application's call sites, per traced run")
    if not sites:
        yield _lacking(sites, "the job")
        return
    table = Table(">calls", ">share", ">size", ">time", ">crossing", "site", spare=["crossing"])
    for row in sites[:most]:
        crossing = duration(row.crossing.new) if row.crossing.new else ""
        cells = f"{row.count.new:,.0f}", f"{row.share:.0%}", _size(row.size.new)
        table.add(*cells, duration(row.time.new), crossing, _path(row))
    yield table
    yield aside("`share` is of that syscall's calls. `crossing` is the time to enter and leave.")
    yield from _caveats(sites[:most])


def call_site_change_blocks(sites: list[CallSite] | None, unit: str, most: int) -> Blocks:
    if not sites:
        yield from (Heading("The application's call sites"), _lacking(sites, "both sides"))
        return
    shown = sorted(sites, key=lambda row: -abs(row.time.extra))[:most]
    scale = TimeScale.of(*(row.time for row in shown))
    yield Heading(f"The application's call sites that changed most: {scale.unit} per {unit}")
    table = Table(">extra", ">95% interval", "", ">calls", ">size", "site")
    for row in shown:
        count = row.count
        calls = _change(number(count.base), number(count.new), count.significant is not False)
        size = _change(_size(row.size.base), _size(row.size.new), True)
        table.add(*scale.extra(row.time), calls, size, _path(row), style=noise_style(row.time))
    yield table
    yield from _caveats(shown)


def _lacking(sites: list[CallSite] | None, what: str) -> Paragraph:
    if sites is None:
        return Paragraph(f"None were recorded. Record {what} with --user-stacks.")
    return Paragraph("No user stack was taken in this phase.")


def _path(row: CallSite) -> CallPath:
    return CallPath(("", f"{row.syscall} in {row.process}", *row.frames))


def _size(size: float) -> str:
    return "" if math.isnan(size) or not size else quantity(size, "B")


def _change(base: str, new: str, differs: bool) -> str:
    return f"{base} -> {new}" if differs and base and new and base != new else new or base


def _caveats(shown: list[CallSite]) -> Blocks:
    if any(row.is_cut for row in shown):
        yield aside(f"{CUT_FRAME} stands for callers that could not be unwound.")
    first = shown[0]
    if first.samples < min(_FEW_SAMPLES, first.count.size) and first.share < 1:
        yield aside("These shares rest on few stacks. Run for longer, or raise --frequency.")
