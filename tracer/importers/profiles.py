"""Makes a recording of profiles that perf took, or of folded stacks. Each file is one run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from kptiprof.tracer.backends.call_sites import CallSites, syscall_in
from kptiprof.tracer.backends.perf_script import UNKNOWN, Frame, PerfScript, plain_event
from kptiprof.tracer.capture.probe_rows import Row
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.folded import Folded, folded_tables
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Manifest, Run, Sampling

_CLOCKS = ("cpu-clock", "task-clock")
_TIME_LIKE = ("cycles", *_CLOCKS)
_Stack = tuple[str, tuple[Frame, ...], tuple[Frame, ...]]  # process, user frames, kernel frames


@dataclass
class _Tally:
    samples: Counter[_Stack] = field(default_factory=Counter)
    weights: dict[_Stack, float] = field(default_factory=lambda: defaultdict(float))
    has_periods: bool = True


@dataclass
class ProfileFile:
    """`samples` counts those of every event; it is None for folded stacks, which do not say."""

    path: Path
    sampling: Sampling
    samples: dict[str, int] | None
    unread_lines: int
    tally: _Tally
    folded: dict[str, float] = field(default_factory=dict)  # in place of the tally

    @property
    def weight(self) -> float:
        return sum((self.folded or self.tally.weights).values())

    @property
    def stacks(self) -> int:
        return len(self.folded or self.tally.weights)


def read_perf_script(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    script = PerfScript(lines)
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for record in script:
        if record.is_sample:
            user, kernel = record.split()
            # Only the leaf's address matters; without the others', equal stacks merge.
            user[:-1] = map(_without_address, user[:-1])
            stack = (record.name, tuple(user), tuple(map(_without_address, kernel)))
            tally = tallies[record.event]
            tally.samples[stack] += 1
            tally.weights[stack] += record.period or 0
            tally.has_periods &= bool(record.period)
    event = _chosen_event(list(tallies), event, path)
    tally, unit = tallies[event], event.partition(":")[0]
    if not tally.has_periods:
        tally.weights, unit = dict(tally.samples), "samples"
    unit = "ns" if unit in _CLOCKS else unit if unit in ("cycles", "samples") else "events"
    counts = {name: each.samples.total() for name, each in tallies.items()}
    return ProfileFile(path, Sampling(event=event, unit=unit), counts, script.unread, tally)


def _without_address(frame: Frame) -> Frame:
    return Frame(0, frame.name, frame.object, frame.in_kernel)


def _chosen_event(events: list[str], wanted: str | None, path: Path) -> str:
    if not events:
        raise KptiprofError(f"{path} holds no samples.", "Record with `perf record -g`.")
    if wanted is None:
        return next((each for each in events if each.partition(":")[0] in _TIME_LIKE), events[0])
    if plain_event(wanted) not in events:
        raise KptiprofError(
            f"{path} has no samples of {wanted}.", f"Its events are: {', '.join(events[:20])}."
        )
    return plain_event(wanted)


def read_folded(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    folded, weights = Folded(lines, str(path)), defaultdict[str, float](float)
    for stack, weight in folded:
        weights[stack] += weight
    if not any(weights.values()):
        raise KptiprofError(f"The stacks in {path} have no weight.", "Profile for longer.")
    sampling = Sampling(event=plain_event(event) if event else "", unit="counts")
    return ProfileFile(path, sampling, None, folded.unread, _Tally(), weights)


def profile_recording(files: Sequence[ProfileFile], manifest: Manifest) -> Recording:
    """The caller adds the hosts."""
    for other in files[1:]:
        if other.sampling != files[0].sampling:
            raise KptiprofError(
                f"{files[0].path} holds {files[0].sampling}, but {other.path} holds "
                f"{other.sampling}, so they are not repeats of one measurement.",
                "Import them apart, or choose an event that both have with --event.",
            )
    builder = TableBuilder()
    for run, file in enumerate(files):
        builder.rows["profile"] += [(run, 0, *row) for row in _rows(file.tally, builder)]
    manifest.sampling = files[0].sampling
    manifest.runs = [Run(pair=run) for run in range(len(files))]
    tables = folded_tables([file.folded for file in files]) if files[0].folded else builder.tables()
    return Recording(manifest, [b""] * len(files), [[] for _ in files], tables)


def _rows(tally: _Tally, builder: TableBuilder) -> list[Row]:
    sites = CallSites()
    for (_, user, kernel), count in tally.samples.items():
        sites.learn(user, kernel, count)
    samples: Counter[tuple[str, str, str, int, int]] = Counter()
    weights: dict[tuple[str, str, str, int, int], float] = defaultdict(float)
    for stack, weight in tally.weights.items():
        process, user, kernel = stack
        at_site = sites.syscall_at(user[-1]) if user else None
        place = "kernel" if kernel else "user" if at_site is None else "return"
        syscall = syscall_in([frame.name for frame in kernel]) or at_site or ""
        frames = (*map(_user_frame, user), *((frame.name, frame.object) for frame in kernel))
        key = (process, syscall, place, builder.stack_id(frames), len(user))
        samples[key] += tally.samples[stack]
        weights[key] += weight
    return [(*key, samples[key], weight) for key, weight in weights.items()]


def _user_frame(frame: Frame) -> tuple[str, str]:
    file = PurePosixPath(frame.object).name
    return f"[{file.strip('[]')}]" if frame.name == UNKNOWN and file else frame.name, file
