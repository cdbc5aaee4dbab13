"""The files that one profile, or a base and a new one, can be written as."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kptiprof.analysis.render.flame.folding import folded, folded_diff, folded_unit
from kptiprof.analysis.render.flame.graphs import render_diff_svg, render_svg
from kptiprof.analysis.render.flame.pprof import pprof, pprof_work
from kptiprof.analysis.render.flame.profile import Profile
from kptiprof.analysis.render.flame.speedscope import speedscope


@dataclass(frozen=True)
class Format:
    endings: tuple[str, ...]  # the usual one first
    write: Callable[[Sequence[Profile]], bytes]
    weights: Callable[[Profile], str] | None = None  # for those that show no caption of their own


def _svg(profiles: Sequence[Profile]) -> bytes:
    first, *second = profiles
    return (render_diff_svg(first, second[0]) if second else render_svg(first)).encode()


def _folded(profiles: Sequence[Profile]) -> bytes:
    return (folded_diff(*profiles) if len(profiles) > 1 else folded(*profiles)).encode()


FORMATS = {
    "svg": Format((".svg",), _svg),
    "folded": Format((".folded",), _folded, lambda each: f"{folded_unit(each)} per {each.unit}"),
    "pprof": Format(
        (".pb.gz", ".pprof"),
        lambda profiles: pprof(*reversed(profiles)),
        lambda each: f"{each.measure} per {pprof_work(each)[1]}",
    ),
    "speedscope": Format(
        (".speedscope.json", ".json"),
        lambda profiles: speedscope(*profiles),
        lambda each: f"{each.measure} per {each.unit}",
    ),
}


def format_of(file_name: str) -> str:
    return next((name for name, each in FORMATS.items() if file_name.endswith(each.endings)), "svg")
