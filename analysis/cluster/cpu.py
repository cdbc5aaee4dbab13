"""The CPU time of every followed thread on every node, by role and by layer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kptiprof.analysis.ledger.probe_cost import function_probe_ns
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.runs.spans import Span
from kptiprof.analysis.runs.sums import ByNode, Slices, Sums, grouped, run_table
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import WORKLOAD, Places
from kptiprof.analysis.stacks.samples import Location
from kptiprof.analysis.stats.welch import Floats

OTHER_KERNEL = "[other kernel]"
_THREAD = ["node", "thread"]


@dataclass
class RoleTime:
    threads: float = 0.0  # those that ran
    cpu_ns: float = 0.0
    runnable_ns: float = 0.0
    wakeups: float = 0.0


@dataclass
class CpuTime:
    """Sums over threads, without the probes' cost. A tier is "" where a thread may serve any."""

    roles: dict[tuple[str, str], RoleTime] = field(default_factory=lambda: defaultdict(RoleTime))
    layers: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))


class RunCpu:
    def __init__(self, record: RunRecord, slices: Slices, places: Places) -> None:
        self._catalog = places.catalog
        threads = run_table(record, "threads").drop_duplicates(_THREAD)
        kind_of, kinds = grouped(threads, ["node", "kind", "name"])
        roles = [(node, *places.role(kind, name)) for node, kind, name in kinds]
        numbers = {role: at for at, role in enumerate(dict.fromkeys(roles))}
        self._roles = [(node, role, tier or "") for node, role, tier in numbers]
        groups = np.append(np.array([numbers[role] for role in roles], int)[kind_of], -1)
        known = ByNode(threads, "thread")
        times, hits = (run_table(record, name) for name in ("thread_time", "function_hits"))
        times = times.assign(group=(own := groups[known.positions(times)]))
        times = times[(own >= 0) & (times["cpu_ns"].to_numpy() > 0)]
        self._times = Sums(times, "group", "cpu_ns runnable_ns wakeups", slices, distinct="thread")
        # Those of unknown threads fall in the group -1, which is never asked for.
        hits = hits.assign(
            group=groups[known.positions(hits)], probe_ns=function_probe_ns(hits, record.run)
        )
        self._hits = Sums(hits, "group", "probe_ns", slices)
        self._samples = every = record.pool.samples
        self._by_layer = every.with_stacks(places.alike[places.stacks.rows(every.stacks)])
        self._cell_groups = groups[known.positions(every.cells)]
        self._cell_slices = slices.positions(every.cells)
        self._layers = [_layer(at.place, at.stack, places) for at in self._by_layer.locations]

    def samples(self, shares: Floats) -> Iterator[tuple[str, str, Location, float]]:
        """The role, tier, location and count."""
        roles = list(self._roles)
        for group, at, count in self._samples.sums(self._cell_groups, shares[self._cell_slices]):
            yield roles[group][1], roles[group][2], self._samples.locations[at], count

    def within(self, shares: Floats) -> CpuTime:
        hits = {each.group: each.probe_ns for each in self._hits.within(shares)}
        samples: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for group, at, count in self._by_layer.sums(self._cell_groups, shares[self._cell_slices]):
            samples[group][self._layers[at]] += count
        result = CpuTime()
        for threads in self._times.within(shares):
            _, role, tier = self._roles[threads.group]
            cpu_ns, own = threads.cpu_ns, samples[threads.group]
            sampled = sum(own.values())
            layers = {layer: cpu_ns * count / sampled for layer, count in own.items() if sampled}
            probes = {name: layers.pop(name, 0.0) for name in frames.PROBES}
            hits_ns = hits.get(threads.group, 0.0)
            probes[frames.FUNCTION_PROBES] = max(probes[frames.FUNCTION_PROBES], hits_ns)
            cpu_ns = max(cpu_ns - sum(probes.values()), 0.0)
            layers = layers if sum(layers.values()) else {frames.UNKNOWN: 1.0}
            scale = cpu_ns / sum(layers.values())
            for layer, ns in layers.items():
                result.layers[layer, self._catalog.tier_of(layer) or tier] += ns * scale
            if role != WORKLOAD:
                time = result.roles[role, tier]
                time.threads += threads.thread
                time.cpu_ns += cpu_ns
                time.runnable_ns += threads.runnable_ns
                time.wakeups += threads.wakeups
        return result


def helper_stacks(span: Span, places: Places) -> dict[frames.Frames, float]:
    """CPU time outside the workload, per unit of work. The root is the threads' role."""
    slices = Slices(span.record)
    cpu = RunCpu(span.record, slices, places)
    shares, stacks = slices.shares(span), defaultdict[frames.Frames, float](float)
    roles = cpu.within(shares).roles
    by_role: dict[tuple[str, str], list[tuple[frames.Frames, float]]] = defaultdict(list)
    for role, tier, at, count in cpu.samples(shares):
        bucket, path = places.sampled(at.stack)
        if bucket not in frames.PROBES:
            path = path if at.place == "kernel" else (_layer(at.place, 0, places),)
            by_role[role, tier].append((path, count))
    for key, time in roles.items():
        sampled = sum(count for _, count in by_role[key])
        for path, count in by_role[key]:
            stacks[key[0], *path] += time.cpu_ns * count / sampled / span.work
        if not sampled:
            stacks[key[0], frames.UNKNOWN] += time.cpu_ns / span.work
    return stacks


def _layer(place: str, stack: int, places: Places) -> str:
    """A sample belongs to the innermost of its frames that has a layer."""
    if place != "kernel":
        return frames.USER_FRAME if place == "user" else frames.ENTRY_FRAME
    bucket, path = places.sampled(stack)
    if bucket in frames.PROBES:
        return bucket
    # A switch or an interrupt is no work of the layer that it happened in.
    if bucket in (frames.ENTRY_EXIT, frames.CONTEXT_SWITCH):
        return f"[{bucket}]"
    if bucket == frames.FAULTS:
        return places.innermost_layer(frames.since_interrupt(path)) or f"[{bucket}]"
    return places.innermost_layer(path) or OTHER_KERNEL
