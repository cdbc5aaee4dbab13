"""Maps a node's monotonic clock on to the controller's, from round trips before and after a run.

The node read its clock at some moment between a request and its reply. That bounds the offset
whatever the network's delays are, and neither wall clock matters.
"""

from dataclasses import dataclass

from msgspec import Struct


class Alignment(Struct, frozen=True):
    origin_ns: int  # the node's clock as the run started
    rate: float = 1.0  # the controller's nanoseconds in one of the node's
    error_ns: int = 0

    def since_start(self, node_ns: int) -> int:
        return round((node_ns - self.origin_ns) * self.rate)


@dataclass(frozen=True)
class Offset:
    """At `at_ns` on the controller, the node's clock was from `least_ns` to `most_ns` ahead."""

    at_ns: int
    least_ns: int
    most_ns: int

    @classmethod
    def of_round_trip(cls, sent_ns: int, node_ns: int, received_ns: int) -> "Offset":
        return cls(received_ns, node_ns - received_ns, node_ns - sent_ns)

    @property
    def middle_ns(self) -> int:
        return (self.least_ns + self.most_ns) // 2

    @property
    def error_ns(self) -> int:
        return (self.most_ns - self.least_ns + 1) // 2

    def narrowed(self, other: "Offset") -> "Offset":
        least_ns, most_ns = max(self.least_ns, other.least_ns), min(self.most_ns, other.most_ns)
        return Offset(other.at_ns, least_ns, most_ns) if least_ns <= most_ns else other


# Two quartz clocks differ by less, even while NTP slews one of them.
MOST_DRIFT = 600e-6


def align(before: Offset, after: Offset | None, start_ns: int, end_ns: int) -> Alignment:
    """`after` is None for a node that was lost. The error supposes that any drift was steady."""
    if after is None:
        unseen_ns = round(MOST_DRIFT * (end_ns - before.at_ns))
        return Alignment(start_ns + before.middle_ns, 1.0, before.error_ns + unseen_ns)
    drift = (after.middle_ns - before.middle_ns) / max(after.at_ns - before.at_ns, 1)
    if abs(drift) > MOST_DRIFT or abs(after.middle_ns - before.middle_ns) <= (
        before.error_ns + after.error_ns
    ):
        # No drift can be told from noise, or the clock jumped, as in a guest that was paused.
        least_ns, most_ns = min(before.least_ns, after.least_ns), max(before.most_ns, after.most_ns)
        either = Offset(start_ns, least_ns, most_ns)
        return Alignment(start_ns + either.middle_ns, 1.0, either.error_ns)
    offset_ns = before.middle_ns + round(drift * (start_ns - before.at_ns))
    return Alignment(start_ns + offset_ns, 1 / (1 + drift), max(before.error_ns, after.error_ns))
