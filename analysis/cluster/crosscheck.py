"""Checks the probes' counts against the file system's own counters."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from kptiprof.analysis.cluster.names import LUSTRE_HANDLER
from kptiprof.analysis.runs.counters import Growth, Source, growth_by_node
from kptiprof.analysis.runs.sides import RunRecord

SENT_RPCS, SERVED_RPCS = "the RPCs sent", "the RPCs served"
_LLITE, _MDC, _MDT = ("llite/*/stats",), ("mdc/*/stats",), ("mdt/*/md_stats",)
_MDS, _OST_IO = ("mds/MDS/*/stats",), ("ost/OSS/ost_io/stats",)
_BULK = (*_OST_IO, "mds/MDS/mdt_io/stats")  # the second for Data-on-MDT
_REQUESTS = Source(("mds/*/stats", "ost/*/stats", "mgs/*/stats"), "req_waittime")
# A function, and the counter that counts its calls.
_EQUAL = {
    "ll_file_read_iter": Source(_LLITE, "read"),
    "ll_file_write_iter": Source(_LLITE, "write"),
    "ll_file_open": Source(_LLITE, "open"),
    "ll_file_release": Source(_LLITE, "close"),
    "ll_getattr": Source(_LLITE, "getattr"),
    "ll_mkdir": Source(_LLITE, "mkdir"),
    "ll_rmdir": Source(_LLITE, "rmdir"),
    "ll_unlink": Source(_LLITE, "unlink"),
    "ll_rename": Source(_LLITE, "rename"),
    "mdc_enqueue_base": Source(_MDC, "ldlm_ibits_enqueue"),
    "mdc_close": Source(_MDC, "mds_close"),
    # In 2.15, md_stats leaves out the opens that go by FID.
    "mdt_reint_open": Source(_MDS, "mds_reint_open"),
    "mdt_close": Source(_MDT, "close"),
    "mdt_reint_create": Source(_MDS, "mds_reint_create"),
    "tgt_brw_read": Source(_BULK, "ost_read"),
    "tgt_brw_write": Source(_BULK, "ost_write"),
    LUSTRE_HANDLER: _REQUESTS,
    "nfsd_dispatch": Source(("rpc/nfsd",), "rpc"),
}
# These counters differ from the calls in number, but cannot move without any.
_WITNESSED = {
    "ll_fsync": Source(_LLITE, "fsync"),
    "ptl_send_rpc": Source(_MDC, "req_waittime"),
    "LNetPut": Source(_MDC, "req_waittime"),
    "mdt_reint_unlink": Source(_MDS, "mds_reint_unlink"),
    "ofd_commitrw": Source(_OST_IO, "ost_write"),
    **dict.fromkeys(("osd_bufs_get", "osd_read_prep"), Source(_BULK, "ost_read")),
    **dict.fromkeys(
        ("osd_write_prep", "osd_write_commit", "osd_trans_start", "osd_trans_stop"),
        Source(_BULK, "ost_write"),
    ),
    SENT_RPCS: Source(_MDC, "req_waittime"),
    SERVED_RPCS: _REQUESTS,
}
_SOURCES = _EQUAL | _WITNESSED
_RISING = {source.name for source in _SOURCES.values()}
# The counters are not read at the very moment that the probes start and stop.
SLACK, _SLACK_SHARE = 4, 0.01


@dataclass(frozen=True)
class CounterCheck:
    """Totals over the traced runs."""

    function: str
    counter: str
    probed: int
    counted: int
    agrees: bool


@dataclass(frozen=True)
class Tally:
    """What one probe and its counter saw on one node in one run."""

    probe: str
    node: int
    probed: int
    counted: int
    nodes: int = 1  # that were summed into this one


_GROWTH: WeakKeyDictionary[RunRecord, dict[int, Growth]] = WeakKeyDictionary()
_TALLIES: WeakKeyDictionary[RunRecord, list[Tally]] = WeakKeyDictionary()


def _growth(record: RunRecord) -> dict[int, Growth]:
    if record not in _GROWTH:
        _GROWTH[record] = growth_by_node(record, _RISING)
    return _GROWTH[record]


def tallies_of(record: RunRecord) -> list[Tally]:
    if record not in _TALLIES:
        _TALLIES[record] = list(_tallies(record))
    return _TALLIES[record]


def _tallies(record: RunRecord) -> Iterator[Tally]:
    growth = _growth(record)
    if not growth:
        return
    hits = _sums(record, "functions", "function", "entries")
    ends = {"client": SENT_RPCS, "server": SERVED_RPCS}
    hits |= {(at, ends.get(end, "")): n for (at, end), n in _sums(record, "rpcs", "side").items()}
    for capture in record.pool.with_rows:
        nodes = len(record.pool.nodes_in(capture.node))
        attached = {point.function for point in capture.points if point.mechanism}
        if attached and "rpc-kprobes" not in capture.fallbacks:
            attached |= {SENT_RPCS, SERVED_RPCS}
            # The hook that times RPCs sees every request that reaches the handler.
            if LUSTRE_HANDLER not in attached and (served := hits.get((capture.node, SERVED_RPCS))):
                attached.add(LUSTRE_HANDLER)
                hits[capture.node, LUSTRE_HANDLER] = served
        for probe in _SOURCES.keys() & attached if capture.node in growth else ():
            if (counted := growth[capture.node].of(_SOURCES[probe])) is not None:
                yield Tally(probe, capture.node, hits.get((capture.node, probe), 0), counted, nodes)


def _sums(record: RunRecord, table: str, key: str, of: str = "count") -> dict[tuple[int, str], int]:
    rows = record.recording.rows_of_run(table, record.index)
    sums = rows.group_by(["node", key]).aggregate([(of, "sum")]).to_pylist()
    return {(row["node"], row[key]): row[f"{of}_sum"] for row in sums}


def counted_calls(records: Iterable[RunRecord]) -> Counter[str]:
    """By function, over all the runs and nodes, as the file system counted them."""
    counts: Counter[str] = Counter()
    for record in records:
        for growth in _growth(record).values():
            counts.update({name: growth.of(source) or 0 for name, source in _EQUAL.items()})
    return counts


def check_counters(records: Iterable[RunRecord]) -> list[CounterCheck]:
    probed: Counter[str] = Counter()
    counted: Counter[str] = Counter()
    slack: Counter[str] = Counter()
    for tally in (tally for record in records for tally in tallies_of(record)):
        probed[tally.probe] += tally.probed
        counted[tally.probe] += tally.counted
        slack[tally.probe] += SLACK * tally.nodes
    return [
        CounterCheck(
            function,
            str(source),
            probed[function],
            counted[function],
            abs(probed[function] - counted[function])
            <= slack[function] + _SLACK_SHARE * counted[function],
        )
        for function, source in _EQUAL.items()
        if probed[function] or counted[function]
    ]
