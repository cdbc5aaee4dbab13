"""`kptiprof doctor`: what can be traced here, and how to get the rest."""

import os

import click

from kptiprof.analysis.render.blocks import Paragraph, Style, Table, View
from kptiprof.analysis.render.documents.host import DoctorDocument
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.cli.output import json_option, print_json
from kptiprof.tracer.backends.choice import LIBBPF
from kptiprof.tracer.session.checks import TRACING, Check, backend_checks, run_checks

_STYLES: dict[str, Style] = {"yes": "", "limited": "yellow", "no": "red"}


@click.command()
@json_option
def command(as_json: bool) -> int:
    """Say what this kernel and these privileges allow. Exits with 1 if recording cannot work.

    \b
    Example:
      kptiprof doctor
    """
    checks = run_checks()
    backend, others = backend_checks(next(check for check in checks if check.name == TRACING))
    checks += others
    if as_json:
        release = os.uname().release
        print_json(
            DoctorDocument.of(
                can_record=bool(backend), backend=backend, kernel=release, checks=checks
            )
        )
    else:
        print_view(_view(checks, backend))
    return 0 if backend else 1


def _view(checks: list[Check], backend: str | None) -> View:
    system = os.uname()
    answer = "kptiprof can record" if backend else "kptiprof can analyse, but cannot record,"
    lead = [Paragraph(f"{answer} on this Linux {system.release} {system.machine}.", "bold")]
    if backend:
        why = "it measures most" if backend == LIBBPF else "the best of those that work here"
        lead.append(Paragraph(f"`record` will use the {backend} back end: {why}."))
    table = Table("", "", "")
    for check in checks:
        table.add(check.name, check.status, check.detail, style=_STYLES[check.status])
        for line in check.cure.splitlines():
            table.add("", "", line, style="cyan")
    return View("kptiprof doctor", [*lead, table])
