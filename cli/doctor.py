"""`kptiprof doctor`: what can be traced here, and how to get the rest."""

import os

import click

from kptiprof.analysis.render.formats.terminal import make_console, make_table, plain
from kptiprof.cli.output import json_option, print_json
from kptiprof.tracer.backends.choice import LIBBPF
from kptiprof.tracer.session.checks import TRACING, Check, backend_checks, run_checks

_STYLES = {"yes": "green", "limited": "yellow", "no": "red"}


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
        answer = {"can_record": backend is not None, "backend": backend}
        print_json({**answer, "kernel": os.uname().release, "checks": checks})
    else:
        _print_checks(checks, backend)
    return 0 if backend else 1


def _print_checks(checks: list[Check], backend: str | None) -> None:
    console, system = make_console(), os.uname()
    answer = "kptiprof can record" if backend else "kptiprof can analyse, but cannot record,"
    console.print(plain(f"{answer} on this Linux {system.release} {system.machine}.", "bold"))
    if backend:
        why = "it measures most" if backend == LIBBPF else "the best of those that work here"
        console.print(plain(f"`record` will use the {backend} back end: {why}."))
    console.print()
    table = make_table("", "", "")
    table.show_header = False
    for check in checks:
        text = plain(check.detail)
        for line in check.cure.splitlines():
            text.append("\n").append(plain(line, "cyan"))
        table.add_row(plain(check.name), plain(check.status, _STYLES[check.status]), text)
    console.print(table)
