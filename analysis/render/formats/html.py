"""Writes blocks as one HTML file."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from kptiprof.analysis.render.blocks import Block, Figure, Grid, Heading, Items, Paragraph, chapter
from kptiprof.analysis.render.flame.svg import flame_asset
from kptiprof.analysis.text import printable
from kptiprof.tracer.version import VERSION

_STYLES = ("bold", "dim", "red", "green", "yellow")
_LONGEST_WORD = 20


def write_document(
    title: str, lead: Sequence[Block], notes: Iterable[str], body: Sequence[Block]
) -> str:
    """The caveats come straight after the answer, so that no reader gets one without the other."""
    caveats = list(dict.fromkeys(map(printable, notes)))
    blocks = [*chapter("Caveats", Items("", caveats) if caveats else None), *body]
    links = "".join(
        f'<a href="#part-{at}">{_text(block.text)}</a>'
        for at, block in enumerate(blocks)
        if isinstance(block, Heading) and block.level == 2
    )
    style = flame_asset("flame.css") + (files(__package__) / "page.css").read_text("utf-8")
    script = flame_asset("flame.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{_text(title)}</title>\n<style>\n{style}</style>\n</head>\n<body>",
            f"<nav>{links}</nav>\n<main>\n<h1>{_text(title)}</h1>\n<header>",
            *(_block(block, "") for block in lead),
            "</header>",
            *(_block(block, f"part-{at}") for at, block in enumerate(blocks)),
            f"<footer>Made by kptiprof {VERSION}.</footer>\n</main>",
            f"<script>{script}</script>\n</body>\n</html>\n",
        ]
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _classes(*names: str) -> str:
    return f' class="{" ".join(filter(None, names))}"' if any(names) else ""


def _known(style: str) -> str:
    return " ".join(word for word in style.split() if word in _STYLES)


def _block(block: Block, anchor: str) -> str:
    match block:
        case Heading(text, level):
            return f'<h{level} id="{anchor}">{_text(text)}</h{level}>'
        case Paragraph(text, style, indent):
            return f"<p{_classes(_known(style), 'inset' * (indent > 2))}>{_text(text)}</p>"
        case Items(title, items):
            listed = "".join(f"<li>{_text(item)}</li>" for item in items)
            return f"<h3>{_text(title)}</h3>" * bool(title) + f"<ul>{listed}</ul>"
        case Figure(kind, svg, caption):
            under = f"<figcaption>{_text(caption)}</figcaption>"
            return f'<figure data-kind="{kind}">{svg}{under}</figure>'
        case Grid():
            return _table(block)


def _word(text: str) -> str:
    """A long path must not squeeze run-queue onto two lines."""
    return "word" if "-" in text and " " not in text and len(text) <= _LONGEST_WORD else ""


def _table(grid: Grid) -> str:
    def cells(tag: str, texts: list[str]) -> str:
        return "".join(
            f"<{tag}{_classes('number' * right, 'inset' * text.startswith('  '), _word(text))}>"
            f"{_text(text)}</{tag}>"
            for text, right in zip(texts, grid.to_the_right, strict=True)
        )

    rows = "\n".join(
        f"<tr{_classes(_known(style))}>{cells('td', row)}</tr>"
        for row, style in zip(grid.rows, grid.styles, strict=True)
    )
    head = f"<thead><tr>{cells('th', grid.titles)}</tr></thead>"
    return f'<div class="table"><table>{head}<tbody>\n{rows}</tbody></table></div>'
