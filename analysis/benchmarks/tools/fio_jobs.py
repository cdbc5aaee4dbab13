"""fio's job records, whatever format they came in, and the figures of each group of jobs."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import isclose

from kptiprof.analysis.benchmarks.base import duration
from kptiprof.analysis.benchmarks.model import Metric, Phase
from kptiprof.analysis.benchmarks.values import KIB, total

ALL_CLIENTS = "All clients"
_MAX_JOBS_LISTED = 64


@dataclass
class Flow:
    """One job's I/O in one direction."""

    rate: float
    iops: float
    bytes: float
    seconds: float
    operations: float | None = None
    latency_s: float | None = None

    @property
    def count(self) -> float | None:
        if self.operations:
            return self.operations
        # Where fio prints no count it also cuts IOPS to a whole number.
        return round(self.iops * self.seconds) if self.iops >= 100 else None


@dataclass
class Job:
    name: str
    group: int
    error: int
    end: int
    members: int = 1  # under group_reporting, one record stands for them all
    flows: dict[str, Flow] = field(default_factory=dict)

    @property
    def identity(self) -> tuple[str, int]:
        return self.name, self.group

    @property
    def directions(self) -> dict[str, Flow]:
        """`mixed` repeats the others when fio is asked for both kinds of report."""
        return {way: flow for way, flow in self.flows.items() if way != "mixed"} or self.flows


def _together(flows: list[Flow]) -> Flow:
    """As fio adds up a group: all the bytes, over the longest job's time."""
    if len(flows) == 1:
        return flows[0]
    seconds = max(flow.seconds for flow in flows)
    weights = [flow.seconds / seconds if seconds else 1.0 for flow in flows]
    iops = sum(flow.iops * weight for flow, weight in zip(flows, weights, strict=True))
    waited = total(
        flow.latency_s and flow.latency_s * flow.iops * weight
        for flow, weight in zip(flows, weights, strict=True)
    )
    return Flow(
        sum(flow.rate * weight for flow, weight in zip(flows, weights, strict=True)),
        iops,
        sum(flow.bytes for flow in flows),
        seconds,
        total(flow.count for flow in flows) or 0.0,
        waited / iops if waited and iops else None,
    )


def unmatched_total(jobs: list[Job], group_rates: dict[tuple[int, str], float]) -> str | None:
    """A direction in which fio's own total is not that of the jobs, beyond their rounding."""
    flows: dict[tuple[int, str], list[Flow]] = {}
    for job in jobs:
        for way, flow in job.directions.items():
            flows.setdefault((job.group, way), []).append(flow)
    for key in filter(flows.__contains__, group_rates):
        if not isclose(
            _together(flows[key]).rate,
            group_rates[key],
            rel_tol=0.03,
            abs_tol=KIB * len(flows[key]),
        ):
            return key[1]
    return None


def _rates(name: str, flow: Flow, phase: str, headline: bool) -> list[Metric]:
    rate = Metric(name, flow.rate, "B/s", True, phase, flow.count, "op", flow.seconds, headline)
    return [rate, replace(rate, name=f"{name} iops", value=flow.iops, unit="ops/s")]


def figures(
    jobs: list[Job], group_rates: dict[tuple[int, str], float]
) -> tuple[list[Metric], list[Phase]]:
    """`group_rates` holds fio's own totals by group and direction, where it printed them."""
    groups: dict[int, list[Job]] = {}
    for job in jobs:
        if job.flows and job.name != ALL_CLIENTS:
            groups.setdefault(job.group, []).append(job)
    # The total over clients mixes all groups, so it serves only when there is one.
    overall = [job for job in jobs if job.flows and job.name == ALL_CLIENTS][-1:]
    uses = Counter(members[0].name for members in groups.values())
    metrics: list[Metric] = []
    details: list[Metric] = []
    phases = []
    place = {id(job): position for position, job in enumerate(jobs, 1)}
    for group, members in sorted(groups.items()):
        first = members[0].name
        phase = first if uses[first] == 1 else f"{first} (group {group})"
        counted = overall if overall and len(groups) == 1 else members
        flows = []
        for way in dict.fromkeys(way for job in counted for way in job.directions):
            flow = _together([job.flows[way] for job in counted if way in job.directions])
            flows.append(flow := replace(flow, rate=group_rates.get((group, way), flow.rate)))
            name = way if len(groups) == 1 else f"{phase} {way}"
            rate, iops = _rates(name, flow, phase, headline=True)
            metrics += [rate, replace(iops, headline=len(groups) == 1)]
            if flow.latency_s:
                metrics.append(duration(f"{name} latency", flow.latency_s, phase=phase))
        for job in members if 1 < len(members) <= _MAX_JOBS_LISTED else []:
            for way, flow in job.directions.items():
                details += _rates(f"job {place[id(job)]} {way}", flow, phase, headline=False)
        count, size = total(flow.count for flow in flows), sum(flow.bytes for flow in flows)
        seconds = max(flow.seconds for flow in flows)
        phases.append(Phase(phase, 0, count, size, seconds, counted[-1].end))
    return metrics + details, phases
