"""Flame graphs as figures of a page."""

from kptiprof.analysis.render import flame
from kptiprof.analysis.render.blocks import Figure
from kptiprof.analysis.render.flame.sources import compared_profiles, has_helpers
from kptiprof.analysis.results.comparison import Comparison


def single_flame(profile: flame.Profile) -> Figure | None:
    svg = flame.render_svg(profile, standalone=False)
    return Figure("flame", svg, "Width is time per unit of work.") if profile.stacks else None


def differential_flames(comparison: Comparison, phases: list[str]) -> list[Figure]:
    """For each phase that has stacks, then for the threads outside the workload."""
    matrices = comparison.matrices
    wanted = [("all", phase) for phase in dict.fromkeys(phases) if phase in matrices]
    if wanted and all(map(has_helpers, matrices[wanted[0][1]].accounts)):
        wanted.append(("helpers", wanted[0][1]))
    caption = "Colour is not a significance test; the ledger has the intervals."
    return [
        Figure("flame", flame.render_diff_svg(base, new, standalone=False), caption)
        for base, new in (compared_profiles(comparison, *each) for each in wanted)
        if base.stacks or new.stacks
    ]
