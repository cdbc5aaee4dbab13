"""The options that choose a result's formats, and the one way out for a result."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from kptiprof.analysis.render.blocks import Paragraph, View
from kptiprof.analysis.render.documents.declared import Document
from kptiprof.analysis.render.formats.csv import ExportTable, to_csv
from kptiprof.analysis.render.formats.html import to_html
from kptiprof.analysis.render.formats.mail import to_mail
from kptiprof.analysis.render.formats.markdown import to_markdown
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.cli.output import force_option, json_option, print_json, tell
from kptiprof.tracer.files.output import check_writable, write_text

_Document = TypeVar("_Document", bound=Document)
_Command = TypeVar("_Command", bound=Callable[..., Any])
STDOUT = "-"


def export_options(command: _Command) -> _Command:
    """Gives the command one parameter for all of them, `exports`."""

    @wraps(command)
    def with_exports(**options: Any) -> Any:
        exports = Exports(**{each.name: options.pop(each.name) for each in fields(Exports)})
        return command(**options, exports=exports)

    decorated: Any = force_option(with_exports)
    for name, text in (
        ("html", "Write it all, with charts, as one offline page."),
        ("markdown", "Write the answer and its tables as Markdown (- for stdout)."),
        ("csv", "Write every figure as CSV (- for stdout)."),
    ):
        decorated = click.option(f"--{name}", metavar="FILE", help=text)(decorated)
    return cast(_Command, json_option(decorated))


@dataclass(frozen=True)
class Exports:
    as_json: bool
    csv: str | None
    markdown: str | None
    html: str | None
    force: bool

    @property
    def _names(self) -> list[str]:
        return [name for name in (self.csv, self.markdown, self.html) if name is not None]

    @property
    def uses_stdout(self) -> bool:
        return self.as_json or STDOUT in self._names

    def check(self, inputs: Sequence[Path] = ()) -> None:
        """Call before the work, so that nothing is written unless all of it can be."""
        names = self._names
        if names.count(STDOUT) + self.as_json > 1:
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

    def deliver(
        self,
        view: View,
        document: Callable[[], _Document],
        tables: Callable[[_Document], list[ExportTable]],
        mail: View | None = None,
    ) -> None:
        """The document is made only for the formats that need it. `mail` goes to stdout."""
        self.check()
        document = cache(document)
        self._write(self.csv, lambda: to_csv(tables(document())))
        self._write(self.markdown, lambda: to_markdown(view))
        self._write(self.html, lambda: to_html(view))
        if self.as_json:
            print_json(document())
        elif mail:
            sys.stdout.write(to_mail(mail))
        elif STDOUT not in self._names:
            print_view(view)
        elif self.csv == STDOUT:
            warnings = [b.text for b in view.lead if isinstance(b, Paragraph) and b.style == "red"]
            for note in filter(None, (*warnings, *view.notes)):
                tell(note)

    def _write(self, name: str | None, text: Callable[[], str]) -> None:
        if name == STDOUT:
            sys.stdout.buffer.write(text().encode())  # UTF-8 in any locale, as in a file
        elif name is not None:
            write_text(Path(name), text(), self.force)
            tell(f"wrote {name}")
