"""The ways in: a log, a file, or one run of a recording."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec

from kptiprof.analysis.benchmarks.lines import Log, LogLines, packer_of
from kptiprof.analysis.benchmarks.lookalikes import LOOKED_AT, Lookalike, instead_of_a_log
from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.patterns import MetricPattern, parse_patterns
from kptiprof.analysis.benchmarks.runs import check_length, split_runs
from kptiprof.analysis.benchmarks.time_limit import limited_matching
from kptiprof.tracer.errors import KptiprofError

if TYPE_CHECKING:
    from kptiprof.tracer.recording.archive import Recording

Patterns = Sequence[str | MetricPattern]


def read_results(log: Log, patterns: Patterns = (), ended: bool = False) -> list[BenchmarkResult]:
    """One result for each benchmark run in the log, in order; none for unknown output.

    `ended` promises that the log is whole, so that a last line without a newline is trusted.
    """
    runs = split_runs(log, parse_patterns(patterns), ended=ended)
    return [run.result for run in sorted(runs, key=lambda run: run.offset)]


def read_file(path: Path, patterns: Patterns = ()) -> list[BenchmarkResult]:
    parsed = parse_patterns(patterns)
    with open_log(path) as log:
        check_size(log)
        return read_results(log, parsed)


def check_size(log: IO[bytes]) -> None:
    """Unpacking is far quicker than reading, so a packed log is measured first."""
    if not log.seekable():
        return
    check_length(log.seek(0, os.SEEK_END))
    log.seek(0)
    is_packed = packer_of(log.read(8))
    log.seek(0)
    if is_packed:
        for length in itertools.accumulate(map(len, LogLines(log).unpacked())):
            check_length(length)
        log.seek(0)


def lookalike_of(path: Path) -> Lookalike | None:
    """For a file in which no run was found."""
    if not path.is_file():
        return None
    start = b""
    with open_log(path) as log:
        for chunk in LogLines(log).chunks():
            if len(start := start + chunk) >= LOOKED_AT:
                break
    return instead_of_a_log(start.decode(errors="replace"))


def run_results(recording: "Recording", run_index: int) -> list[BenchmarkResult]:
    """The results in one run's stored output. They have failed if the command has."""
    manifest = recording.manifest
    run = manifest.runs[run_index]
    if run.results is not None:
        return _stored(run.results)
    ended = run.exit_code == 0 and not run.partial
    output, patterns = recording.outputs[run_index], manifest.metric_patterns
    with limited_matching(patterns, len(output)):
        results = read_results(output.decode(errors="surrogateescape"), patterns, ended)
    if run.turns and run.wall_s:
        results = [_in_own_turns(each, run.wall_s / run.turns.elapsed_s) for each in results]
    if any("ramp_time" in word for word in manifest.command):
        # fio leaves the I/O of its ramp uncounted, and only its JSON says that there was one.
        results = [replace(r, work=None) if r.tool == "fio" else r for r in results]
    # An import keeps every line that its figures need.
    was_cut = run.output_cut_bytes and manifest.source != "import"
    if was_cut and (totals := [p.name for p in parse_patterns(patterns) if p.pick == "sum"]):
        cause = (
            f"The middle of its output was too long to keep, so --metric {totals[0]} cannot be "
            "summed. Let the command print less, as through grep, or `import` its whole log."
        )
        return [result.failed(cause, run.exit_code) for result in results]
    if not run.exit_code:
        return results
    cause = f"The command exited with status {run.exit_code}."
    return [result.failed(result.failure or cause, run.exit_code) for result in results]


def _in_own_turns(result: BenchmarkResult, share: float) -> BenchmarkResult:
    """The benchmark's clock went on while it was stopped. It ran for this `share` of the time."""
    metrics = (
        replace(
            each,
            value=each.value / share if each.higher_is_better else each.value * share,
            seconds=each.seconds and each.seconds * share,
            repeats=(),
        )
        for each in result.metrics
    )
    phases = (
        replace(each, seconds=each.seconds and each.seconds * share) for each in result.phases
    )
    return replace(result, metrics=tuple(metrics), phases=tuple(phases))


def _stored(results: list[dict[str, Any]]) -> list[BenchmarkResult]:
    try:
        return msgspec.convert(results, list[BenchmarkResult])
    except msgspec.ValidationError as error:
        raise KptiprofError(
            f"A redacted recording's figures are damaged ({error}).", "Ask for another copy."
        ) from error


@contextmanager
def open_log(path: Path) -> Iterator[IO[bytes]]:
    """Opens a log, and puts its name into any complaint about it."""
    try:
        with path.open("rb") as log:
            yield log
    except OSError as error:
        raise KptiprofError(
            f"Cannot read {path}: {error.strerror or error}.", "Give the path of a benchmark's log."
        ) from error
    except KptiprofError as error:
        raise KptiprofError(f"{path}: {error.problem}", error.cure, error.exit_code) from error
