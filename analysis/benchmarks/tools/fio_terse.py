"""fio's terse output, versions 2 to 5: one line for each job."""

import re
from dataclasses import dataclass

from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.tools.fio_jobs import Flow, Job
from kptiprof.analysis.benchmarks.values import KIB, number

RECORD = re.compile(r"(?:[345];fio-([^;]{1,40})|2);[^;]{0,200};\d{1,9};\d{1,9};(?:\d+;){4}")
# A record, or what is left of one that was cut, broken into or glued to a message.
START = re.compile(rf"{RECORD.pattern}|[^;]{{0,200}}+(?<=[345]);fio-\d")
# In per cent of a group's bandwidth. Shares are sampled, so they add up only roughly.
_WHOLE_GROUP, _TWO_GROUPS = 90, 150
# The fields of one direction, and the places of three of them.
_WIDTHS = {"2": 41, "3": 41, "4": 41, "5": 47}
_PERCENTILE, _LATENCY, _SHARE = 12, 34, 38
# CPU use (5), queue depths (7) and latency bands (22) follow the last direction.
_TRAILING_FIELDS = 34


@dataclass
class TerseRecord:
    job: Job
    # Per cent of the group's bandwidth, as sampled; 0 for a job too short to sample.
    share: float
    disk_counters: list[str]


def parse_record(line: Line) -> TerseRecord | None:
    if not RECORD.match(line.text):
        return None
    fields = line.text.split(";")
    start, width = 4 if fields[0] == "2" else 5, _WIDTHS[fields[0]]
    names = ["read", "write", *([] if fields[0] == "3" else ["trim"]), "mixed"]
    present = sum("%=" in field for field in fields[start + _PERCENTILE :: width])
    ways = names[:present] if present > 1 else ["mixed"]  # alone, under unified_rw_reporting=1
    end = start + width * len(ways) + _TRAILING_FIELDS
    if len(fields) < end:
        return None
    job = Job(fields[start - 3], int(fields[start - 2]), int(fields[start - 1]), line.end)
    share = 0.0
    for index, way in enumerate(ways):
        part = fields[start + index * width :][:width]
        size, rate, iops, ms = (number(text) for text in part[:4])
        if size is None or rate is None or iops is None or ms is None or "%" not in part[_SHARE]:
            return None
        if size:
            latency = (number(part[_LATENCY]) or 0) / 1e6
            job.flows[way] = Flow(rate * KIB, iops, size * KIB, ms / 1e3, None, latency or None)
            share = max(share, number(part[_SHARE].rstrip("%")) or 0)
    return TerseRecord(job, share, fields[end : end + 3])


def same_run(last: TerseRecord | None, record: TerseRecord | None, shares: float | None) -> bool:
    """Terse output does not mark where a run ends, but its records give it away.

    `shares` is the sum over the earlier records of the same group. None stands for what a damaged
    record hides. In doubt it is the same run, so that no part of one passes for the whole.
    """
    if record is None:
        return shares is None or shares < _WHOLE_GROUP
    if last and (record.job.group < last.job.group or record.disk_counters != last.disk_counters):
        return False
    if shares is None:
        return record.share < _WHOLE_GROUP or bool(record.job.group)
    return shares < _WHOLE_GROUP or shares + record.share < _TWO_GROUPS


def is_later_report(earlier: list[Job], later: list[Job], least_growth: float) -> bool:
    """Whether the same jobs have run at least this many times as long, and done no less."""
    if [job.identity for job in earlier] != [job.identity for job in later]:
        return False
    pairs = [
        (flow, now.flows.get(way))
        for was, now in zip(earlier, later, strict=True)
        for way, flow in was.flows.items()
    ]
    return all(
        now and now.bytes >= was.bytes and now.seconds >= was.seconds for was, now in pairs
    ) and any(now and now.seconds > least_growth * was.seconds for was, now in pairs)


def may_be_several_runs(records: list[TerseRecord]) -> bool:
    groups = [record.job.group for record in records]
    disk_was_used = any(number(counter) for counter in records[0].disk_counters)
    return len(set(groups)) < len(groups) and not disk_was_used and not records[0].share
