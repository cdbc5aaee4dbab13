"""Profiles for speedscope, in its own JSON format."""

from collections import defaultdict
from itertools import count

import msgspec

from kptiprof.analysis.render.flame.profile import Profile, drawable
from kptiprof.analysis.text import printable
from kptiprof.tracer.version import VERSION


def speedscope(*profiles: Profile) -> bytes:
    """speedscope shows one profile at a time, and no text but names, so those carry the notes."""
    frames: defaultdict[str, int] = defaultdict(count().__next__)
    roles = ("base: ", "new: ") if len(profiles) == 2 else ("",) * len(profiles)
    described = []
    for role, profile in zip(roles, profiles, strict=True):
        stacks = sorted(drawable(profile).items())
        name = " ".join(
            [f"{role}{profile.title}, {profile.measure} per {profile.unit}.", *profile.notes]
        )
        described.append(
            {
                "type": "sampled",
                "name": printable(name),
                "unit": "nanoseconds" if profile.measure == "ns" else "none",
                "startValue": 0,
                "endValue": float(sum(ns for _, ns in stacks)),
                "samples": [[frames[name] for name in stack] for stack, _ in stacks],
                "weights": [float(ns) for _, ns in stacks],
            }
        )
    return msgspec.json.encode(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": f"kptiprof@{VERSION}",
            "name": printable(profiles[-1].subtitle),
            "shared": {"frames": [{"name": printable(name)} for name in frames]},
            "profiles": described,
        }
    )
