"""A closed queueing network, by Schweitzer's form of mean value analysis.

Each client does one operation at a time. An operation needs CPU time at some stations, and takes a
fixed delay besides.
"""

from collections.abc import Sequence
from dataclasses import dataclass

_HALVINGS = 64


@dataclass(frozen=True)
class Station:
    demand_ns: float  # for each operation
    cpus: float

    @property
    def spacing_ns(self) -> float:
        """The least time between two operations."""
        return self.demand_ns / self.cpus


def _response_ns(stations: Sequence[Station], clients: float, spacing_ns: float) -> float:
    """Several CPUs count as one fast one, followed by a delay (Seidmann's approximation)."""
    others = (clients - 1) / clients
    return sum(
        each.spacing_ns / (1 - others * each.spacing_ns / spacing_ns)
        + each.demand_ns
        - each.spacing_ns
        for each in stations
    )


def spacing_of(stations: Sequence[Station], clients: float, delay_ns: float) -> float:
    """The time between two operations of all the clients together."""
    least_ns = max(each.spacing_ns for each in stations)
    most_ns = delay_ns + sum(each.demand_ns for each in stations)

    def excess(spacing_ns: float) -> float:
        return delay_ns + _response_ns(stations, clients, spacing_ns) - clients * spacing_ns

    if excess(least_ns) <= 0:
        return least_ns
    # By bisection, since loading scipy.optimize takes longer than a whole ledger.
    low, high = least_ns, 1.01 * most_ns
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if excess(middle) > 0 else (low, middle)
    return high


def fit(stations: Sequence[Station], clients: float, spacing_ns: float) -> tuple[float, float]:
    """The delay with which the network gives that spacing, and a factor for the demands.

    The factor is below 1 where they are too large even without a delay.
    """
    if (fastest_ns := spacing_of(stations, clients, 0.0)) >= spacing_ns:
        return 0.0, spacing_ns / fastest_ns
    return clients * spacing_ns - _response_ns(stations, clients, spacing_ns), 1.0
