"""The --csv, --markdown and --html options, for every command that has tables."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from kptiprof.analysis.render.formats.export import ExportTable, to_csv, to_markdown
from kptiprof.cli.output import tell
from kptiprof.tracer.files.output import check_writable, write_text

_Command = TypeVar("_Command", bound=Callable[..., Any])
STDOUT = "-"


def export_options(command: _Command) -> _Command:
    """Adds the parameters `csv_file`, `markdown_file` and `html_file`. Add `force_option` too."""
    command = click.option(
        "--html",
        "html_file",
        metavar="FILE",
        help="Write it all, with charts, as one offline page.",
    )(command)
    for name, shown in (("markdown", "Markdown"), ("csv", "CSV")):
        command = click.option(
            f"--{name}",
            f"{name}_file",
            metavar="FILE",
            help=f"Write the tables as {shown} (- for stdout).",
        )(command)
    return command


@dataclass(frozen=True)
class Exports:
    """Where the options ask for tables to go."""

    csv_file: str | None = None
    markdown_file: str | None = None
    force: bool = False
    html_file: str | None = None

    @property
    def wanted(self) -> bool:
        return self.csv_file is not None or self.markdown_file is not None

    @property
    def takes_stdout(self) -> bool:
        """If so, the command prints nothing else there."""
        return STDOUT in self._names

    @property
    def _names(self) -> list[str]:
        names = (self.csv_file, self.markdown_file, self.html_file)
        return [name for name in names if name is not None]

    def check(self, as_json: bool = False, inputs: Sequence[Path] = ()) -> None:
        """Call before the work, so that nothing is written unless all of it can be."""
        names = self._names
        if names.count(STDOUT) + as_json > 1:
            raise click.UsageError(
                "Only one of --json, --csv, --markdown and --html can use stdout."
            )
        paths = [Path(name) for name in names if name != STDOUT]
        for path in paths:
            if str(path).startswith("--"):
                raise click.UsageError(f"Give a file name, or - for stdout, before {path}.")
            if path.exists() and any(read.exists() and path.samefile(read) for read in inputs):
                raise click.UsageError(f"{path} is an input. Export to another file.")
            check_writable(path, self.force)
        if len({path.parent.resolve() / path.name for path in paths}) < len(paths):
            raise click.UsageError("--csv, --markdown and --html need different files.")


def write_tables(tables: Sequence[ExportTable], exports: Exports) -> None:
    exports.check()
    for name, render in ((exports.csv_file, to_csv), (exports.markdown_file, to_markdown)):
        if name is not None:
            _write(name, render(tables), exports.force)


def write_page(exports: Exports, page: str) -> None:
    """Import what makes the page only if `html_file` is set: its plotting library loads slowly."""
    if exports.html_file == STDOUT:
        # It says that it is UTF-8, whatever the locale.
        sys.stdout.buffer.write(page.encode())
    elif exports.html_file is not None:
        _write(exports.html_file, page, exports.force)


def _write(name: str, text: str, force: bool) -> None:
    if name == STDOUT:
        sys.stdout.write(text)
    else:
        write_text(Path(name), text, force)
        tell(f"wrote {name}")
