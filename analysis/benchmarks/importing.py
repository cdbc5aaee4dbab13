"""Makes a recording of benchmarks' logs, with one untraced run for each run in them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, cast

from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.patterns import MetricPattern, parse_patterns
from kptiprof.analysis.benchmarks.registry import READERS
from kptiprof.analysis.benchmarks.results import check_size, lookalike_of, open_log
from kptiprof.analysis.benchmarks.runs import split_runs
from kptiprof.analysis.benchmarks.tools.io500 import Io500Reader
from kptiprof.analysis.benchmarks.tools.workload import WorkloadReader
from kptiprof.analysis.text import counted, listed, printable
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Node, Run, Snapshot
from kptiprof.tracer.version import VERSION

MAX_DESCRIBED_RUNS = 1000
_MAX_VALUES_NAMED = 5


@dataclass(frozen=True)
class ImportedRun:
    path: Path
    result: BenchmarkResult


@dataclass
class Import:
    """`described` holds only the first runs; the recording has them all."""

    recording: Recording
    described: list[ImportedRun]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Stored:
    order: tuple[int, int]
    run: Run
    position: int
    size: int


class _Outputs:
    """The runs' text, which waits on disk so that memory does not grow with the log."""

    def __init__(self, spool: IO[bytes], stored: list[_Stored]) -> None:
        self._spool, self._stored = spool, stored

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: int) -> bytes:
        self._spool.seek(self._stored[index].position)
        return self._spool.read(self._stored[index].size)


@dataclass
class _Tally:
    """What the runs of one import do not have in common."""

    failed: int = 0
    repeated: int = 0
    _tools: dict[str, None] = field(default_factory=dict)
    _values: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)
    _seen: set[int] = field(default_factory=set)

    def add(self, result: BenchmarkResult) -> None:
        self._tools[result.tool] = None
        if result.failure:
            self.failed += 1
            return
        # IO500 writes each run to two files, of which only one has its date.
        if result.tool == Io500Reader.tool:
            identity = hash(tuple(metric.value for metric in result.headlines))
        else:
            identity = hash((result.started, tuple(metric.value for metric in result.metrics)))
        self.repeated += identity in self._seen and bool(result.started or result.metrics[2:])
        self._seen.add(identity)
        for key, value in {"version": result.version, **result.parameters}.items():
            values = self._values.setdefault((result.tool, key), {})
            if value is not None and len(values) <= _MAX_VALUES_NAMED:
                values[str(value)] = None

    def warnings(self, runs: int) -> Iterator[str]:
        if self.failed:
            yield f"No figure comes from {self.failed:,} of {counted(runs, 'run')}."
        if self.repeated:
            yield (
                f"{counted(self.repeated, 'run')} had exactly the date and figures of another. "
                "A log that is given twice makes results look surer than they are."
            )
        if len(self._tools) > 1:
            yield f"The runs are of different benchmarks: {listed(list(self._tools))}."
        differences = [
            f"{key} ({'; '.join([*values][:_MAX_VALUES_NAMED])}"
            f"{'; ...' if len(values) > _MAX_VALUES_NAMED else ''})"
            for (_, key), values in self._values.items()
            if len(values) > 1
        ]
        if differences:
            yield (
                f"The runs differ in {listed(differences)}, yet figures of the same name count "
                "as repeats. To compare like with like, import each configuration on its own."
            )


@contextmanager
def import_logs(
    paths: Sequence[Path],
    label: str,
    metrics: Sequence[str],
    state: Snapshot | None,
    users: Sequence[str] = (),
) -> Iterator[Import]:
    """The recording's outputs can be read only within the block."""
    patterns, tally = parse_patterns(metrics), _Tally()
    stored: list[_Stored] = []
    described: list[tuple[tuple[int, int], ImportedRun]] = []
    with tempfile.TemporaryFile(buffering=0) as spool:
        for number, path in enumerate(paths):
            count = len(stored)
            with open_log(path) as log:
                check_size(log)
                for logged in split_runs(log, patterns, keep_text=True):
                    order, text = (number, logged.offset), logged.excerpt.text()
                    run = _run(logged.result, logged.excerpt.cut_bytes)
                    stored.append(_Stored(order, run, _set_aside(spool, text), len(text)))
                    tally.add(logged.result)
                    if len(described) < MAX_DESCRIBED_RUNS:
                        described.append((order, ImportedRun(path, logged.result)))
            if len(stored) == count:
                raise _nothing_found(path, patterns)
        stored.sort(key=lambda each: each.order)
        described.sort(key=lambda each: each[0])
        for pair, each in enumerate(stored):
            each.run.pair = pair
        manifest = Manifest(
            written_by=VERSION,
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            source="import",
            label=label if label.isprintable() else printable(label),
            users=[printable(name) for name in users],
            metric_patterns=list(metrics),
            nodes=[Node(name="imported")] if state else [],
            runs=[each.run for each in stored],
        )
        hosts = [HostSnapshots(before=state, after=state)] if state else []
        outputs = cast(list[bytes], _Outputs(spool, stored))
        yield Import(
            Recording(manifest, outputs, [hosts] * len(stored)),
            [run for _, run in described],
            list(tally.warnings(len(stored))),
        )


def _set_aside(spool: IO[bytes], text: bytes) -> int:
    position = spool.tell()
    try:
        rest = memoryview(text)
        while rest:
            rest = rest[spool.write(rest) :]
    except OSError as error:
        raise KptiprofError(
            f"There is no room for its text in {tempfile.gettempdir()}: {error.strerror}.",
            "Free some space there, or set TMPDIR to another folder.",
        ) from error
    return position


def _run(result: BenchmarkResult, cut_bytes: int) -> Run:
    wall = result.metric("wall time")
    return Run(
        started=result.started.isoformat() if result.started else None,
        wall_s=wall.value if wall and wall.unit == "s" else None,
        exit_code=result.exit_code,
        partial=bool(result.failure) and result.exit_code is None,
        output_cut_bytes=cut_bytes,
    )


def _nothing_found(path: Path, patterns: Sequence[MetricPattern]) -> KptiprofError:
    if path.is_file() and not path.stat().st_size:
        return KptiprofError(f"{path} is empty.", "Give a file that holds a benchmark's output.")
    if not patterns and (seems := lookalike_of(path)):
        return KptiprofError(f"{path} seems to be {seems.what}.", seems.cure)
    known = listed(sorted({reader.tool for reader in READERS} - {WorkloadReader.tool}))
    unmatched = ", and no --metric matches a line of it" if patterns else ""
    return KptiprofError(
        f"{path} holds no output of a known benchmark{unmatched}.",
        f"Known are {known}.\nFor any other, give --metric NAME=REGEX.",
    )
