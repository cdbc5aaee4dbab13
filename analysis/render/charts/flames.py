"""Flame graphs as figures of a page."""

from kptiprof.analysis.ledger.profiles import Weights
from kptiprof.analysis.render import flame
from kptiprof.analysis.render.blocks import Picture
from kptiprof.analysis.render.flame.sources import (
    Reach,
    compared_profiles,
    has_helpers,
    imported_profile,
    single_profile,
)
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.overview import Overview


def _figure(*profiles: flame.Profile) -> Picture:
    if len(profiles) == 1:
        svg = flame.render_svg(profiles[0], standalone=False)
        return Picture("flame", svg, "Width is time per unit of work.")
    svg = flame.render_diff_svg(profiles[0], profiles[1], standalone=False)
    return Picture(
        "flame", svg, "Colour is not a significance test; the tables have the intervals."
    )


def imported_flame(*sides: Weights) -> Picture:
    return _figure(*map(imported_profile, sides))


def single_flames(overview: Overview, phase: str) -> list[Picture]:
    kinds = ["all"] * bool(overview.accounts)
    kinds += ["helpers"] * bool(overview.processes and has_helpers(overview.accounts))
    profiles = (single_profile(overview.side, kind, phase) for kind in kinds)
    return [_figure(profile) for profile in profiles if profile.stacks]


def differential_flames(comparison: Comparison, phases: list[str]) -> list[Picture]:
    """For each of these phases that has stacks, then for the threads outside the workload."""
    matrices = {p.name: p.matrix for p in comparison.phases if p.matrix and p.name in phases}
    wanted = [("all", phase) for phase in matrices]
    if wanted and has_helpers(matrices[wanted[0][1]].everyone):
        wanted.append(("helpers", wanted[0][1]))
    served = {
        each.name
        for each in comparison.phases
        if each.name in matrices and each.servers and all(each.working_threads or (0,))
    }
    pairs = (
        compared_profiles(comparison, time, phase, reach=Reach(time == "all" and phase in served))
        for time, phase in wanted
    )
    return [_figure(base, new) for base, new in pairs if base.stacks or new.stacks]
