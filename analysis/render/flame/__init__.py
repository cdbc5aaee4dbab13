"""Flame graphs of time per unit of work, as SVG or for other tools. See docs/flame-graphs.md."""

from kptiprof.analysis.render.flame.folding import folded, folded_diff, folded_unit
from kptiprof.analysis.render.flame.graphs import render_diff_svg, render_svg
from kptiprof.analysis.render.flame.profile import Profile, Stack

__all__ = [
    "Profile",
    "Stack",
    "folded",
    "folded_diff",
    "folded_unit",
    "render_diff_svg",
    "render_svg",
]
