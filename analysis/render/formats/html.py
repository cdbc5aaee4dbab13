"""Draws a view as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from kptiprof.analysis.render.blocks import (
    Block,
    Command,
    Content,
    Folded,
    Heading,
    Items,
    OnPage,
    Paragraph,
    Picture,
    Table,
    View,
    cell_text,
    is_empty,
)
from kptiprof.analysis.render.flame.svg import flame_asset
from kptiprof.analysis.render.shell import command_lines
from kptiprof.analysis.text import printable
from kptiprof.tracer.version import VERSION

_LONGEST_WORD = 20
_COMMAND_WIDTH = 100_000  # the browser wraps a line without changing what is copied


def to_html(view: View) -> str:
    """The caveats come straight after the answer, so that no reader gets one without the other."""
    chapters = {"Caveats": [Items("", list(dict.fromkeys(view.notes)))], **view.chapters}
    drawn = [(title, body) for title, blocks in chapters.items() if (body := _blocks(blocks))]
    links = "".join(f'<a href="#part-{at}">{_text(each[0])}</a>' for at, each in enumerate(drawn))
    style = flame_asset("flame.css") + (files(__package__) / "page.css").read_text("utf-8")
    script, title = flame_asset("flame.js"), _text(view.title)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>",
            f"<nav>{links}</nav>\n<main>\n<h1>{title}</h1>",
            f"<header>\n{_blocks(view.lead)}\n</header>",
            *(f'<h2 id="part-{at}">{_text(t)}</h2>\n{body}' for at, (t, body) in enumerate(drawn)),
            f"<footer>Made by kptiprof {VERSION}.</footer>\n</main>",
            f"<script>{script}</script>\n</body>\n</html>\n",
        ]
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _classes(*names: str) -> str:
    return f' class="{" ".join(filter(None, names))}"' if any(names) else ""


def _blocks(blocks: Iterable[Block | None]) -> str:
    return "\n".join(filter(None, (_block(each) for each in blocks if each and not is_empty(each))))


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h3>{_text(text)}</h3>"
        case Paragraph(text, style, indent):
            return f"<p{_classes(style, 'inset' * (indent > 2))}>{_text(text)}</p>"
        case Command(steps, indent):
            lines = "\n".join(map(_text, command_lines(steps, _COMMAND_WIDTH, indent)))
            return f"<pre>{lines}</pre>"
        case Items(title, items):
            listed = "".join(f"<li>{_text(item)}</li>" for item in items)
            return f"<h3>{_text(title)}</h3>" * bool(title) + f"<ul>{listed}</ul>"
        case Picture(kind, svg, caption):
            under = f"<figcaption>{_text(caption)}</figcaption>"
            return f'<figure data-kind="{kind}">{svg}{under}</figure>'
        case Table():
            return _table(block)
        case Folded(summary, blocks):
            return f"<details><summary>{_text(summary)}</summary>\n{_blocks(blocks)}</details>"
        case OnPage(make):
            return _blocks(make())
    return ""


def _word(text: str) -> str:
    """A long path must not squeeze run-queue onto two lines."""
    return "word" if "-" in text and " " not in text and len(text) <= _LONGEST_WORD else ""


def _table(table: Table) -> str:
    def cells(tag: str, row: Sequence[Content]) -> str:
        return "".join(
            f"<{tag}{_classes('number' * right, 'inset' * text.startswith('  '), _word(text))}>"
            f"{_text(text)}</{tag}>"
            for text, right in zip(map(cell_text, row), table.to_the_right, strict=True)
        )

    rows = "\n".join(f"<tr{_classes(style)}>{cells('td', row)}</tr>" for row, style in table.rows)
    head = f"<thead><tr>{cells('th', table.titles)}</tr></thead>"
    return f'<div class="table"><table>{head}<tbody>\n{rows}</tbody></table></div>'
