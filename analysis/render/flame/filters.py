"""Narrows a profile to some of its stacks, or turns it upside down."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from kptiprof.analysis.render.flame.profile import Profile, Stack


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """`*` and `?` are wildcards. Brackets are not, so that `[wait]` finds that frame."""
    globs = [pattern.replace("[", "[[]") for pattern in patterns]
    return cache(lambda name: any(fnmatchcase(name, glob) for glob in globs))


def _keep(profile: Profile, wanted: Callable[[Stack], bool], said: str) -> Profile:
    stacks = {stack: ns for stack, ns in profile.stacks.items() if wanted(stack)}
    return replace(profile, stacks=stacks, subtitle=f"{profile.subtitle}; {said}")


def in_syscalls(profile: Profile, patterns: Sequence[str]) -> Profile:
    """A stack's syscall is the frame after its process."""
    matches = _matcher(patterns)
    said = f"only in {' or '.join(patterns)}"
    return _keep(profile, lambda stack: any(map(matches, stack[1:2])), said)


def through_frames(profile: Profile, patterns: Sequence[str]) -> Profile:
    matches = _matcher(patterns)
    said = f"only through {' or '.join(patterns)}"
    return _keep(profile, lambda stack: any(map(matches, stack)), said)


def inverted(profile: Profile) -> Profile:
    return replace(
        profile,
        stacks={stack[::-1]: ns for stack, ns in profile.stacks.items()},
        subtitle=f"{profile.subtitle}; inverted, with callers above",
        inverted=not profile.inverted,
    )
