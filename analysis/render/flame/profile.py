"""What a flame graph is drawn from."""

import math
from dataclasses import dataclass, field

from kptiprof.tracer.errors import KptiprofError

Stack = tuple[str, ...]


@dataclass
class Profile:
    title: str
    subtitle: str
    unit: str  # of work, such as "op" or "run"
    stacks: dict[Stack, float]  # frames, root first -> ns per unit of work
    layers: dict[str, str] = field(default_factory=dict)  # frame name -> layer
    notes: list[str] = field(default_factory=list)
    measure: str = "ns"  # an imported profile may be in "cycles", "samples" or the like
    inverted: bool = False  # stacks are leaf first


def drawable(profile: Profile) -> dict[Stack, float]:
    if all(0 < ns < math.inf for ns in profile.stacks.values()):
        return profile.stacks  # hashing every stack again would be the slowest step
    return {stack: ns for stack, ns in profile.stacks.items() if 0 < ns < math.inf}


def count_undrawable(profile: Profile) -> int:
    return sum(not 0 <= ns < math.inf for ns in profile.stacks.values())


def check_comparable(base: Profile, new: Profile) -> None:
    if base.unit != new.unit:
        raise KptiprofError(
            f"One profile is per {base.unit} and the other per {new.unit}.",
            "Compare two recordings of the same workload.",
        )
