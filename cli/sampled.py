"""What `report` and `diff` do with imported profiles."""

import click

from kptiprof.analysis.render.formats.terminal import make_console
from kptiprof.analysis.render.views.profiles import print_summary
from kptiprof.analysis.results.profiles import compare_profiles, summarise
from kptiprof.analysis.runs.sides import Side
from kptiprof.cli.output import print_json, tell
from kptiprof.cli.tables import Exports, write_page, write_tables

_NEED_TIMINGS = {"phase", "fail_above", "io_share", "node_hours"}


def show_profiles(sides: list[Side], rows: int, as_json: bool, exports: Exports) -> int:
    context = click.get_current_context()
    for option in context.command.params:
        given = (
            context.get_parameter_source(option.name or "")
            is click.core.ParameterSource.COMMANDLINE
        )
        if given and option.name in _NEED_TIMINGS:
            raise click.UsageError(f"{option.opts[-1]} needs timings, which a profile lacks.")
    summary = compare_profiles(*sides) if len(sides) > 1 else summarise(sides[0])
    write_tables(summary.tables(), exports)
    if exports.html_file:
        from kptiprof.analysis.render.pages.sampled import profiles_page

        write_page(exports, profiles_page(sides, lambda out: print_summary(out, summary, rows)))
    if as_json:
        print_json(summary.document())
    elif exports.takes_stdout:
        for note in summary.notes:
            tell(note)
    else:
        print_summary(make_console(), summary, rows)
    return 0
