"""Labels the figures whose clock was not hardware's."""

from typing import Protocol

_EMULATED = "Recorded under software emulation: these timings are the emulator's, not hardware's."
_COUNTED = (
    "Recorded under emulation on the instruction clock: these figures are instruction counts, at a "
    "nanosecond each, and not hardware's timings."
)


class Clocked(Protocol):
    @property
    def emulated(self) -> bool: ...

    @property
    def counts_instructions(self) -> bool: ...


def clock_notes(*sources: Clocked) -> list[str]:
    if any(each.counts_instructions for each in sources):
        return [_COUNTED]
    return [_EMULATED] * any(each.emulated for each in sources)


def clock_remark(source: Clocked) -> str:
    """For the end of a verdict."""
    if source.counts_instructions:
        return "These are instruction counts, not timings."
    return "These are an emulator's timings." * source.emulated
