"""Sums the file system's statistics over a crowd's nodes: the first number of each line."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from kptiprof.tracer.recording.tables import SCHEMAS, STATISTICS

_COUNT = r"^(?P<name>\w+) +(?P<count>\d{1,18})\b"


@dataclass
class CounterSums:
    # Both by `source` and `when`.
    counts: dict[tuple[str, str], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    readings: Counter[tuple[str, str]] = field(default_factory=Counter)

    def take(self, rows: pa.Table) -> pa.Table:
        """Returns those that are no statistics, such as a node's addresses."""
        rows = rows.cast(SCHEMAS["counters"])
        is_summed = pc.match_substring_regex(rows["source"], STATISTICS)
        own = rows.filter(is_summed)
        self.readings.update(zip(own["source"].to_pylist(), own["when"].to_pylist(), strict=True))
        lines = pc.split_pattern(own["text"], "\n").combine_chunks()
        found = pc.extract_regex(lines.flatten(), _COUNT)
        counts = own.select(["source", "when"]).take(pc.list_parent_indices(lines))
        counts = counts.filter(found.is_valid())
        found = found.drop_null()
        counts = counts.append_column("name", found.field("name"))
        counts = counts.append_column("count", found.field("count").cast(pa.int64()))
        groups = counts.group_by(["source", "when", "name"], use_threads=False)
        for row in groups.aggregate([("count", "sum")]).to_pylist():
            self.counts[row["source"], row["when"]][row["name"]] += row["count_sum"]
        return rows.filter(pc.invert(is_summed))

    def add(self, other: "CounterSums") -> None:
        self.readings.update(other.readings)
        for key, counts in other.counts.items():
            self.counts[key].update(counts)

    def table(self, run: int, node: int) -> pa.Table:
        """A file that came or went on some node has only its fuller reading, and so no growth."""
        rows = [
            {
                "run": run,
                "node": node,
                "when": when,
                "source": source,
                "text": self._text(source, when),
            }
            for (source, when), count in self.readings.items()
            if count == max(self.readings[source, "before"], self.readings[source, "after"])
        ]
        return pa.Table.from_pylist(rows, SCHEMAS["counters"])

    def _text(self, source: str, when: str) -> str:
        return "".join(f"{name} {count}\n" for name, count in self.counts[source, when].items())
