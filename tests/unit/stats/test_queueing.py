import heapq

import numpy as np
import pytest

from kptiprof.analysis.stats.queueing import Station, fit, spacing_of

DELAY_NS = 400.0


def simulated_spacing(clients, demand_ns):
    """Event by event: one server of one CPU, and clients that pause between their requests."""
    chance = np.random.default_rng(0)
    services, pauses = chance.exponential(demand_ns, 40_000), chance.exponential(DELAY_NS, 40_000)
    arrivals, free_ns = [0.0] * clients, 0.0
    for service_ns, pause_ns in zip(services, pauses, strict=True):
        free_ns = max(free_ns, heapq.heappop(arrivals)) + service_ns
        heapq.heappush(arrivals, free_ns + pause_ns)
    return free_ns / len(services)


@pytest.mark.parametrize("clients", [1, 2, 4, 8, 32])
def test_the_loss_from_a_slower_server_is_that_of_a_simulated_queue(clients):
    base_ns, new_ns = (simulated_spacing(clients, ns) for ns in (100, 105))
    delay_ns, factor = fit([Station(100, 1)], clients, base_ns)
    predicted_ns = spacing_of([Station(105 * factor, 1)], clients, delay_ns)
    assert predicted_ns - base_ns == pytest.approx(new_ns - base_ns, rel=0.25)


def test_an_idle_server_costs_little_and_a_saturated_one_its_whole_slowdown():
    def loss(clients):
        base_ns, new_ns = (
            spacing_of([Station(ns, 4)], clients, 100 * DELAY_NS) for ns in (100, 105)
        )
        return new_ns / base_ns - 1

    assert loss(2) < 0.001
    assert loss(10_000) == pytest.approx(0.05, rel=0.01)
