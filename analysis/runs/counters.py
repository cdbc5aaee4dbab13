"""Reads what the file system's own counters say of a run."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc

from kptiprof.analysis.runs.sides import RunRecord

_COUNTER = re.compile(r"^(\w+) +(\d{1,18})\b", re.MULTILINE)
_NID = re.compile(r"^(\S+@\w+)\s", re.MULTILINE)
# Lustre 2.12 has only the second of each pair, whose number of samples is that of the calls.
_OLDER_NAMES = {"read": "read_bytes", "write": "write_bytes"}
_NETWORKS: WeakKeyDictionary[RunRecord, set[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Source:
    """One counter, summed over the files that match."""

    files: tuple[str, ...]
    name: str

    def __str__(self) -> str:
        return f"{'+'.join(self.files)} {self.name}"


class Growth:
    """How one node's counters moved during a run."""

    def __init__(self, readings: list[dict[str, Any]], rising: Collection[str]) -> None:
        """The counters named in `rising` fall only when their file is cleared."""
        read: dict[str, dict[str, Counter[str]]] = {}
        for row in readings:
            read.setdefault(row["source"], {})[row["when"]] = _counts(row["text"])
        self._files: dict[str, Counter[str] | None] = dict.fromkeys(read)
        for path, texts in read.items():
            before, after = texts.get("before"), texts.get("after")
            if before is None or after is None or before["start_time"] != after["start_time"]:
                continue
            if not any(after[name] < before[name] for name in rising):
                self._files[path] = after - before

    def of(self, source: Source) -> int | None:
        """None where there is no such file, or one came, went or was cleared during the run."""
        files = [
            counts
            for path, counts in self._files.items()
            if any(fnmatchcase(path, f"*/{pattern}") for pattern in source.files)
        ]
        if not files or None in files:
            return None
        return sum(counts[source.name] for counts in files if counts)


def _counts(text: str) -> Counter[str]:
    counts = Counter({name: int(count) for name, count in _COUNTER.findall(text)})
    if not counts.keys() & _OLDER_NAMES.keys():
        counts.update({name: counts[older] for name, older in _OLDER_NAMES.items()})
    return counts


def _readings(record: RunRecord, suffix: str) -> list[tuple[int, str]]:
    """The node and the text of each."""
    rows = record.recording.rows_of_run("counters", record.index)
    rows = rows.filter(pc.ends_with(rows["source"].cast("string"), suffix))
    texts = rows["text"].cast("string").to_pylist()
    return list(zip(rows["node"].to_pylist(), texts, strict=True))


def growth_by_node(record: RunRecord, rising: Collection[str]) -> dict[int, Growth]:
    """The first node of a crowd has that of them all."""
    rows = record.recording.rows_of_run("counters", record.index)
    summed = [node for first, own in record.pool.crowds.items() for node in own if node != first]
    readings: dict[int, list[dict[str, Any]]] = {}
    for row in rows.filter(~np.isin(rows["node"].to_numpy(), summed)).to_pylist():
        readings.setdefault(row["node"], []).append(row)
    return {node: Growth(rows, rising) for node, rows in readings.items()}


def local_nids(record: RunRecord) -> set[str]:
    """Those of the nodes that ran the workload; empty if they could not be read."""
    clients = set(record.pool.clients)
    texts = (text for node, text in _readings(record, "/nis") if node in clients)
    return {nid for text in texts for nid in _NID.findall(text)}


def networks(record: RunRecord) -> set[str]:
    """The kinds of LNet network that its nodes are on, such as tcp and o2ib. Shared."""
    if record not in _NETWORKS:
        nids = (nid for _, text in _readings(record, "/nis") for nid in _NID.findall(text))
        _NETWORKS[record] = {nid.rpartition("@")[2].rstrip("0123456789") for nid in nids} - {"lo"}
    return _NETWORKS[record]


def job_ids_are_off(record: RunRecord) -> bool:
    clients = set(record.pool.clients)
    texts = (text for node, text in _readings(record, "/jobid_var") if node in clients)
    return any(text.strip() == "disable" for text in texts)
