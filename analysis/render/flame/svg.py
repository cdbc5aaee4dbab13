"""Writes painted frames as one SVG file that needs no script to be read."""

import textwrap
from dataclasses import dataclass
from html import escape
from importlib.resources import files

from rich.cells import cell_len, set_cell_size

from kptiprof.analysis.render.flame.colours import INK, PAPER
from kptiprof.analysis.render.flame.layout import Frame
from kptiprof.analysis.text import printable

WIDTH = 1200
MARGIN = 12
PLOT_WIDTH = WIDTH - 2 * MARGIN
_ROW = 18
_LINE = 17
_CHARACTER = 7.25  # the advance of a 12px monospace font
_PADDING = 3
_COLUMNS = int(PLOT_WIDTH / _CHARACTER)
_TITLE_COLUMNS = 76  # leaves room for the search box
_FONT = "ui-monospace, 'DejaVu Sans Mono', Menlo, Consolas, monospace"


@dataclass(frozen=True)
class Look:
    fill: str
    ink: str = INK
    pseudo: bool = False
    vanished: bool = False
    bar: str = ""  # the colour of the bar that shows the change in self time


@dataclass(frozen=True)
class Painted:
    frame: Frame
    look: Look
    details: str
    suffix: str = ""  # follows the name where there is room


@dataclass
class Page:
    title: str
    subtitles: list[str]
    unit: str
    differential: bool
    legend: list[list[tuple[Look | None, str]]]  # each group starts a line
    frames: list[Painted]
    notes: list[str]
    measure: str = "ns"


def flame_asset(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


def write_svg(page: Page, standalone: bool) -> str:
    """A graph that is not standalone relies on its document for flame.css and flame.js."""
    parts = [
        f'<text x="{MARGIN}" y="26" font-size="17" font-weight="bold">'
        f"{_text(_fit(printable(page.title), _TITLE_COLUMNS))}</text>"
    ]
    y = _paragraphs(parts, page.subtitles, 30)
    y = _legend(parts, page.legend, y + 4) + _LINE
    # Above the frames, so that it is on screen with the search box however tall the graph is.
    parts.append(
        f'<text class="matched" x="{WIDTH - MARGIN}" y="{y}" text-anchor="end" font-weight="bold"/>'
    )
    y += 8
    y += _ROW * (1 + max((painted.frame.depth for painted in page.frames), default=-1))
    parts.append(
        f'<g class="frames" data-left="{MARGIN}" data-width="{PLOT_WIDTH}" '
        f'data-character="{_CHARACTER}" data-padding="{_PADDING}" data-unit="{_text(page.unit)}" '
        f'data-differential="{int(page.differential)}" data-measure="{_text(page.measure)}">'
    )
    parts += (_frame(painted, page.frames[0].frame.width, y) for painted in page.frames)
    parts.append("</g>")
    parts.append(f'<text class="details" x="{MARGIN}" y="{y + _LINE}"/>')
    height = _paragraphs(parts, page.notes, y + _LINE + 4) + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="flame" width="{WIDTH}" '
            f'height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="{_FONT}" '
            f'font-size="12" fill="{INK}">',
            f"<title>{_text(page.title)}</title>",
            f"<style><![CDATA[\n{flame_asset('flame.css')}]]></style>" * standalone,
            f'<rect class="paper" width="{WIDTH}" height="{height}" fill="{PAPER}"/>',
            *parts,
            f"<script><![CDATA[\n{flame_asset('flame.js')}]]></script>" * standalone,
            "</svg>\n",
        ]
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _fit(text: str, columns: int) -> str:
    if cell_len(text) <= columns:
        return text
    return set_cell_size(text, columns - 1) + "…" if columns >= 3 else ""


def _paragraphs(parts: list[str], paragraphs: list[str], y: int) -> int:
    for paragraph in paragraphs:
        for line in textwrap.wrap(printable(paragraph), _COLUMNS, max_lines=4, placeholder=" …"):
            y += _LINE
            parts.append(f'<text class="aside" x="{MARGIN}" y="{y}">{escape(line)}</text>')
    return y


def _legend(parts: list[str], groups: list[list[tuple[Look | None, str]]], y: int) -> int:
    for group in filter(None, groups):
        x, y = float(MARGIN), y + _ROW
        for look, caption in group:
            label = _fit(printable(caption), _COLUMNS - 6)
            swatch = 20 if look else 0
            width = swatch + cell_len(label) * _CHARACTER
            if x + width > WIDTH - MARGIN:
                x, y = MARGIN, y + _ROW
            if look:
                parts.append(_box(look, x, y - 10, 16, 12))
            if look and look.bar:
                parts.append(_bar(look, x + 6, y - 10, 10))
            parts.append(f'<text x="{x + swatch:.1f}" y="{y}">{escape(label)}</text>')
            x += width + 14
    return y


def _box(look: Look, x: float, y: int, width: float, height: int) -> str:
    outline = f' class="outlined" stroke="{INK}"' if look.pseudo or look.vanished else ""
    if look.vanished:
        outline += ' stroke-dasharray="3 2"'
    if outline and width < 4:  # or the outline would cover the colour
        outline += ' stroke-width="0.2"'
    return (
        f'<rect x="{x:.2f}" y="{y}" width="{width:.2f}" height="{height}" '
        f'fill="{look.fill}"{outline}/>'
    )


def _bar(look: Look, x: float, y: int, width: float) -> str:
    """Along the top of a box, since along the bottom it would hide the name's underscores."""
    place = f'x="{x:.2f}" y="{y}" width="{width:.2f}" height="2.5"'
    return f'<rect class="bar" {place} fill="{look.bar}"/>'


def _frame(painted: Painted, total: float, bottom: int) -> str:
    """flame.js places frames by the same rules when it zooms."""
    frame, look = painted.frame, painted.look
    x = MARGIN + frame.left / total * PLOT_WIDTH
    y = bottom - (frame.depth + 1) * _ROW
    width = frame.width / total * PLOT_WIDTH
    columns = int((width - 2 * _PADDING) / _CHARACTER)
    name, suffix = printable(frame.name), printable(painted.suffix)
    label = name + suffix
    if cell_len(label) > columns:
        label = _fit(name, columns)
    width -= min(1, width / 4)  # the gap between neighbours
    self_change = abs(frame.self_new - frame.self_base) if look.bar else 0
    bar_width = width * self_change / frame.width
    return (
        f'<g class="frame{" merged" * frame.merged}" data-name="{escape(name)}" '
        f'data-suffix="{escape(suffix)}" data-numbers="{frame.depth} {frame.left:.10g} '
        f'{frame.width:.10g} {frame.base:.10g} {frame.new:.10g} {self_change:.6g}">'
        f"<title>{escape(name)}\n{_text(painted.details)}</title>"
        + _box(look, x, y, width, _ROW - 1)
        + (_bar(look, x + width - bar_width, y, bar_width) if look.bar else "")
        + f'<text x="{x + _PADDING:.2f}" y="{y + 13}" fill="{look.ink}"'
        + ' font-weight="bold"' * look.pseudo
        + f">{escape(label)}</text></g>"
    )
