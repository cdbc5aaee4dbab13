"""Reads folded stacks: `process;outer;inner WEIGHT` on each line."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kptiprof.tracer.backends.call_sites import syscall_in
from kptiprof.tracer.backends.symbol_names import UNKNOWN
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.spelling import DELIMITER, KERNEL_MARK, Kernel, read_frame
from kptiprof.tracer.recording.tables import SCHEMAS

_Positions = NDArray[np.intp]
_BATCH = 20_000
_WEIGHT = re.compile(r"\d{1,18}(\.\d+)?|\d(\.\d+)?e\+?[01]\d")  # awk gives large sums an exponent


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


def folded_tables(
    runs: Sequence[Mapping[str, float]], samples: Sequence[int]
) -> dict[str, pa.Table]:
    """`stacks` and `profile`, from each run's weights by the text of the stack, and its samples."""
    ids = {text: at for at, text in enumerate(dict.fromkeys(chain.from_iterable(runs)), 1)}
    texts = list(ids)
    batches = (texts[at : at + _BATCH] for at in range(0, len(texts), _BATCH))
    has_marks = any(KERNEL_MARK in text for text in texts)
    parsed = pa.concat_tables(_parsed(batch, has_marks) for batch in batches)
    parsed = parsed.append_column("stack", pa.array(np.arange(1, len(ids) + 1)))
    sites = parsed.drop_columns(["frames", "modules"])
    parts = []
    for run, weights in enumerate(runs):
        rows = sites.take(np.fromiter(map(ids.__getitem__, weights), np.int64) - 1)
        for name, value in (("run", run), ("node", 0)):
            rows = rows.append_column(name, pa.array(np.full(len(rows), value)))
        sums = np.cumsum([0.0, *weights.values()])
        rows = rows.append_column(
            "samples", pa.array(np.diff(np.round(sums / sums[-1] * samples[run])).astype(np.int64))
        )
        parts.append(rows.append_column("weight", pa.array(list(weights.values()), pa.float64())))
    stacks, profile = SCHEMAS["stacks"], SCHEMAS["profile"]
    return {
        "stacks": pa.concat_tables(
            [pa.table([[0], [[]], [[]]], stacks), parsed.select(stacks.names)]
        ),
        "profile": pa.concat_tables(parts).select(profile.names),
    }


def _parsed(texts: list[str], has_marks: bool) -> pa.Table:
    """Only the distinct names pass through Python, since a file may hold a million stacks."""
    lists = pc.split_pattern(pa.array(texts, pa.large_string()), ";")
    coded = pc.dictionary_encode(lists.flatten())
    codes, offsets = coded.indices.to_numpy(), lists.offsets.to_numpy()
    starts, ends = offsets[:-1], offsets[1:]
    spellings = coded.dictionary.to_pylist()
    names, modules, kernels = zip(*map(read_frame, spellings), strict=True)
    syscalls = [syscall_in([name]) for name in names]

    def first(passes: Sequence[object], since: _Positions) -> _Positions:
        found = np.flatnonzero(np.array(list(map(bool, passes)))[codes])
        return np.asarray(np.minimum(np.append(found, len(codes))[found.searchsorted(since)], ends))

    kernel_starts = first([each is Kernel.SURELY for each in kernels], starts)
    dashes = first([name == DELIMITER for name in names], starts + 1)
    kernel_starts = np.minimum(kernel_starts, dashes + 1)
    if not has_marks:
        # A name is no more than a hint, and the first is a process's.
        likely = first([each is Kernel.LIKELY for each in kernels], starts + 1)
        kernel_starts = np.where((kernel_starts < ends) | (dashes < ends), kernel_starts, likely)
    handlers = first(syscalls, kernel_starts)
    kept = np.array([name != DELIMITER for name in names])[codes]
    kept[starts] = False
    kept |= np.arange(len(codes)) >= np.repeat(kernel_starts, ends - starts)
    kept_before = np.append(0, np.cumsum(kept))
    frames, edges = pa.array(names).take(codes[kept]), kept_before[offsets].astype(np.int32)
    process = np.where(kernel_starts > starts, codes[starts], len(names))
    syscall = np.where(handlers < ends, codes[np.minimum(handlers, ends - 1)], len(names))
    columns = {
        "process": pa.array([*(text.strip() or UNKNOWN for text in spellings), UNKNOWN]).take(
            process
        ),
        "syscall": pa.array([*syscalls, ""]).take(syscall),
        "place": pc.if_else(kernel_starts < ends, "kernel", "user"),
        "user_frames": kept_before[kernel_starts] - kept_before[starts],
        "frames": pa.ListArray.from_arrays(edges, frames),
        "modules": pa.ListArray.from_arrays(edges, pa.array(modules).take(codes[kept])),
    }
    return pa.table(columns)
