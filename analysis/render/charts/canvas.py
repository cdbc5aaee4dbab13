"""Sets matplotlib up for the pages, and turns its figures into inline SVG."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.text import printable, scaled_unit

# Okabe and Ito's colours. Marks of different meaning also differ in shape, dash or hatching.
BLUE, ORANGE, VERMILION, SKY, GREEN = "#0072b2", "#e69f00", "#d55e00", "#56b4e9", "#009e73"
INK, GREY, PALE = "#1b1f24", "#7d858f", "#e9ecef"
SIDE_COLOURS = (BLUE, VERMILION)
SIDES = ("base", "new")
WIDTH_INCHES = 10.0

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # text stays text, which can be searched and copied
    "svg.hashsalt": "kptiprof",
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.unicode_minus": False,
    "grid.color": PALE,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.07,
}
_GROUP_ID = re.compile(r'(?<=<g) id="[^"]*"')
# Its one rule is for `*`, which in a page would reach everything.
_STYLE_SHEET = re.compile(r"<style.*?</style>", re.DOTALL)


def chart(kind: str, caption: str, height_inches: float, draw: Callable[[Canvas], None]) -> Picture:
    text = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, so a glyph that matplotlib's font lacks does no harm.
        warnings.simplefilter("ignore", UserWarning)
        canvas = Canvas(figsize=(WIDTH_INCHES, height_inches), layout="constrained")
        draw(canvas)
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        canvas.savefig(text, format="svg", metadata=unsigned)
    drawing = _STYLE_SHEET.sub("", _GROUP_ID.sub("", text.getvalue().partition("<svg")[2]), 1)
    name = escape(printable(caption))
    return Picture(kind, f'<svg class="chart" role="img" aria-label="{name}"{drawing}', caption)


def panels(canvas: Canvas, count: int, columns: int) -> list[Axes]:
    rows = math.ceil(count / columns)
    return [canvas.add_subplot(rows, columns, at + 1) for at in range(count)]


def label(text: str, width: int = 40, lines: int = 1) -> str:
    """A user's text, short enough to leave room for the chart."""
    wrapped = textwrap.wrap(printable(text), width)
    return "\n".join(wrapped[:lines]) + "…" * (len(wrapped) > lines)


def ticks_as(text: Callable[[float], str]) -> FuncFormatter:
    return FuncFormatter(lambda value, _position: text(value))


def quantity_ticks(axis: Axis, unit: str, most: int) -> None:
    """Round in the unit that is shown, as a round number of bytes is not in MiB. Draw first."""
    low, high = axis.get_view_interval()
    name, size = scaled_unit(max(abs(low), abs(high)), unit)
    ticks = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low / size, high / size)
    ticks = [tick for tick in ticks if low <= tick * size <= high]
    texts = [label(f"{tick:,.10g} {name}", 20) for tick in ticks]
    axis.set_ticks([tick * size for tick in ticks], texts)


def rows_from_the_top(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def figures_beside(axes: Axes, texts: Sequence[str]) -> None:
    """A column to the right of the rows, where no mark can run into it."""
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(texts)), texts)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)


def bar_look(colour: str, significant: bool | None) -> dict[str, Any]:
    """Solid only for what is beyond noise."""
    if significant:
        return {"color": colour}
    return {"facecolor": "white", "edgecolor": colour, "hatch": "////" * (significant is None)}


BAR_KEY = "Hollow bars are within noise, and hatched ones have too few runs to tell."
