"""The code that two sides ran: whether it was built alike, and which functions each one met."""

from collections.abc import Sequence
from functools import cached_property

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stacks.matching import Matching, Weights, match_paths
from kptiprof.analysis.stacks.table import stacks_of

# Fewer on one side, and none on the other, is chance.
TELLING_SAMPLES = 8


class Builds:
    def __init__(self, base: Sequence[RunRecord], new: Sequence[RunRecord]) -> None:
        self._sides = base, new

    @cached_property
    def differ(self) -> bool:
        """Within one build, a function that only one side runs is a change of behaviour."""
        base, new = (
            {
                (state.kernel, state.kernel_build, state.lustre)
                for record in side
                for member in record.fleet.members
                if (state := member.likeness).kernel
            }
            for side in self._sides
        )
        return bool(base and new) and base != new

    @cached_property
    def _modules(self) -> list[dict[str, str]]:
        return [
            {
                name: module
                for recording in dict.fromkeys(record.recording for record in side)
                for name, module in stacks_of(recording).modules.items()
            }
            for side in self._sides
        ]

    @property
    def modules(self) -> dict[str, str]:
        """That of each function; empty for the core kernel."""
        return self._modules[0] | self._modules[1]

    def match(self, base: Weights, new: Weights, sample: float) -> Matching:
        """`sample` is the weight of one."""
        if not self.differ:
            return Matching()
        return match_paths((base, new), self._modules, TELLING_SAMPLES * sample)
