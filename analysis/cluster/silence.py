"""Finds the probes that never fired though they had cause to, and what must be withheld for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import pyarrow.compute as pc

from kptiprof.analysis.cluster.crosscheck import SENT_RPCS, SLACK, tallies_of
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.tracer.recording.gaps import FUNCTIONS
from kptiprof.tracer.recording.nodes import node_set

SAMPLER, ALL_FUNCTIONS, SHED = "the sampler", "every function", "what a budget shed"
# What rests on a probe.
LEDGER, RPCS, SERVERS, FUNCTION = "ledger", "rpcs", "servers", "function"
_CLIENT_FUNCTIONS = ("ll_", "mdc_", "ptl_send_rpc", "LNetPut")
# So many were due that none is no accident.
_SAMPLES_DUE = 50


@dataclass(frozen=True)
class SilentProbe:
    """It stayed at zero in a traced run, while the file system's counter rose by `counted`."""

    probe: str
    node: str
    counted: int | None  # None where the proof is another
    withholds: str


_NEVER_FIRED: WeakKeyDictionary[RunRecord, list[SilentProbe]] = WeakKeyDictionary()


def silent_probes(records: Iterable[RunRecord]) -> list[SilentProbe]:
    records = list(records)
    found = [each for record in records for each in _never_fired(record)]
    found += [each for record in records for each in _by_budget(record)]
    found.sort(key=lambda each: (-(each.counted or 0), each.probe, each.node))
    return list({(each.probe, each.node): each for each in found}.values())


def _never_fired(record: RunRecord) -> list[SilentProbe]:
    if record not in _NEVER_FIRED:
        _NEVER_FIRED[record] = [*_by_counters(record), *_by_trial(record)]
    return _NEVER_FIRED[record]


def withheld(records: Iterable[RunRecord]) -> set[str]:
    return {each.withholds for each in silent_probes(records)}


def _by_budget(record: RunRecord) -> Iterable[SilentProbe]:
    """Counts from the start of a run alone would pass for those of all of it."""
    shed = [each.node for each in record.run.captures if FUNCTIONS in each.shed]
    clients = set(record.pool.clients) if shed else set()
    for node in shed:
        yield SilentProbe(SHED, record.node_name(node), None, RPCS if node in clients else SERVERS)


def _by_counters(record: RunRecord) -> Iterable[SilentProbe]:
    for tally in tallies_of(record):
        if not tally.probed and tally.counted > SLACK * tally.nodes:
            rests = FUNCTION if tally.probe.startswith(_CLIENT_FUNCTIONS) else SERVERS
            rests = RPCS if tally.probe == SENT_RPCS else rests
            yield SilentProbe(tally.probe, _name(record, tally.node), tally.counted, rests)


def _by_trial(record: RunRecord) -> Iterable[SilentProbe]:
    """The collector tries its function probes, and the scheduler's totals vouch for samples."""
    captures = [each for each in record.pool.with_rows if each.backend == "libbpf"]
    sampled = pc.unique(record.recording.rows_of_run("samples", record.index)["node"]).to_pylist()
    clients = set(record.pool.clients)
    for capture in captures:
        is_client = capture.node in clients
        if any(point.refusal == "silent" for point in capture.points):
            yield SilentProbe(
                ALL_FUNCTIONS, _name(record, capture.node), None, RPCS if is_client else SERVERS
            )
        if is_client and capture.node not in sampled:
            times = record.recording.rows_of_run("thread_time", record.index)
            cpu_ns = pc.sum(times["cpu_ns"].filter(pc.equal(times["node"], capture.node))).as_py()
            nodes = len(record.pool.nodes_in(capture.node))
            if (cpu_ns or 0) * capture.frequency_hz > _SAMPLES_DUE * 1e9 * nodes:
                yield SilentProbe(SAMPLER, _name(record, capture.node), None, LEDGER)


def _name(record: RunRecord, node: int) -> str:
    return node_set(map(record.node_name, record.pool.nodes_in(node)))
