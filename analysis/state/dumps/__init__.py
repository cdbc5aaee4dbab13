"""Reads what people paste about a host into a snapshot. See docs/state.md.

Each layout becomes pairs of a key and a value, and `facts` alone decides what those mean.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from kptiprof.analysis.state.dumps import checker, inxi
from kptiprof.analysis.state.dumps.entries import Pair
from kptiprof.analysis.state.dumps.facts import snapshot_from
from kptiprof.analysis.state.dumps.lines import plain_lines
from kptiprof.analysis.state.dumps.listings import listing_pairs
from kptiprof.analysis.state.dumps.refusals import CURE, no_state, several_hosts
from kptiprof.analysis.state.host import VULNERABILITIES
from kptiprof.analysis.state.switches import SWITCHES
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.decoding import decoded
from kptiprof.tracer.recording.manifest import Snapshot

MAX_DUMP_BYTES = 16 << 20


def read_dump(data: bytes, source: str) -> Snapshot:
    if len(data) > MAX_DUMP_BYTES:
        raise KptiprofError(
            f"{source} has more than {MAX_DUMP_BYTES >> 20} MiB, too large for one host's state.",
            CURE,
        )
    lines = plain_lines(decoded(data), source)
    snapshot = snapshot_from(_pairs(lines, source), source)
    has_files = any(name.startswith((VULNERABILITIES, SWITCHES)) for name in snapshot)
    if has_files or _is_of_an_old_host(snapshot, lines):
        return snapshot
    raise no_state(data, lines, source)


def _pairs(lines: list[str], source: str) -> list[Pair]:
    text = "\n".join(lines)
    if found := re.search(r'\{\s*"lscpu"\s*:', text):
        return _json_pairs(text[found.start() :], source)
    # One paste may hold several tools' output. A listing is the kernel's own word, so it wins.
    reported, lines = inxi.take_pairs(lines)
    checked, lines = checker.take_pairs(lines)
    listed = listing_pairs(lines, source)
    keys = {key for key, _ in listed}
    return listed + [pair for pair in (*reported, *checked) if pair[0] not in keys]


def _is_of_an_old_host(snapshot: Snapshot, lines: list[str]) -> bool:
    """Its kernel or its lscpu may be older than the vulnerability files."""
    is_other_tools = any(map(checker.is_title, lines))
    return not is_other_tools and (
        "/proc/version" in snapshot or "flags: " in snapshot["/proc/cpuinfo"]
    )


def _json_pairs(text: str, source: str) -> list[Pair]:
    def walk(entries: Any) -> Iterator[Pair]:
        for entry in entries:
            yield entry["field"].strip().rstrip(": "), str(entry.get("data") or "").strip()
            yield from walk(entry.get("children") or ())

    try:
        document, end = json.JSONDecoder().raw_decode(text)
        pairs = list(walk(document["lscpu"]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise KptiprofError(
            f"{source} is not whole `lscpu --json` output ({error}).", CURE
        ) from error
    if '"lscpu"' in text[end:]:
        raise several_hosts(f"{source} describes more than one host.")
    return [(_encodable(key), _encodable(value)) for key, value in pairs]


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
