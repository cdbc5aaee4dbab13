"""The syscall that each operation of a phase makes exactly once."""

from dataclasses import dataclass

from kptiprof.analysis.benchmarks.model import BenchmarkResult, Phase
from kptiprof.analysis.benchmarks.tools.workload import WorkloadReader
from kptiprof.analysis.runs.phases.timeline import Place, Timeline
from kptiprof.analysis.stats.welch import Floats

WORKLOAD = WorkloadReader.tool
_WRITES = ("write", "pwrite64")
_READS = ("read", "pread64")
_STATS = ("stat", "lstat", "newfstatat", "statx", "stat64", "fstatat64")
_OPENS = ("open", "openat", "creat")
_MKNODS = ("mknod", "mknodat")
_UNLINKS = ("unlink", "unlinkat")
_MKDIRS = ("mkdir", "mkdirat")
_MDTEST = {
    "tree creation": _MKDIRS,
    "directory creation": _MKDIRS,
    "directory stat": _STATS,
    "directory rename": ("rename", "renameat", "renameat2"),
    "directory removal": ("rmdir",),
    "file creation": _OPENS,
    "file stat": _STATS,
    "file read": _OPENS,
    "file removal": _UNLINKS,
    "tree removal": ("rmdir",),
}
_WORKLOAD = {"null": ("getppid",), "stat": _STATS, "read": ("pread64",), "io": ("pwrite64",)}
_FIO_ENGINES = (
    ("pread64", "pwrite64"),
    ("read", "write"),
    ("preadv", "pwritev"),
    ("preadv2", "pwritev2"),
)
FIO_CALLS = ("io_submit", "io_uring_enter", *(call for pair in _FIO_ENGINES for call in pair))


@dataclass(frozen=True)
class Marker:
    calls: tuple[str, ...]
    transfer_bytes: float | None = None
    calls_per_operation: int = 1

    def series(self, timeline: Timeline) -> Floats:
        """Operations by slice. Going by bytes keeps a launcher's small messages out."""
        if self.transfer_bytes and timeline.knows_bytes:
            return timeline.calls(self.calls, "bytes") / self.transfer_bytes
        return timeline.calls(self.calls) / self.calls_per_operation

    def count(self, timeline: Timeline, positions: list[int]) -> float:
        calls = timeline.calls(self.calls)[positions].sum() / self.calls_per_operation
        return float(round(min(calls, self.series(timeline)[positions].sum())))


def marker_of(result: BenchmarkResult, phase: Phase, timeline: Timeline) -> Marker | None:
    """None where an operation is not known to be one syscall."""
    if result.tool == "mdtest":
        return _mdtest_marker(phase, timeline)
    if result.tool == WORKLOAD:
        kind = str(result.parameters.get("kind"))
        if kind == "pingpong":
            return Marker(("write",), calls_per_operation=2)
        return Marker(_WORKLOAD[kind]) if kind in _WORKLOAD else None
    if result.tool == "ior" and result.parameters.get("api", "POSIX") == "POSIX":
        size = _transfer_bytes(phase)
        return Marker(_WRITES if "write" in phase.name else _READS, size) if size else None
    return None


def _transfer_bytes(phase: Phase) -> float | None:
    return phase.bytes / phase.operations if phase.bytes and phase.operations else None


def _mdtest_marker(phase: Phase, timeline: Timeline) -> Marker | None:
    step = phase.name.partition(" (")[0]
    calls = _MDTEST.get(step)
    if calls == ("rmdir",) and not timeline.calls(calls).any():
        calls = _UNLINKS  # arm64 has no rmdir
    if step == "file creation" and timeline.calls(_MKNODS).sum() > (phase.operations or 0) / 100:
        calls = _MKNODS  # mdtest -k
    return Marker(calls) if calls else None


def fio_marker(phase: Phase, timeline: Timeline, place: Place | None) -> Marker | None:
    """fio's summary does not name the engine, so this is the one whose calls moved the data."""
    size = _transfer_bytes(phase)
    if not (place and size and phase.operations):
        return None
    markers = (Marker(calls, size) for calls in _FIO_ENGINES)
    positions, enough = [*place.touched], 0.9 * phase.operations
    return next((each for each in markers if each.count(timeline, positions) >= enough), None)
