"""Reads folded stacks: `process;outer;inner WEIGHT` on each line."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kptiprof.tracer.backends.call_sites import syscall_in
from kptiprof.tracer.backends.perf_script import UNKNOWN
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.tables import SCHEMAS

_Positions = NDArray[np.intp]
_BATCH = 20_000
_WEIGHT = re.compile(r"\d{1,18}(\.\d+)?|\d(\.\d+)?e\+?[01]\d")  # awk gives large sums an exponent
_MARK = re.compile(r"_\[([kjiw])\]$")
# Where the kernel's frames begin, in a file that does not mark them.
_KERNEL_ROOT = re.compile(
    r"_*entry_SYS(CALL|ENTER)\w*|system_call(_\w+)?|tracesys|do_syscall_64|el0t?_(64_)?sync\w*"
    r"|asm_(exc|sysvec|common)_\w+|(async_)?page_fault|(apic_timer|common)_interrupt"
    r"|ret_from_(fork|intr)\w*|(secondary|common)_startup_64\w*|start_(secondary|kernel)"
)


def split_line(line: str) -> tuple[str, float] | None:
    parts = line.strip().rsplit(None, 1)
    return (parts[0], float(parts[1])) if len(parts) == 2 and _WEIGHT.fullmatch(parts[1]) else None


class Folded:
    """Iterates over the stack and weight of each line."""

    def __init__(self, lines: Iterable[str], source: str) -> None:
        self._lines, self._source = lines, source
        self.unread = 0

    def __iter__(self) -> Iterator[tuple[str, float]]:
        stacks = with_two_weights = 0
        for line in self._lines:
            if not line.strip() or line.startswith("#"):
                continue
            if (parts := split_line(line)) is None:
                self.unread += 1
                continue
            stacks += 1
            with_two_weights += with_two_weights == stacks - 1 and split_line(parts[0]) is not None
            yield parts
        if stacks and with_two_weights == stacks:
            raise KptiprofError(
                f"{self._source} has two weights on each line, so it is already a difference.",
                "Import each side's own file, and give both recordings to `kptiprof diff`.",
            )


def folded_tables(runs: Sequence[Mapping[str, float]]) -> dict[str, pa.Table]:
    """`stacks` and `profile`, from each run's weights by the text of the stack."""
    ids = {text: at for at, text in enumerate(dict.fromkeys(chain.from_iterable(runs)), 1)}
    texts = list(ids)
    batches = (texts[at : at + _BATCH] for at in range(0, len(texts), _BATCH))
    parsed = pa.concat_tables(map(_parsed, batches))
    parsed = parsed.append_column("stack", pa.array(np.arange(1, len(ids) + 1)))
    sites = parsed.drop_columns(["frames", "modules"])
    parts = []
    for run, weights in enumerate(runs):
        rows = sites.take(np.fromiter(map(ids.__getitem__, weights), np.int64) - 1)
        for name, value in (("run", run), ("node", 0), ("samples", 0)):
            rows = rows.append_column(name, pa.array(np.full(len(rows), value)))
        parts.append(rows.append_column("weight", pa.array(list(weights.values()), pa.float64())))
    stacks, profile = SCHEMAS["stacks"], SCHEMAS["profile"]
    return {
        "stacks": pa.concat_tables(
            [pa.table([[0], [[]], [[]]], stacks), parsed.select(stacks.names)]
        ),
        "profile": pa.concat_tables(parts).select(profile.names),
    }


@lru_cache(maxsize=1 << 16)
def _meaning(marked: str) -> tuple[str, bool, str]:
    """A frame's name, whether the kernel's begin there, and the syscall that it handles."""
    name = _MARK.sub("", marked) or UNKNOWN
    return name, marked.endswith("_[k]") or bool(_KERNEL_ROOT.fullmatch(name)), syscall_in([name])


def _parsed(texts: list[str]) -> pa.Table:
    """Only the distinct names pass through Python, since a file may hold a million stacks."""
    lists = pc.split_pattern(pa.array(texts, pa.large_string()), ";")
    coded = pc.dictionary_encode(lists.flatten())
    codes, offsets = coded.indices.to_numpy(), lists.offsets.to_numpy()
    starts, ends = offsets[:-1], offsets[1:]
    names, in_kernel, syscalls = zip(*map(_meaning, coded.dictionary.to_pylist()), strict=True)

    def first(passes: Sequence[object], since: _Positions) -> _Positions:
        found = np.flatnonzero(np.array(list(map(bool, passes)))[codes])
        return np.asarray(np.minimum(np.append(found, len(codes))[found.searchsorted(since)], ends))

    kernel_starts = first(in_kernel, starts)
    handlers = first(syscalls, kernel_starts)
    # BCC's `profile -d` puts a dash between the user's frames and the kernel's.
    kept = np.array([name != "-" for name in names])[codes]
    kept[starts] = False
    kept |= np.arange(len(codes)) >= np.repeat(kernel_starts, ends - starts)
    kept_before = np.append(0, np.cumsum(kept))
    frames, edges = pa.array(names).take(codes[kept]), kept_before[offsets].astype(np.int32)
    process = np.where(kernel_starts > starts, codes[starts], len(names))
    syscall = np.where(handlers < ends, codes[np.minimum(handlers, ends - 1)], len(names))
    columns = {
        "process": pa.array([*names, UNKNOWN]).take(process),
        "syscall": pa.array([*syscalls, ""]).take(syscall),
        "place": pc.if_else(kernel_starts < ends, "kernel", "user"),
        "user_frames": kept_before[kernel_starts] - kept_before[starts],
        "frames": pa.ListArray.from_arrays(edges, frames),
        "modules": pa.ListArray.from_arrays(edges, pa.repeat("", len(frames))),
    }
    return pa.table(columns)
