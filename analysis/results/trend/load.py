"""Turns recordings, logs and folders of them into one observation for each benchmark run."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import msgspec

from kptiprof.analysis.benchmarks import BenchmarkResult, Metric, read_file, run_results
from kptiprof.analysis.benchmarks.commands import parse_launch, without_job_numbers
from kptiprof.analysis.benchmarks.model import Parameters
from kptiprof.analysis.benchmarks.results import lookalike_of
from kptiprof.analysis.runs.throughput import WALL_TIME
from kptiprof.analysis.state import HostState
from kptiprof.analysis.state.fleet import Roles, fleet_of, typical
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import SUFFIX, Recording, read_recording
from kptiprof.tracer.recording.nodes import node_set

UNKNOWN_TOOL = "command"
FILE_NAME, FILE_TIME = "file name", "file time"
_DATE_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?:[-_T ]?(\d\d)[-_:.]?(\d\d)(?:[-_:.]?(\d\d))?)?(?!\d)"
)
_DAY_IN_NAME = re.compile(r"(?<!\d)20\d\d([-_.])\d\d\1\d\d")
_NODES_IN_PATH = (
    re.compile(r"(?i)(?<![\d.])([1-9]\d{0,5})[-_]?nodes?(?![a-z\d])"),
    re.compile(r"(?i)(?<![a-z])nodes[-_=]?([1-9]\d{0,5})(?!\d)"),
)


@dataclass(frozen=True)
class Servers:
    roles: Roles
    nodes: str
    state: HostState  # of a typical one


@dataclass(frozen=True, kw_only=True)
class Observation:
    path: Path
    tool: str
    version: str | None
    metrics: tuple[Metric, ...]
    parameters: Parameters
    when: datetime  # without a zone when it is by a log's own clock
    dated_by: str  # recording, log, FILE_NAME or FILE_TIME
    nodes: int | None
    nodes_from_path: bool = False
    recorded: bool = False  # as opposed to read from a log, or imported from one
    traced: bool = False
    label: str = ""
    command: str = ""  # without what differs from one job to the next
    full_command: str = ""
    state: HostState | None = None  # of a typical client
    servers: tuple[Servers, ...] = ()


@dataclass(frozen=True)
class LeftOut:
    path: str
    reason: str  # a noun, to be counted
    detail: str = ""


@dataclass
class Loaded:
    observations: list[Observation] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, in the order in which people number them. Hidden ones only by name."""

    def refuse(error: OSError) -> None:
        raise KptiprofError(
            f"Cannot read {error.filename}: {error.strerror}.",
            "Give recordings, benchmark logs or folders of them.",
        ) from error

    found: list[Path] = []
    for path in paths:
        try:
            path.stat()
        except OSError as error:
            refuse(error)
        if not path.is_dir():
            found.append(path)
            continue
        for folder, folders, names in os.walk(path, onerror=refuse):
            folders[:] = [name for name in folders if not name.startswith(".")]
            files = (Path(folder, name) for name in names if not name.startswith("."))
            found += filter(os.path.isfile, files)
    unique = {path.resolve(): path for path in reversed(found)}
    return sorted(unique.values(), key=natural_order)


def natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def load(files: Sequence[Path], patterns: Sequence[str] = ()) -> Loaded:
    """One bad file among hundreds is counted, and does not stop the rest."""
    loaded = Loaded()
    seen: dict[object, Path] = {}
    for path in files:
        try:
            found = list(_read(path, patterns)) or [_unrecognised(path)]
        except KptiprofError as error:
            found = [LeftOut(str(path), "unreadable file", error.problem)]
        for item in found:
            if isinstance(item, str):
                loaded.warnings.append(item)
            elif isinstance(item, LeftOut):
                loaded.left_out.append(item)
            elif (first := seen.setdefault(_identity(item), path)) != path:
                loaded.left_out.append(LeftOut(str(path), "duplicate run", f"It is in {first}."))
            else:
                loaded.observations.append(item)
    return loaded


def _unrecognised(path: Path) -> LeftOut:
    seems = lookalike_of(path)
    detail = f"It seems to be {seems.what}. {seems.cure}" if seems else ""
    return LeftOut(str(path), "unrecognised file", detail)


def _identity(run: Observation) -> object:
    """The same for a log and its copy or import, which would pass for two runs that agree."""
    if run.dated_by in (FILE_NAME, FILE_TIME):
        return object()
    figures = [metric.value for metric in run.metrics if metric.headline]
    return run.tool, run.when.replace(tzinfo=None), frozenset(run.parameters.items()), *figures


def _read(path: Path, patterns: Sequence[str]) -> Iterator[Observation | LeftOut | str]:
    if _is_recording(path):
        yield from _from_recording(read_recording(path), path, patterns)
        return
    for result in read_file(path, patterns):
        if result.failure or not result.metrics:
            yield LeftOut(str(path), "failed run", result.failure or "")
        else:
            yield _observe(path, result)
            yield from (f"{path}: {warning}" for warning in result.warnings)


def _is_recording(path: Path) -> bool:
    if path.suffix == SUFFIX or not (path.is_file() and os.access(path, os.R_OK)):
        return path.suffix == SUFFIX
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def _observe(path: Path, result: BenchmarkResult) -> Observation:
    when, dated_by = _plausible(result.started), "log"
    if when is None:
        when, dated_by = _date_in(path), FILE_NAME
    if when is None:
        when, dated_by = datetime.fromtimestamp(path.stat().st_mtime).astimezone(), FILE_TIME
    stated = int(result.parameters.get("nodes", 0))
    nodes = stated or _nodes_in(path)
    return Observation(
        path=path,
        tool=result.tool,
        version=result.version,
        metrics=result.metrics,
        parameters=result.parameters,
        when=when,
        dated_by=dated_by,
        nodes=nodes,
        nodes_from_path=bool(nodes and not stated),
    )


def _from_recording(
    recording: Recording, path: Path, patterns: Sequence[str]
) -> Iterator[Observation | LeftOut | str]:
    manifest = recording.manifest
    if patterns:
        recording.manifest = msgspec.structs.replace(manifest, metric_patterns=list(patterns))
    usable: list[tuple[int, BenchmarkResult]] = []
    for index, run in enumerate(manifest.runs):
        if run.partial:
            yield LeftOut(str(path), "partial run")
        elif run.exit_code:
            yield LeftOut(str(path), "failed run", f"It exited with status {run.exit_code}.")
        else:
            for result in run_results(recording, index) or [BenchmarkResult(UNKNOWN_TOOL)]:
                if result.failure or not (result.metrics or run.wall_s):
                    yield LeftOut(str(path), "failed run", result.failure or "It has no figure.")
                else:
                    usable.append((index, result))
    plain = [(index, result) for index, result in usable if not manifest.runs[index].traced]
    for index, result in plain or usable:
        yield _observe_run(recording, path, index, result)
        yield from (f"{path}: {warning}" for warning in result.warnings)


def _observe_run(
    recording: Recording, path: Path, index: int, result: BenchmarkResult
) -> Observation:
    manifest, run = recording.manifest, recording.manifest.runs[index]
    recorded = manifest.source != "import"
    launch = parse_launch(manifest.command if recorded else [])
    metrics = result.metrics
    if run.wall_s and not result.metric(WALL_TIME):
        metrics += (Metric(WALL_TIME, run.wall_s, "s", False, headline=not metrics),)
    ranks: Parameters = {"ranks": launch.ranks} if launch.ranks else {}
    seen = _observe(path, replace(result, metrics=metrics, parameters=ranks | result.parameters))

    if started := _parse_date(run.started or (manifest.created if recorded else "")):
        seen = replace(seen, when=started, dated_by="recording" if recorded else "log")
    if not seen.nodes or (seen.nodes_from_path and launch.nodes not in (None, 1)):
        clients = sum("client" in node.roles for node in manifest.nodes)
        nodes = clients if clients > 1 and launch.nodes in (None, 1) else launch.nodes
        seen = replace(seen, nodes=nodes, nodes_from_path=False)
    fleet = fleet_of(recording, index)
    servers = (
        Servers(roles, node_set(member.name for member in peers), typical(peers).likeness)
        for roles, peers in list(fleet.groups.items())[1:]
    )
    words = launch.words if result.tool == UNKNOWN_TOOL else without_job_numbers(launch.words)
    return replace(
        seen,
        recorded=recorded,
        traced=run.traced,
        label=manifest.label,
        command=" ".join(words),
        full_command=shlex.join(manifest.command) if recorded else "",
        state=fleet.state,
        servers=tuple(servers),
    )


def _plausible(when: datetime | None) -> datetime | None:
    return when if when and 1990 < when.year < 2200 else None


def _parse_date(text: str) -> datetime | None:
    try:
        return _plausible(datetime.fromisoformat(text))
    except ValueError:
        return None


def _date_in(path: Path) -> datetime | None:
    found = _DATE_IN_NAME.search(path.name) or _DATE_IN_NAME.search(path.parent.name)
    if not found:
        return None
    year, _, month, day, hour, minute, second = found.groups("00")
    date = f"{year}-{month}-{day}"
    return _parse_date(f"{date}T{hour}:{minute}:{second}") or _parse_date(date)


def _nodes_in(path: Path) -> int | None:
    for name in reversed(path.parts[-3:]):
        part = _DAY_IN_NAME.sub("", name)  # 2026-01-31-node-a is not of 31 nodes
        counts = {int(found[1]) for form in _NODES_IN_PATH if (found := form.search(part))}
        if counts:
            return counts.pop() if len(counts) == 1 else None
    return None
