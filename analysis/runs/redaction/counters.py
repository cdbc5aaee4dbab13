"""Redacts the file systems' own counters, which the probes' counts are checked against."""

import re

import pyarrow as pa

from kptiprof.analysis.runs.redaction.aliases import Aliases

_TARGET = re.compile(r"(?<=/lustre/)(llite|mdc|mdt|osc|obdfilter)/([^/]+)")
_COUNT = re.compile(r"^[a-z_0-9]+ +\d+\b|^disable$", re.MULTILINE)
_NID = re.compile(r"^\S+@\w+(?=\s)", re.MULTILINE)


def redact_counters(table: pa.Table, aliases: Aliases) -> pa.Table:
    rows = table.to_pylist()
    for row in rows:
        source, text = row["source"], row["text"]
        lines = [*_COUNT.findall(text), *map(aliases.nid, _NID.findall(text))]
        row["text"] = "".join(f"{line}\n" for line in lines)
        row["source"] = _TARGET.sub(lambda at: f"{at[1]}/{aliases.tag('target', at[2])}", source)
    return pa.Table.from_pylist(rows, table.schema)
