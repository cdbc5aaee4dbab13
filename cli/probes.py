"""`kptiprof probes`: the function probes of each pack, and whether they can attach here."""

import os
from collections import Counter
from typing import Any

import click

from kptiprof.analysis.render.blocks import Blocks, Heading, Paragraph, Table, View
from kptiprof.analysis.render.documents.host import ProbesDocument
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.cli.output import json_option, print_json
from kptiprof.tracer.backends.availability import try_points
from kptiprof.tracer.backends.bpftrace_script import Script
from kptiprof.tracer.backends.probing import NO_PACKS, detect_here, load_packs
from kptiprof.tracer.backends.syscall_names import abi_of

Row = dict[str, Any]


@click.command()
@click.argument("pack", required=False)
@click.option(
    "--emit",
    type=click.Choice(["bpftrace"]),
    help="Print a script that records PACK[:SET] without kptiprof, for `kptiprof import`.",
)
@click.option(
    "--arch",
    type=click.Choice(["x86_64", "aarch64"]),
    help="With --emit: the machine that will run it. [default: this one's]",
)
@json_option
def command(pack: str | None, emit: str | None, arch: str | None, as_json: bool) -> None:
    """List the probe packs, or the points of PACK: a pack's name, or a .toml file.

    Each point is attached for a moment, to see whether that works.

    \b
    Example:
      kptiprof probes lustre
      kptiprof probes lustre --emit bpftrace > lustre.bt
    """
    if emit:
        if as_json or not pack:
            raise click.UsageError("--emit needs a PACK, or `none`, and cannot print JSON.")
        click.echo(_script(pack, arch or os.uname().machine), nl=False)
        return
    if arch:
        raise click.UsageError("--arch is for --emit.")
    catalog, named = load_packs([pack] if pack else [], keywords=())
    packs = [catalog.pack(name) for name, _ in named] or list(catalog.packs.values())
    detected = detect_here(catalog)
    owned = [(each.name, point) for each in packs for point in each.points]
    points: list[Row] = [
        {
            "pack": name,
            "function": point.function,
            "module": point.module,
            "layer": point.layer,
            "roles": point.roles,
            "set": point.set,
            "available": tried.mechanism is not None,
            "reason": tried.reason,
            "note": point.note,
        }
        for (name, point), tried in zip(owned, try_points([p for _, p in owned]), strict=True)
    ]
    summaries: list[Row] = [
        {
            "name": each.name,
            "description": each.description,
            "roles_here": detected.get(each.name, ()),
            "automatic": each.name in detected and not each.on_request,
        }
        for each in packs
    ]
    if as_json:
        by_role = [point | {"role": role} for point in points for role in point["roles"]]
        print_json(ProbesDocument.of(packs=summaries, points=by_role))
        return
    more = (
        _points(points)
        if pack
        else [Paragraph("`kptiprof probes PACK` lists a pack's points.", "dim")]
    )
    print_view(View("kptiprof probes", [_packs(summaries, points), *more]))


def _script(pack: str, machine: str) -> str:
    """For every role, since it is usually carried to another node."""
    catalog, ((name, probe_set),) = load_packs([pack], keywords=(NO_PACKS,))
    if name == NO_PACKS:
        return Script(abi_of(machine)).text()
    points = catalog.pack(name).select(probe_set, None)
    return Script(abi_of(machine), [name], [point.function for point in points]).text()


def _packs(packs: list[Row], points: list[Row]) -> Table:
    table = Table("pack", "covers", "roles here", "recorded", ">can attach")
    for pack in packs:
        own = [point["available"] for point in points if point["pack"] == pack["name"]]
        table.add(
            pack["name"],
            pack["description"],
            ", ".join(pack["roles_here"]) or "none",
            "by default" if pack["automatic"] else "on request",
            f"{sum(own)} of {len(own)}",
        )
    return table


def _points(points: list[Row]) -> Blocks:
    reasons = Counter(point["reason"] for point in points if not point["available"])
    marks = {reason: f"no ({at})" for at, (reason, _) in enumerate(reasons.most_common(), 1)}
    table = Table("function", "module", "layer", "roles", "set", "attaches")
    for point in points:
        table.add(
            point["function"],
            point["module"],
            point["layer"],
            ",".join(point["roles"]),
            point["set"],
            marks.get(point["reason"], "yes"),
            style="" if point["available"] else "dim",
        )
    yield table
    if marks:
        yield Heading("Why not")
    for reason, mark in marks.items():
        yield Paragraph(f"{mark.removeprefix('no ')} {reason}")
